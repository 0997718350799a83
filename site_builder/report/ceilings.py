"""Shares of peak, and the ceilings behind them."""

from site_builder.analysis.measurements import Measurement
from site_builder.analysis.roofline import share_of_peak
from site_builder.model.record import BenchmarkWarning, Ceilings
from site_builder.report import grids, numbers
from site_builder.report.grids import Grid, Heading, Value, words

_REMEDY = (
    "Check that every call does all of the work, and that the operation's `flops` and `bytes` are "
    "right."
)


def share_value(measurement: Measurement) -> Value:
    share = share_of_peak(measurement)
    if not share or not measurement.ceilings:
        return Value()
    doubt = "busy machine" if measurement.ceilings.disturbed else ""
    text = f"{share.value:,.0%}" if share.value >= 0.095 else f"{share.value:.1%}"
    return Value(text, share.value, note="over the ceiling" if share.is_far_over else doubt)


def ceiling_warnings(measurement: Measurement) -> list[BenchmarkWarning]:
    share = share_of_peak(measurement)
    if not share or not share.is_far_over:
        return []
    message = (
        "It is far over this machine's ceiling, which is the most that its memory and arithmetic "
        "allow, so it has probably skipped work"
    )
    if measurement.cohort.pass_ == "backward":
        message += ", or done it in its forward pass"
    return [BenchmarkWarning("over_ceiling", f"{message}.", _REMEDY)]


def bandwidth_grid(ceilings: Ceilings) -> Grid:
    rows = [
        [grids.size(size), Value(numbers.rate(rate, 1e3, "B"), rate)]
        for size, rate in sorted(ceilings.bandwidth)
    ]
    return Grid([Heading("Working set"), Heading("Bandwidth")], rows)


def arithmetic_grid(ceilings: Ceilings) -> Grid:
    rows = [
        [Value(dtype), Value(numbers.rate(rate, 1e3, operations_unit(dtype)), rate)]
        for dtype, rate in ceilings.arithmetic.items()
    ]
    return Grid([words("Dtype"), Heading("Arithmetic")], rows)


def operations_unit(dtype: str) -> str:
    return "OP" if "int" in dtype else "FLOP"
