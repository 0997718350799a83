"""The expert layer of gpt-oss.

Arguments: hidden_states[B, S, H]; int64 router_indices[B × S, K], each token's experts;
routing_weights[B, S, E], of which only the chosen experts' count; gate_up_proj[E, H, 2I], gate and
up columns interleaved, and its bias [E, 2I]; down_proj[E, I, H] and its bias [E, H]. An expert
computes down((up + 1) × gate × sigmoid(1.702 gate)), with gate at most 7 and up within ±7.
"""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from ..operation import Kernel, Operation, PerWorkload, Workload
from ._hard import outlier_channels

ALPHA = 1.702
LIMIT = 7.0


def workloads(device_type: str) -> Iterator[Workload]:
    if device_type == "cpu":
        sizes, hidden, suffix = [(1, 16, 4), (1, 256, 2), (2, 128, 8)], 256, "_H256"
    else:
        sizes, hidden, suffix = list(product((1, 4), (512, 1024), (2, 4))), 2880, ""
    for batch, length, experts in sizes:
        yield {
            "name": f"{device_type}_B{batch}_S{length}_E{experts}{suffix}",
            "batch": batch,
            "seq_len": length,
            "hidden_dim": hidden,
            "expert_dim": 2 * hidden,
            "num_experts": experts,
            "top_k": 2,
        }


def make_inputs(wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    def normal(*size: int, std: float = 1.0) -> Tensor:
        return torch.randn(size, device=device).mul_(std).to(dtype)

    experts, hidden, inner = wl["num_experts"], wl["hidden_dim"], wl["expert_dim"] // 2
    routing = torch.randn(wl["batch"], wl["seq_len"], experts, device=device).softmax(-1)
    # Gate and up are spread widely enough to reach their limits, and the down projection brings
    # its input, of order 10, back to the order of its bias.
    return (
        normal(wl["batch"], wl["seq_len"], hidden),
        routing.flatten(0, 1).topk(wl["top_k"]).indices,
        routing.to(dtype),
        normal(experts, hidden, 2 * inner, std=4 / hidden**0.5),
        normal(experts, 2 * inner),
        normal(experts, inner, hidden, std=0.1 / inner**0.5),
        normal(experts, hidden),
    )


def reference(
    hidden_states: Tensor,
    router_indices: Tensor,
    routing_weights: Tensor,
    gate_up_proj: Tensor,
    gate_up_bias: Tensor,
    down_proj: Tensor,
    down_bias: Tensor,
) -> Tensor:
    tokens, shares = hidden_states.flatten(0, 1), routing_weights.flatten(0, 1)
    out = torch.zeros_like(tokens)
    for expert in range(gate_up_proj.shape[0]):
        rows = torch.where(router_indices == expert)[0]
        gate_up = tokens[rows] @ gate_up_proj[expert] + gate_up_bias[expert]
        gate, up = gate_up[:, 0::2].clamp(max=LIMIT), gate_up[:, 1::2].clamp(-LIMIT, LIMIT)
        result = ((up + 1) * gate * (ALPHA * gate).sigmoid()) @ down_proj[expert]
        out.index_add_(0, rows, (result + down_bias[expert]) * shares[rows, expert, None])
    return out.view_as(hidden_states)


def baseline(wl: Workload, dtype: torch.dtype, device: torch.device) -> Kernel:
    """Finding each expert's tokens would wait for a card, so there all experts take all tokens."""
    return reference if wl["device"] == "cpu" else _dense


def _dense(
    hidden_states: Tensor,
    router_indices: Tensor,
    routing_weights: Tensor,
    gate_up_proj: Tensor,
    gate_up_bias: Tensor,
    down_proj: Tensor,
    down_bias: Tensor,
) -> Tensor:
    tokens, routing = hidden_states.flatten(0, 1), routing_weights.flatten(0, 1)
    chosen = routing.gather(1, router_indices)
    shares = torch.zeros_like(routing).scatter_(1, router_indices, chosen)
    gate_up = tokens @ gate_up_proj + gate_up_bias[:, None]
    gate, up = gate_up[..., 0::2].clamp(max=LIMIT), gate_up[..., 1::2].clamp(-LIMIT, LIMIT)
    results = ((up + 1) * gate * (ALPHA * gate).sigmoid()) @ down_proj + down_bias[:, None]
    return (results * shares.T[..., None]).sum(0).view_as(hidden_states)


def _flops(wl: Workload) -> int:
    """Both projections, for each token's chosen experts."""
    return int(3 * wl["batch"] * wl["seq_len"] * wl["top_k"] * wl["hidden_dim"] * wl["expert_dim"])


def _traffic(wl: Workload, dtype: torch.dtype) -> int:
    tokens, hidden, wide = wl["batch"] * wl["seq_len"], wl["hidden_dim"], wl["expert_dim"]
    one_expert = hidden * wide + wide + wide // 2 * hidden + hidden
    elements = 2 * tokens * hidden + wl["num_experts"] * (tokens + one_expert)
    return int(elements * dtype.itemsize + 8 * tokens * wl["top_k"])


def _idle_experts(hidden_states: Tensor, router_indices: Tensor, *_: Tensor) -> None:
    """Every token chooses as the first does."""
    router_indices[1:] = router_indices[0]


OPERATION = Operation(
    name="openai_moe",
    workloads=workloads,
    make_inputs=make_inputs,
    reference=reference,
    baseline=PerWorkload(baseline),
    flops=_flops,
    bytes=_traffic,
    parameters=[3, 4, 5, 6],
    hard_values={"outliers": outlier_channels, "idle experts": _idle_experts},
)
