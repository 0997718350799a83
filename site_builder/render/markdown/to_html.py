"""Markdown tokens to HTML: addresses are resolved, code is highlighted, cells get places."""

from collections.abc import Collection
from html import escape

from markdown_it.token import Token

from site_builder.model.page import Page
from site_builder.pages.notebook_markdown import BLANK, plain_text
from site_builder.render.listings.highlight import highlight
from site_builder.render.markdown.addresses import PageAddresses, stand_in
from site_builder.render.markdown.html_tags import find_tags
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.markdown.maths import (
    faults,
    typeset,
    typeset_html,
    typeset_text,
    words_as_html,
)
from site_builder.render.markdown.parsing import ParsedProse, replace_with_html
from site_builder.render.markdown.prose import SLOT, Prose, TocEntry
from site_builder.render.markdown.raw_html import rewrite_html

_DEEPEST_IN_TOC = 3
_CONTAINERS = ("div", "details", "section", "table", "center")


def render_markdown(page: Page, resolver: LinkResolver, reserved: Collection[str]) -> Prose:
    parsed = ParsedProse(page, reserved)
    tokens = parsed.tokens
    addresses = PageAddresses(page, resolver, parsed.anchors, reserved, _title_line(page))
    _report_maths(typeset_text(page.title), addresses)
    typeset(tokens)
    toc = _table_of_contents(parsed.headings)
    cell_ids = {cell.fence_line: cell.id for cell in page.cells}
    for index, token in enumerate(tokens):
        if token.map:
            addresses.line = page.prose_line + token.map[0]
            addresses.cell = token.meta.get("cell", addresses.cell)
        if token.type == "fence" and addresses.line in cell_ids:
            replace_with_html(token, f"{SLOT}{cell_ids[addresses.line]}{SLOT}\n")
        elif token.type == "inline":
            _make_room_for_figures(*tokens[index - 1 : index + 2])
            _rewrite_inline(token, addresses)
        else:
            _rewrite_block(token, addresses)

    end = len(tokens) if page.kind == "script" else _end_of_intro(tokens)
    intro = _html(parsed, tokens[:end])
    if parsed.title_anchor:
        intro = f'<span id="{parsed.title_anchor}"></span>\n{intro}'
    return Prose(
        intro=parsed.title_alias + intro,
        rest=_html(parsed, tokens[end:]),
        toc=toc,
        problems=tuple(dict.fromkeys(addresses.problems)),
        embedded=tuple(addresses.embedded),
        links=addresses.links,
    )


def _title_line(page: Page) -> int:
    if page.kind == "script":
        return page.prose_line - 1
    above, blank, _ = page.prose.partition(BLANK)
    return page.prose_line + above.count("\n") if blank else 1


def _report_maths(tokens: list[Token], addresses: PageAddresses) -> None:
    for message in faults(tokens):
        addresses.warn(message, "It is shown as you wrote it.")


def _html(parsed: ParsedProse, tokens: list[Token]) -> str:
    return str(parsed.parser.renderer.render(tokens, parsed.parser.options, {}))


def _end_of_intro(tokens: list[Token]) -> int:
    """The intro never ends inside a list, a quote or an element that raw HTML has opened."""
    end = 0
    open_containers = 0
    for index, token in enumerate(tokens):
        starts_a_block = token.level == 0 and token.nesting >= 0
        if starts_a_block and open_containers <= 0:
            end = index
        if token.type in ("heading_open", "footnote_block_open") or SLOT in token.content:
            return end
        if token.type == "html_block":
            for tag in find_tags(token.content):
                if tag.name in _CONTAINERS:
                    open_containers += -1 if tag.closing else 1
    return len(tokens)


def _rewrite_block(token: Token, addresses: PageAddresses) -> None:
    if "tex" in token.meta:
        _report_maths([token], addresses)
    elif token.type == "html_block":
        html = rewrite_html(token.content.removeprefix(BLANK), addresses)
        token.content, formulas = typeset_html(html)
        _report_maths(formulas, addresses)
    elif token.type == "table_open":
        replace_with_html(token, '<div class="table-scroll" tabindex="0"><table>\n')
    elif token.type == "table_close":
        replace_with_html(token, "</table></div>\n")
    elif token.type == "commented_fence":
        code = highlight(token.content, "python")
        replace_with_html(token, f'<pre class="code commented" tabindex="0">{code}</pre>\n')
    elif token.type in ("fence", "code_block"):
        words = token.info.split()
        code = highlight(token.content, words[0]) if words else escape(token.content)
        replace_with_html(token, f'<pre class="code" tabindex="0">{code}</pre>\n')


def _make_room_for_figures(opening: Token, inline: Token, closing: Token) -> None:
    """An artifact is a figure, which may not stand inside a paragraph."""
    if opening.tag == "p" and any(child.type == "artifact" for child in inline.children or ()):
        opening.tag = closing.tag = "div"


def _rewrite_inline(inline: Token, addresses: PageAddresses) -> None:
    in_link = False
    for child in inline.children or ():
        source = child.meta.get("tex", child.content)
        line_breaks = 1 if child.type in ("softbreak", "hardbreak") else source.count("\n")
        _report_maths([child], addresses)
        if child.type == "link_open":
            in_link = True
            if href := addresses.link(str(child.attrs.pop("href"))):
                child.attrs = {"href": href, **child.attrs}
        elif child.type == "link_close":
            in_link = False
        elif child.type == "image":
            url = str(child.attrs["src"])
            child.attrs["src"] = addresses.load(url)
            if not child.attrs["src"]:
                replace_with_html(child, stand_in(url, plain_text(child), in_link=in_link))
        elif child.type == "artifact":
            replace_with_html(child, addresses.artifact(child.content))
        elif child.type == "html_inline" and "tex" not in child.meta:
            tags = find_tags(child.content)
            child.content = rewrite_html(child.content, addresses, in_link=in_link)
            if tags and tags[0].name == "a":
                in_link = not tags[0].closing
        addresses.line += line_breaks


def _table_of_contents(headings: list[tuple[Token, Token]]) -> tuple[TocEntry, ...]:
    """Empty if the author has written one."""
    entries = [
        TocEntry(int(start.tag[1]), str(start.attrs["id"]), words_as_html(words.children or []))
        for start, words in headings
    ]
    if any(entry.id in ("contents", "table-of-contents") for entry in entries):
        return ()
    return tuple(entry for entry in entries if entry.level <= _DEEPEST_IN_TOC)
