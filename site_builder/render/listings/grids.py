"""The rows of a table of figures. A site has millions of cells, for which Jinja is too slow."""

from collections.abc import Callable

from markupsafe import Markup, escape

from site_builder.render import paths
from site_builder.report.grids import Grid, Heading, Value

_LONG = 32


def table_rows(
    grid: Grid, link: Callable[[str], str], flag: Callable[[str, str, str], Markup]
) -> Markup:
    """`link` gives a file's URL, and `flag` is the macro that draws an explained note."""

    def cell(heading: Heading, value: Value) -> str:
        text = escape(value.text)
        if value.match:
            text = Markup('<a class="quiet" href="{}">{}</a>').format(
                link(paths.match_page(value.match)), text
            )
        if value.explanation:
            text += flag(value.note, value.note.capitalize(), value.explanation)
        elif value.note:
            text += Markup(' <small class="warn">{}</small>').format(value.note)
        return f"<td{_attributes(heading, value)}>{text!s}</td>"

    rows = ("".join(map(cell, grid.headings, row)) for row in grid.rows)
    return Markup("".join(f"<tr>{row}</tr>\n" for row in rows))


def _attributes(heading: Heading, value: Value) -> str:
    """A tone is one of our own words, so it needs no escaping."""
    classes = f"{'number ' * heading.numeric}{value.tone}{' long' * (len(value.text) > _LONG)}"
    order = "" if value.order is None else f' data-order="{value.order:.6g}"'
    return f' class="{classes.strip()}"{order}' if classes else order
