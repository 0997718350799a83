"""A chart, and the picture on which it is drawn. One SVG serves both themes."""

import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from itertools import accumulate, groupby
from typing import ClassVar

import msgspec

from site_builder.render.charts.labels import fitted, text_width
from site_builder.report.colours import BASELINE_COLOUR, HUES

WIDTH = 380
LINE = 18
"""The height of a line of text. All lengths are in CSS pixels."""
TEXT, MUTED, RULE, _GROUND, _WARN = (f"var(--c{number})" for number in range(5))
_STYLE = (
    "<style>svg{--c0:#1c2128;--c1:#59636e;--c2:#dde1e6;--c3:#fff;--c4:#835400;"
    "font:12px -apple-system,'Segoe UI',Roboto,'Noto Sans',Arial,sans-serif;"
    "stroke-linejoin:round}@media (prefers-color-scheme:dark){"
    "svg{--c0:#e3e7ec;--c1:#9aa4b0;--c2:#2e343d;--c3:#14171c;--c4:#e3b341}}</style>"
)
# They stay apart under simulated protanopia, deuteranopia and tritanopia, the first four most of
# all, and each stands out by 3 to 1 from both a white page and a dark one.
_PALETTE = ("#4069ee", "#f04a14", "#00a073", "#9a4b84", "#86962a", "#8251bc", "#7a8fb8")
# Outlines about 10 wide. There is one more than hues, so that two of one hue differ in shape.
_SHAPES = (
    "M5 0A5 5 0 0 0-5 0A5 5 0 0 0 5 0z",
    "M-4.4-4.4H4.4V4.4H-4.4z",
    "M0-5.7 5.7 0 0 5.7-5.7 0z",
    "M0-5.8 5.8 5.8H-5.8z",
    "M0 5.8 5.8-5.8H-5.8z",
    "M-5.8 0 5.8-5.8V5.8z",
    "M5.8 0-5.8-5.8V5.8z",
    "M0-5.8 5.5-1.8 3.4 4.7H-3.4L-5.5-1.8z",
)
_CROSS = "M0-3l3-3 3 3-3 3 3 3-3 3-3-3-3 3-3-3 3-3-3-3 3-3z"
assert len(_SHAPES) > len(_PALETTE) == HUES
_KEY = 28
"""The room that a name in a legend needs besides its text."""
_MARGIN, _CAPTION_CHARACTERS = 12, 50

Spot = tuple[float, float]
Row = tuple[object, ...]


def colour(number: int) -> str:
    return "#808080" if number == BASELINE_COLOUR else _PALETTE[number % HUES]


class Chart(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    """For its address."""
    title: str
    """For a caption; it is not drawn."""
    alt: str
    legend: tuple[str, ...]
    cautions: dict[str, str]
    """By implementation. Its name is drawn with a star, and a caption has these words."""
    table: list[Row]
    """Its data, below a row of headings."""
    shapes: str
    height: int
    width: ClassVar = WIDTH

    def svg(self) -> bytes:
        return _document(WIDTH, self.height, self.shapes)

    def captioned(self, subject: str) -> bytes:
        """For use away from its page, whose theme may be either, so it brings its own ground."""
        texts = [(TEXT, self.title), (MUTED, subject)]
        texts += [(_WARN, f"* {fitted(name, 300)}: {own}") for name, own in self.cautions.items()]
        width, caption, y = WIDTH + 2 * _MARGIN, Picture(0), _MARGIN - 6
        for ink, text in texts:
            for line in textwrap.wrap(text, _CAPTION_CHARACTERS, max_lines=8):
                y += LINE
                caption.text(_MARGIN, y, fitted(line, width), ink)
        height = y + 10 + self.height + _MARGIN
        ground = f'<rect width="{width}" height="{height}" rx="6" style="fill:{_GROUND}"/>'
        placed = f'<g transform="translate({_MARGIN} {y + 10})">{self.shapes}</g>'
        return _document(width, height, ground + "".join(caption.shapes) + placed)

    def rows(self) -> list[Row]:
        """Its table. A last column has the cautions, if there are any."""
        if not self.cautions:
            return self.table
        headings, *rows = self.table

        def cautions(row: Row) -> str:
            name = dict(zip(headings, row, strict=True)).get("implementation")
            return self.cautions.get(str(name), "") if name else "; ".join(self.cautions.values())

        return [(*headings, "cautions"), *((*row, cautions(row)) for row in rows)]


def _document(width: int, height: int, shapes: str) -> bytes:
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{_STYLE}{shapes}</svg>\n'.encode()


class Picture:
    """What is drawn later lies on top. Below its legend, it has `room` from `top` to `height`."""

    def __init__(
        self,
        room: int,
        cautions: dict[str, str] | None = None,
        legend: Sequence[tuple[str, int]] = (),
    ) -> None:
        """`legend` has each implementation's name and colour number."""
        self.shapes: list[str] = []
        self.cautions, self.legend = cautions or {}, legend
        self.top = self._draw_legend()
        self.height = self.top + room

    def starred(self, name: str) -> str:
        return f"{name}*" if name in self.cautions else name

    def _draw_legend(self) -> int:
        """On one line if it fits, and else in columns. Gives its height."""
        names = [fitted(self.starred(name), WIDTH - _KEY) for name, _ in self.legend]
        widths = [_KEY + text_width(name) for name in names]
        if sum(widths) > WIDTH:
            widths = [max(widths)] * max(WIDTH // max(widths), 1)
        starts, y = [0, *accumulate(widths)], 0
        for place, (name, (_, number)) in enumerate(zip(names, self.legend, strict=True)):
            row, column = divmod(place, len(widths))
            y = (row + 1) * LINE
            self.marks([(starts[column] + 7, y - 9)], number, 8)
            self.text(starts[column] + 16, y - 5, name)
        return y

    def text(self, x: float, y: float, text: str, ink: str = TEXT, anchor: str = "start") -> None:
        """`y` is its baseline."""
        style = f"fill:{ink}" if anchor == "start" else f"fill:{ink};text-anchor:{anchor}"
        self.shapes.append(f'<text x="{x:.1f}" y="{y:.1f}" style="{style}">{escape(text)}</text>')

    def upright_text(self, x: float, y: float, text: str) -> None:
        self.shapes.append(f'<g transform="translate({x:.1f} {y:.1f})rotate(-90)">')
        self.text(0, 0, text, anchor="middle")
        self.shapes.append("</g>")

    def lines(
        self, lines: Iterable[Iterable[Spot | None]], ink: str, width: float = 1, style: str = ""
    ) -> None:
        """None leaves a gap in a line."""
        parts = (part for line in lines for is_drawn, part in groupby(line, bool) if is_drawn)
        if path := "".join(map(_path, parts)):
            style = f"fill:none;stroke:{ink};stroke-width:{width};{style}"
            self.shapes.append(f'<path d="{path}" style="{style}"/>')

    def area(self, outline: Iterable[Spot], ink: str) -> None:
        self.shapes.append(f'<path d="{_path(outline)}z" style="fill:{ink}"/>')

    def marks(
        self, spots: Iterable[Spot | None], number: int, size: float = 7, *, hollow: bool = False
    ) -> None:
        """In the shape and colour of an implementation."""
        shape = _CROSS if number == BASELINE_COLOUR else _SHAPES[number % len(_SHAPES)]
        style = "fill:none;stroke-width:1.9;stroke" if hollow else "fill"
        if marks := "".join(
            f'<path transform="translate({x:.1f} {y:.1f})scale({size / 10})" d="{shape}"/>'
            for x, y in filter(None, spots)
        ):
            self.shapes.append(f'<g style="{style}:{colour(number)}">{marks}</g>')

    def chart(self, *, name: str, title: str, alt: str, table: Iterable[Row]) -> Chart:
        return Chart(
            name=name,
            title=title,
            alt=alt,
            legend=tuple(label for label, _ in self.legend),
            cautions=self.cautions,
            table=list(table),
            shapes="".join(self.shapes),
            height=self.height,
        )


def _path(spots: Iterable[Spot | None]) -> str:
    return "M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in filter(None, spots))
