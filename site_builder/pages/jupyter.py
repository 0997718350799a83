"""A Jupyter notebook as a page. Nothing is read of its saved outputs."""

import json
import posixpath
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.model.jupyter import MARKER, join_code_cells
from site_builder.model.page import Cell, Header, Page
from site_builder.model.requirements import name_of
from site_builder.pages.header import read_header
from site_builder.pages.notebook import default_title, take_title
from site_builder.pages.notebook_markdown import block_parser
from site_builder.settings import Project

_TAGS = ("skip-execution", "raises-exception", "remove-input", "remove-output")


class _JupyterCell(msgspec.Struct):
    cell_type: str
    source: str | list[str]
    attachments: dict[str, dict[str, Any]] | None = None
    metadata: dict[str, Any] | None = None

    @property
    def tags(self) -> list[str]:
        """Those that have an effect. Older notebooks spell them with underscores."""
        written = (self.metadata or {}).get("tags")
        tags = {str(tag).replace("_", "-") for tag in written} if type(written) is list else set()
        if "remove-cell" in tags:
            tags |= {"remove-input", "remove-output"}
        return [tag for tag in _TAGS if tag in tags]

    @property
    def text(self) -> str:
        return re.sub(r"\r\n?", "\n", "".join(self.source)).rstrip().lstrip("\n")


class _JupyterMetadata(msgspec.Struct):
    kernelspec: dict[str, Any] | None = None
    lock: str | list[str] | None = msgspec.field(default=None, name="uv.lock")


class _JupyterFile(msgspec.Struct):
    cells: list[_JupyterCell]
    metadata: _JupyterMetadata | None = None


def read_jupyter(text: str, slug: str, path: str, project: Project) -> Page | None:
    """None for a notebook with no header, which is no page."""
    if "/// script" not in text:
        return None
    notebook = _parse(text, path)
    every, metadata = notebook.cells, notebook.metadata or _JupyterMetadata()
    cells = [c for c in every if c.cell_type == "markdown" or (c.cell_type == "code" and c.text)]
    code = join_code_cells([(cell.text, cell.tags) for cell in cells if cell.cell_type == "code"])
    header = _header(code, path)
    if header is None:
        return None
    blocks = [None if cell.cell_type == "code" else _markdown(cell) for cell in cells]
    title, first = "", next((number for number, block in enumerate(blocks) if block), None)
    if first is not None:
        lines = str(blocks[first]).split("\n")
        title = take_title(block_parser().parse("\n".join(lines)), lines, "")
        blocks[first] = "\n".join(lines)
    whole = Cell(
        id=posixpath.basename(slug),
        code=code,
        script=path,
        base=posixpath.dirname(path),
        header=header,
        lock="".join(metadata.lock or ""),
        collapse_code=True,
        collapse_output=True,
    )
    return Page(
        slug=slug,
        path=path,
        kind="jupyter",
        title=title or default_title(slug, project),
        prose="\n\n".join(filter(None, blocks)),
        blocks=tuple(blocks),
        cells=(whole,),
    )


def _parse(text: str, path: str) -> _JupyterFile:
    try:
        # A saved output may hold NaN, which is not JSON, or half of a surrogate pair, which is
        # not text.
        saved = json.loads(text, parse_constant=lambda _: None)
        document = json.dumps(saved, ensure_ascii=False).encode(errors="replace")
        notebook = msgspec.json.decode(document, type=_JupyterFile)
    except json.JSONDecodeError as error:
        message = f"It is cut short, or is not JSON, on line {error.lineno} ({error.msg})."
        raise SourceError(path, message, "Restore it, or resolve its merge conflict.") from None
    except (ValueError, RecursionError) as error:
        message = f"It is not a notebook of format 4: {str(error).replace('`$.', '`')}."
        raise SourceError(path, message, "Open it in Jupyter and save it again.") from None
    kernel = (notebook.metadata and notebook.metadata.kernelspec) or {}
    if not (language := str(kernel.get("language", "python"))).lower().startswith("python"):
        raise SourceError(path, f"Its language is {language}.", "Use a Python kernel.")
    return notebook


def _header(code: str, path: str) -> Header | None:
    try:
        header = read_header(code, path)
    except SourceError as error:
        problem = error.problem
        above = "".join(f"{line}\n" for line in code.split("\n")[: problem.line])
        _, *sources = re.split(MARKER, above)
        line = sources[-1].count("\n")
        message = f"In code cell {len(sources)}, line {line}: {problem.message}"
        raise SourceError(path, message, problem.remedy) from None
    if header is None or "ipython" in map(name_of, header.dependencies):
        return header
    return replace(header, dependencies=(*header.dependencies, "ipython"))


def _markdown(cell: _JupyterCell) -> str:
    """A pasted image is kept in the notebook, so it goes into the page."""
    text = "" if "remove-input" in cell.tags else cell.text
    for name, forms in (cell.attachments or {}).items():
        for mime, data in forms.items():
            encoded = "".join(data if isinstance(data, list) else [str(data)]).replace("\n", "")
            for spelling in (name, name.replace(" ", "%20")):
                text = text.replace(f"attachment:{spelling}", f"data:{mime};base64,{encoded}")
    return text
