"""Raw HTML in prose: links lead to built files, and nothing is loaded from other hosts.

Only a tag whose address changes is written anew. All else stays as the author wrote it.
"""

from html import escape
from itertools import zip_longest

from site_builder.render.markdown.addresses import PageAddresses, stand_in
from site_builder.render.markdown.css import local_css
from site_builder.render.markdown.html_tags import HtmlTag, find_tags

_LINK_ATTRIBUTES = ("href", "xlink:href")
_CONTENT_ATTRIBUTES = ("src", "data")
_URL_ATTRIBUTES = (*_LINK_ATTRIBUTES, *_CONTENT_ATTRIBUTES, "poster", "background")
_INVISIBLE = ("script", "source", "track")


def rewrite_html(html: str, addresses: PageAddresses, *, in_link: bool = False) -> str:
    tags = find_tags(html)
    pieces = []
    done = 0
    for tag, following in zip_longest(tags, tags[1:]):
        if tag.closing:
            continue
        pieces.append(html[done : tag.start])
        done = tag.end
        text = html[tag.end : following.start] if following else html[tag.end :]
        attributes = _rewrite_attributes(tag, addresses)

        lost_url = _lost_content(tag, attributes)
        if lost_url and tag.name not in _INVISIBLE:
            label = tag.attributes.get("alt") or tag.attributes.get("title") or ""
            pieces.append(stand_in(lost_url, label, in_link=in_link))
            # The stand-in replaces an element that is empty, and stands before any other.
            if following and following.closing and following.name == tag.name and not text.strip():
                done = following.end
                continue
            if tag.name in ("img", "embed"):
                continue

        pieces.append(_opening_tag(html[tag.start : tag.end], tag, attributes))
        if tag.name == "style":
            pieces.append(_rewrite_css(text, addresses, tag.line))
            done += len(text)
    return "".join(pieces) + html[done:]


def _rewrite_attributes(tag: HtmlTag, addresses: PageAddresses) -> dict[str, str | None]:
    """An attribute whose address leads nowhere is left out."""
    attributes: dict[str, str | None] = {}
    for name, value in tag.attributes.items():
        if not value:
            attributes[name] = value
        elif new_value := _rewrite_value(tag, name, value, addresses):
            attributes[name] = new_value
    return attributes


def _rewrite_value(tag: HtmlTag, name: str, value: str, addresses: PageAddresses) -> str:
    if name in _LINK_ATTRIBUTES and tag.name in ("a", "area"):
        return addresses.link(value, tag.line)
    if name in _URL_ATTRIBUTES:
        return addresses.load(value, tag.line)
    if name == "srcset" and not value.startswith("data:"):
        return _rewrite_srcset(value, addresses, tag.line)
    if name == "style":
        return _rewrite_css(value, addresses, tag.line)
    return value


def _rewrite_srcset(srcset: str, addresses: PageAddresses, offset: int) -> str:
    kept = []
    for candidate in srcset.split(","):
        if candidate.strip():
            url, *size = candidate.split()
            if new_url := addresses.load(url, offset):
                kept.append(" ".join([new_url, *size]))
    return ", ".join(kept)


def _rewrite_css(css: str, addresses: PageAddresses, offset: int) -> str:
    return local_css(css, lambda url, css_offset: addresses.load(url, offset + css_offset))


def _lost_content(tag: HtmlTag, kept: dict[str, str | None]) -> str | None:
    """The address of what the element was to show, if that was left out."""
    for name in _CONTENT_ATTRIBUTES:
        if name in tag.attributes and name not in kept:
            return tag.attributes[name]
    return None


def _opening_tag(written: str, tag: HtmlTag, attributes: dict[str, str | None]) -> str:
    if attributes == tag.attributes:
        return written
    words = [written[: len(f"<{tag.name}")]]
    for name, value in attributes.items():
        words.append(name if value is None else f'{name}="{escape(value)}"')
    ending = "/>" if written.endswith("/>") else ">"
    return " ".join(words) + ending
