"""KernelBench's baseline timing files: `results/timing/<host>/baseline_time_<mode>.json`."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from site_builder.formats.fields import given
from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import Count, FileEntry, ForeignFile
from site_builder.formats.importers.records import ImportedRecord, Milliseconds
from site_builder.store.record_fields import Object

NAME = "KernelBench timings"
_LEVEL = re.compile(r"level[0-9_]\w*")
_NOTES = (
    "Each figure is a mean, rounded by KernelBench to three digits. The file records no date, "
    "dtype, software versions or check of the output. KernelBench publishes its own timings under "
    "the MIT licence."
)
_ORIGIN = records.tool_origin(
    "kernelbench", "KernelBench", "ScalingIntelligence/KernelBench", _NOTES
)


class _Timing(msgspec.Struct):
    mean: Milliseconds
    std: Milliseconds
    min: Milliseconds
    max: Milliseconds
    num_trials: Count
    hardware: str = ""
    device: str = ""


def recognises(entry: FileEntry) -> bool:
    return isinstance(entry.value, dict) and any(map(_LEVEL.fullmatch, entry.value))


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    problems = [problem for entry in file.entries for problem in _problems(entry)]
    # A problem that failed names no card, so it belongs with the file's others.
    usual = next((timing.hardware for *_, timing in problems if timing), "")
    for level, name, entry, timing in problems:
        card, device = (timing.hardware, timing.device) if timing else (usual, "")
        mode, folder = _mode(file.path), _host_folder(file.path, card)
        host = folder or card or "an unnamed host"
        fields = {
            "op": f"kernelbench_{level}",
            "impl": mode,
            "wl": {"name": name.removesuffix(".py"), **given(device=device)},
            "env": given(gpu=card, backend=records.backend_of(card)),
            **records.cohort(f"KernelBench on {host}", level, card),
            **_outcome(timing, entry),
        }
        origin = replace(_ORIGIN, source=f"{folder}/{file.path.name}".lstrip("/"))
        found = records.imported(entry, fields, origin, [level, name, timing])
        yield replace(
            found, page=("kernelbench", host, mode), title=f"KernelBench: {mode} on {host}"
        )


def _problems(entry: FileEntry) -> Iterator[tuple[str, str, FileEntry, _Timing | None]]:
    """The level, name, place and times of each."""
    for level in entry.parse(Object):
        problems = entry.child(level)
        if not _LEVEL.fullmatch(level):
            raise problems.error("it is not a level, such as `level1`")
        for name in problems.parse(Object):
            problem = problems.child(name)
            yield level, name, problem, None if problem.value is None else problem.parse(_Timing)


def _outcome(timing: _Timing | None, entry: FileEntry) -> Object:
    if timing is None:
        return records.not_timed("KernelBench has no time for this problem.")
    if not timing.min <= timing.mean <= timing.max:
        raise entry.error("`mean` does not lie between `min` and `max`")
    ends = {"min": timing.min, "max": timing.max}
    return records.timed_mean(timing.mean, timing.std, timing.num_trials, **ends)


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
