"""The tables of how an implementation's outputs compared with the reference's."""

from collections.abc import Callable

from site_builder.analysis.measurements import Measurement
from site_builder.model.record import Power, Record
from site_builder.report import grids
from site_builder.report.grids import Grid, Heading, Value, grid, words
from site_builder.report.wording import pairs, plain
from site_builder.support.text import count

_WORST_ELEMENTS = 10
WORKLOAD = (words("Workload"), lambda row: Value(row.workload, tone="name"))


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
            (words("Output", "The one that is checked least well"), least(_output)),
            (Heading("Scaled by", hint="Every element"), least(scale)),
            (Heading("Shifted by", hint="Every element"), least(lambda p: grids.number(p.shift))),
            (Heading("Zeroed", hint="The last elements"), least(zeroed)),
            (words("Check"), _strength),
        ],
    )


def _output(power: Power) -> Value:
    return grids.text(power.output, "name")


def _strength(row: Measurement) -> Value:
    return Value("weak", tone="warn") if row.record.is_weakly_checked else Value()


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
