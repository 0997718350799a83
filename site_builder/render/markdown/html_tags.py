"""The tags in a fragment of HTML, and where each stands.

Markdown hands over fragments, such as a lone `<details>` or `</a>`. A tree builder would close
the first and drop the second, and keeps no positions. So the standard library's tokenizer finds
the tags, and selectolax reads each one's attributes as a browser would.
"""

from html.parser import HTMLParser

import msgspec
from selectolax.lexbor import LexborHTMLParser


class HtmlTag(msgspec.Struct, frozen=True):
    name: str
    start: int
    end: int
    line: int
    """Counted from 0."""
    closing: bool = False
    attributes: dict[str, str | None] = {}


def find_tags(html: str) -> list[HtmlTag]:
    """Text in a comment, a script, a style sheet or a text area holds no tags."""
    return _TagFinder(html).tags


def _attributes(written: str) -> dict[str, str | None]:
    """`written` is a tag after its name. A `span` carries it, since a lone `td` is dropped."""
    span = LexborHTMLParser(f"<span {written}").css_first("span")
    return span.attributes if span else {}


class _TagFinder(HTMLParser):
    CDATA_CONTENT_ELEMENTS = ("script", "style", "textarea")  # type: ignore[misc]

    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: list[HtmlTag] = []
        self._html = html
        self._line_starts = [0]
        for line in html.split("\n"):
            self._line_starts.append(self._line_starts[-1] + len(line) + 1)
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        written = self.get_starttag_text() or ""
        start, line = self._position()
        attributes = _attributes(written[len(f"<{tag}") :]) if attrs else {}
        self.tags.append(HtmlTag(tag, start, start + len(written), line, attributes=attributes))

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        start, line = self._position()
        end = self._html.index(">", start) + 1
        self.tags.append(HtmlTag(tag, start, end, line, closing=True))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes `<![…>` for a comment. Some Pythons would raise."""
        return self.parse_bogus_comment(i)

    def _position(self) -> tuple[int, int]:
        """The index and the line at which the present tag starts."""
        line_number, column = self.getpos()
        line = line_number - 1
        return self._line_starts[line] + column, line
