"""Reading built pages in tests."""

import re
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

_INLINE = {"a", "b", "code", "em", "i", "span", "strong"}


class Markup(HTMLParser):
    """A page's text, ids, addresses and tables."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.ids, self.links, self.loads, self.tags, self.tables = [], [], [], [], []
        self._pieces, self._cell = [], None
        self.scripts = 0
        """Those that run. A block of JSON does not."""
        self.feed(html)
        self.text = _squeezed(self._pieces)

    def handle_starttag(self, tag, attrs):
        values = dict(attrs)
        self.tags.append(tag)
        self.scripts += tag == "script" and values.get("type") != "application/json"
        self.ids += [values["id"]] if "id" in values else []
        addresses = [values[name] for name in ("href", "src") if name in values]
        (self.links if tag == "a" else self.loads).extend(addresses)
        self._pieces.append("" if tag in _INLINE else " ")
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self._cell = len(self._pieces)

    def handle_endtag(self, tag):
        self._pieces.append("" if tag in _INLINE else " ")
        if tag in ("td", "th"):
            self.tables[-1][-1].append(_squeezed(self._pieces[self._cell :]))

    def handle_data(self, data):
        self._pieces.append(data)

    def table(self, *headings):
        """The rows, by heading, of the first table that has these headings."""
        head, *rows = next(table for table in self.tables if set(headings) <= set(table[0]))
        return [dict(reversed(list(zip(head, row, strict=True)))) for row in rows]


def _squeezed(pieces):
    return re.sub(r"\s+", " ", "".join(pieces)).strip()


def html_pages(folder: Path) -> list[str]:
    """The builder's own pages, each of which has JSON beside it. An artifact may be HTML too."""
    found = (path for path in folder.rglob("*.html") if path.with_suffix(".json").exists())
    names = (path.relative_to(folder).as_posix() for path in found)
    return sorted(name for name in names if "/artifacts/" not in f"/{name}")


def link_faults(folder: Path) -> list[str]:
    """Each address that would fail from `file://`, under a sub-path, or without indexes."""
    folder = folder.resolve()
    pages = {folder / name: Markup((folder / name).read_text()) for name in html_pages(folder)}
    ids = {path: Counter(page.ids) for path, page in pages.items()}
    faults = []
    for path, page in pages.items():
        faults += [f"{path}: the id {i} repeats" for i, times in ids[path].items() if times > 1]
        for address in page.links + page.loads:
            parts = urlsplit(address)
            if parts.scheme or parts.netloc:
                if address in page.loads or parts.scheme not in ("http", "https", "mailto"):
                    faults.append(f"{path}: {address} is on another host")
                continue
            target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
            if not target.is_relative_to(folder) or not target.is_file():
                faults.append(f"{path}: {address} is no file of the site")
            elif target in pages and parts.fragment and not ids[target][unquote(parts.fragment)]:
                faults.append(f"{path}: {address} names no section")
    return faults
