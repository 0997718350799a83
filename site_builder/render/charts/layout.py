"""Fitting text and ticks, without measuring: the reader's browser chooses the font."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from site_builder.render.charts.specs import WIDTH, Key, Unit

_MARKER = 16
_GAP = 12
_WIDEST_GUTTER = 140


def text_width(text: str) -> int:
    """At 12 px in a wide system font."""
    return math.ceil(sum(map(_character_width, text)))


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%…":
        return 12
    if character in " .,:;'|!()[]ijlftrI-":
        return 4.8
    return 8.4 if character.isupper() else 7.4


def fitted(text: str, width: int) -> str:
    """Printable, and short enough. The middle goes, since names often differ at the end."""
    text = "".join(c if c.isprintable() else " " for c in text[:200] + text[200:][-200:])
    shown, kept = text, min(len(text), width // 4)
    while text_width(shown) > width and kept > 2:
        kept -= 1
        shown = f"{text[: kept - kept // 2]}…{text[-(kept // 2) :]}"
    return shown


def gutter_for(labels: Iterable[str]) -> int:
    widest = max(map(text_width, labels)) + 10
    return max(widest, 24) if widest <= _WIDEST_GUTTER else 0


def legend(entries: Iterable[tuple[str, int]]) -> tuple[Key, ...]:
    keys, line, left = [], 0, 0
    for name, colour in entries:
        label = fitted(name, WIDTH - _MARKER)
        width = _MARKER + text_width(label)
        if left + width > WIDTH:
            line, left = line + 1, 0
        keys.append(Key(label, colour, line, left))
        left += width + _GAP
    return tuple(keys)


def wrapped(phrases: Iterable[str]) -> tuple[str, ...]:
    lines: list[str] = []
    for phrase in phrases:
        if lines and text_width(f"{lines[-1]} · {phrase}") <= WIDTH:
            lines[-1] += f" · {phrase}"
        else:
            lines.append(phrase)
    return tuple(lines)


class Scale(NamedTuple):
    low: float
    high: float
    ticks: tuple[float, ...]
    log: bool


def scale_for(values: Sequence[float], unit: Unit, most_ticks: int) -> Scale:
    """Times start at zero while that leaves them apart; ratios are always logarithmic."""
    low, high = min(values), max(values)
    if unit == "time" and high / low <= 6:
        return Scale(0, high * 1.05, _even_ticks(0, high * 1.05, most_ticks), log=False)
    margin = max((high / low) ** 0.05, 1.03)
    low, high = low / margin, high * margin
    ticks = (
        _even_ticks(low, high, most_ticks) if high / low < 4 else _log_ticks(low, high, most_ticks)
    )
    return Scale(low, high, ticks, log=True)


def _even_ticks(low: float, high: float, most: int) -> tuple[float, ...]:
    least = math.floor(math.log10((high - low) / most)) - 1
    for step in (
        digit * 10.0**power for power in itertools.count(least) for digit in (1, 2, 2.5, 5)
    ):
        multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
        if len(multiples) <= most:
            return tuple(multiple * step for multiple in multiples)
    raise AssertionError("a large enough step always fits")


def _log_ticks(low: float, high: float, most: int) -> tuple[float, ...]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1, 2, 3, 5), (1, 2, 5), (1, 3), (1,)):
        ticks = [
            d * 10.0**power for power in powers for d in digits if low <= d * 10.0**power <= high
        ]
        if len(ticks) <= most:
            return tuple(ticks)
    stride = math.ceil(len(ticks) / most)
    return tuple(tick for tick in ticks if round(math.log10(tick)) % stride == 0)
