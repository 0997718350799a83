"""An axis: where each value lies on it, and which values are labelled."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Literal

from site_builder.render.charts.labels import text_width
from site_builder.render.charts.picture import LINE, MUTED, RULE, WIDTH, Picture

Unit = Literal["time", "ratio", "bytes", "rate", "number"]
_PREFIXES = "pnµm kMGTPEZY"
_NOTHING = 1e-30


def _prefixed(value: float, unit: str) -> str:
    if not value:
        return "0"
    power = min(max(math.floor(math.log10(value) / 3 + 1e-9), -4), 8)
    return f"{value / 1000**power:g} {_PREFIXES[power + 4].strip()}{unit}".rstrip()


LABELS: dict[Unit, Callable[[float], str]] = {
    "time": lambda ms: _prefixed(ms / 1000, "s"),
    "ratio": lambda value: f"{value:.3g}×" if value < 999.5 else f"{value:,.0f}×",
    "bytes": lambda value: _prefixed(value, "B"),
    "rate": lambda value: _prefixed(value, ""),
    "number": lambda value: f"{value:,g}",
}


@dataclass
class Scale:
    """`low` lies at the pixel `start`, and `high` at `end`. Pixels count rightwards and down."""

    low: float
    high: float
    start: float
    end: float
    is_log: bool = False
    ticks: Sequence[tuple[float, str]] = ()
    """Each value and its label."""

    def __call__(self, value: float) -> float:
        if self.is_log:
            share = math.log(value / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    @property
    def far_apart(self) -> bool:
        """A reader must be told that it is logarithmic."""
        return self.is_log and self.high >= 4 * self.low

    @property
    def note(self) -> str:
        return " (log scale)" if self.far_apart else ""

    @property
    def label_width(self) -> int:
        return max((text_width(label) for _, label in self.ticks), default=0)

    def label_below(self, picture: Picture, y: float, ink: str = MUTED) -> None:
        """From the last backwards, a label is drawn if it stands clear of the one before."""
        edge = math.inf
        for value, label in reversed(self.ticks):
            half = text_width(label) / 2
            x = min(max(self(value), half), WIDTH - half)
            if x + half <= edge:
                picture.text(x, y, label, ink, "middle")
                edge = x - half - 2

    def label_beside(self, picture: Picture, left: float, right: float, ink: str = MUTED) -> None:
        """Each with a rule across the plot."""
        picture.lines(([(left, self(v)), (right, self(v))] for v, _ in self.ticks), RULE)
        for value, label in self.ticks:
            picture.text(left - 5, self(value) + 4, label, ink, "end")


def scale_of(
    values: Iterable[float], unit: Unit, start: float, end: float, linear: float = 6
) -> Scale:
    """Amounts start at zero while they lie within a factor of `linear`. Ratios never do."""
    ends = [*values, 1] if unit == "ratio" else list(values)
    low, high = min(ends), max(ends)
    if unit != "ratio" and (high <= linear * low or low < _NOTHING):
        scale = Scale(0, 1 if high < _NOTHING else high * 1.05, start, end)
    else:
        margin = max((high / low) ** 0.05, 1.03)
        scale = Scale(low / margin, high * margin, start, end, is_log=True)
    for ticks in _round_values(scale):
        scale.ticks = [(v, LABELS[unit](v)) for v in ticks if scale.low <= v <= scale.high]
        room = scale.label_width + 8 if start < end else LINE + 2
        if all(abs(scale(a) - scale(b)) >= room for (a, _), (b, _) in pairwise(scale.ticks)):
            break
    return scale


def _round_values(scale: Scale) -> Iterator[list[float]]:
    """From the most to the fewest, without end."""
    low, high = scale.low, scale.high
    if scale.far_apart:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        for digits in ((1, 2, 3, 5), (1, 2, 5), (1, 3)):
            yield [digit * 10.0**power for power in powers for digit in digits]
        for stride in count(1):
            yield [10.0**power for power in powers if power % stride == 0]
    least = (high - low) / 6
    for power in count(math.floor(math.log10(least))):
        for step in (digit * 10.0**power for digit in (1, 2, 5)):
            if step >= least:
                yield [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
