"""Markdown tokens to HTML: headings get anchors, addresses are resolved, cells get places."""

import functools
import re
from collections.abc import Collection
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from site_builder.model.page import Page
from site_builder.pages.notebook_markdown import BLANK, new_parser, plain_text
from site_builder.render.listings.highlight import highlight
from site_builder.render.markdown.addresses import PageAddresses
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.markdown.prose import SLOT, Prose, TocEntry
from site_builder.render.markdown.raw_html import ids_in, rewrite_html, stand_in

_ARTIFACT = re.compile(r"!\[artifact:([^\]\n]+)\](?!\()")
_BREAKS = ("softbreak", "hardbreak")


def _artifact_rule(state: StateInline, silent: bool) -> bool:
    match = _ARTIFACT.match(state.src, state.pos, state.posMax)
    if match:
        if not silent:
            state.push("artifact", "", 0).content = match[1].strip()
        state.pos = match.end()
    return bool(match)


@functools.cache
def _parser(*, html: bool) -> MarkdownIt:
    parser = new_parser(html=html)
    parser.inline.ruler.before("image", "artifact", _artifact_rule)
    return parser


def _slug(text: str) -> str:
    """GitHub's rule, so that an anchor works both there and here."""
    return re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") or "section"


def _become_html(token: Token, html: str) -> None:
    token.type, token.content, token.children = "html_inline", html, None


class Document:
    def __init__(self, page: Page, reserved: Collection[str]) -> None:
        self._page, self._reserved = page, reserved
        # A docstring is full of `Tensor<float>` and `<<<grid>>>`, which must stay text.
        self._parser = _parser(html=page.kind == "notebook")
        self._tokens = self._parser.parse(page.prose)
        self.anchors: set[str] = set()
        for token in self._tokens:
            for part in (token, *(token.children or ())):
                if part.type.startswith("html_"):
                    self.anchors |= ids_in(part.content)
        self._title = self._new_anchor(page.title) if page.kind == "notebook" else ""
        self._toc = self._name_headings()

    def _new_anchor(self, text: str) -> str:
        anchor, count = _slug(text), 0
        while anchor in self.anchors or anchor in self._reserved:
            count += 1
            anchor = f"{_slug(text)}-{count}"
        self.anchors.add(anchor)
        return anchor

    def _name_headings(self) -> tuple[TocEntry, ...]:
        """The title is the page's only `h1`, so prose that has another moves down a level."""
        marks = [(n, t) for n, t in enumerate(self._tokens) if t.type == "heading_open"]
        shift = any(token.tag == "h1" for _, token in marks)
        toc: list[TocEntry] = []
        for index, opening in marks:
            inline, closing = self._tokens[index + 1 : index + 3]
            level, text = min(int(opening.tag[1]) + shift, 6), plain_text(inline)
            repeats_title = self._title and not toc and _slug(text) == self._title
            anchor = self._title if repeats_title else self._new_anchor(text)
            self._title = "" if repeats_title else self._title
            opening.tag = f"h{level}"
            opening.attrSet("id", anchor)
            link = f'<a class="anchor" href="#{anchor}" aria-label="Link to this section">#</a>'
            _become_html(closing, f" {link}</h{level}>\n")
            toc.append(TocEntry(level, anchor, text))
        has_its_own = any(heading.id in ("contents", "table-of-contents") for heading in toc)
        return tuple(heading for heading in toc if heading.level <= 3 and not has_its_own)

    def render(self, resolver: LinkResolver) -> Prose:
        addresses = PageAddresses(self._page, resolver, self.anchors, self._reserved)
        cells = {cell.fence_line: cell.id for cell in self._page.cells}
        for index, token in enumerate(self._tokens):
            if token.map:
                addresses.line = self._page.prose_line + token.map[0]
            if token.type == "fence" and addresses.line in cells:
                _become_html(token, f"{SLOT}{cells[addresses.line]}{SLOT}\n")
            elif token.type == "inline":
                _resolve_inline(self._tokens[index - 1 : index + 2], addresses)
            else:
                _resolve_block(token, addresses)
        end = self._end_of_intro()
        answers = addresses.asked.values()
        target = f'<span id="{self._title}"></span>\n' if self._title else ""
        return Prose(
            intro=target + self._html(self._tokens[:end]),
            rest=self._html(self._tokens[end:]),
            toc=self._toc,
            files={
                answer.name: answer.source for answer in answers if answer.name and answer.source
            },
            sources=tuple(sorted({answer.source for answer in answers if answer.source})),
            problems=tuple(dict.fromkeys(addresses.problems)),
            embedded=tuple(addresses.embedded),
            asked=addresses.asked,
        )

    def _html(self, tokens: list[Token]) -> str:
        return str(self._parser.renderer.render(tokens, self._parser.options, {}))

    def _end_of_intro(self) -> int:
        """The intro never ends inside a list, a quote or an element that raw HTML has opened."""
        if self._page.kind == "script":
            return len(self._tokens)
        end = depth = 0
        for index, token in enumerate(self._tokens):
            if token.level == 0 and token.nesting >= 0 and depth <= 0:
                end = index
            if token.type in ("heading_open", "footnote_block_open") or SLOT in token.content:
                return end
            if token.type == "html_block":
                tags = re.findall(r"<(/?)(?:div|details|section|table|center)\b", token.content)
                depth += tags.count("") - tags.count("/")
        return len(self._tokens)


def _resolve_block(token: Token, addresses: PageAddresses) -> None:
    if token.type == "html_block":
        token.content = rewrite_html(token.content.removeprefix(BLANK), addresses)
    elif token.type == "table_open":
        _become_html(token, '<div class="table-scroll" tabindex="0"><table>\n')
    elif token.type == "table_close":
        _become_html(token, "</table></div>\n")
    elif token.type in ("fence", "code_block", "commented_fence"):
        commented = token.type == "commented_fence"
        language = "python" if commented else next(iter(token.info.split()), "")
        code = highlight(token.content, language) if language else escape(token.content)
        classes = "code commented" if commented else "code"
        _become_html(token, f'<pre class="{classes}" tabindex="0">{code}</pre>\n')


def _resolve_inline(block: list[Token], addresses: PageAddresses) -> None:
    opening, inline, closing = block
    children, in_link = inline.children or [], False
    if any(child.type == "artifact" for child in children) and opening.tag == "p":
        # A figure may not stand inside a paragraph.
        opening.tag = closing.tag = "div"
    for child in children:
        lines = (child.type in _BREAKS) + child.content.count("\n")
        if child.type == "link_open":
            in_link = True
            if href := addresses.link(str(child.attrs.pop("href"))):
                child.attrs = {"href": href, **child.attrs}
        elif child.type == "image":
            url = str(child.attrs["src"])
            child.attrs["src"] = addresses.load(url)
            if not child.attrs["src"]:
                _become_html(child, stand_in(url, plain_text(child), in_link=in_link))
        elif child.type == "artifact":
            _become_html(child, addresses.artifact(child.content))
        elif child.type == "html_inline":
            child.content = rewrite_html(child.content, addresses, in_link=in_link)
            in_link = in_link or bool(re.match(r"<a\s", child.content))
        in_link = in_link and child.type != "link_close" and child.content != "</a>"
        addresses.line += lines
