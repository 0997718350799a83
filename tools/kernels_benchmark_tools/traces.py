"""One call, read from the Chrome trace that torch's profiler exports. It needs no torch."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

WRAPPERS, GRAPH = "torch.compile's guards and wrappers", "compiled graph"
GENERATED_SUFFIX = ".generated.txt"
"""Of what `torch.compile` wrote, which lies beside the trace."""
PROFILED_CALLS, SLOW_CALL_MS = 3, 50
"""Of a slower call, one is profiled."""
MOST_SPANS = 48
"""On the host, and again on the device. Beyond that, neighbours are joined."""
_HOST = ("cpu_op", "user_annotation", "cuda_runtime", "cuda_driver", "xpu_runtime")
_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
# Their own names hold ids, which differ between two runs of one kernel.
_PLAIN_NAMES = {
    WRAPPERS: re.compile(r"Torch-Compiled Region|TorchDynamo Cache|Pregraph bytecode|AOTDispatch"),
    GRAPH: re.compile(r"## Call CompiledFxGraph"),
    "autograd's engine": re.compile(r"autograd::engine::"),
}
_LAUNCH = {
    "registers": "registers per thread",
    "shared_bytes": "shared memory",
    "grid": "grid",
    "block": "block",
    "occupancy": "est. achieved occupancy %",
}


class _Event(NamedTuple):
    name: str
    kind: str
    start: float
    end: float
    args: dict[str, Any]


def one_call(trace: dict[str, Any], label: str, repeats: int = 1) -> dict[str, Any] | None:
    """A record's `call`: the shortest that has the label, which other work has disturbed least.

    Where one label is around several `repeats`, it is the last of them.
    """
    whole = (each for each in trace["traceEvents"] if each.get("ph") == "X")
    events = [
        _Event(e["name"], e.get("cat", ""), e["ts"], e["ts"] + e["dur"], e.get("args", {}))
        for e in whole
    ]
    events.sort(key=lambda event: (event.start, -event.end))
    labels = _outermost(e for e in events if (e.name, e.kind) == (label, "user_annotation"))
    host = [each for each in events if each.kind in _HOST and each.name != label]
    device = [each for each in events if each.kind in _DEVICE]
    windows = [(each.start, each.end) for each in labels]
    if repeats > 1:
        own = _outermost(each for each in host if "Synchronize" not in each.name)
        if not own or len(own) % repeats:
            return None
        windows = [(own[-len(own) // repeats - 1].end, own[-1].end)]
    calls = (_call(start, end, host, device) for start, end in windows)
    return min(calls, key=lambda call: call["us"], default=None)


def _outermost(events: Iterable[_Event]) -> list[_Event]:
    found: list[_Event] = []
    for event in events:
        if not found or event.start >= found[-1].end:
            found.append(event)
    return found


def _call(start: float, end: float, host: list[_Event], device: list[_Event]) -> dict[str, Any]:
    inside = [each for each in host if start <= each.start < end]
    launched = {each.args.get("correlation") for each in inside} - {None}
    kernels = [each for each in device if each.args.get("correlation") in launched]
    steps: dict[tuple[str, bool], dict[str, Any]] = {}

    def step_of(event: _Event) -> dict[str, Any]:
        name = next((n for n, form in _PLAIN_NAMES.items() if form.match(event.name)), event.name)
        key = name, event.kind in _DEVICE
        launch = {ours: event.args[name] for ours, name in _LAUNCH.items() if name in event.args}
        return steps.setdefault(key, {"name": name, "kernel": key[1], "calls": 0, "us": 0} | launch)

    shown, around = [], list[_Event]()
    for event in inside:
        around = [each for each in around if each.end > event.start]
        # People know one of torch's operators by its own name, and not by what it calls.
        if around and around[-1].name.startswith("aten::"):
            continue
        if around:
            step_of(around[-1])["us"] -= event.end - event.start
        around.append(event)
        shown.append(event)
    for event in (*shown, *kernels):
        step_of(event)["calls"] += 1
        step_of(event)["us"] += event.end - event.start
    position = {id(step): number for number, step in enumerate(steps.values())}
    return {
        "us": round(max([end, *(each.end for each in kernels)]) - start, 2),
        "graphs": sum(each.name.startswith("Torch-Compiled Region") for each in inside),
        "spans": [
            [position[id(step_of(each))], round(each.start - start, 2), round(each.end - start, 2)]
            for each in (*_joined(shown), *_joined(kernels))
        ],
        "steps": [step | {"us": round(max(step["us"], 0), 2)} for step in steps.values()],
    }


def _joined(events: Sequence[_Event]) -> Iterable[_Event]:
    size = math.ceil(len(events) / MOST_SPANS) or 1
    for first in range(0, len(events), size):
        group = events[first : first + size]
        longest = max(group, key=lambda each: each.end - each.start)
        yield longest._replace(start=group[0].start, end=max(each.end for each in group))
