"""Source code as HTML, in Pygments' short classes."""

import functools
import html
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexing takes about a second for each 300 KB, and multiplies the size by four.
_HIGHLIGHTED_CHARACTERS = 300_000
# Plain names, punctuation and spaces keep the text's colour, so they need no element.
_PLAIN = frozenset({"", "n", "p", "w", "x", "err"})
LANGUAGES = {
    "py": "python",
    **dict.fromkeys(("c", "cl"), "c"),
    **dict.fromkeys(("cc", "cpp", "cxx", "h", "hh", "hpp", "inl", "metal", "sycl"), "cpp"),
    **dict.fromkeys(("cu", "cuh", "hip"), "cuda"),
    "mm": "objective-c++",
    "ptx": "ptx",
    "rs": "rust",
}


def highlight(code: str, language_or_filename: str) -> str:
    """The inside of a `<pre class="code">`, in which no element outlasts its line.

    An unknown language gives escaped text.
    """
    code = code.removesuffix("\n")
    lexer = _lexer(language_or_filename) if len(code) <= _HIGHLIGHTED_CHARACTERS else None
    return _marked(code, lexer) if lexer else html.escape(code, quote=False)


@functools.cache
def _lexer(name: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    word = name.rpartition(".")[2].lower()
    if word in ("", "text", "txt"):
        return None
    try:
        return get_lexer_by_name(LANGUAGES.get(word, word), stripnl=False, ensurenl=True)
    except ClassNotFound:
        return None


def _marked(code: str, lexer: "Lexer") -> str:
    from pygments.token import STANDARD_TYPES

    pieces = []
    left = len(code)
    for kind, token in lexer.get_tokens(code):
        # Some lexers need the final line break, which is not shown.
        text = html.escape(token[: max(left, 0)], quote=False)
        left -= len(token)
        while kind not in STANDARD_TYPES and kind.parent is not None:
            kind = kind.parent
        name = STANDARD_TYPES.get(kind, "")
        lines = (
            line if name in _PLAIN or not line.strip() else f'<span class="{name}">{line}</span>'
            for line in text.split("\n")
        )
        pieces.append("\n".join(lines))
    return "".join(pieces)


def style_rules(name: str) -> str:
    """CSS that gives a page's code a Pygments style. It is empty if there is no such style."""
    from pygments.formatters.html import HtmlFormatter
    from pygments.token import Token
    from pygments.util import ClassNotFound

    try:
        formatter = HtmlFormatter(style=name)
    except ClassNotFound:
        return ""
    background = formatter.style.background_color or "#ffffff"
    is_light = background[1:2].lower() in "89abcdef"
    scheme, default_colour = ("light", "000") if is_light else ("dark", "fff")
    colour = formatter.style.style_for_token(Token.Text)["color"] or default_colour
    styles = formatter.get_token_style_defs("pre.code")  # type: ignore[no-untyped-call]
    rules = [
        f"pre.code{{background:{background};color:#{colour};color-scheme:{scheme}}}",
        "pre.code span{color:inherit;font-style:normal}",
        *(rule.partition(" /*")[0] for rule in styles),
    ]
    return "".join(rules)
