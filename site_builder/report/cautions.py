"""What must be said beside a figure, wherever it is shown."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from site_builder.analysis.entries import Entry
from site_builder.analysis.measurements import Measurement
from site_builder.report.ceilings import ceiling_warnings
from site_builder.report.wording import listed
from site_builder.support.grouping import grouped

# The warnings that change what a figure means, by code. Each explains itself.
_OF_THE_CHECK = {
    "weak_check": "weakly checked",
    "partly_checked": "partly checked",
    "shared_state": "calls share state",
    "fixed_inputs": "checked on one input",
}
_OF_THE_CODE = {
    "over_ceiling": "over the ceiling",
    "eager_fallback": "not compiled",
    "remembers_inputs": "remembers its inputs",
    "flags_changed": "changes torch’s flags",
}
_OF_THE_MACHINE = {
    "sustained": "at sustained clocks",
    "busy_device": "busy machine",
    "throttled": "throttled",
}


class Caution(NamedTuple):
    words: str
    explanation: str


def cautions_of(entry: Entry) -> list[Caution]:
    """Of an entry that has the figures with which it is shown."""
    rows = [row for row in entry.measurements.values() if row.ok]
    found = code_cautions(entry) + _warned(rows, _OF_THE_MACHINE)
    if any(row.disturbed for row in rows):
        found.append(Caution("disturbed", "Other work got into the rounds of its match."))
    if entry.older_check and not entry.is_baseline:
        found.append(Caution("older check", "It passed a weaker check than it would get now."))
    if entry.loses_by_wall:
        waits = "It beats the baseline on the device, but its caller waits longer."
        found.append(Caution("slower by wall time", waits))
    return found


def code_cautions(entry: Entry) -> list[Caution]:
    """Those that hold of any timing of its run. A baseline's records are not its own."""
    rows = [] if entry.is_baseline else [row for row in entry.measurements.values() if row.ok]
    found = [*check_cautions(rows), *_warned(rows, _OF_THE_CODE)]
    if rows and 0 < entry.tolerance < math.inf:
        allowed = "Its author allowed this error, as a share of the output’s largest value."
        found.insert(0, Caution(f"tolerance {entry.tolerance:g}", allowed))
    return found


def check_cautions(rows: list[Measurement]) -> Iterator[Caution]:
    if any(row.tolerance == math.inf for row in rows):
        yield Caution("not checked", "Nothing says that its output was compared with a reference.")
    tried = (pair for row in rows for pair in row.record.corr.hard_values.items())
    for name in dict.fromkeys(name for name, passed in tried if not passed):
        hard = "It is right on the timed inputs, and wrong on these, which real models produce."
        yield Caution(f"fails on {name}", hard)
    yield from _warned(rows, _OF_THE_CHECK)


def _warned(rows: list[Measurement], words: dict[str, str]) -> list[Caution]:
    warnings = (each for row in rows for each in (*row.warnings, *ceiling_warnings(row)))
    by_code = grouped((each.code, each.message) for each in warnings)
    return [Caution(words[code], by_code[code][0]) for code in words if code in by_code]


def losses_of(entry: Entry) -> list[Caution]:
    """What a mean hides: the workloads on which one that wins over all is clearly beaten."""
    rows = list(entry.measurements.values())
    slower = [row for row in rows if row.verdict == "slower"]
    if slower and entry.speedup and entry.speedup.value > 1:
        return [_loss("slower than the baseline", slower, len(rows))]
    beaten = [row for row in rows if row.rank and row.rank.place > 1]
    if beaten and entry.rank and entry.rank.place == 1:
        return [_loss("beaten", beaten, len(rows))]
    return []


def _loss(how: str, rows: list[Measurement], total: int) -> Caution:
    names = listed([row.workload for row in rows])
    explanation = f"Its figure is over all workloads, which hides its loss on {names}."
    return Caution(f"{how} on {len(rows)} of {total} workloads", explanation)


def mean_cautions(entry: Entry) -> list[Caution]:
    """For its figure over all the workloads."""
    return cautions_of(entry) + losses_of(entry)


def in_words(cautions: Iterable[Caution]) -> str:
    return ", ".join(each.words for each in cautions)
