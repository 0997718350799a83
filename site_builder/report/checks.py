"""How an implementation's outputs compared with the reference's: tables, and maps of errors."""

import math
from collections.abc import Callable

from site_builder.analysis.measurements import Measurement
from site_builder.model.record import ErrorMap, Power, Record
from site_builder.report import grids
from site_builder.report.grids import Grid, Heading, Value, grid, words
from site_builder.report.wording import pairs, plain
from site_builder.support.text import count

_WORST_ELEMENTS = 10
WORKLOAD = (words("Workload"), lambda row: Value(row.workload, tone="name"))
_FAINTEST = 0.35
"""One wrong element in a large block must still show."""


def error_grid(rows: list[Measurement]) -> Grid:
    def checked(name: str) -> Callable[[Measurement], Value]:
        return lambda row: grids.number(getattr(row.record.corr, name))

    return grid(
        rows,
        [
            WORKLOAD,
            (Heading("Largest error"), lambda m: grids.number(_largest_error(m.record))),
            (Heading("Allowed"), checked("allowed")),
            (Heading("Baseline's error"), checked("baseline_absmax")),
            (Heading("Mean error"), checked("mae")),
            (Heading("rtol"), checked("rtol")),
            (Heading("atol"), checked("atol")),
            (words("Author's tolerance"), lambda m: grids.text(tolerance_text(m.record), "warn")),
            (words("Deterministic", "Whether many calls all gave the same bits"), _determinism),
            (words("Hard values", "Untimed values that real models produce"), _hard_values),
            (words("Reference"), lambda m: grids.text(m.record.corr.ref)),
        ],
    )


def power_grid(rows: list[Measurement]) -> Grid:
    def least(show: Callable[[Power], Value]) -> Callable[[Measurement], Value]:
        return lambda row: show(row.record.corr.power or Power())

    def scale(power: Power) -> Value:
        return Value(f"{100 * power.scale:.3g}%", power.scale) if power.scale else Value()

    def zeroed(power: Power) -> Value:
        return Value(count(power.zeroed, "element"), power.zeroed) if power.zeroed else Value()

    return grid(
        [row for row in rows if row.record.ok and row.record.corr.power],
        [
            WORKLOAD,
            (
                words("Output", "The one that is checked least well"),
                least(lambda p: grids.text(p.output, "name")),
            ),
            (Heading("Scaled by", hint="Every element"), least(scale)),
            (Heading("Shifted by", hint="Every element"), least(lambda p: grids.number(p.shift))),
            (Heading("Zeroed", hint="The last elements"), least(zeroed)),
            (words("Check"), _strength),
        ],
    )


def _strength(row: Measurement) -> Value:
    is_weak = any(each.code == "weak_check" for each in row.record.warnings)
    return Value("weak", tone="warn") if is_weak else Value()


def _determinism(row: Measurement) -> Value:
    corr = row.record.corr
    if corr.deterministic is None or not row.record.ok:
        return Value()
    return Value("yes" if corr.deterministic else "no", note=count(corr.calls or 0, "call"))


def _hard_values(row: Measurement) -> Value:
    tried = row.record.corr.hard_values
    if failed := [name for name, ok in tried.items() if not ok]:
        return Value("fails on " + ", ".join(failed), tone="warn")
    return Value("passed", note=", ".join(tried)) if tried else Value()


def worst_grid(rows: list[Measurement]) -> Grid:
    def field(name: str) -> Callable[[dict[str, object]], Value]:
        return lambda element: Value(_element(element[name])) if name in element else Value()

    def about(row: Measurement) -> dict[str, object]:
        """An index means little without the workload's sizes."""
        axes = pairs(row.record.wl.axes)
        return {"workload": row.workload} | ({"axes": axes} if axes else {})

    elements = [
        element | about(row)
        for row in rows
        if row.record.failed
        for element in row.record.corr.worst[:_WORST_ELEMENTS]
    ]
    names = ("workload", "axes", "output", "index", "got", "expected")
    return grid(elements, [(words(name.capitalize()), field(name)) for name in names])


def _element(value: object) -> str:
    """Nine digits tell any two float32 values apart."""
    return f"{value:.9g}" if isinstance(value, float) else plain(value)


def _largest_error(record: Record) -> float | None:
    return record.corr.absmax if record.absmax is None else record.absmax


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
