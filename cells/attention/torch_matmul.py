# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Attention as two products and a softmax

The textbook form. It does the same arithmetic as a fused kernel, with well-tuned matrix products,
but it stores S × S scores for each head, and then as many probabilities.

While those fit in cache, little is lost. As S grows they stop fitting, and the softmax becomes a
trip through memory. Watch its share of the profile from one workload to the next.
"""

from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    return (scores.softmax(-1) @ v).transpose(1, 2)


run_benchmark(
    kernel_type=KernelTypeEnum.ATTENTION,
    impl_name="torch_matmul",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=attention,
)
