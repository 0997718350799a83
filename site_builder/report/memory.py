"""Peak memory in words."""

from site_builder.analysis.memory import heaviest
from site_builder.analysis.rankings import Ranking
from site_builder.report import numbers
from site_builder.report.wording import listed

_NOTABLE = 1.25
_ALIKE = 1.05


def memory_summary(ranking: Ranking) -> str:
    """Empty unless a sound implementation's differs much from the baseline's."""
    unfit = [column.label for column in ranking.columns if ranking.baseline_out_of_memory(column)]
    limit = f"The baseline runs out of memory on {listed(unfit)}." if unfit else ""
    return f"{_least(ranking)} {limit}".strip()


def _least(ranking: Ranking) -> str:
    column = heaviest(ranking)
    theirs = ranking.baseline_peak_bytes(column) if column else None
    if not column or not theirs:
        return ""
    sound = (e for e in ranking.entries if e.contends and e.unranked != "dropout")
    found = ((entry.measurements.get(column.key), entry.label) for entry in sound)
    sizes = [(m.peak_bytes, label) for m, label in found if m and m.peak_bytes is not None]
    if not sizes:
        return ""
    # Of those that need about as little, the fastest is named.
    ours, label = next(each for each in sizes if each[0] <= min(sizes)[0] * _ALIKE)
    if theirs / _NOTABLE < ours and (len(sizes) > 1 or ours < theirs * _NOTABLE):
        return ""
    factor = ours / theirs
    share = numbers.ratio(factor) if factor > 1 else f"{numbers.number(100 * factor)}% of"
    return (
        f"On {column.label}, {label} needs {numbers.size(ours)} of memory at its peak, "
        f"{share if ours else 'against'} the baseline’s {numbers.size(theirs)}."
    )
