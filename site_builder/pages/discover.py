"""Finding and reading every page of a project."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from site_builder import limits
from site_builder.errors import Diagnostic, SourceError
from site_builder.model.jupyter import JUPYTER_SUFFIX
from site_builder.model.page import SOURCE_SUFFIXES, Page
from site_builder.pages.script import read_script
from site_builder.settings import Project
from site_builder.store.index import Index, stamp
from site_builder.support.ignore import GitIgnore
from site_builder.support.text import read_source

_FOR_PYTEST = re.compile(r"/(?:test_[^/]*|[^/]*_test|conftest)\.py\Z")


class FoundPages(NamedTuple):
    pages: list[Page]
    modules: list[str]
    """The scripts that have no header, and are not pytest's."""
    left_out: set[str]
    """The slugs of the pages that git ignores."""
    problems: list[Diagnostic]
    """Those that belong to no page."""


def with_problems(page: Page, *problems: Diagnostic) -> Page:
    return msgspec.structs.replace(page, problems=(*page.problems, *problems))


def find_pages(
    project: Project, index: Index, gitignore: GitIgnore, named: Container[str] = ()
) -> FoundPages:
    """`named` has the slugs of the pages and folders to include although git ignores them."""
    if project.only_page:
        return FoundPages([project.only_page], [], set(), [])
    problems: list[Diagnostic] = []
    files = [*_walk(project, project.cells, (), problems)] if project.cells.is_dir() else []
    gitignore.ask(map(str, files))
    read = {project.relative(file): _read(project, index, file) for file in files}
    pages = [page for page in read.values() if page]
    claimed = {cell.script for page in pages for cell in page.cells if cell.script != page.path}
    modules = [path for path, page in read.items() if not page and path not in claimed]
    modules = [path for path in modules if not gitignore.ignores(project.root / path)]
    modules = [path for path in modules if not _FOR_PYTEST.search(path)]
    unclaimed = [page for page in pages if page.path not in claimed]
    causes = {page.path: _ignored_part(project, page, gitignore, named) for page in unclaimed}
    public = [page for page in unclaimed if not causes[page.path]]
    # The ignored half of a Jupytext pair hides nothing.
    left_out = {page.slug for page in unclaimed} - {page.slug for page in public}
    ignored = dict.fromkeys(causes[page.path] for page in unclaimed if page.slug in left_out)
    problems += map(_left_out_note, ignored)
    return FoundPages(
        _merge_namesakes(_without_paired(public, problems)), modules, left_out, problems
    )


def _ignored_part(project: Project, page: Page, gitignore: GitIgnore, named: Container[str]) -> str:
    """The ignored file or folder for which the page is left out, if there is one."""
    if page.slug in named:
        return ""
    for name in dict.fromkeys([page.path, *(cell.script for cell in page.cells)]):
        path = os.path.normpath(os.path.join(project.root, name))
        if not gitignore.ignores(path):
            if os.path.islink(path) and gitignore.ignores(os.path.realpath(path)):
                return name
            continue
        folders = [folder for folder in Path(path).parents if gitignore.ignores(folder)]
        if not any(os.path.relpath(folder, project.cells) in named for folder in folders):
            return project.relative(folders[-1] if folders else Path(path))
    return ""


def _left_out_note(path: str) -> Diagnostic:
    return Diagnostic(
        path,
        "Git ignores it, so no page that comes from it is in the site.",
        "To publish it, track it with `git add -f`, or name the page on the command line.",
        error=False,
    )


def _walk(
    project: Project, folder: Path, above: tuple[Path, ...], problems: list[Diagnostic]
) -> Iterator[Path]:
    shown, real = project.relative(folder), folder.resolve()
    if real in above:
        return
    if len(above) > limits.FOLDER_DEPTH:
        message = f"Folders are nested over the limit of {limits.FOLDER_DEPTH}."
        problems.append(Diagnostic(shown, message, "Move the pages higher."))
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        problems.append(
            Diagnostic(shown, f"It cannot be read: {error.strerror}.", "Check its mode.")
        )
        return
    if any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        is_source = entry.name.endswith(SOURCE_SUFFIXES) and (entry.is_symlink() or entry.is_file())
        # `entry.is_dir` raises for a link that leads to itself.
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        if entry.name.startswith(("_", ".")) or not (is_source or is_folder):
            continue
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in entry.name):
            message = "The name holds a control character, or is not UTF-8."
            escaped = ascii(entry.name)[1:-1]
            problems.append(Diagnostic(f"{shown}/{escaped}", message, "Rename it."))
        elif is_folder:
            yield from _walk(project, Path(entry.path), (*above, real), problems)
        else:
            yield Path(entry.path)


def _read(project: Project, index: Index, file: Path) -> Page | None:
    path = project.relative(file)
    name = str(file).removeprefix(f"{project.cells}{os.sep}")
    # macOS may spell accents apart from their letters; one page must keep one address.
    slug = unicodedata.normalize("NFC", name.removesuffix(file.suffix))
    try:
        is_jupyter = file.suffix == JUPYTER_SUFFIX
        text = read_source(file, path, limits.JUPYTER_BYTES if is_jupyter else limits.SOURCE_BYTES)
        parse = partial(_parse, project, text, slug, path)

        def recall(*others: str) -> Page | None:
            question = ["page", project.settings, path, text, others]
            return index.recall(question, tuple[Page | None], lambda: (parse(),))[0]

        page = recall()
        if page and (scripts := _scripts_and_folders(project, page)):
            page = recall(stamp(scripts))
        return parse() if page and page.broken else page
    except SourceError as error:
        return Page(
            slug=slug,
            path=path,
            kind="script" if file.suffix == ".py" else "notebook",
            title=posixpath.basename(slug),
            problems=(error.problem,),
        )


def _parse(project: Project, text: str, slug: str, path: str) -> Page | None:
    if path.endswith(".py"):
        return read_script(text, slug, path)
    if path.endswith(JUPYTER_SUFFIX):
        from site_builder.pages.jupyter import read_jupyter

        return read_jupyter(text, slug, path, project)
    from site_builder.pages.notebook import read_notebook

    return read_notebook(text, slug, path, project)


def _scripts_and_folders(project: Project, page: Page) -> list[Path]:
    """Of the files that a notebook's fences name. A script may need a page that is beside it."""
    scripts = [project.root / cell.script for cell in page.cells if cell.script != page.path]
    return [*scripts, *(script.parent for script in scripts)]


def _without_paired(pages: list[Page], problems: list[Diagnostic]) -> list[Page]:
    """Jupytext keeps a Jupyter notebook and a script of one name alike. The script is the page."""
    texts = {page.slug: page.path for page in pages if not page.path.endswith(JUPYTER_SUFFIX)}
    kept = []
    for page in pages:
        if page.slug not in texts or not page.path.endswith(JUPYTER_SUFFIX):
            kept.append(page)
        else:
            message = f"It is not in the site, since {texts[page.slug]} has the same name."
            problems.append(Diagnostic(page.path, message, "Rename it to show both.", error=False))
    return kept


def _merge_namesakes(pages: list[Page]) -> list[Page]:
    """Sources that would become one file, on any file system, become one broken page."""
    by_address = defaultdict(list)
    for page in pages:
        by_address[page.slug.casefold()].append(page)
    merged = []
    for first, *others in by_address.values():
        if not others:
            merged.append(first)
            continue
        names = " and ".join(page.path for page in others)
        message = f"It and {names} would both become {first.slug}.html."
        clash = Diagnostic(first.path, message, "Rename one of them.")
        merged.append(with_problems(first, clash))
    return merged
