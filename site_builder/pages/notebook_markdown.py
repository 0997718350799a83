"""The Markdown dialect, with TeX as people write it for GitHub and for Jupyter.

The reader and the renderer share it, so they agree on every fence.
"""

import functools
import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, fence
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

PYTHON = r"(?i:python3?|py)"
MARKED_FENCE = re.compile(rf"(?:`{{3,}}|~{{3,}})[ \t]*{PYTHON}[ \t]+[\w-]+=[^`]*$")
"""The line that opens a Python fence with an attribute."""
BLANK = "<!-- -->"
"""Takes the title's place. Unlike an empty line, it still ends a list that stands before it."""

_COMMENTED_OPENING = re.compile(rf"#+[ \t]*```{PYTHON}\b[^`]*$|<!--[ \t]*```{PYTHON}\b[^`]*-->$")
_ANY_FENCE = re.compile(r"(?:#+|<!--)?[ \t]*```+")
_COMMENTED_CLOSING = re.compile(rf"{_ANY_FENCE.pattern}[ \t]*(?:-->)?$")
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


def new_parser(*, html: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": html, "alerts": True, "tasklists": True})
    parser.enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False)
    parser.block.ruler.before("table", MATHS, _maths_block, {"alt": ["paragraph"]})
    parser.inline.ruler.before("escape", MATHS, _inline_maths)
    parser.block.ruler.before("table", "indented_fence", _indented_fence)
    parser.block.ruler.before(
        "table", "commented_fence", _commented_fence, {"alt": ["paragraph", "reference"]}
    )
    return parser


@functools.cache
def block_parser() -> MarkdownIt:
    return new_parser(html=True)


def plain_text(inline: Token) -> str:
    """The words of a heading or of an image's description, without their markup."""
    words = []
    for child in inline.children or ():
        if child.type in ("text", "text_special", "code_inline"):
            words.append(child.content)
        elif child.type == MATHS:
            words.append(f"${child.content}$")
        elif child.type in ("softbreak", "hardbreak"):
            words.append(" ")
    return "".join(words).strip()


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()


def _indented_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """CommonMark would take a cell that is indented by four spaces for a block of code."""
    if not state.is_code_block(start) or not MARKED_FENCE.match(_line(state, start)):
        return False
    outer = state.blkIndent
    state.blkIndent = state.sCount[start]
    found = fence(state, start, end, silent)
    state.blkIndent = outer
    return found


def _commented_fence(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """CommonMark would read the code as headings, and a bare closing fence as an opening one."""
    if state.is_code_block(start) or not _COMMENTED_OPENING.match(_line(state, start)):
        return False
    closing = next((n for n in range(start + 1, end) if _ANY_FENCE.match(_line(state, n))), None)
    if closing is None or not _COMMENTED_CLOSING.match(_line(state, closing)):
        return False
    if not silent:
        token = state.push("commented_fence", "code", 0)
        token.content = state.getLines(start + 1, closing, state.sCount[start], True)
        token.map = [start, closing + 1]
        state.line = closing + 1
    return True


def _formula_at(text: str, start: int, end: int) -> tuple[Token, int] | None:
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
        if sign.start() >= done and (found := _formula_at(text, sign.start(), len(text))):
            tokens += [Token("text", "", 0, content=text[done : sign.start()]), found[0]]
            done = found[1]
    return [*tokens, Token("text", "", 0, content=text[done:])]


def _inline_maths(state: StateInline, silent: bool) -> bool:
    found = _formula_at(state.src, state.pos, state.posMax)
    if found is None:
        return False
    formula, state.pos = found
    if not silent:
        token = state.push(MATHS, "", 0)
        token.content, token.block = formula.content, formula.block
    return True


def _maths_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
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
