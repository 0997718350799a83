"""All that a chart shows. Its size in CSS pixels follows, and a page needs that before drawing."""

import math
from typing import ClassVar, Literal

import msgspec

from site_builder.analysis.estimates import Estimate
from site_builder.render.charts.labels import text_width
from site_builder.report.colours import BASELINE_COLOUR, HUES
from site_builder.support.digests import digest_value, hex_of

WIDTH = 380
LINE = 18
"""The height of a line of text."""
LANE = 11
"""The height that each implementation takes in a workload's row."""
KEY = 28
"""The room that a name in a legend needs besides its text."""
_AXIS = 46
_PLOT = 256
_WIDEST_GUTTER = 140
# They stay apart under simulated protanopia, deuteranopia and tritanopia, the first four most of
# all, and each stands out by 3 to 1 from both a white page and a dark one.
_PALETTE = ("#4069ee", "#f04a14", "#00a073", "#9a4b84", "#86962a", "#8251bc", "#7a8fb8")
assert len(_PALETTE) == HUES

Unit = Literal["time", "ratio", "bytes", "rate", "number"]
_QUANTITIES = {"time": "time", "ratio": "speedup", "bytes": "memory"}


def colour(number: int) -> str:
    return "#808080" if number == BASELINE_COLOUR else _PALETTE[number % HUES]


class Chart(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    title: str
    """For a caption; it is not drawn."""
    alt: str
    colours: tuple[int, ...]
    """The colour number of each implementation."""
    legend: tuple[str, ...] = ()
    """Their names, if the chart gives them."""
    cautions: dict[str, str] = {}
    """By implementation. Its name is drawn with a star, and a caption has these words."""
    width: ClassVar = WIDTH

    def starred(self, name: str) -> str:
        return f"{name}*" if name in self.cautions else name

    @property
    def digest(self) -> str:
        """Of what the picture shows, and not of how it is drawn."""
        return hex_of(digest_value(msgspec.structs.replace(self, title="", alt="")))[:20]

    @property
    def name(self) -> str:
        """For its address."""
        return type(self).__name__.removesuffix("Chart")

    @property
    def height(self) -> int:
        raise NotImplementedError

    @property
    def legend_columns(self) -> int:
        widths = [KEY + text_width(self.starred(name)) for name in self.legend]
        if sum(widths) <= WIDTH:
            return max(len(widths), 1)
        return max(WIDTH // max(widths), 1)

    @property
    def legend_height(self) -> int:
        return math.ceil(len(self.legend) / self.legend_columns) * LINE


class DotRow(msgspec.Struct, frozen=True):
    label: str
    estimates: tuple[Estimate | None, ...]
    """One for each implementation."""


class Histogram(msgspec.Struct, frozen=True):
    label: str
    counts: tuple[int, ...]


class RowChart(Chart, frozen=True, kw_only=True):
    """A row for each workload. Labels stand at the left if short, else above their rows."""

    rows: tuple[DotRow | Histogram, ...]
    axis_label: str

    @property
    def gutter(self) -> int:
        """The room at the left; 0 when labels stand above."""
        widest = max(text_width(self.starred(row.label)) for row in self.rows) + 10
        return widest if widest <= _WIDEST_GUTTER else 0

    @property
    def margin(self) -> int:
        """The room at the right."""
        return 0

    @property
    def marks_height(self) -> int:
        return 30

    @property
    def row_height(self) -> int:
        return self.marks_height if self.gutter else self.marks_height + LINE

    @property
    def height(self) -> int:
        return self.legend_height + len(self.rows) * self.row_height + _AXIS


class DotChart(RowChart, frozen=True, kw_only=True):
    rows: tuple[DotRow, ...]
    unit: Unit

    @property
    def name(self) -> str:
        return _QUANTITIES[self.unit]

    @property
    def marks_height(self) -> int:
        return (len(self.colours) + 1) * LANE


class RankingChart(RowChart, frozen=True, kw_only=True):
    """A row for each implementation, with one estimate."""

    rows: tuple[DotRow, ...]
    unit: Unit
    figures: tuple[str, ...]
    """Each row's value in words, as the chart may be embedded without its table."""

    @property
    def margin(self) -> int:
        return max(map(text_width, self.figures))

    @property
    def marks_height(self) -> int:
        return 2 * LANE


class SamplesChart(RowChart, frozen=True, kw_only=True):
    rows: tuple[Histogram, ...]
    reach: float
    """The bins run from 1/reach to reach times each workload's own figure, in equal ratios."""


class HistoryPoint(msgspec.Struct, frozen=True):
    """One run in a history."""

    label: str
    time: Estimate | None
    speedup: Estimate | None
    marks: str
    """A letter for each kind of change."""
    breaks: bool
    rebased: bool


class HistoryChart(Chart, frozen=True, kw_only=True):
    panels: tuple[tuple[Unit, str], ...]
    points: tuple[HistoryPoint, ...]
    notes: tuple[str, ...]
    """Lines of text that explain the marks."""

    @property
    def height(self) -> int:
        marks = max(len(point.marks) for point in self.points)
        return len(self.panels) * 136 + marks * 12 + (len(self.notes) + 1) * LINE + 6


class TurnDot(msgspec.Struct, frozen=True):
    place: float
    """Its launch's number, from 1, give or take a half for where it stands in the launch."""
    ms: float


class TurnLines(msgspec.Struct, frozen=True):
    launches: tuple[tuple[TurnDot, ...], ...]
    retaken: tuple[TurnDot, ...]


class TurnsChart(Chart, frozen=True, kw_only=True):
    launches: int
    contenders: tuple[TurnLines, ...]

    @property
    def height(self) -> int:
        return self.legend_height + 170 + _AXIS


class CurveChart(Chart, frozen=True, kw_only=True):
    """A line for each implementation, against one axis of the workloads."""

    unit: Unit
    x_label: str
    y_label: str
    xs: tuple[float, ...] | None
    """None where the axis has no order. Its points are then not joined."""
    ticks: tuple[str, ...]
    lines: tuple[tuple[Estimate | None, ...], ...]
    out_of_memory: tuple[tuple[int, ...], ...]
    """For each point, the positions of the lines that ran out of memory there."""

    @property
    def name(self) -> str:
        return f"{_QUANTITIES[self.unit]} against {self.x_label}"

    @property
    def height(self) -> int:
        return self.legend_height + _PLOT + LINE * any(self.out_of_memory)


class Roof(msgspec.Struct, frozen=True):
    label: str
    rate: float


class RooflineChart(Chart, frozen=True, kw_only=True):
    operations: str
    """What is counted, such as `FLOP`."""
    arithmetic: Roof
    bandwidths: tuple[Roof, ...]
    points: tuple[tuple[tuple[float, float], ...], ...]
    """For each implementation: operations a byte, and operations a second."""

    @property
    def height(self) -> int:
        return self.legend_height + _PLOT + LINE * (len(self.bandwidths) + 1)
