"""The CSV that Triton's `perf_report` saves: the sizes, then a column for each provider."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from site_builder.formats.importers import records
from site_builder.formats.importers.foreign_file import FileEntry, ForeignFile, numbered
from site_builder.formats.importers.records import ImportedRecord
from site_builder.formats.importers.spreadsheet_cells import Numbers
from site_builder.store.record_fields import Object
from site_builder.support.digests import digest_value

NAME = "Triton's perf_report"
_NOTES = "The file records no date or hardware, and does not say which statistic its figures are."
_ORIGIN = records.tool_origin(
    "triton", "Timed with Triton's perf_report", "triton-lang/triton", _NOTES
)
_HEADING = re.compile(r"(.+?) \(((?:[^()]|\([^()]*\))*)\)(?: #\d+)?")
"""A provider's name and the plot's `ylabel`."""
_MILLISECONDS = {
    r"ns|nsecs?|nanoseconds?": 1e-6,
    r"[uµμ]s|[uµμ]secs?|microseconds?": 1e-3,
    r"ms|msecs?|milliseconds?": 1.0,
    r"s|secs?|seconds?": 1e3,
}
_NO_TIME = re.compile(r"(?i)/|\bper\b|ops\b|bps\b|\b[kmg]i?b\b|speed-?up|throughput|bandwidth")
_RATE = re.compile(r"(?i)b/s\b|bps\b|flops?\b")
_STATISTIC = re.compile(r"(?i)mean|average|avg|median|min|max|std\w*|p\d+|time|latency|duration")


def saved_in(folder: Path) -> bool:
    """Its page of plots tells its tables from any others that a cell writes."""
    page = folder / "results.html"
    return page.is_file() and b'<image src="' in page.read_bytes()


def recognises(entry: FileEntry) -> bool:
    """Many tables have units in their headings. This one has sizes, and rivals in one unit."""
    if not entry.is_row:
        return False
    providers, label = _columns(entry)
    has_sizes = len(providers) < len(entry.value)
    has_figures = any(re.fullmatch(r"[\d.,\s]+(?i:e[-+]\d+)?", entry.value[h]) for h in providers)
    is_measure = (
        _scale(label) or _RATE.search(label) or (_NO_TIME.search(label) and len(providers) > 1)
    )
    of_statistics = any(map(_STATISTIC.fullmatch, providers.values()))
    return has_sizes and has_figures and bool(is_measure) and not of_statistics


def read(file: ForeignFile) -> Iterator[ImportedRecord]:
    providers, label = _columns(max(file.entries, key=lambda entry: len(entry.value)))
    numbers = Numbers(text for entry in file.entries for text in entry.value.values())
    rows = [(entry, *_values(entry, providers, numbers)) for entry in file.entries]
    # Nothing shows that two files are from one machine, so each gets a table of its own.
    table = digest_value([label, list(providers.values()), [row[1:] for row in rows]])
    seen: Counter[object] = Counter()
    for entry, sizes, figures in rows:
        name = numbered(" ".join(f"{axis}={size}" for axis, size in sizes.items()), seen)
        for provider, figure in zip(providers.values(), figures, strict=True):
            fields = {
                "op": file.path.stem,
                "impl": provider,
                "wl": records.workload(name, sizes),
                **records.cohort_on_host(file, "Triton's perf_report", table, timer="unspecified"),
                **_outcome(figure, label),
            }
            yield records.imported(entry, fields, _ORIGIN, [table, provider, name])


def _columns(row: FileEntry) -> tuple[dict[str, str], str]:
    """The providers by their headings, and the label that they share."""
    found = [match for heading in row.value if (match := _HEADING.fullmatch(heading))]
    label = statistics.mode(each[2] for each in reversed(found)) if found else ""
    seen: Counter[object] = Counter()
    return {each[0]: numbered(each[1], seen) for each in found if each[2] == label}, label


def _values(
    entry: FileEntry, providers: dict[str, str], numbers: Numbers
) -> tuple[Object, list[float]]:
    """A row's sizes, and each provider's figure. Triton leaves NaN empty."""
    if not providers.keys() <= entry.value.keys():
        raise entry.error("it has fewer cells than there are headings")
    cells = entry.value.items()
    sizes = {key: numbers.size(text, key, entry) for key, text in cells if key not in providers}
    return sizes, [numbers.figure(text, key, entry) for key, text in cells if key in providers]


def _scale(label: str) -> float | None:
    """To milliseconds. None unless the label names a unit of time, as `Time (us)` does."""
    if _NO_TIME.search(re.sub(r"(?i)(/|\bper )(iter|call|step|run)\w*", "", label)):
        return None
    found = (s for unit, s in _MILLISECONDS.items() if re.search(rf"(?i)\b({unit})\b", label))
    return next(found, None)


def _outcome(figure: float, label: str) -> Object:
    if not 0 < figure < math.inf:
        return records.not_timed("The report has no figure above zero for it.")
    if scale := _scale(label):
        return records.timed(value=figure * scale)
    return records.not_timed(f"The report gives {label}, and no time.") | {
        "counters": {label: figure}
    }
