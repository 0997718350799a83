"""The table in which two sides are compared, for the gate and for a reproduction."""

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.measurements import Measurement
from site_builder.report import numbers
from site_builder.report.grids import Heading, Value, words
from site_builder.report.numbers import percent_change
from site_builder.report.wording import joined, status_text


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
    change = noise = ""
    if comparison:
        change, noise = percent_change(comparison.ratio.value), f"{comparison.noise - 1:,.1%}"
        if comparison.basis == "speedup":
            change = f"speedup {percent_change(comparison.ratio.inverse.value)}"
    return [Value(text) for text in (workload, *map(_figure, sides), change, noise, verdict, note)]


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
