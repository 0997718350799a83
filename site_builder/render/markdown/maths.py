"""TeX as MathML, which browsers draw with no script and no font from elsewhere."""

import re
from collections.abc import Iterator
from html import escape, unescape

from markdown_it.token import Token

from site_builder.pages.maths_syntax import MATHS, split_formulas
from site_builder.render.markdown.tex import respell

_ERROR = re.compile(r'<\w+ class="math-core-error" title="(?:\d+: )?([^"]*)"')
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
    drawn = converter.convert_all([(respell(token.content), token.block) for token in formulas])
    for token, html in zip(formulas, drawn, strict=True):
        tex, fault = token.content, ""
        if error := _ERROR.match(html):
            fault = unescape(error[1])
        elif "(??)" in html:
            fault = "No equation has this label."
        if fault:
            html = f'<code class="bad-tex" title="{escape(fault)}">{escape(tex)}</code>'
        if token.block:
            html = f'<span class="equation" tabindex="0">{html}</span>'
        token.type, token.content = "html_inline", html
        token.meta |= {"tex": tex, "fault": fault}


def faults(tokens: list[Token]) -> Iterator[str]:
    """A message for each typeset formula that could not be read."""
    for token in _flattened(tokens):
        if fault := token.meta.get("fault"):
            tex = " ".join(token.meta["tex"].split())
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


def _flattened(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        if token.type == "inline":
            yield from token.children or ()


def _is_formula(token: Token) -> bool:
    return token.type == MATHS or (token.type == "fence" and token.info.strip() == "math")
