# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""RMSNorm with its own backward pass

Autograd differentiates each step of a formula, and keeps what each step needs. This kernel saves
only its input and one scale for each row, and works the gradients out by hand, in place. So its
backward pass allocates one large tensor, where autograd's allocates several.
"""

from typing import Any

import torch
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        scale = norm.square_().div_(x.shape[-1]).add_(1e-6).rsqrt_()
        ctx.save_for_backward(x, weight, scale)
        return (x * scale).mul_(weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, scale = ctx.saved_tensors
        gain = weight.float()
        products = (x * scale).mul_(upstream)
        weight_grad = products.flatten(0, -2).sum(0)
        along = (products @ gain)[..., None] * (scale / x.shape[-1])
        x_grad = torch.mul(upstream, gain, out=products).addcmul_(x, along, value=-1).mul_(scale)
        return x_grad.to(x.dtype), weight_grad.to(weight.dtype)


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="torch_own_backward",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=RMSNorm.apply,
    passes=("forward", "backward", "full"),
)
