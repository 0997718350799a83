"""The Markdown dialect. The reader and the renderer share it, so they agree on every fence."""

import functools
import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, fence
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

from site_builder.pages.maths_syntax import MATHS, maths_plugin

PYTHON = r"(?i:python3?|py)"
MARKED_FENCE = re.compile(rf"(?:`{{3,}}|~{{3,}})[ \t]*{PYTHON}[ \t]+[\w-]+=[^`]*$")
"""The line that opens a Python fence with an attribute."""
BLANK = "<!-- -->"
"""Takes the title's place. Unlike an empty line, it still ends a list that stands before it."""

_COMMENTED_OPENING = re.compile(rf"#+[ \t]*```{PYTHON}\b[^`]*$|<!--[ \t]*```{PYTHON}\b[^`]*-->$")
_ANY_FENCE = re.compile(r"(?:#+|<!--)?[ \t]*```+")
_COMMENTED_CLOSING = re.compile(rf"{_ANY_FENCE.pattern}[ \t]*(?:-->)?$")


def new_parser(*, html: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": html, "alerts": True, "tasklists": True})
    parser.enable(["table", "strikethrough"])
    parser.use(footnote_plugin, inline=False)
    parser.use(maths_plugin)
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
