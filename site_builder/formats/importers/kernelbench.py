"""KernelBench's baseline timing files: `results/timing/<host>/baseline_time_<mode>.json`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from site_builder.formats.importers.documents import Count, Document, Entry, Milliseconds, Object
from site_builder.formats.importers.rows import (
    Row,
    backend_of,
    cohort,
    failure,
    given,
    gpus,
    mean_timing,
)
from site_builder.model.machine import Machine
from site_builder.model.run import Origin

NAME = "KernelBench timings"
_LEVEL = re.compile(r"level[0-9_]\w*")
_NOTES = (
    "Each figure is a mean, rounded by KernelBench to three digits. The file records no date, "
    "dtype, software versions or check of the output. KernelBench publishes its own timings under "
    "the MIT licence."
)


class _Timing(msgspec.Struct):
    mean: Milliseconds
    std: Milliseconds
    min: Milliseconds
    max: Milliseconds
    num_trials: Count
    hardware: str = ""
    device: str = ""


def recognises(entry: Entry) -> bool:
    return isinstance(entry.value, dict) and any(map(_LEVEL.fullmatch, entry.value))


def read(document: Document) -> Iterator[Row]:
    problems = [problem for entry in document.entries for problem in _problems(entry)]
    # A problem that failed names no card, so it belongs with the file's others.
    usual = next((timing.hardware for *_, timing in problems if timing), "")
    mode = _mode(document.path)
    for level, name, entry, timing in problems:
        card = timing.hardware if timing else usual
        folder = _host_folder(document.path, card)
        host = folder or card or "an unnamed host"
        record = {
            "op": f"kernelbench_{level}",
            "impl": mode,
            "wl": {"name": name.removesuffix(".py"), **given(device=timing and timing.device)},
            "env": given(gpu=card, backend=backend_of(card)),
            **cohort(f"KernelBench on {host}", level, card),
            **_outcome(timing, entry),
        }
        yield Row(
            entry=entry,
            record=record,
            content=[level, name, timing],
            page=("kernelbench", host, mode),
            title=f"KernelBench: {mode} on {host}",
            machine=Machine(gpus=gpus(card)),
            origin=Origin(
                format="kernelbench",
                source=f"{folder}/{document.path.name}".lstrip("/"),
                credit="KernelBench (ScalingIntelligence/KernelBench)",
                url="https://github.com/ScalingIntelligence/KernelBench",
                notes=_NOTES,
            ),
        )


def _problems(entry: Entry) -> Iterator[tuple[str, str, Entry, _Timing | None]]:
    for level in entry.parse(dict[str, Any]):
        problems = entry.child(level)
        if not _LEVEL.fullmatch(level):
            raise problems.error("it is not a level, such as `level1`")
        for name in problems.parse(dict[str, Any]):
            problem = problems.child(name)
            yield level, name, problem, None if problem.value is None else problem.parse(_Timing)


def _outcome(timing: _Timing | None, entry: Entry) -> Object:
    if timing is None:
        return failure("NoTiming", "KernelBench could not time this problem.")
    if not timing.min <= timing.mean <= timing.max:
        raise entry.error("`mean` does not lie between `min` and `max`")
    times = mean_timing(timing.mean, timing.std, timing.num_trials, min=timing.min, max=timing.max)
    return {"ok": True, "lat_ms": times}


def _mode(path: Path) -> str:
    """Only the file's name says whether torch ran eagerly or compiled."""
    stem = re.sub(r"( \([0-9]+\)| copy( [0-9]+)?)\Z", "", path.stem)
    mode = stem.rpartition("baseline_time_")[2] or stem
    return "torch_eager" if mode in ("torch", "baseline_time") else mode


def _host_folder(path: Path, card: str) -> str:
    """KernelBench names a host's folder after its card. Any other folder is the user's own."""
    folder = path.absolute().parent.name
    model = re.split(r"[-_]", folder)[0].lower()
    return folder if re.fullmatch(r"[a-z]+[0-9]+[a-z]*", model) and model in card.lower() else ""
