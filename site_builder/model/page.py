"""A page as its author wrote it, whether as a script or as a notebook."""

import re
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from site_builder.errors import Diagnostic
from site_builder.model.jupyter import JUPYTER_SUFFIX

Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e8)]
SHOWN_ARTIFACT = re.compile(r"!\[artifact:([^\]\n]+)\](?!\()")
DEVICES = ("cpu", "cuda", "rocm", "xpu", "mps")
PLATFORMS = ("linux", "darwin", "windows")
SOURCE_SUFFIXES = (".py", ".md", JUPYTER_SUFFIX)


class CellKey(NamedTuple):
    page: str
    """The page's slug."""
    cell: str

    def __str__(self) -> str:
        return self.page if self.page.rpartition("/")[2] == self.cell else ":".join(self)


class CellSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A cell's `[tool.site-builder]` table. Paths are written from the script's folder."""

    timeout: Seconds | None = None
    devices: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()
    """The names of the path dependencies whose files readers may have."""
    needs: tuple[str, ...] = ()
    """Ids on the page, or `path/page.ext[:id]` from the page's folder."""
    env: tuple[str, ...] = ()
    parallel: bool = False
    license: str = ""
    authors: tuple[str, ...] = ()
    source: str = ""
    architectures: tuple[str, ...] = ()


class Header(msgspec.Struct, frozen=True):
    """A cell's PEP 723 metadata."""

    requires_python: str = ""
    dependencies: tuple[str, ...] = ()
    uv: dict[str, Any] = {}
    settings: CellSettings = CellSettings()


class Cell(msgspec.Struct, frozen=True, kw_only=True):
    """Code to run. Paths are POSIX, from the project's root."""

    id: str
    code: str
    """The text, with no byte-order mark and with LF line ends."""
    script: str
    """The file that holds the code: the page itself, or the file that a fence names."""
    first_line: int = 1
    """The line of `script` on which `code` starts."""
    fence_line: int | None = None
    """In a notebook, the line of the page on which the cell's fence opens."""
    base: str
    """The folder from which the header's relative sources and indexes are written."""
    header: Header = Header()
    lock: str = ""
    """The text of a lock that the page itself holds."""
    collapse_code: bool = False
    collapse_output: bool = False


class Look(msgspec.Struct, frozen=True):
    """What a notebook's front matter says about its presentation."""

    author: str = ""
    on_github: str = ""
    on_huggingface: str = ""
    show_line_numbers: bool = True
    theme: Literal["auto", "light", "dark"] = "auto"
    syntax_theme: str = ""
    custom_css: str = ""


class Page(msgspec.Struct, frozen=True, kw_only=True):
    slug: str
    """`a/b` for `cells/a/b.py`, which becomes `a/b.html`."""
    path: str
    """The source file, from the project's root."""
    kind: Literal["script", "notebook", "jupyter"]
    title: str
    prose: str = ""
    """Markdown, without the title. A notebook's still holds its cells' fences."""
    prose_line: int = 1
    """The line of `path` on which `prose` starts."""
    blocks: tuple[str | None, ...] = ()
    """A Jupyter notebook's Markdown cells, with None in the place of each code cell."""
    cells: tuple[Cell, ...] = ()
    look: Look = Look()
    problems: tuple[Diagnostic, ...] = ()

    @property
    def broken(self) -> bool:
        """A broken page is written with its errors, and none of its cells runs."""
        return any(problem.error for problem in self.problems)
