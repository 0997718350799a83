"""A script as a page: its header, and its docstring as title and prose."""

import inspect
import io
import posixpath
import re
import tokenize
from typing import NamedTuple

from site_builder.model.jupyter import JUPYTER_SUFFIX
from site_builder.model.page import Cell, Page
from site_builder.pages.header import find_header, is_code, read_header

_BLANK = {tokenize.COMMENT, tokenize.NL}
_STRING = re.compile(r"(?is)(?P<prefix>[ru]?)(?P<quote>\"{3}|'{3}|\"|')(?P<text>.*)(?P=quote)")
_CODE_SPAN = re.compile(r"`([^`]+)`")


class _Docstring(NamedTuple):
    text: str
    lines: range


def read_script(code: str, slug: str, path: str) -> Page | None:
    """None for a file with no header, which is a support module."""
    header = read_header(code, path)
    if header is None:
        return None
    name = posixpath.basename(slug)
    cell = Cell(id=name, code=code, script=path, base=posixpath.dirname(path), header=header)
    docstring = _find_docstring(code) or _Docstring("", range(0))
    title, _, prose = inspect.cleandoc(docstring.text).partition("\n")
    blank_lines = docstring.text.count("\n") - docstring.text.lstrip().count("\n")
    return Page(
        slug=slug,
        path=path,
        kind="script",
        title=_CODE_SPAN.sub(r"\1", title).strip().removeprefix("# ").strip() or name,
        prose=prose,
        prose_line=docstring.lines.start + blank_lines + 2,
        cells=(cell,),
    )


def code_alone(cell: Cell) -> str:
    """The part of a cell that can change a result: neither its header nor its prose."""
    lines = cell.code.split("\n")
    dropped = set(find_header(lines, cell.script) or ())
    if cell.script.endswith(JUPYTER_SUFFIX):
        # Its outputs are placed by the numbers of its code cells, so none is passed over.
        return "\n".join(line for number, line in enumerate(lines) if number not in dropped)
    docstring = _find_docstring(cell.code)
    if docstring and "__doc__" not in cell.code:
        dropped.update(docstring.lines)
    kept = [line for number, line in enumerate(lines) if number not in dropped]
    first = next((n for n, line in enumerate(kept) if is_code(line)), 0)
    return "\n".join(kept[first:]).rstrip()


def _find_docstring(code: str) -> _Docstring | None:
    """Read only the first tokens: the rest may be broken, or written for a newer Python."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    significant = (token for token in tokens if token.type not in _BLANK)
    try:
        first = next(significant)
        if first.type != tokenize.STRING or next(significant).type != tokenize.NEWLINE:
            return None
    except (tokenize.TokenError, SyntaxError):
        return None
    string = _STRING.fullmatch(first.string)
    if string is None:
        return None
    text = string["text"] if string["prefix"] in ("r", "R") else _as_typed(string["text"])
    return _Docstring(text, range(first.start[0] - 1, first.end[0]))


def _as_typed(text: str) -> str:
    r"""Python would read `\frac` as a form feed. An author who knows that doubles each one."""
    before_words = re.findall(r"(\\+)[A-Za-z]", text)
    if before_words and all(len(run) % 2 == 0 for run in before_words):
        text = text.replace("\\\\", "\\")
    return re.sub(r"\A\\(?=\n)", "", text)
