# /// script
# requires-python = ">=3.10"
# dependencies = ["kernels>=0.19,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""SageAttention from the Hugging Face Hub

[kernels-community/sage-attention](https://huggingface.co/kernels-community/sage-attention)
rounds the queries and keys to 8-bit integers. On Ada and Hopper it also rounds the probabilities
and values to 8-bit floats. The rounding happens in every call, and is timed with it.

So it buys speed with accuracy, and cannot pass the check that its rivals pass. The cell declares
a tolerance, which is shown beside its result. It is about twice the error that such rounding
gives on these inputs.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

sage = get_kernel("kernels-community/sage-attention", version=2)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    # The default layout has the heads before the tokens.
    return sage.sageattn(q, k, v, tensor_layout="NHD", is_causal=False)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="hub_sage",
    impl_tags={"family": "hf-kernels", "backend": "sage-attention"},
    impl_func=attention,
    device="cuda",
    tolerance=0.1,
)
