"""From the pages on disk to a job for each cell, and to the pages that a command names."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from msgspec.structs import replace

from site_builder.errors import Diagnostic, SourceError, UsageError, suggest
from site_builder.model.job import HARNESS, HARNESS_MODULE, Bundle, Job, RunOptions, withhold_files
from site_builder.model.page import SOURCE_SUFFIXES, Cell, CellKey, Page
from site_builder.model.requirements import DIRECT_PATH, map_strings
from site_builder.pages.discover import find_pages, with_problems
from site_builder.pages.script import code_alone
from site_builder.plan.inputs import InputFinder, Mentions, joined, python_mentions
from site_builder.plan.needs import NeedsGraph
from site_builder.plan.project_files import ProjectFiles, check_totals
from site_builder.plan.sources import DependencyLocaliser
from site_builder.settings import Project
from site_builder.store.index import Index
from site_builder.support.digests import digest_bytes
from site_builder.support.masking import Masker
from site_builder.support.text import first_few


class ProjectJobs:
    """The project's sources, read once. `pages` and each bundle's `job` hold no secret."""

    def __init__(
        self, project: Project, index: Index, options: RunOptions, named: Sequence[str] = ()
    ) -> None:
        """`named` has the command line's pages, which are included although git ignores them."""
        overrides = tuple(_from_root(override, project) for override in options.overrides)
        self._project, self._options = project, replace(options, overrides=overrides)
        self.index, self.root = index, str(project.root)
        self._files = ProjectFiles(project, index)
        self.masker = Masker()
        slugs = {slug for name in named for slug in spellings(project, name)}
        found = find_pages(project, index, self._files.gitignore, slugs)
        pages, modules, self.left_out, self.problems = found
        self.graph = NeedsGraph(pages)
        self.bundles: dict[CellKey, Bundle] = {}
        """For each cell of a sound page. What the cell needs is added when it is known."""
        self.sources: set[str] = set()
        self._private: set[str] = set()
        """The private inputs, also of pages that have errors."""
        self.pages = [self._masked(self._add_page(page)) for page in pages]
        self._share_privacy()
        self.problems += [_not_a_page(path) for path in modules if path not in self.sources]
        self.problems += self._withheld_although_listed()
        self.problems += self._old_harnesses()

    def is_ignored(self, path: str) -> bool:
        return self._files.gitignore.ignores(joined(self._project.root, path))

    @cached_property
    def private(self) -> set[str]:
        """The files that any cell keeps private, by each name that a job has for them."""
        jobs = [bundle.job for bundle in self.bundles.values()]
        paths = self._private.union(*(job.private_files() for job in jobs))
        return paths | {name for name, path in self.published_places(jobs).items() if path in paths}

    def _masked(self, page: Page) -> Page:
        masked = self.masker.mask_value(page, Page)
        if masked is not page and _names(masked) != _names(page):
            raise UsageError(
                f"{masked.path}: Its name, or a cell's id, holds the value of a variable that is "
                "named like a secret. Rename it, or unset the variable."
            )
        return masked

    def _share_privacy(self) -> None:
        """A file that is private to one cell is private to all that read it."""
        if not self._private:
            return
        for key, bundle in self.bundles.items():
            files = bundle.job.files()
            listed = (files[name] for name in files if self._place(name) in self._private)
            if exposed := {file.digest for file in listed if not file.private}:
                job = withhold_files(bundle.job, exposed)
                self.bundles[key] = replace(bundle, job=job)

    def _place(self, name: str) -> str:
        """A package that holds the project has other names for the project's files."""
        if not name.startswith("."):
            return name
        return self._project.relative(joined(self._project.root, name))

    def published_places(self, jobs: Iterable[Job]) -> dict[str, str]:
        """For each file of these jobs' published packages, its plain path in the project."""
        sources = (source for job in jobs for source in job.published_sources)
        names = {f"{source.path}/{name}" for source in sources for name in source.files}
        return {name: self._place(name) for name in names}

    def _withheld_although_listed(self) -> Iterator[Diagnostic]:
        """A site cannot show a file on one page and hide it on another, so it hides it."""
        jobs = [bundle.job for bundle in self.bundles.values()]
        hidden_by = {name: job.script for job in jobs for name in job.private_files()}
        places = self.published_places(jobs)
        hidden_by |= {name: hidden_by[path] for name, path in places.items() if path in hidden_by}
        for job in jobs if hidden_by else ():
            public = {name for name, file in job.files().items() if not file.private}
            if name := min(public & hidden_by.keys(), default=None):
                listing = f"lists {name} in `inputs`" if name in job.inputs else f"publishes {name}"
                message = f"It {listing}, but {hidden_by[name]} keeps that private."
                remedy = "It is withheld for both. Add its package to that script's `publish`."
                yield Diagnostic(job.script, message, remedy, error=False)

    def _old_harnesses(self) -> Iterator[Diagnostic]:
        """Of our harnesses, only the copies in projects from an earlier `init` have `core.py`."""
        sources = (source for each in self.bundles.values() for source in each.job.local_sources)
        marker = f"{HARNESS_MODULE}/core.py"
        for path in sorted({s.path for s in sources if s.name == HARNESS and marker in s.files}):
            yield Diagnostic(
                path,
                "It is an old copy of the harness, so its cells keep an old check and timer.",
                f"Unless you have edited it, delete {path}/{HARNESS_MODULE} and "
                f"{path}/pyproject.toml. The builder then supplies its own, and no header needs "
                "to change.",
                error=False,
            )

    def _add_page(self, page: Page) -> Page:
        problems = list(self.graph.problems.get(page.slug, ()))
        bundles = {}
        for cell in page.cells:
            try:
                bundles[CellKey(page.slug, cell.id)] = self._bundle(page, cell)
            except SourceError as error:
                problems.append(error.problem)
        if problems:
            page = with_problems(page, *dict.fromkeys(problems))
        if not page.broken:
            self.bundles |= bundles
        return page

    def _bundle(self, page: Page, cell: Cell) -> Bundle:
        alone, mentions = self.index.recall(
            ["code", cell.code],
            tuple[str, Mentions],
            lambda: (code_alone(cell), python_mentions(cell.code)),
        )
        inputs = InputFinder(self._files, cell, mentions)
        options = self._options_for(bool(cell.header.dependencies) or inputs.imports_harness)
        localiser = DependencyLocaliser(self._files, cell, inputs)
        dependencies, uv, local_sources = localiser.declared(options.overrides)
        job = Job(
            page=page.slug,
            cell=cell.id,
            script=cell.script,
            first_line=cell.first_line,
            code_digest=digest_bytes(self.masker.mask(alone).encode()),
            inputs=inputs.files(),
            requires_python=cell.header.requires_python,
            dependencies=dependencies,
            uv=uv,
            hashes=localiser.hashes,
            local_sources=local_sources,
            settings=cell.header.settings,
            options=options,
        )
        files = job.files()
        self._private.update(name for name, file in job.inputs.items() if file.private)
        self.sources.update(files, [cell.script])
        check_totals(files, cell.script)
        if unnamed := sorted(map(self._project.relative, inputs.withheld)):
            self.problems.append(_withheld_inputs(cell.script, unnamed))
        masked = self.masker.mask_value(job, Job)
        asked = [job.dependencies, job.uv, options.overrides, list(job.hashes)]
        return Bundle(
            job=masked,
            code=cell.code,
            contents={file.digest: self._files.contents[file.digest] for file in files.values()},
            secrets={} if masked is job else self._secrets(asked),
            root=self.root,
            timeout=cell.header.settings.timeout or self._project.settings.timeout,
        )

    def _options_for(self, has_packages: bool) -> RunOptions:
        """Choices about packages do not touch a cell that has none."""
        if has_packages and not self._options.system_env:
            return self._options
        return replace(self._options, overrides=(), torch_backend="")

    def _secrets(self, values: list[Any]) -> dict[str, str]:
        """Each string in the values, by its masked form."""
        secrets: dict[str, str] = {}
        map_strings(values, lambda text: secrets.setdefault(self.masker.mask(text), text))
        return secrets


def _from_root(override: str, project: Project) -> str:
    """A run is published, so it names a local package from the project's root."""
    local = DIRECT_PATH.fullmatch(override)
    if not local:
        return override
    path = joined(project.root, unquote(local[2]))
    if not path.exists():
        raise UsageError(f"--override: `{local[2]}` does not exist. Write it from {project.root}.")
    return f"{local[1]} @ ./{quote(project.relative(path))}"


def _names(page: Page) -> list[str]:
    return [page.slug, *(cell.id for cell in page.cells)]


def _withheld_inputs(script: str, paths: list[str]) -> Diagnostic:
    return Diagnostic(
        script,
        f"It reads {first_few(paths)}, which git ignores or a link hides, so readers do not "
        "get it.",
        "To publish it, track the file itself with `git add -f`. Otherwise list it in `private`.",
        error=False,
    )


def _not_a_page(path: str) -> Diagnostic:
    return Diagnostic(
        path,
        "It has no PEP 723 header and no page uses it, so it is not in the site.",
        "To make it a page, start it with the lines `# /// script`, `# dependencies = []` and "
        "`# ///`. To hide it, start its name with `_`.",
        error=False,
    )


def choose_pages(project: Project, pages: Sequence[Page], names: Sequence[str]) -> list[Page]:
    """A name is a page or a folder: a path, or a place under `cells/`, with or without suffix."""
    if not names:
        return list(pages)
    chosen: set[str] = set()
    for name in names:
        slugs = spellings(project, name)
        found = {page.slug for page in pages if any(_covers(slug, page) for slug in slugs)}
        if not found:
            if any(os.path.isfile(project.cells / f"{slug}.py") for slug in slugs):  # noqa: PTH113
                raise UsageError(
                    f"{name}: This script is not a page. A page has a header, from `# /// script` "
                    "to `# ///`, and no part of its path starts with `_` or `.`. Git must not "
                    "ignore it, if it is to be compared with a revision."
                )
            remedy = suggest(slugs[-1], [page.slug for page in pages]) if pages else "Add a page."
            raise UsageError(f"{name}: No page has this name. {remedy}")
        chosen |= found
    return [page for page in pages if page.slug in chosen]


def _covers(slug: str, page: Page) -> bool:
    return slug in (".", page.slug) or page.slug.startswith(f"{slug}/")


def spellings(project: Project, name: str) -> list[str]:
    """The slugs that a name on the command line may mean."""
    path = Path(os.path.abspath(name))  # noqa: PTH100 (a page may be a link)
    places = [os.path.normpath(name)]
    for spelling in (path.parent.resolve() / path.name, path):
        for folder in (project.cells, project.output):
            if spelling.is_relative_to(folder):
                places.append(spelling.relative_to(folder).as_posix())
    stems = [p.rpartition(".")[0] if p.endswith((*SOURCE_SUFFIXES, ".html")) else p for p in places]
    return [unicodedata.normalize("NFC", stem) for stem in stems]
