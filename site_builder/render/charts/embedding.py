"""A chart for use away from its page: its picture with a caption, and its data as CSV."""

import textwrap
from collections.abc import Iterator
from html import escape

from site_builder.analysis.estimates import Estimate
from site_builder.render.charts import specs
from site_builder.render.charts.labels import fitted
from site_builder.render.charts.specs import LINE, WIDTH, Chart
from site_builder.support.delimited import encode_csv

_MARGIN = 12
_LINE_CHARACTERS = 50
_COLUMNS = {"time": "time_ms", "ratio": "speedup", "bytes": "peak_bytes"}
_GROUND = (
    "<style>.ground{fill:#fff}svg{--warn:#835400}"
    "@media (prefers-color-scheme:dark){.ground{fill:#14171c}svg{--warn:#e3b341}}</style>"
)
_Row = tuple[object, ...]


def captioned(drawn: bytes, chart: Chart, subject: str) -> bytes:
    """It brings its own ground, since the page that shows it may have either theme."""
    # The inks are variables of the inner picture's style sheet, which reaches this one too.
    texts = [("--c0", chart.title), ("--c1", subject)]
    texts += [("--warn", f"* {fitted(name, 300)}: {own}") for name, own in chart.cautions.items()]
    lines = [
        (ink, line)
        for ink, text in texts
        for line in textwrap.wrap(text, _LINE_CHARACTERS, max_lines=8)
    ]
    caption = "".join(
        f'<text x="{_MARGIN}" y="{_MARGIN + 12 + LINE * row}" style="fill:var({ink})">'
        f"{escape(fitted(line, WIDTH + 2 * _MARGIN))}</text>"
        for row, (ink, line) in enumerate(lines)
    )
    top = _MARGIN + LINE * len(lines) + 4
    width, height = WIDTH + 2 * _MARGIN, top + chart.height + _MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">{_GROUND}'
        f'<rect class="ground" width="{width}" height="{height}" rx="6"/>{caption}'
        f'<g transform="translate({_MARGIN} {top})">'
    )
    return opening.encode() + drawn + b"</g></svg>\n"


def chart_csv(chart: Chart) -> bytes:
    """A last column has the cautions, if there are any."""
    headings, *rows = _rows(chart)
    if not chart.cautions:
        return encode_csv([headings, *rows])

    def cautions(row: _Row) -> str:
        name = dict(zip(headings, row, strict=True)).get("implementation")
        return chart.cautions.get(str(name), "") if name else "; ".join(chart.cautions.values())

    return encode_csv([(*headings, "cautions"), *((*row, cautions(row)) for row in rows)])


def _rows(chart: Chart) -> Iterator[_Row]:
    match chart:
        case specs.DotChart():
            yield from _dots(chart)
        case specs.RankingChart():
            yield "implementation", *_headings(chart.unit)
            yield from ((row.label, *_figures(row.estimates[0])) for row in chart.rows)
        case specs.CurveChart():
            yield from _curves(chart)
        case specs.HistoryChart():
            yield "date", *_headings("time"), *_headings("ratio"), "changes"
            for point in chart.points:
                yield point.label, *_figures(point.time), *_figures(point.speedup), point.marks
        case specs.SamplesChart():
            yield from _histograms(chart)
        case specs.TurnsChart():
            yield from _turns(chart)
        case specs.RooflineChart():
            unit = chart.operations.lower()
            yield "implementation", f"{unit}_per_byte", f"{unit}_per_second"
            for name, points in zip(chart.legend, chart.points, strict=True):
                yield from ((name, *point) for point in points)


def _dots(chart: specs.DotChart) -> Iterator[_Row]:
    yield "workload", "implementation", *_headings(chart.unit)
    for row in chart.rows:
        for name, estimate in zip(chart.legend or [""], row.estimates, strict=True):
            yield row.label, name, *_figures(estimate)


def _curves(chart: specs.CurveChart) -> Iterator[_Row]:
    yield chart.x_label, "implementation", *_headings(chart.unit), "out_of_memory"
    for point, x in enumerate(chart.xs or chart.ticks):
        for number, (name, line) in enumerate(zip(chart.legend, chart.lines, strict=True)):
            yield x, name, *_figures(line[point]), number in chart.out_of_memory[point]


def _histograms(chart: specs.SamplesChart) -> Iterator[_Row]:
    yield "workload", "ratio_from", "ratio_to", "samples"
    for row in chart.rows:
        bins = len(row.counts)
        inner = [round(chart.reach ** (2 * edge / bins - 1), 5) for edge in range(1, bins)]
        for low, high, count in zip([None, *inner], [*inner, None], row.counts, strict=True):
            if count:
                yield row.label, low, high, count


def _turns(chart: specs.TurnsChart) -> Iterator[_Row]:
    yield "implementation", "launch", "time_ms", "retaken"
    for name, own in zip(chart.legend, chart.contenders, strict=True):
        counted = [turn for launch in own.launches for turn in launch]
        for turns, retaken in ((counted, False), (own.retaken, True)):
            yield from ((name, round(turn.place), turn.ms, retaken) for turn in turns)


def _headings(unit: specs.Unit) -> _Row:
    name = _COLUMNS[unit]
    return name, f"{name}_low", f"{name}_high"


def _figures(estimate: Estimate | None) -> _Row:
    return (estimate.value, *(estimate.interval or (None, None))) if estimate else (None,) * 3
