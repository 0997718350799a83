"""Writes an HTML page, the JSON beside it, and the files that it brings along."""

import itertools
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from site_builder.errors import Diagnostic
from site_builder.model.page import Page
from site_builder.render import paths
from site_builder.render.charts.picture import Chart
from site_builder.render.markdown import Prose, render_prose
from site_builder.render.markdown.links import LinkResolver, files_to_publish
from site_builder.render.markdown.prose import LinkQuery, LinkTarget
from site_builder.render.output.cache import short
from site_builder.render.output.folder import OutputFolder
from site_builder.render.theme import Theme
from site_builder.report.glossary import Glossary
from site_builder.settings import Project
from site_builder.support.delimited import encode_csv
from site_builder.support.digests import digest_bytes, digest_file

DATA_FORMAT = 1
Kind = Literal[
    "index", "page", "operation", "model", "run", "log", "match", "compare", "methodology"
]


class PageContent(msgspec.Struct, frozen=True):
    kind: Kind
    title: str
    context: dict[str, Any]
    """For the template `<kind>.html`."""
    data: dict[str, Any]
    """For the JSON beside the page."""
    further: Iterable[tuple[str, "PageContent"]] = ()
    """Pages that come and go with it, by name."""


class _RenderedPage(msgspec.Struct, frozen=True):
    files: dict[str, str]
    links: list[LinkQuery]
    problems: list[Diagnostic]


class PageDraft:
    """A page that is being drawn: its links, and the files that it brings along."""

    def __init__(self, name: str, output: OutputFolder, resolver: LinkResolver) -> None:
        self.name = name
        self.files: dict[str, str] = {}
        self.prose_links: list[LinkQuery] = []
        self.problems: list[Diagnostic] = []
        self._output, self._resolver = output, resolver

    def link(self, target: str) -> str:
        return paths.relative(self.name, target)

    def has(self, name: str) -> bool:
        return name in self._output

    def write(self, name: str, content: bytes) -> None:
        """Publish a file for as long as this page needs it."""
        self.files[name] = self._output.write(name, content)

    def copy(self, name: str, source: Path, digest: str) -> None:
        """The same, for a file whose digest is known."""
        self._output.copy(name, source, digest)
        self.files[name] = short(digest)

    def attach_source(self, name: str, content: bytes) -> str:
        """Publish a source file, and give its URL."""
        target = paths.source_file(digest_bytes(content), name)
        self.write(target, content)
        return self.link(target)

    def attach_chart(self, chart: Chart) -> str:
        """Publish a chart, and give its URL."""
        picture = chart.svg()
        name = paths.chart_file(digest_bytes(picture))
        self.write(name, picture)
        return self.link(name)

    def embed_chart(self, chart: Chart, subject: str) -> str:
        """Publish it under a name that lasts, with a caption and its data. Give that name."""
        names = (f"{subject} {chart.name} {again or ''}" for again in itertools.count())
        stable = (paths.embedded_chart(self.name, words) for words in names)
        name = next(name for name in stable if name not in self.files)
        self.write(name, chart.captioned(subject))
        self.write(name.removesuffix(".svg") + ".csv", encode_csv(chart.rows()))
        return name

    def prose(self, page: Page, reserved: Collection[str]) -> Prose:
        prose = render_prose(page, self._resolver, reserved)
        self.prose_links += prose.links
        self.problems += prose.problems
        return prose


class PageWriter:
    def __init__(
        self, project: Project, output: OutputFolder, theme: Theme, resolver: LinkResolver
    ) -> None:
        self.problems: list[Diagnostic] = []
        self._project = project
        self._output = output
        self._theme = theme
        self._resolver = resolver
        self._link_targets: list[LinkTarget] = []
        self._written: list[_RenderedPage] = []

    @property
    def sources(self) -> set[str]:
        """The project's files that prose shows, links to, or looked for in vain."""
        return {target.source for target in self._link_targets if target.source}

    def page(self, name: str, inputs: object, draw: Callable[[PageDraft], PageContent]) -> None:
        """`inputs` is all that `draw` reads, the store's immutable files and links aside."""
        self._reuse_or_draw(name, inputs, lambda: self._write(name, draw))

    def show(self, name: str, content: PageContent) -> None:
        """A page that needs nothing more from the store."""
        self.page(name, content, lambda _: content)

    def group(self, name: str, inputs: object, write_pages: Callable[[], None]) -> None:
        """Pages that are kept together, without a look at each, while `inputs` stay the same."""

        def draw() -> _RenderedPage:
            self._written = []
            write_pages()
            files = {name: digest for page in self._written for name, digest in page.files.items()}
            links = [link for page in self._written for link in page.links]
            problems = [problem for page in self._written for problem in page.problems]
            return _RenderedPage(files, links, problems)

        self._reuse_or_draw(name, inputs, draw)

    def copy_linked_files(self) -> None:
        """Publish the project's files that prose shows or links to."""
        for name, source in sorted(files_to_publish(self._link_targets).items()):
            path = self._project.root / source
            try:
                digest = digest_file(path)
            except OSError as error:
                message = f"It cannot be read: {error.strerror}."
                self.problems.append(Diagnostic(source, message, "Build again.", error=False))
            else:
                self._output.copy(name, path, digest)

    def _reuse_or_draw(self, name: str, inputs: object, draw: Callable[[], _RenderedPage]) -> None:
        page = self._output.cache.reuse_or_draw(
            name,
            _RenderedPage,
            draw,
            inputs=[self._theme.fingerprint, self._project.settings.title, inputs],
            discovered_inputs=self._resolve_links,
        )
        if name not in self._output.cache.redrawn:
            self._output.keep(page.files)
        self._link_targets += self._resolve_links(page)
        self.problems += page.problems
        self._written.append(page)

    def _resolve_links(self, page: _RenderedPage) -> list[LinkTarget]:
        return [self._resolver.resolve(query) for query in page.links]

    def _write(self, name: str, draw: Callable[[PageDraft], PageContent]) -> _RenderedPage:
        draft = PageDraft(name, self._output, self._resolver)
        self._render(draft, draw(draft))
        return _RenderedPage(draft.files, draft.prose_links, draft.problems)

    def _render(self, draft: PageDraft, content: PageContent) -> None:
        for name, further in content.further:
            part = PageDraft(name, self._output, self._resolver)
            self._render(part, further)
            draft.files |= part.files
        name = draft.name
        root = paths.root_of(name)
        data = {
            "format": DATA_FORMAT,
            "kind": content.kind,
            "root": root,
            "title": content.title,
            "runs": [],
            **content.data,
        }
        context = content.context | {
            "site_title": self._project.settings.title,
            "title": content.title,
            "root": root,
            "data": data,
            "link": draft.link,
            "chart_url": draft.attach_chart,
            "embedded_chart": draft.embed_chart,
            "explained": Glossary(),
            "address": name,
        }
        html, template_problems = self._theme.render(f"{content.kind}.html", context)
        draft.write(paths.data_file(name), encode_data(data))
        draft.write(name, html.encode(errors="replace"))
        draft.problems += template_problems


def encode_data(data: object) -> bytes:
    return msgspec.json.encode(data) + b"\n"
