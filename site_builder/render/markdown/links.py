"""Where the paths and artifact names in prose lead. Every look-up is a question with an answer
that can be kept, so a page is redrawn only when one of its answers changes."""

import functools
import glob
import os
import posixpath
from collections.abc import Container, Mapping
from pathlib import Path

import msgspec

from site_builder.errors import suggest
from site_builder.model.page import Cell, CellKey, Page
from site_builder.model.run import ARTIFACTS
from site_builder.model.site import Site
from site_builder.settings import Project
from site_builder.store import Store

_ELSEWHERE = "_assets/files/"


class LinkTarget(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str = ""
    """The file of the site. Empty if there is none, in which case `fault` says why."""
    fault: str = ""
    pending: bool = False
    """It is an artifact of a cell that has yet to pass, so the link itself is not at fault."""
    source: str = ""
    """The project's file that was looked for, to be published as `name`."""
    size: int = 0
    caption: str = ""


class LinkResolver:
    def __init__(
        self, project: Project, site: Site, store: Store, generated: Container[str] = ()
    ) -> None:
        self._project, self._site, self._store = project, site, store
        self._generated = generated
        self._pages = {page.slug: page for page in (*site.imported_pages, *site.pages)}
        self._answers: dict[str, LinkTarget] = {}

    def answer(self, question: str) -> LinkTarget:
        """The question is `kind:slug`, a line end, and a path, an artifact's name or an anchor."""
        if question not in self._answers:
            subject, _, detail = question.partition("\n")
            kind, _, slug = subject.partition(":")
            ask = {"path": self._path, "artifact": self._embed, "anchor": self._anchor}[kind]
            page = self._pages.get(slug)
            self._answers[question] = ask(page, detail) if page else LinkTarget()
        return self._answers[question]

    def agrees(self, asked: Mapping[str, LinkTarget]) -> bool:
        return all(self.answer(question) == answer for question, answer in asked.items())

    def stored(self, answer: LinkTarget) -> Path:
        """The store's copy of an artifact."""
        _, run_id, name = answer.name.split("/", 2)
        return self._store.folder(run_id) / name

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
        near = suggest(written, slugs) if suffix in (".md", ".py", ".html") else ""
        remedy = near if near.startswith("Did") else "Correct the path, or add the file."
        watched = source if path.is_relative_to(self._project.root) else ""
        return LinkTarget(fault=f"No such page or file. {remedy}", source=watched)

    def _is_built(self, name: str) -> bool:
        stem, suffix = posixpath.splitext(name)
        return name in self._generated or (suffix in (".html", ".json") and stem in self._pages)

    def _file(self, name: str, path: Path, source: str) -> LinkTarget:
        if refusal := self._refusal(path):
            return LinkTarget(fault=f"It was not published, because {refusal}", source=source)
        taken = name.startswith(("../", "_")) or self._is_built(name)
        return LinkTarget(name=_ELSEWHERE + source if taken else name, source=source)

    def _refusal(self, path: Path) -> str:
        project, real = self._project, path.resolve()
        for root, file in ((project.root, path), (project.root.resolve(), real)):
            if not file.is_relative_to(root):
                return "it is outside the project. Copy it beside the page."
            if any(part.startswith(".") for part in file.relative_to(root).parts):
                return "its name, or its folder's, starts with a dot. Rename it."
            if file in self._private or not self._private.isdisjoint(file.parents):
                return "a cell lists it as `private`. Remove the link."
        if any(map(real.is_relative_to, (project.results, project.output, project.cache))):
            return "it is in a folder of the builder's. Copy it beside the page."
        return "" if os.access(real, os.R_OK) else "it cannot be read. Check its permissions."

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
        """uvnote's `<page folder>/artifacts/<cell id>/<name>`."""
        folder, found, rest = f"/{name}".partition("/artifacts/")
        cell_id, _, artifact = rest.partition("/")
        makers = [
            (other, cell)
            for other in (self._site.pages if found else ())
            if posixpath.dirname(other.slug) == folder[1:]
            for cell in other.cells
            if cell.id == cell_id
        ]
        own = [(other, cell) for other, cell in makers if other is page]
        answers = self._made(own, artifact) or self._made(makers, artifact)
        if len(answers) > 1:
            pages = " and ".join(self._pages[key.page].path for key in answers)
            return LinkTarget(fault=f"It is made by {pages}. Give their cells different ids.")
        if answers:
            return next(iter(answers.values()))
        return self._absent(makers, artifact) if makers else None

    def _embed(self, page: Page, name: str) -> LinkTarget:
        """Of several cells that make the name, the last counts, as in uvnote."""
        makers = [(page, cell) for cell in page.cells]
        answers = list(self._made(makers, name).values())
        return answers[-1] if answers else self._absent(makers, name)

    def _made(self, makers: list[tuple[Page, Cell]], name: str) -> dict[CellKey, LinkTarget]:
        answers = {}
        for key in (CellKey(page.slug, cell.id) for page, cell in makers):
            latest_runs = self._site.states[key].latest_runs
            for latest in sorted(latest_runs, key=lambda latest: bool(latest.outdated)):
                run = latest.newest
                file = run.files.get(ARTIFACTS + name)
                if file and not file.private and key not in answers:
                    notes = [run.machine.label] if len(latest_runs) > 1 else []
                    notes += [f"outdated: {latest.outdated}"] if latest.outdated else []
                    notes += [] if run.outcome == "passed" else ["its cell did not pass"]
                    target = f"_runs/{run.id}/{ARTIFACTS}{name}"
                    answers[key] = LinkTarget(name=target, size=file.size, caption="; ".join(notes))
        return answers

    def _absent(self, makers: list[tuple[Page, Cell]], name: str) -> LinkTarget:
        made: set[str] = set()
        for page, cell in makers:
            latest_runs = self._site.states[CellKey(page.slug, cell.id)].latest_runs
            runs = [latest.newest for latest in latest_runs if not latest.outdated]
            if not any(run.outcome == "passed" for run in runs):
                return LinkTarget(fault="its cell has no result yet", pending=True)
            made.update(artifact for run in runs for artifact in run.artifacts)
        if name in made:
            return LinkTarget(fault="It was withheld, because it holds a secret. Keep secrets out.")
        return LinkTarget(fault=f"No cell makes this artifact. {suggest(name, made)}")

    def _anchor(self, page: Page, anchor: str) -> LinkTarget:
        from site_builder.render.markdown.prose import anchors_of

        known = anchors_of(page)
        if anchor in known:
            return LinkTarget(name=f"{page.slug}.html")
        return LinkTarget(fault=f"{page.path} has no such heading. {suggest(anchor, known)}")
