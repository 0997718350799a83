"""Raw HTML and CSS in prose: links lead to built files, and nothing is loaded from elsewhere."""

import re
from collections.abc import Callable
from html import escape, unescape
from typing import Protocol

_REMOTE = re.compile(r"\s*(?:(?:https?|ftp|wss?):|[/\\]{2})", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([^\s"'<>/=]+)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]+))?""")
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
    | <(?P<tag>[a-z][a-z0-9-]*+)(?P<attributes>(?:"[^"]*"|'[^']*'|[^<>"'])*+)>
      (?:(?<=>)(?P<empty>\s*</(?P=tag)\s*>))?""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_RAW_TEXT = ("script", "style", "textarea")
_CSS_URL = re.compile(
    r"""@import\s*(?:url\(\s*)?(?P<sheet>"[^"]*"|'[^']*'|[^\s;)]+)[^;]*;?
    | url\(\s*(?P<file>"[^"]*"|'[^']*'|[^\s)]*)\s*\)""",
    re.IGNORECASE | re.VERBOSE,
)


class Addresses(Protocol):
    """`offset` counts lines from the start of the HTML."""

    def link(self, url: str, offset: int) -> str:
        """The address to write in place of `url`, or "" if it leads nowhere."""

    def load(self, url: str, offset: int) -> str:
        """The same for what the browser would fetch unasked; "" also if it is on another host."""


def is_remote(url: str) -> bool:
    return bool(_REMOTE.match(url))


def stand_in(url: str, label: str, *, in_link: bool = False) -> str:
    """What takes the place of an image that cannot be shown."""
    text = escape(label or url)
    if is_remote(url):
        return text if in_link else f'<a href="{escape(url)}">{text}</a>'
    return f'<span class="artifact-missing">{text} (not available)</span>'


def local_css(css: str, load: Callable[[str], str] | None = None) -> str:
    """CSS that fetches nothing from other hosts, and cannot close its `<style>`."""

    def replace(match: re.Match[str]) -> str:
        url = (match["sheet"] or match["file"]).strip("\"'")
        found = load(url) if load else "" if is_remote(url) else url
        if url and not found:
            return "" if match["sheet"] else "none"
        return match[0].replace(url, found, 1)

    return _CSS_URL.sub(replace, css).replace("</", "<\\/")


def ids_in(html: str) -> set[str]:
    return {
        value
        for match in _MARKUP.finditer(html)
        for name, value in _attributes(match["attributes"] or "").items()
        if value and name in ("id", "name")
    }


def rewrite_html(html: str, addresses: Addresses, *, in_link: bool = False) -> str:
    pieces, position, line = [], 0, 0
    while match := _MARKUP.search(html, position):
        line += html.count("\n", position, match.start())
        pieces.append(html[position : match.start()])
        tag, end = (match["tag"] or "").lower(), match.end()
        pieces.append(_element(match, addresses, line, in_link) if tag else match[0])
        if tag in _RAW_TEXT and not match["empty"]:
            closing = re.compile(f"</{tag}", re.IGNORECASE).search(html, end)
            text = html[end : closing.start() if closing else None]
            pieces.append(_css(text, addresses, line) if tag == "style" else text)
            end += len(text)
        line += html.count("\n", match.start(), end)
        position = end
    return "".join(pieces) + html[position:]


def _css(css: str, addresses: Addresses, line: int) -> str:
    return local_css(css, lambda url: addresses.load(url, line + css.count("\n", 0, css.find(url))))


def _attributes(text: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for name, value in _ATTRIBUTE.findall(text):
        bare = value[1:-1] if value.startswith(("'", '"')) else value
        found.setdefault(name.lower(), unescape(bare) if value else None)
    return found


def _element(match: re.Match[str], addresses: Addresses, line: int, in_link: bool) -> str:
    tag, written = match["tag"].lower(), _attributes(match["attributes"])
    kept, lost = dict(written), ""
    for name, value in written.items():
        if value and (found := _value(tag, name, value, addresses, line)) != value:
            kept[name] = found
            if not found:
                del kept[name]
                lost = value if name in ("src", "data") else lost
    if kept == written:
        return match[0]
    instead = stand_in(lost, written.get("alt") or written.get("title") or "", in_link=in_link)
    if lost and (tag in ("img", "embed") or (match["empty"] and tag != "script")):
        return instead
    listed = "".join(f" {n}" if v is None else f' {n}="{escape(v)}"' for n, v in kept.items())
    closed = "/" if match["attributes"].endswith("/") else ""
    before = instead if lost and tag not in ("script", "source", "track") else ""
    return f"{before}<{match['tag']}{listed}{closed}>{match['empty'] or ''}"


def _value(tag: str, name: str, value: str, addresses: Addresses, line: int) -> str:
    if name in ("href", "xlink:href") and tag in ("a", "area"):
        return addresses.link(value, line)
    if name in ("href", "xlink:href", "src", "poster", "data", "background"):
        return addresses.load(value, line)
    if name == "srcset" and not value.startswith("data:"):
        options = [option.split() for option in value.split(",") if option.strip()]
        found = [[addresses.load(url, line), *size] for url, *size in options]
        return ", ".join(" ".join(option) for option in found if option[0])
    return _css(value, addresses, line) if name == "style" else value
