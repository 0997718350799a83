# /// script
# requires-python = ">=3.10"
# dependencies = ["kernels>=0.10,<0.11", "numpy", "torch==2.8.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""Mixture of experts from the Hugging Face Hub

[drbh/yamoe](https://huggingface.co/drbh/yamoe) sorts the tokens by expert, gathers them into bins
of one size, and runs each projection as one batched product.

A full bin drops tokens. Here each has room for all of them, so the result is exact, and the
products are as large as the dense baseline's. The release was built for torch 2.8, so the cell
uses that torch and the `kernels` of its time.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

yamoe = get_kernel("drbh/yamoe", revision="v0.2.0")


def experts(hidden: Tensor, chosen: Tensor, routing: Tensor, *weights: Tensor) -> Tensor:
    capacity, top_k = chosen.shape
    count = routing.shape[-1]
    out = yamoe.experts(
        hidden.flatten(0, 1), chosen, routing.flatten(0, 1), *weights, capacity, count, top_k
    )
    return out.view_as(hidden)


run_benchmark(
    kernel_type=KernelTypeEnum.OPENAI_MOE,
    impl_name="hub_yamoe",
    impl_tags={"family": "hf-kernels", "backend": "cuda"},
    impl_func=experts,
    device="cuda",
)
