"""What `gpu_check.py` runs on a card: kernels of known length, of known kind, and wrong ones."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
from torch.nn import functional

from kernels_benchmark_tools.timing import timers

Kernel = Callable[..., Any]


def eager(x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


fused = eager

if find_spec("triton") and torch.cuda.is_available():
    import triton
    import triton.language as tl

    @triton.jit
    def _gated(source, target, width, block: tl.constexpr):  # noqa: ANN001, ANN202
        column = tl.program_id(1) * block + tl.arange(0, block)
        start, inside = tl.program_id(0).to(tl.int64) * width, column < width
        gate = tl.load(source + 2 * start + column, mask=inside).to(tl.float32)
        up = tl.load(source + 2 * start + width + column, mask=inside).to(tl.float32)
        result = (gate * tl.sigmoid(gate) * up).to(target.dtype.element_ty)
        tl.store(target + start + column, result, mask=inside)

    def fused(x: torch.Tensor) -> torch.Tensor:
        rows, width = x.shape[0], x.shape[1] // 2
        out = x.new_empty(rows, width)
        _gated[rows, triton.cdiv(width, 1024)](x, out, width, block=1024)
        return out


def on_side_stream(kernel: Kernel, *, joined: bool) -> Kernel:
    side = torch.cuda.Stream()

    def call(*args: Any) -> Any:
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            result = kernel(*args)
        if joined:
            torch.cuda.current_stream().wait_stream(side)
        return result

    return call


def kinds_of_call() -> dict[str, tuple[Kernel, str | None]]:
    """Each with the label that it should get, once the delay has grown to hide its launches."""
    x, large, square = (
        torch.randn(shape, device="cuda", dtype=torch.bfloat16)
        for shape in ((512, 4096), (8192, 8192), (1024, 1024))
    )
    pinned, leaf = x.cpu().pin_memory(), x.clone().requires_grad_()
    upstream = torch.ones_like(eager(x))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        eager(x)
    calls = {
        "nothing": lambda: None,
        "one kernel": x.neg,
        "two kernels": lambda: eager(x),
        "matmul": lambda: square @ square,
        "copy and fill": lambda: (x.clone(), torch.zeros_like(x)),
        "copy from the host": lambda: x.copy_(pinned, non_blocking=True),
        "waits for the card": lambda: (x.sum().item(), x.neg()),
        "slow host between kernels": lambda: (x.neg(), time.sleep(0.002), x.neg()),
        "another stream, joined": on_side_stream(large.neg, joined=True),
        "another stream, not joined": on_side_stream(large.neg, joined=False),
        "graph replay": graph.replay,
        "forward and backward": lambda: torch.autograd.grad(eager(leaf), leaf, upstream),
    }
    labels = {"nothing": timers.NO_WORK, "waits for the card": timers.WAITS}
    return {kind: (call, labels.get(kind)) for kind, call in calls.items()}


def _without_last_row(x: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(x.shape[0], x.shape[1] // 2)
    out[:-1] = fused(x[:-1])
    return out


def _waiting(x: torch.Tensor) -> torch.Tensor:
    x.sum().item()
    return fused(x)


def _attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    heads_first = (each.transpose(1, 2) for each in (q, k, v))
    return functional.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)


def judged_kernels(*, on_cuda: bool) -> list[tuple[str, str, Kernel, dict[str, Any], str]]:
    """Each one's name, operation, function and options, and the status that it should get."""
    small = {"workloads": [{"name": "w", "num_tokens": 512, "hidden_dim": 2048}]}
    full, graph = {"passes": ["forward", "full"]}, small | {"timer": "graph"}
    shape = {"name": "w", "batch": 1, "seq_len": 1024 if on_cuda else 64, "heads": 8}
    attention = full | {"workloads": [shape | {"head_dim": 128}]}
    found = [
        ("fused SwiGLU", "activation", fused, small, "passed"),
        ("the same in float32", "activation", fused, small | {"dtype": "float32"}, "passed"),
        ("eager, with its backward pass", "activation", eager, small | full, "passed"),
        ("torch's causal attention", "attention_causal", _attention, attention, "passed"),
        ("one that waits for the card", "activation", _waiting, small, "passed"),
        ("a row left unwritten", "activation", _without_last_row, small, "wrong"),
        ("a scale off by 5%", "activation", lambda x: fused(x) * 1.05, small, "wrong"),
        ("the halves swapped", "activation", lambda x: fused(x.roll(2048, -1)), small, "wrong"),
    ]
    if not on_cuda:
        return found
    return [
        *found,
        ("a joined stream", "activation", on_side_stream(fused, joined=True), small, "passed"),
        ("an unjoined one", "activation", on_side_stream(fused, joined=False), small, "wrong"),
        ("a graph of one that waits", "activation", _waiting, graph, "skipped"),
        ("a graph of both passes", "activation", eager, graph | full, "passed"),
    ]
