"""The table in which two sides are compared, for the gate and for a reproduction."""

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.measurements import Measurement
from site_builder.report import numbers
from site_builder.report.grids import Heading, Value, words
from site_builder.report.wording import joined, status_text


def repeat_key(*, is_played: bool) -> str:
    source = (
        "from the publisher's newest match and from one played here"
        if is_played
        else "from single runs, which can differ much from a match's"
    )
    return (
        f"Figures are p50 (speedup), {source}. Change is in the speedup, so that a slower machine "
        "does not count; without a common baseline, it is in time. Noise is the least change that "
        "a repeat can show: a smaller one agrees, though never a speedup that moved by a factor "
        "of over 1.5."
    )


def gate_key(threshold: float) -> str:
    return (
        "Figures are p50 (speedup). Change is in time taken, measured in a match between the two "
        "versions. Noise is how far its interval reaches. "
        f"A change counts from {numbers.percent(threshold)}."
    )


def headings(before: str, after: str) -> list[Heading]:
    figures = [Heading(text) for text in (before, after, "Change", "Noise")]
    return [words("Workload"), *figures, words("Verdict"), words("")]


def row(
    workload: str,
    sides: tuple[Measurement | None, Measurement | None],
    comparison: Comparison | None,
    verdict: str,
    note: str,
) -> list[Value]:
    change = _change(comparison) if comparison else ""
    noise = f"{comparison.noise - 1:,.1%}" if comparison else ""
    return [Value(text) for text in (workload, *map(_figure, sides), change, noise, verdict, note)]


def _change(comparison: Comparison) -> str:
    if comparison.basis == "speedup":
        return f"speedup {numbers.percent_change(comparison.ratio.inverse.value)}"
    return numbers.percent_change(comparison.ratio.value)


def _figure(measurement: Measurement | None) -> str:
    if not measurement:
        return numbers.ABSENT
    if not measurement.time:
        return status_text(measurement.record)
    statistic, speedup = measurement.cohort.statistic, measurement.speedup
    return joined(
        " ",
        numbers.duration(measurement.time.value),
        "" if statistic == "p50" else statistic,
        f"({numbers.ratio(speedup.value)})" if speedup else "",
    )
