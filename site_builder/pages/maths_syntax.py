"""Where TeX stands in Markdown, as people write it for GitHub and for Jupyter."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MATHS = "math"
"""The type of a token. Its `block` says whether the formula stands on a line of its own."""

# No formula holds a backtick, so none reaches into code.
_DISPLAYED = re.compile(
    r"\$\$(?P<tex>(?:(?!\n\s*\n)[^`])+?)\$\$"
    r"|\\begin\{(?P<name>[A-Za-z]+\*?)\}[^`]*?\\end\{(?P=name)\}"
)
_IN_DOLLARS = re.compile(r"\$`([^`]+)`\$|\$((?:\\text[a-z]*\{[^{}`]*+\}|\\[^`]|[^$\\`])++)\$")
_IN_BRACKETS = re.compile(r"\\\(([^`]+?)\\\)|\\\[([^`]+?)\\\]")
# A command, a script, a lone operator, or an equation with space on both sides.
_SURELY_TEX = re.compile(r"(?<!\\)\\[A-Za-z]|[\^_]\{|\A\^|\A[<>=+-]\Z|\A\s.*[=^_].*\s\Z")


def maths_plugin(parser: MarkdownIt) -> None:
    parser.block.ruler.before("table", MATHS, _block, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", MATHS, _inline)


def formula_at(text: str, start: int, end: int) -> tuple[Token, int] | None:
    """The formula that starts here, and where it ends. `$5 and $6` and `$5-$6` are text."""
    if found := _DISPLAYED.match(text, start, end):
        tex, displayed = found["tex"] or found[0], True
    elif found := _IN_BRACKETS.match(text, start, end):
        tex, displayed = found[1] or found[2], bool(found[2])
        # Otherwise these are Markdown's escapes.
        if not _SURELY_TEX.search(tex):
            return None
    elif found := _IN_DOLLARS.match(text, start, end):
        tex, displayed = found[1] or found[2], False
        beside = text[start - 1 : start] + text[found.end() : found.end() + 1]
        could_be_money = tex != tex.strip() or any(map(str.isdigit, beside))
        if found[2] and could_be_money and not _SURELY_TEX.search(tex):
            return None
    else:
        return None
    return Token(MATHS, "", 0, content=tex, block=displayed), found.end()


def split_formulas(text: str) -> list[Token]:
    """The tokens of a text in which nothing but maths has a meaning."""
    tokens, done = [], 0
    for sign in re.finditer(r"\$|\\.", text):
        if sign.start() >= done and (found := formula_at(text, sign.start(), len(text))):
            tokens += [Token("text", "", 0, content=text[done : sign.start()]), found[0]]
            done = found[1]
    return [*tokens, Token("text", "", 0, content=text[done:])]


def _inline(state: StateInline, silent: bool) -> bool:
    found = formula_at(state.src, state.pos, state.posMax)
    if found is None:
        return False
    formula, state.pos = found
    if not silent:
        token = state.push(MATHS, "", 0)
        token.content, token.block = formula.content, formula.block
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Markdown would take a line of the formula for a list's item, or `=` for an underline."""
    first = state.bMarks[start] + state.tShift[start]
    if state.is_code_block(start) or not state.src.startswith(("$$", "\\begin{"), first):
        return False
    above = state.src[state.bMarks[min(state.line, start)] : first]
    if len(re.findall(r"\$\$?|\\[\[\]]", above)) % 2:
        # The paragraph above has opened a formula, and this line is part of it.
        return False
    text = state.getLines(start, end, state.blkIndent, False).lstrip()
    found = _DISPLAYED.match(text)
    if found is None or text[found.end() :].partition("\n")[0].strip():
        return False
    if not silent:
        state.line = start + found[0].count("\n") + 1
        token = state.push(MATHS, "", 0)
        token.content, token.map = found["tex"] or found[0], [start, state.line]
    return True
