"""The time of layers in place, between a model's other work, with their backward passes."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import torch

from ..clock import perf_counter
from ..devices import Device
from ..frameworks.trees import leaves
from ..operation import Kernel


class LayerTime(NamedTuple):
    calls: int
    ms: float
    own_ms: float
    """Without the layers inside it."""


class Stopwatch:
    """For one step. On a card it records events, since waiting would change the step."""

    def __init__(self, device: Device, *, backward: bool) -> None:
        self._device, self._backward = device, backward
        self._now: Any = perf_counter if device.backend == "cpu" else self._event
        self._open: list[str] = []
        self._forward_spans: list[tuple[tuple[str, ...], Any, Any]] = []
        self._backward_marks: dict[int, tuple[tuple[str, ...], list[Any]]] = {}
        """By the number of an autograd node: the layers that made it, and its start and end."""

    def timed(self, kind: str, function: Kernel) -> Kernel:
        def call(*args: Any, **kwargs: Any) -> Any:
            self._open.append(kind)
            first_node = _next_node() if self._backward else 0
            try:
                start = self._now()
                result = function(*args, **kwargs)
                end = self._now()
                self._forward_spans.append((tuple(self._open), start, end))
                if self._backward:
                    self._follow(result, range(first_node, _next_node()))
            finally:
                self._open.pop()
            return result

        return call

    def totals(self) -> dict[str, LayerTime]:
        calls: Counter[str] = Counter()
        whole: dict[str, float] = defaultdict(float)
        own: dict[str, float] = defaultdict(float)
        for (*outer, kind), start, end in self._forward_spans:
            ms = _between(start, end)
            calls[kind] += 1
            whole[kind] += 0 if kind in outer else ms
            own[kind] += ms
            own[outer[-1] if outer else ""] -= ms
        for kinds, marks in self._backward_marks.values():
            ms = sum(map(_between, marks[::2], marks[1::2]))
            own[kinds[-1]] += ms
            for kind in set(kinds):
                whole[kind] += ms
        return {kind: LayerTime(calls[kind], whole[kind], own[kind]) for kind in calls}

    def _event(self) -> Any:
        event = torch.Event(self._device.torch_device, enable_timing=True)
        event.record()
        return event

    def _follow(self, result: Any, made: range) -> None:
        """Autograd numbers its nodes in order, which tells those that this call made."""
        waiting = [leaf.grad_fn for _, leaf in leaves(result) if isinstance(leaf, torch.Tensor)]
        seen: set[int] = set()
        while waiting:
            node: Any = waiting.pop()
            if node is None or (number := node._sequence_nr()) not in made or number in seen:
                continue
            seen.add(number)
            waiting += [each for each, _ in node.next_functions]
            if number not in self._backward_marks:
                self._time_node(node, number)

    def _time_node(self, node: Any, number: int) -> None:
        marks: list[Any] = []
        self._backward_marks[number] = tuple(self._open), marks
        node.register_prehook(lambda *_: marks.append(self._now()))
        node.register_hook(lambda *_: marks.append(self._now()))


def _next_node() -> int:
    return int(torch._C._autograd._get_sequence_nr())


def _between(start: Any, end: Any) -> float:
    return float((end - start) * 1e3 if isinstance(start, float) else start.elapsed_time(end))
