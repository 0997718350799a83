"""ANSI styles as HTML attributes, with every colour moved until it can be read on its ground."""

import functools
import re

from rich.ansi import AnsiDecoder
from rich.color import Color
from rich.style import Style

Rgb = tuple[int, int, int]

# Each theme's ground for output, taken a little toward the text to leave a margin.
LIGHT, DARK = (240, 242, 245), (34, 39, 47)
LEAST_CONTRAST = 4.5
_CLASSES = {"bold": "ab", "dim": "ad", "italic": "ai", "underline": "au", "strike": "as"}


@functools.lru_cache(maxsize=4096)
def restyle(style: object, arguments: str) -> tuple[Style, str]:
    """The style after one SGR sequence, and the attributes of a span that shows it."""
    decoder = AnsiDecoder()
    if isinstance(style, Style):
        decoder.style = style
    # rich knows only the form with semicolons, in which an underline's kind would be a code.
    codes = re.sub(r"(?<![^;])(4|58):[0-9:]*", lambda m: "4" * (m[1] == "4") or "59", arguments)
    decoder.decode_line(f"\x1b[{codes.replace('::', ':').replace(':', ';') or 0}m")
    return decoder.style, _attributes(decoder.style)


def _attributes(style: Style) -> str:
    ink, ground = (None if c and c.is_default else c for c in (style.color, style.bgcolor))
    if style.reverse and (ink or ground):
        ink, ground = ground, ink
    classes = [name for effect, name in _CLASSES.items() if getattr(style, effect)]
    inline = ""
    if ground:
        behind = _rgb(ground)
        written = _readable(_rgb(ink) if ink else behind, behind)
        inline = f"color:{_hex(written)};background:{_hex(behind)}"
    elif ink and ink.number is not None and ink.number < 16:
        classes.append(f"a{ink.number}")
    elif ink:
        both = ",".join(_hex(_readable(_rgb(ink), theme)) for theme in (LIGHT, DARK))
        inline = f"color:light-dark({both})"
    pairs = {"class": " ".join(classes), "style": inline}
    return " ".join(f'{name}="{value}"' for name, value in pairs.items() if value)


def _rgb(colour: Color) -> Rgb:
    return colour.get_truecolor()


def _hex(colour: Rgb) -> str:
    return "#" + bytes(colour).hex()


def _readable(ink: Rgb, ground: Rgb) -> Rgb:
    """The nearest colour on the way to black or to white that stands out enough."""
    pole = max((0, 255), key=lambda end: contrast((end, end, end), ground))
    for step in range(11):
        red, green, blue = (round(part + (pole - part) * step / 10) for part in ink)
        if contrast((red, green, blue), ground) >= LEAST_CONTRAST:
            break
    return red, green, blue


def contrast(one: Rgb, other: Rgb) -> float:
    """WCAG's ratio, from 1 to 21."""
    darker, lighter = sorted((_luminance(one), _luminance(other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour: Rgb) -> float:
    shares = (part / 255 for part in colour)
    red, green, blue = (s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
