"""Lines with numbers and addresses."""

import html
import re
from collections.abc import Iterable
from urllib.parse import quote

_TAG = re.compile(r"<[^>]*>")


def line_id(listing: str, number: int | str) -> str:
    return f"{listing}-L{number}"


def numbered(lines: Iterable[tuple[int, str]], listing: str) -> str:
    """The inside of a `<pre>`. CSS draws the numbers, so that they are never copied."""
    name, link = html.escape(line_id(listing, "")), quote(line_id(listing, ""), safe="")
    return "\n".join(
        f'<span id="{name}{number}"><a href="#{link}{number}" '
        f'data-n="{number}" tabindex="-1" aria-hidden="true"></a>{line}</span>'
        for number, line in lines
    )


def numbered_code(highlighted: str, listing: str, first: int = 1) -> str:
    return numbered(enumerate(highlighted.split("\n"), first), listing)


def plain(line: str) -> str:
    """The text of a line of our own HTML."""
    return html.unescape(_TAG.sub("", line))
