"""TeX as MathML, which browsers draw with no script and no font from elsewhere."""

import re
from collections.abc import Iterator
from html import escape, unescape

from markdown_it.token import Token

from site_builder.pages.notebook_markdown import MATHS, split_formulas
from site_builder.render.markdown.tex import respell

_FITS_A_PHONE = 30
"""Characters of TeX. A longer formula in a line may have to scroll."""
_ERROR = re.compile(r'<\w+ class="math-core-error" title="(?:\d+: )?([^"]*)"')
_LEFT_OPEN = re.compile(r"\$[^$]*\\[a-z]{2}|\A\$\$|\\begin\{")
_TAG = re.compile(r"<[^>]*>")
_HTML = re.compile(
    r"(?is)<(script|style|pre|code|textarea|svg|math)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)"
    r"""|<[a-z/](?:"[^"]*"|'[^']*'|[^>"'])*>|(?P<text>[^<]+)"""
)
_NOT_IN_A_ROW = re.compile(r"<(?!/|(?:math|mrow|mi|mn|mo|mtext|mspace|b|i|code)\b)")


def typeset(tokens: list[Token]) -> None:
    """Turn each formula into HTML. They share their macros and the numbers of their equations.

    Each one's `meta` gains its `tex` and its `fault`. One with a fault is shown as it was written.
    """
    formulas = [token for token in _flattened(tokens) if _is_formula(token)]
    if not formulas:
        return
    from math_core import LatexToMathML

    converter = LatexToMathML(
        allow_unreliable_rendering=True, continue_on_error=True, global_group=True, id_prefix="eq-"
    )
    sources = [("" if _is_huge(t.content) else respell(t.content), t.block) for t in formulas]
    drawn = converter.convert_all(sources)
    for token, html in zip(formulas, drawn, strict=True):
        tex, fault = token.content, ""
        if _is_huge(tex):
            fault = "It is too long."
        elif error := _ERROR.match(html):
            fault = unescape(error[1])
        elif "(??)" in html:
            fault = "No equation has this label."
        if fault:
            html = f'<code class="bad-tex" title="{escape(fault)}">{escape(tex)}</code>'
        if token.block:
            html = f'<span class="equation" tabindex="0">{html}</span>'
        elif len(tex) > _FITS_A_PHONE and not fault:
            html = f'<span class="equation in-line" tabindex="0">{html}</span>'
        token.type, token.content = "html_inline", html
        token.meta |= {"tex": tex, "fault": fault}


def faults(tokens: list[Token]) -> Iterator[str]:
    """A message for each formula that `typeset` could not read, or that is still text."""
    for token in _flattened(tokens):
        tex, fault = token.meta.get("tex", token.content), token.meta.get("fault")
        if token.type == "text" and _LEFT_OPEN.search(tex):
            fault = "It is not closed before an empty line, or a table's `|`."
        if fault:
            tex = " ".join(tex.split())
            yield f"`{tex[:60]}{'…' * (len(tex) > 60)}` is not typeset. {fault}"


def typeset_text(text: str) -> list[Token]:
    """Such as a title, which is plain but for its formulas."""
    tokens = split_formulas(text)
    typeset(tokens)
    return tokens


def typeset_html(html: str) -> tuple[str, list[Token]]:
    """Raw HTML with the formulas between its tags typeset, and the tokens of that text."""
    tokens: list[Token] = []

    def replace(found: re.Match[str]) -> str:
        own = typeset_text(unescape(found["text"] or ""))
        tokens.extend(own)
        return words_as_html(own) if len(own) > 1 else found[0]

    return _HTML.sub(replace, html), tokens


def words_as_html(tokens: list[Token]) -> str:
    """Typeset inline tokens, with their formulas and no other markup."""
    words = []
    for token in tokens:
        if "tex" in token.meta:
            words.append(token.content)
        elif token.type in ("text", "code_inline"):
            words.append(escape(token.content))
        elif token.type == "softbreak":
            words.append(" ")
    return "".join(words)


def words_as_text(tokens: list[Token]) -> str:
    """For where no markup can go. A power or a fraction stays TeX, lest `n^2` be read as `n2`."""
    words = []
    for token in tokens:
        if "tex" not in token.meta:
            words.append(token.content)
        elif _NOT_IN_A_ROW.search(token.content):
            words.append(token.meta["tex"])
        else:
            words.append(unescape(_TAG.sub("", token.content)))
    return "".join(words)


def _is_huge(tex: str) -> bool:
    """math-core overflows its stack, and ends the process, at some 4,000 nested groups."""
    return tex.count("{") + tex.count("\\") > 3000


def _flattened(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        if token.type == "inline":
            yield from token.children or ()


def _is_formula(token: Token) -> bool:
    return token.type == MATHS or (token.type == "fence" and token.info.strip() == "math")
