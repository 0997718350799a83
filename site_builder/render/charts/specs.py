"""All that a chart shows, and the sizes, in CSS pixels, that decide how tall it is."""

import functools
from pathlib import Path
from typing import Literal

import msgspec

from site_builder.analysis.estimates import Estimate
from site_builder.report.colours import HUES
from site_builder.support.digests import digest_file, digest_value, hex_of

WIDTH = 380
LINE = 18
"""The height of a line of text."""
AXIS = 40
LANE = 11
"""The height that each implementation takes in a workload's row."""
HISTOGRAM = 30
PANEL = 110
# They stay apart under simulated protanopia, deuteranopia and tritanopia, the first four most of
# all, and each stands out by 3 to 1 from both a white page and a dark one.
_PALETTE = ("#4069ee", "#f04a14", "#00a073", "#9a4b84", "#86962a", "#8251bc", "#7a8fb8")
assert len(_PALETTE) == HUES

Unit = Literal["time", "ratio"]


def colour(number: int) -> str:
    return _PALETTE[number % HUES]


class Chart(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    title: str
    """For a caption; it is not drawn."""
    alt: str
    height: int
    width: int = WIDTH

    @property
    def digest(self) -> str:
        """It changes when the drawing would."""
        return hex_of(digest_value([_drawing_code(), self]))[:20]


@functools.cache
def _drawing_code() -> list[str]:
    return [digest_file(path) for path in sorted(Path(__file__).parent.glob("*.py"))]


class Key(msgspec.Struct, frozen=True):
    """A place in the legend."""

    label: str
    colour: int
    line: int
    left: int


class Dot(msgspec.Struct, frozen=True):
    lane: int
    colour: int
    estimate: Estimate


class DotRow(msgspec.Struct, frozen=True):
    label: str
    dots: tuple[Dot, ...]


class RowChart(Chart, frozen=True, kw_only=True):
    """A row for each workload. Labels stand at the left if short, else above their rows."""

    gutter: int
    """The room at the left; 0 when labels stand above."""
    top: int
    row_height: int
    axis_label: str


class DotChart(RowChart, frozen=True, kw_only=True):
    unit: Unit
    keys: tuple[Key, ...]
    lanes: int
    rows: tuple[DotRow, ...]


class Histogram(msgspec.Struct, frozen=True):
    label: str
    counts: tuple[int, ...]


class SamplesChart(RowChart, frozen=True, kw_only=True):
    colour: int
    reach: float
    """The bins run from 1/reach to reach times each workload's own figure, in equal ratios."""
    rows: tuple[Histogram, ...]


class Step(msgspec.Struct, frozen=True):
    """One run in a history."""

    label: str
    time: Estimate | None
    speedup: Estimate | None
    marks: str
    """A letter for each kind of change."""
    breaks: bool
    rebased: bool


class HistoryChart(Chart, frozen=True, kw_only=True):
    colour: int
    panels: tuple[tuple[Unit, str], ...]
    steps: tuple[Step, ...]
    legend: tuple[str, ...]
    """Lines of text that explain the marks."""
