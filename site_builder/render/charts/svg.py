"""Matplotlib's settings for a chart, and its SVG made to serve both themes."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator

from matplotlib import style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

TEXT, MUTED, RULE = "#1c2128", "#59636e", "#dde1e6"
_IN_THE_DARK = {TEXT: "#e3e7ec", MUTED: "#9aa4b0", RULE: "#2e343d"}
_FONTS = "-apple-system,'Segoe UI',Roboto,'Noto Sans',Arial,sans-serif"
_SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "site-builder",
    "font.size": 12,
    "text.parse_math": False,
    "text.color": TEXT,
    "axes.facecolor": "none",
    "axes.labelcolor": MUTED,
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "axes.titley": 1,
    "axes.axisbelow": True,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.spines.bottom": False,
    "xtick.bottom": False,
    "xtick.labelcolor": MUTED,
    "xtick.major.size": 0,
    "ytick.left": False,
    "ytick.labelcolor": MUTED,
    "ytick.major.size": 0,
    "grid.color": RULE,
    "grid.linewidth": 1,
    "lines.linewidth": 1,
    "lines.markeredgewidth": 0,
    "lines.solid_capstyle": "butt",
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.2,
    "legend.handlelength": 0.7,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.4,
}


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """A user's matplotlibrc has no say, and no `$` in a name starts a formula."""
    with style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The browser draws the text, in fonts that have the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def themed_svg(figure: Figure) -> bytes:
    """Each of the figure's points becomes a CSS pixel."""
    buffer = io.StringIO()
    nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(buffer, metadata=nothing)  # type: ignore[no-untyped-call]
    _, _, body = buffer.getvalue().partition("</defs>")
    width, height = map(round, figure.bbox.size)
    opening = (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width}" height="{height}" viewBox="0 0 {width} {height}">'
    )
    return (opening + _style() + re.sub(r"<[^>]+>\s*", _themed, body) + "\n").encode()


def _style() -> str:
    light = ";".join(f"--c{index}:{ink}" for index, ink in enumerate(_IN_THE_DARK))
    dark = ";".join(f"--c{index}:{ink}" for index, ink in enumerate(_IN_THE_DARK.values()))
    return (
        f"<style>svg{{{light};font:12px {_FONTS};stroke-linejoin:round}}"
        f"@media (prefers-color-scheme:dark){{svg{{{dark}}}}}</style>"
    )


def _themed(match: re.Match[str]) -> str:
    """Rewrite one tag. Users' text stands between tags, so it is never touched."""
    tag = re.sub(r"\s+", " ", match[0].strip()).replace(" L ", "L")
    tag = re.sub(
        r'font(?:-family|-size)?: [^;"]*(?:; )?| id="(?:line2d|text|patch|.tick)_\d+"', "", tag
    )
    tag = re.sub(r"(?<=\.\d\d)\d+", "", tag)
    for index, ink in enumerate(_IN_THE_DARK):
        tag = tag.replace(f": {ink}", f": var(--c{index})")
    return tag
