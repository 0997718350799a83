"""A Matplotlib figure measured in CSS pixels from its top left, saved for both themes."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.transforms import Affine2D

from site_builder.render.charts.specs import Chart, colour
from site_builder.report.colours import HUES

TEXT, MUTED, RULE = "#1c2128", "#59636e", "#dde1e6"
_IN_THE_DARK = {TEXT: "#e3e7ec", MUTED: "#9aa4b0", RULE: "#2e343d"}
_FONTS = "-apple-system,'Segoe UI',Roboto,'Noto Sans',Arial,sans-serif"
# One more than there are hues, so that two implementations of one hue differ in shape.
_MARKERS = "osD^v<>p"
assert len(_MARKERS) > HUES


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """A user's matplotlibrc has no say, and no `$` in a name starts a formula."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rc("svg", fonttype="none", hashsalt="site-builder")
        mpl.rc("text", parse_math=False)
        # The browser draws the text, in fonts that have the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Canvas:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._figure = Figure((chart.width / 72, chart.height / 72), dpi=72, frameon=False)
        self._pixels = Affine2D().scale(1, -1).translate(0, chart.height)

    def text(self, x: float, y: float, text: str, align: str = "left", ink: str = MUTED) -> None:
        """`y` is the middle of the line."""
        self._figure.text(x, y + 4, text, transform=self._pixels, ha=align, size=12, color=ink)

    def line(self, xs: Sequence[float], ys: Sequence[float], ink: str, **style: Any) -> None:
        """A NaN lifts the pen."""
        style = {"linewidth": 1, "solid_capstyle": "butt", "zorder": 1, **style}
        self._figure.add_artist(Line2D(xs, ys, color=ink, transform=self._pixels, **style))

    def marks(self, xs: Sequence[float], ys: Sequence[float], number: int, size: float = 7) -> None:
        marker = _MARKERS[number % len(_MARKERS)]
        size *= {"s": 0.88, "D": 0.8, "o": 1}.get(marker, 1.15)
        style = {"linestyle": "none", "markersize": size, "markeredgewidth": 0, "zorder": 2}
        self.line(xs, ys, colour(number), marker=marker, **style)

    def area(self, corners: Sequence[tuple[float, float]], ink: str) -> None:
        shape = Polygon(corners, facecolor=ink, linewidth=0, transform=self._pixels, zorder=1)
        self._figure.add_artist(shape)

    def svg(self) -> bytes:
        buffer = io.StringIO()
        nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        FigureCanvasSVG(self._figure).print_svg(buffer, metadata=nothing)  # type: ignore[no-untyped-call]
        drawn = buffer.getvalue()
        body = drawn[drawn.index("</defs>") + len("</defs>") :]
        width, height = self._chart.width, self._chart.height
        opening = (
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
        )
        return (opening + _style() + re.sub(r"<[^>]+>\s*", _themed, body) + "\n").encode()


def _style() -> str:
    light = ";".join(f"--c{index}:{ink}" for index, ink in enumerate(_IN_THE_DARK))
    dark = ";".join(f"--c{index}:{ink}" for index, ink in enumerate(_IN_THE_DARK.values()))
    return (
        f"<style>svg{{{light};font:12px {_FONTS}}}"
        f"@media (prefers-color-scheme:dark){{svg{{{dark}}}}}</style>"
    )


def _themed(match: re.Match[str]) -> str:
    """Rewrite one tag. Users' text stands between tags, so it is never touched."""
    tag = re.sub(r"\s+", " ", match[0].strip())
    tag = re.sub(r'font(?:-family|-size)?: [^;"]*(?:; )?| id="(?:line2d|text|patch)_\d+"', "", tag)
    tag = re.sub(r"(?<=\.\d\d)\d+", "", tag)
    for index, ink in enumerate(_IN_THE_DARK):
        tag = tag.replace(f": {ink}", f": var(--c{index})")
    return tag
