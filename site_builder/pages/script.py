"""A script as a page: its header, and its docstring as title and prose."""

import inspect
import io
import posixpath
import re
import tokenize

from site_builder.model.jupyter import JUPYTER_SUFFIX
from site_builder.model.page import Cell, Header, Page
from site_builder.pages.header import find_header, is_code, read_header

_BLANK = {tokenize.COMMENT, tokenize.NL}
_STRING = re.compile(r"(?is)(?P<prefix>[ru]?)(?P<quote>\"{3}|'{3}|\"|')(?P<text>.*)(?P=quote)")
_CODE_SPAN = re.compile(r"`([^`]+)`")


def read_script(code: str, slug: str, path: str) -> Page | None:
    """None for a file with no header, which is a support module."""
    header = read_header(code, path)
    return None if header is None else script_page(code, slug, path, header)


def script_page(code: str, slug: str, path: str, header: Header) -> Page:
    name = posixpath.basename(slug)
    cell = Cell(id=name, code=code, script=path, base=posixpath.dirname(path), header=header)
    docstring, span = _find_docstring(code)
    title, _, prose = inspect.cleandoc(docstring).partition("\n")
    blank_lines = docstring.count("\n") - docstring.lstrip().count("\n")
    return Page(
        slug=slug,
        path=path,
        kind="script",
        title=_CODE_SPAN.sub(r"\1", title).strip().removeprefix("# ").strip() or name,
        prose=prose,
        prose_line=span.start + blank_lines + 2,
        cells=(cell,),
    )


def code_alone(cell: Cell) -> str:
    """The part of a cell that can change a result: neither its header nor its prose."""
    lines = cell.code.split("\n")
    dropped = set(find_header(lines, cell.script) or ())
    if cell.script.endswith(JUPYTER_SUFFIX):
        # Its outputs are placed by the numbers of its code cells, so none is passed over.
        return "\n".join(line for number, line in enumerate(lines) if number not in dropped)
    if "__doc__" not in cell.code:
        dropped.update(_find_docstring(cell.code)[1])
    kept = [line for number, line in enumerate(lines) if number not in dropped]
    first = next((n for n, line in enumerate(kept) if is_code(line)), 0)
    return "\n".join(kept[first:]).rstrip()


def _find_docstring(code: str) -> tuple[str, range]:
    """Its text and its lines. The code after it may be broken, or written for a newer Python."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    significant = (token for token in tokens if token.type not in _BLANK)
    try:
        first = next(significant)
        if first.type != tokenize.STRING or next(significant).type != tokenize.NEWLINE:
            return "", range(0)
    except (tokenize.TokenError, SyntaxError):
        return "", range(0)
    string = _STRING.fullmatch(first.string)
    if string is None:
        return "", range(0)
    text = string["text"] if string["prefix"] in ("r", "R") else _as_typed(string["text"])
    return text, range(first.start[0] - 1, first.end[0])


def _as_typed(text: str) -> str:
    r"""Python would read `\frac` as a form feed. An author who knows that doubles each one."""
    before_words = re.findall(r"(\\+)[A-Za-z]", text)
    if before_words and all(len(run) % 2 == 0 for run in before_words):
        text = text.replace("\\\\", "\\")
    return re.sub(r"\A\\(?=\n)", "", text)
