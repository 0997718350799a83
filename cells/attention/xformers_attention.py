# /// script
# requires-python = ">=3.10"
# dependencies = ["xformers==0.0.35", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""Attention through xFormers

`memory_efficient_attention` is a dispatcher: it gives the call to the first of its kernels that
takes these inputs on this card, which for 16 bits is usually a FlashAttention. The profile names
the one that ran.

The version is held at 0.0.35. Later ones take their attention from `mslk`, whose package on PyPI
is empty: it has to come from the PyTorch index for your CUDA version.
"""

from torch import Tensor
from xformers.ops import memory_efficient_attention

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return memory_efficient_attention(q, k, v)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="xformers_attention",
    impl_tags={"family": "xformers", "backend": "cuda"},
    impl_func=attention,
    device="cuda",
)
