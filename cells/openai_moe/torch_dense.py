# /// script
# requires-python = ">=3.10"
# dependencies = ["numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Mixture of experts, with every expert on every token

Two batched products run all experts on all tokens, and the routing weights of the experts that
were not chosen are set to zero. There is no sorting and no shape that depends on the data, so the
function never waits for the device, and can be captured in a graph.

It does E / K times the arithmetic that is needed. That is nothing extra when two of two experts are
chosen, and it can be nearly free with few tokens, where reading the weights is the cost. The FLOP
rate on this page counts only the needed work.
"""

import torch
from _activation import clamped_swiglu
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark


def experts(
    hidden: Tensor,
    chosen: Tensor,
    routing: Tensor,
    w_in: Tensor,
    b_in: Tensor,
    w_out: Tensor,
    b_out: Tensor,
) -> Tensor:
    tokens, routing = hidden.flatten(0, 1), routing.flatten(0, 1)
    shares = torch.zeros_like(routing).scatter_(1, chosen, routing.gather(1, chosen))
    gate_up = torch.baddbmm(b_in[:, None], tokens.expand(len(w_in), -1, -1), w_in)
    results = torch.baddbmm(b_out[:, None], clamped_swiglu(gate_up), w_out)
    return (results * shares.T[..., None]).sum(0).view_as(hidden)


run_benchmark(
    kernel_type=KernelTypeEnum.OPENAI_MOE,
    impl_name="torch_dense",
    impl_tags={"family": "pytorch", "backend": "eager"},
    impl_func=experts,
)
