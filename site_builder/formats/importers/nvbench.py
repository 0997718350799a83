"""What an nvbench program writes with `--json`."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, Name, numbered
from site_builder.formats.importers.records import ImportedRecord
from site_builder.store.record_fields import Object

NAME = "nvbench results"
MARK = b'"nvbench"'
_NOTES = "Each figure is a mean. The file records no date."
_ORIGIN = records.tool_origin("nvbench", "Timed with nvbench", "NVIDIA/nvbench", _NOTES)
_TIMERS = {"cold/time/gpu": "events", "cpu_only/time/cpu": "wall", "batch/time/gpu": "batch events"}
"""The first of these that a state has is its time."""
_UNITS = {
    "duration": "s",
    "item_rate": "1/s",
    "frequency": "Hz",
    "bytes": "B",
    "byte_rate": "B/s",
    "percentage": "fraction",
}
_TYPES = {"int64": int, "float64": float}


class _Value(msgspec.Struct):
    name: str
    type: str
    value: Any


class _Summary(msgspec.Struct):
    tag: str
    hint: str = ""
    data: list[_Value] | None = None


class _State(msgspec.Struct):
    name: str
    device: int | None = None
    axis_values: list[_Value] | None = None
    summaries: list[_Summary] | None = None
    is_skipped: bool = False
    skip_reason: str = ""


def recognises(entry: FileEntry) -> bool:
    return entry.has("devices", "benchmarks")


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    for entry in file.entries:
        cards = {each.get("id", int): each.get("name", Name) for each in entry.each("devices")}
        argv = entry.get("meta.argv", list[str], None) or [""]
        program = records.program_name(argv[0]).removesuffix(".py")
        seen: Counter[object] = Counter()
        for benchmark in entry.child("benchmarks").items():
            name = benchmark.get("name", Name)
            if not benchmark.has("states"):
                raise benchmark.error("it has no `states`")
            op = _operation(program, name, file)
            yield from _states(benchmark.each("states"), op, name, cards, seen, file)


def _operation(program: str, benchmark: str, file: ForeignFile) -> str:
    """Cells are rivals by a benchmark's name, unless it is the one that CCCL gives to all."""
    if not program or (file.cell and benchmark != "base"):
        return benchmark
    return program if f".{program}".endswith(f".{benchmark}") else f"{program}.{benchmark}"


def _states(
    entries: list[FileEntry],
    op: str,
    benchmark: str,
    cards: dict[int, str],
    seen: Counter[object],
    file: ForeignFile,
) -> Iterator[ImportedRecord]:
    states = [(entry, entry.parse(_State)) for entry in entries]
    outcomes = [_outcome(state, entry) for entry, state in states]
    all_on_cpu = {timer for timer, outcome in outcomes if outcome["ok"]} == {"wall"}
    first_devices: dict[str, int | None] = {}
    for (entry, state), (timer, outcome) in zip(states, outcomes, strict=True):
        if state.device is not None and state.device not in cards:
            raise entry.error(f"its `device`, {state.device}, is not among the file's `devices`")
        # A state names a device even if it ran on the CPU alone.
        named = "" if state.device is None else cards[state.device]
        card = "" if all_on_cpu or timer == "wall" else named
        is_first = first_devices.setdefault(card, state.device) == state.device
        label = "nvbench" if is_first else f"nvbench, device {state.device}"
        # The cards are all that the file says of the host.
        host = [] if card or file.cell else sorted(cards.values())
        name = state.name.removeprefix(f"Device={state.device}").strip() or "default"
        axes = {axis.name: _typed(axis, entry) for axis in state.axis_values or ()}
        fields = {
            "op": op,
            "impl": file.impl,
            "wl": records.workload(numbered(name, seen, op, card, label, repr(axes)), axes),
            "env": given(gpu=card, backend="cuda" if card else "cpu"),
            **records.cohort(label, op, *host, timer=timer),
            **outcome,
        }
        found = records.imported(entry, fields, _ORIGIN, [op, card, state])
        former = [benchmark, named]
        yield replace(found, former_group=former, former_contents=[[*former, state]])


def _typed(named: _Value, entry: FileEntry) -> Any:
    """Numbers are written as text."""
    try:
        return _TYPES.get(named.type, str)(named.value)
    except (TypeError, ValueError):
        raise entry.error(f"{named.value!r} is not a number of type {named.type}") from None


def _outcome(state: _State, entry: FileEntry) -> tuple[str, Object]:
    """Its timer, and its fields."""
    if state.is_skipped:
        # An exception in the benchmark is reported as a skip.
        has_raised = state.skip_reason.startswith("Unexpected error")
        kind, status = ("Error", "error") if has_raised else ("Skipped", "skipped")
        return "events", records.failure(kind, state.skip_reason, status)
    values, units = {}, {}
    for summary in state.summaries or ():
        tag = summary.tag.removeprefix("nv/")
        for named in (each for each in summary.data or () if each.name == "value"):
            values[tag] = _typed(named, entry)
            units[tag] = f" ({_UNITS[summary.hint]})" if summary.hint in _UNITS else ""
    source = next((tag for tag in _TIMERS if f"{tag}/mean" in values), None)
    if source is None:
        return "events", records.not_timed("It has no mean time among its summaries.")

    def number(tag: str) -> float:
        """Zero for one that is absent or not finite, as the noise of one sample is."""
        value = values.get(tag)
        return value if isinstance(value, int | float) and math.isfinite(value) else 0

    mean = 1e3 * number(f"{source}/mean")
    times = records.timed(
        mean=mean,
        std=mean * number(f"{source}/stdev/relative") or None,
        min=1e3 * number(f"{source}/min") or None,
        max=1e3 * number(f"{source}/max") or None,
        reps=number(f"{source.partition('/')[0]}/sample_size") or None,
    )
    others = {tag + units[tag]: value for tag, value in values.items() if source not in tag}
    return _TIMERS[source], times | {"counters": records.counters(others)}
