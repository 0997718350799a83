"""ANSI styles as HTML attributes, with every colour moved until it can be read on its ground."""

import functools
import math

from rich.ansi import AnsiDecoder
from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.style import Style

Rgb = tuple[int, int, int]

# Each theme's ground for output, taken a little toward the text to leave a margin.
LIGHT = ColorTriplet(240, 242, 245)
DARK = ColorTriplet(34, 39, 47)
LEAST_CONTRAST = 4.5
_BLACK = ColorTriplet(0, 0, 0)
_WHITE = ColorTriplet(255, 255, 255)
_THEMED_COLOURS = 16
_CLASSES = {"bold": "ab", "dim": "ad", "italic": "ai", "underline": "au", "strike": "as"}


@functools.lru_cache(maxsize=4096)
def restyle(style: Style | None, arguments: str) -> tuple[Style, str]:
    """The style after one SGR sequence, and the attributes of a span that shows it."""
    decoder = AnsiDecoder()
    if style is not None:
        decoder.style = style
    codes = ";".join(_without_colons(code) for code in arguments.split(";"))
    decoder.decode_line(f"\x1b[{codes or 0}m")
    return decoder.style, _attributes(decoder.style)


def _without_colons(code: str) -> str:
    """rich knows only the form with semicolons."""
    if code.startswith("4:"):  # A kind of underline becomes a plain one.
        return "4"
    if code.startswith("58:"):  # An underline's colour becomes the default.
        return "59"
    return code.replace("::", ":").replace(":", ";")


def _attributes(style: Style) -> str:
    foreground = _unless_default(style.color)
    background = _unless_default(style.bgcolor)
    if style.reverse:
        foreground, background = background, foreground
    classes = [name for effect, name in _CLASSES.items() if getattr(style, effect)]
    css = ""
    if background:
        behind = background.get_truecolor()
        wanted = foreground.get_truecolor() if foreground else behind
        css = f"color:{_readable(wanted, behind).hex};background:{behind.hex}"
    elif foreground and foreground.number in range(_THEMED_COLOURS):
        classes.append(f"a{foreground.number}")
    elif foreground:
        wanted = foreground.get_truecolor()
        css = f"color:light-dark({_readable(wanted, LIGHT).hex},{_readable(wanted, DARK).hex})"
    attributes = []
    if classes:
        attributes.append(f'class="{" ".join(classes)}"')
    if css:
        attributes.append(f'style="{css}"')
    return " ".join(attributes)


def _unless_default(colour: Color | None) -> Color | None:
    return None if colour is None or colour.is_default else colour


def _readable(colour: ColorTriplet, background: ColorTriplet) -> ColorTriplet:
    """The nearest colour on the way to black or to white that stands out enough."""
    goal = max(_BLACK, _WHITE, key=lambda end: contrast(end, background))
    for tenths in range(10):
        channels = zip(colour, goal, strict=True)
        moved = ColorTriplet(
            *(round(start + (end - start) * tenths / 10) for start, end in channels)
        )
        if contrast(moved, background) >= LEAST_CONTRAST:
            return moved
    return goal


def contrast(one: Rgb, other: Rgb) -> float:
    """WCAG's ratio, from 1 to 21."""
    darker, lighter = sorted((_luminance(one), _luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour: Rgb) -> float:
    red, green, blue = (_linear(channel / 255) for channel in colour)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def _linear(share: float) -> float:
    """An sRGB channel without its gamma."""
    if share <= 0.04045:
        return share / 12.92
    return math.pow((share + 0.055) / 1.055, 2.4)
