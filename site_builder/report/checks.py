"""How an implementation's outputs compared with the reference's: tables, and maps of errors."""

import math

from site_builder.analysis.measurements import Measurement
from site_builder.model.record import ErrorMap, Power, Record
from site_builder.report import grids
from site_builder.report.grids import Grid, Heading, Row, Value, grid, words
from site_builder.report.wording import pairs, plain
from site_builder.support.text import count

_WORST_ELEMENTS = 10
_FAINTEST = 0.35
"""One wrong element in a large block must still show."""


def error_grid(rows: list[Measurement]) -> Grid:
    return grid(map(_errors, rows))


def _errors(row: Measurement) -> Row:
    record, corr = row.record, row.record.corr
    same_bits = Value()
    if record.ok and corr.deterministic is not None:
        same_bits = Value(
            "yes" if corr.deterministic else "no", note=count(corr.calls or 0, "call")
        )
    hard = Value("passed", note=", ".join(corr.hard_values)) if corr.hard_values else Value()
    if failed := [name for name, ok in corr.hard_values.items() if not ok]:
        hard = Value("fails on " + ", ".join(failed), tone="warn")
    largest = corr.absmax if record.absmax is None else record.absmax
    return [
        grids.workload(row.workload),
        (Heading("Largest error"), grids.number(largest)),
        (Heading("Allowed"), grids.number(corr.allowed)),
        (Heading("Baseline's error"), grids.number(corr.baseline_absmax)),
        (Heading("Mean error"), grids.number(corr.mae)),
        (Heading("rtol"), grids.number(corr.rtol)),
        (Heading("atol"), grids.number(corr.atol)),
        (words("Author's tolerance"), grids.text(tolerance_text(record), "warn")),
        (words("Deterministic", "Whether many calls all gave the same bits"), same_bits),
        (words("Hard values", "Untimed values that real models produce"), hard),
        (words("Reference"), grids.text(corr.ref)),
    ]


def power_grid(rows: list[Measurement]) -> Grid:
    return grid(
        _power(row, row.record.corr.power) for row in rows if row.ok and row.record.corr.power
    )


def _power(row: Measurement, power: Power) -> Row:
    scale = Value(f"{100 * power.scale:.3g}%", power.scale) if power.scale else Value()
    zeroed = Value(count(power.zeroed, "element"), power.zeroed) if power.zeroed else Value()
    is_weak = any(each.code == "weak_check" for each in row.record.warnings)
    return [
        grids.workload(row.workload),
        (words("Output", "The one that is checked least well"), grids.text(power.output, "name")),
        (Heading("Scaled by", hint="Every element"), scale),
        (Heading("Shifted by", hint="Every element"), grids.number(power.shift)),
        (Heading("Zeroed", hint="The last elements"), zeroed),
        (words("Check"), Value("weak", tone="warn") if is_weak else Value()),
    ]


def worst_grid(rows: list[Measurement]) -> Grid:
    """An index means little without the workload's sizes, so they stand beside it."""
    elements = (
        element | {"workload": row.workload, "axes": pairs(row.record.wl.axes)}
        for row in rows
        if row.record.failed
        for element in row.record.corr.worst[:_WORST_ELEMENTS]
    )
    names = ("workload", "axes", "output", "index", "got", "expected")
    return grid(
        [(words(name.capitalize()), _element(each.get(name, ""))) for name in names]
        for each in elements
    )


def _element(value: object) -> Value:
    """Nine digits tell any two float32 values apart."""
    return grids.text(f"{value:.9g}" if isinstance(value, float) else plain(value))


def tolerance_text(record: Record) -> str:
    tolerance = record.corr.tolerance
    if isinstance(tolerance, dict):
        return pairs(tolerance)
    return "" if tolerance is None else plain(tolerance)


def map_blocks(found: ErrorMap) -> list[tuple[int, int, float]]:
    """The row, column and strength of each that has a wrong element."""
    return [
        (down, across, round(_FAINTEST + (1 - _FAINTEST) * min(share, 1), 2))
        for down, band in enumerate(found.shares)
        for across, share in enumerate(band)
        if share > 0
    ]


def map_caption(found: ErrorMap) -> str:
    spans = zip(found.spans, found.shape, strict=False)
    index = ", ".join(_span(first, last, size) for (first, last), size in spans)
    shape = " × ".join(map(str, found.shape))
    total = math.prod(found.shape)
    return f"{found.wrong:,} of {total:,} elements ({shape}), within `{found.output}[{index}]`"


def _span(first: int, last: int, size: int) -> str:
    if (first, last) == (0, size - 1):
        return ":"
    return str(first) if first == last else f"{first}:{last + 1}"
