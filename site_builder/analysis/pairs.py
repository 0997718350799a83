"""Any two implementations or versions, compared on each workload of a match in which they met."""

from typing import NamedTuple

from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entry
from site_builder.analysis.matches import Matches
from site_builder.analysis.measurements import Measurement


class Comparisons(NamedTuple):
    workloads: list[Comparison]
    overall: Comparison


def comparisons_of(one: Entry, other: Entry, matches: Matches) -> Comparisons | None:
    """The match whose figures both hold comes first, so that it agrees with their table."""
    pairs = _played_together(one, other)
    if not pairs and not one.is_baseline and not other.is_baseline:
        met = matches.step(one, other)
        pairs = _played_together(*met) if met else []
    if not pairs:
        return None
    before, after = zip(*pairs, strict=True)
    return Comparisons([compare([old], [new]) for old, new in pairs], compare(before, after))


def _played_together(one: Entry, other: Entry) -> list[tuple[Measurement, Measurement]]:
    pairs = ((own, other.measurements.get(key)) for key, own in one.in_natural_order().items())
    return [(old, new) for old, new in pairs if new and old.match and old.match == new.match]
