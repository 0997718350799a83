"""A page's prose as Markdown tokens, with an anchor on each heading."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt, rules_core
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote.index import footnote_tail

from site_builder.model.page import SHOWN_ARTIFACT, Page
from site_builder.pages.notebook_markdown import new_parser, plain_text
from site_builder.render.markdown.html_tags import find_tags
from site_builder.render.markdown.prose import SLOT, code_cell_slot

_FOOTNOTE = re.compile(r"(?m)^ {0,3}\[\^([^\]\s]+)\]:")


class ParsedProse:
    """`reserved` holds the ids that no heading may take."""

    def __init__(self, page: Page, reserved: Collection[str] = ()) -> None:
        self._reserved = reserved
        self._unused: dict[str, Iterator[str]] = {}
        # A docstring is full of `Tensor<float>` and `<<<grid>>>`, which must stay text.
        self.parser = _parser(html=page.kind != "script")
        self.tokens = self._parse_blocks(page.blocks or (page.prose,))
        self.anchors = _ids_in_raw_html(self.tokens)
        self.title_anchor = self._new_anchor(page.title) if page.kind != "script" else ""
        """The anchor of a notebook's title. It is empty if a heading has taken it over."""
        self.headings: list[tuple[Token, Token]] = []
        """The opening and the words of each."""
        self._is_jupyter = page.kind == "jupyter"
        self.title_alias = self._jupyter_anchor(page.title)
        self._anchor_headings()

    def _parse_blocks(self, blocks: Sequence[str | None]) -> list[Token]:
        """Each on its own, so that a fence which one leaves open does not swallow the next.

        They share only their footnotes. A token's `meta` has the number of its Markdown `cell`.
        """
        shared: dict[str, Any] = {"footnotes": {"refs": {}, "list": {}}}
        states = []
        for text in _with_distinct_footnotes(block for block in blocks if block is not None):
            states.append(state := rules_core.StateCore(text, self.parser, dict(shared)))
            rules_core.normalize(state)
            rules_core.block(state)
        whole = rules_core.StateCore("", self.parser, shared)
        prose_cells, code_cells = enumerate(states, 1), itertools.count(1)
        for block in blocks:
            if block is None:
                slot = f"{SLOT}{code_cell_slot(next(code_cells))}{SLOT}\n"
                whole.tokens.append(Token("html_inline", "", 0, content=slot))
                continue
            # Now that every footnote is known, the other rules can run.
            number, state = next(prose_cells)
            state.src = ""
            self.parser.core.process(state)
            for token in state.tokens:
                token.meta["cell"] = number
            whole.tokens += state.tokens
        footnote_tail(whole)
        return whole.tokens

    def _jupyter_anchor(self, text: str) -> str:
        """An element with the id that Jupyter gives a heading, which keeps its capitals."""
        anchor = text.replace(" ", "-")
        if not self._is_jupyter or anchor in self.anchors or anchor in self._reserved:
            return ""
        self.anchors.add(anchor)
        return f'<span id="{escape(anchor)}"></span>'

    def _new_anchor(self, text: str) -> str:
        slug = _slugify(text)
        unused = self._unused.setdefault(slug, _anchors_for(slug))
        anchor = next(a for a in unused if a not in self.anchors and a not in self._reserved)
        self.anchors.add(anchor)
        return anchor

    def _anchor_headings(self) -> None:
        # The title is the page's only `h1`, so prose that has another moves down a level.
        has_h1 = any(token.tag == "h1" for token in self.tokens)
        for index, opening in enumerate(self.tokens):
            if opening.type != "heading_open":
                continue
            inline, closing = self.tokens[index + 1 : index + 3]
            text = plain_text(inline)
            level = int(opening.tag.removeprefix("h"))
            if has_h1:
                level = min(level + 1, 6)
            if not self.headings and _slugify(text) == self.title_anchor:
                anchor = self.title_anchor
                self.title_anchor = ""
            else:
                anchor = self._new_anchor(text)
            opening.tag = f"h{level}"
            opening.attrSet("id", anchor)
            link = f'<a class="anchor" href="#{anchor}" aria-label="Link to this section">#</a>'
            replace_with_html(closing, f" {link}{self._jupyter_anchor(text)}</h{level}>\n")
            self.headings.append((opening, inline))


def _with_distinct_footnotes(texts: Iterable[str]) -> Iterator[str]:
    """Several cells may each have a `[^1]` of their own."""
    taken: set[str] = set()
    for number, text in enumerate(texts):
        own, renamed = set(_FOOTNOTE.findall(text)), text
        for label in own & taken:
            renamed = renamed.replace(f"[^{label}]", f"[^{label}/{number}]")
        taken |= own
        yield renamed


def _slugify(text: str) -> str:
    """GitHub's rule, so that an anchor works both there and here."""
    return re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") or "section"


def _anchors_for(slug: str) -> Iterator[str]:
    """Those that equal headings take, one after another."""
    yield slug
    yield from (f"{slug}-{count}" for count in itertools.count(1))


def replace_with_html(token: Token, html: str) -> None:
    token.type = "html_inline"
    token.content = html
    token.children = None


@functools.cache
def _parser(*, html: bool) -> MarkdownIt:
    parser = new_parser(html=html)
    parser.inline.ruler.before("image", "artifact", _artifact_rule)
    parser.disable("footnote_tail")
    return parser


def _artifact_rule(state: StateInline, silent: bool) -> bool:
    match = SHOWN_ARTIFACT.match(state.src, state.pos, state.posMax)
    if match is None:
        return False
    if not silent:
        token = state.push("artifact", "", 0)
        token.content = match[1].strip()
    state.pos = match.end()
    return True


def _ids_in_raw_html(tokens: list[Token]) -> set[str]:
    """All that the `#fragment` of a link can name there."""
    parts = (part for token in tokens for part in (token, *(token.children or ())))
    html = (part.content for part in parts if part.type in ("html_block", "html_inline"))
    tags = (tag for fragment in html for tag in find_tags(fragment))
    return {value for tag in tags for name in ("id", "name") if (value := tag.attributes.get(name))}
