"""Where the paths, anchors and artifact names in prose lead."""

import functools
import glob
import os
import posixpath
import re
from collections.abc import Container
from pathlib import Path

from site_builder.errors import suggest
from site_builder.model.page import SOURCE_SUFFIXES, CellKey, Page
from site_builder.model.run import ARTIFACTS
from site_builder.model.site import LatestRuns, Site
from site_builder.render import paths
from site_builder.render.markdown.prose import LinkQuery, LinkTarget
from site_builder.report.wording import joined
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.support.ignore import GitIgnore
from site_builder.support.masking import Masker

_ELSEWHERE = "_assets/files/"
_PART_OF_CELL = re.compile(r"(?:code|output|stderr|uv-logs|artifacts)-(?P<id>.+?)(?:-L\d+){0,2}")


def is_part_of_cell(page: Page, anchor: str) -> bool:
    found = _PART_OF_CELL.fullmatch(anchor)
    return found is not None and any(cell.id == found["id"] for cell in page.cells)


class LinkResolver:
    """`generated` holds the files of the site that belong to no page of the author's."""

    def __init__(
        self, project: Project, site: Site, store: Store, generated: Container[str] = ()
    ) -> None:
        self._project = project
        self._site = site
        self._store = store
        self._generated = generated
        self._gitignore = GitIgnore(project.root)
        self._pages = {page.slug: page for page in (*site.imported_pages, *site.pages)}
        self.resolve = functools.cache(self._look_up)

    def stored(self, target: LinkTarget) -> Path:
        """The store's copy of an artifact."""
        _, run_id, name = target.name.split("/", 2)
        return self._store.folder(run_id) / name

    def _look_up(self, query: LinkQuery) -> LinkTarget:
        page = self._pages.get(query.slug)
        if page is None:
            return LinkTarget()
        if query.kind == "path":
            return self._path(page, query.text)
        if query.kind == "artifact":
            return self._embedded_artifact(page, query.text)
        return self._anchor(page, query.text)

    def _path(self, page: Page, written: str) -> LinkTarget:
        """A path is written from the page's folder or, after a slash, from the cells folder."""
        folder = "" if written.startswith("/") else posixpath.dirname(page.slug)
        name = posixpath.normpath(posixpath.join(folder, written.lstrip("/")))
        path = Path(os.path.normpath(self._project.cells / name))
        source = self._project.relative(path)
        stem, suffix = posixpath.splitext(name)
        if stem in self._pages and (suffix == ".html" or self._pages[stem].path == source):
            return LinkTarget(name=f"{stem}.html")
        if os.path.isfile(path):  # noqa: PTH113 (pathlib raises on a name that is too long)
            return self._file(name, path, source)
        for option in (name, posixpath.normpath(f"{name}/index.html"), f"{name}.html"):
            if self._is_built(option):
                return LinkTarget(name=option)
        if artifact := self._linked_artifact(page, name):
            return artifact
        slugs = [posixpath.relpath(f"/{slug}", f"/{folder}") + suffix for slug in self._pages]
        remedy = suggest(written, slugs) if suffix in (*SOURCE_SUFFIXES, ".html") else ""
        if not remedy.startswith("Did you mean"):
            remedy = "Correct the path, or add the file."
        watched = source if path.is_relative_to(self._project.root) else ""
        return LinkTarget(fault=f"No such page or file. {remedy}", source=watched)

    def _is_built(self, name: str) -> bool:
        stem, suffix = posixpath.splitext(name)
        return name in self._generated or (suffix in (".html", ".json") and stem in self._pages)

    def _file(self, name: str, path: Path, source: str) -> LinkTarget:
        if refusal := self._refusal(path):
            return LinkTarget(fault=f"It was not published, because {refusal}", source=source)
        if name.startswith(("../", "_")) or self._is_built(name):
            return LinkTarget(name=_ELSEWHERE + source, source=source)
        return LinkTarget(name=name, source=source)

    def _refusal(self, path: Path) -> str:
        """Why the file may not be published, or "" if it may."""
        project = self._project
        real = path.resolve()
        for root, file in ((project.root, path), (project.root.resolve(), real)):
            if not file.is_relative_to(root):
                return "it is outside the project. Copy it beside the page."
            if any(part.startswith(".") for part in file.relative_to(root).parts):
                return "its name, or its folder's, starts with a dot. Rename it."
            if file in self._private or not self._private.isdisjoint(file.parents):
                return "a cell lists it as `private`. Remove the link."
        if any(map(real.is_relative_to, (project.results, project.output, project.cache))):
            return "it is in a folder of the builder's. Copy it beside the page."
        if any(map(self._gitignore.ignores, (path, real))):
            return "git ignores it. Track it with `git add -f`, or remove the link."
        if not os.access(real, os.R_OK):
            return "it cannot be read. Check its permissions."
        if Masker().file_holds_secret(real):
            return "it holds a secret. Take that out, or remove the link."
        return ""

    @functools.cached_property
    def _private(self) -> set[Path]:
        found: set[Path] = set()
        for cell in (cell for page in self._site.pages for cell in page.cells):
            for pattern in cell.header.settings.private:
                folder = (self._project.root / cell.script).parent
                names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
                found.update(Path(os.path.realpath(folder / name)) for name in (pattern, *names))
        return found

    def _linked_artifact(self, page: Page, name: str) -> LinkTarget | None:
        """uvnote's `<page folder>/artifacts/<cell id>/<name>`. The page's own cell comes first."""
        folder, separator, rest = f"/{name}".partition("/artifacts/")
        if not separator:
            return None
        cell_id, _, artifact = rest.partition("/")
        beside = (p for p in self._site.pages if posixpath.dirname(p.slug) == folder[1:])
        cells = [CellKey(p.slug, cell.id) for p in beside for cell in p.cells if cell.id == cell_id]
        if not cells:
            return None
        own = [key for key in cells if key.page == page.slug]
        targets = self._made_by(own, artifact) or self._made_by(cells, artifact)
        if not targets:
            return self._absent(cells, artifact)
        if len(targets) > 1:
            pages = " and ".join(self._pages[key.page].path for key in targets)
            return LinkTarget(fault=f"It is made by {pages}. Give their cells different ids.")
        return next(iter(targets.values()))

    def _embedded_artifact(self, page: Page, name: str) -> LinkTarget:
        """Of several cells that make the name, the last counts, as in uvnote."""
        cells = [CellKey(page.slug, cell.id) for cell in page.cells]
        targets = list(self._made_by(cells, name).values())
        return targets[-1] if targets else self._absent(cells, name)

    def _made_by(self, cells: list[CellKey], name: str) -> dict[CellKey, LinkTarget]:
        """Each cell's artifact of this name, from a current run if one has it."""
        targets = {}
        for key in cells:
            latest_runs = self._site.states[key].latest_runs
            for latest in sorted(latest_runs, key=lambda latest: bool(latest.outdated)):
                file = latest.newest.files.get(ARTIFACTS + name)
                if file and not file.private:
                    targets[key] = LinkTarget(
                        name=paths.run_file(latest.newest.id, ARTIFACTS + name),
                        size=file.size,
                        caption=_caption(latest, name_machine=len(latest_runs) > 1),
                    )
                    break
        return targets

    def _absent(self, cells: list[CellKey], name: str) -> LinkTarget:
        made: set[str] = set()
        for key in cells:
            latest_runs = self._site.states[key].latest_runs
            runs = [latest.newest for latest in latest_runs if not latest.outdated]
            if not any(run.outcome == "passed" for run in runs):
                return LinkTarget(fault="its cell has no result yet", pending=True)
            made.update(artifact for run in runs for artifact in run.artifacts)
        if name in made:
            return LinkTarget(fault="It was withheld. The page of its run says why.")
        return LinkTarget(fault=f"No cell makes this artifact. {suggest(name, made)}")

    def _anchor(self, page: Page, anchor: str) -> LinkTarget:
        from site_builder.render.markdown.parsing import ParsedProse

        known = ParsedProse(page).anchors
        if anchor in known or is_part_of_cell(page, anchor):
            return LinkTarget(name=f"{page.slug}.html")
        return LinkTarget(fault=f"{page.path} has no such heading. {suggest(anchor, known)}")


def _caption(latest: LatestRuns, *, name_machine: bool) -> str:
    place = latest.newest.place if name_machine else ""
    outdated = f"outdated: {latest.outdated}" if latest.outdated else ""
    failed = "" if latest.newest.outcome == "passed" else "its cell did not pass"
    return joined("; ", place, outdated, failed)
