"""Draws an HTML page with the JSON beside it, unless both were drawn from the same inputs."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from site_builder.errors import Diagnostic
from site_builder.render import charts, paths
from site_builder.render.fingerprint import code_fingerprint
from site_builder.render.markdown.links import LinkResolver, LinkTarget
from site_builder.render.markdown.prose import Prose
from site_builder.render.output.folder import OutputFolder, short
from site_builder.render.theme import Theme
from site_builder.settings import Project
from site_builder.support.digests import digest_bytes, digest_file, digest_value

DATA_FORMAT = 1
Kind = Literal["index", "page", "operation", "run", "methodology"]


class PageContent(msgspec.Struct, frozen=True):
    kind: Kind
    title: str
    context: dict[str, Any]
    """For the template `<kind>.html`."""
    data: dict[str, Any]
    """For the JSON beside the page."""


class _Note(msgspec.Struct, omit_defaults=True):
    """What drawing a page found out, kept for the builds that do not draw it."""

    problems: list[Diagnostic] = []
    asked: dict[str, LinkTarget] = {}
    files: dict[str, str] = {}
    sources: tuple[str, ...] = ()


class PageDraft:
    """A page that is being drawn: its links, and the files that it brings along."""

    def __init__(self, name: str, output: OutputFolder) -> None:
        self.name = name
        self.parts: list[str] = []
        self.note = _Note()
        self._output = output

    def link(self, target: str) -> str:
        return paths.relative(self.name, target)

    def has(self, name: str) -> bool:
        return name in self._output

    def attach(self, name: str, key: str, draw: Callable[[], bytes]) -> str:
        """Publish a file for as long as this page needs it, and give its URL."""
        self._output.make(name, short(key), draw)
        self.parts.append(name)
        return self.link(name)

    def attach_source(self, name: str, content: bytes) -> str:
        digest = digest_bytes(content)
        return self.attach(paths.source_file(digest, name), digest, lambda: content)

    def attach_chart(self, chart: charts.Chart) -> str:
        key = digest_value([code_fingerprint(), chart.digest])
        return self.attach(paths.chart_file(chart.digest), key, lambda: charts.draw(chart))

    def use(self, prose: Prose) -> None:
        self.note.problems += prose.problems
        self.note.asked, self.note.files, self.note.sources = (
            prose.asked,
            prose.files,
            prose.sources,
        )


class PageWriter:
    def __init__(
        self, project: Project, output: OutputFolder, theme: Theme, resolver: LinkResolver
    ) -> None:
        self.problems: list[Diagnostic] = []
        self.sources: set[str] = set()
        self._resolver = resolver
        self._project, self._output, self._theme = project, output, theme
        self._files: dict[str, str] = {}

    def page(self, name: str, inputs: object, draw: Callable[[PageDraft], PageContent]) -> None:
        """`inputs` is all that `draw` reads, the store's immutable files aside."""
        key = short(digest_value([self._theme.fingerprint, self._project.settings.title, inputs]))
        note = self._kept(name, key) or self._drawn(name, key, draw)
        self.problems += note.problems
        self.sources.update(note.sources)
        self._files.update(note.files)

    def copy_linked_files(self) -> None:
        """Publish the project's files that prose shows or links to."""
        for name, source in sorted(self._files.items()):
            path = self._project.root / source
            try:
                digest = digest_file(path)
            except OSError as error:
                message = f"It cannot be read: {error.strerror}."
                self.problems.append(Diagnostic(source, message, "Build again.", error=False))
            else:
                self._output.copy(name, path, digest)

    def _kept(self, name: str, key: str) -> _Note | None:
        entry = self._output.intact(name, key)
        if entry is None:
            return None
        try:
            note = msgspec.json.decode(entry.note or "{}", type=_Note)
        except msgspec.DecodeError:
            return None
        # The manifest can be edited, so only the resolver's word gets a file published.
        linked = {(answer.name, answer.source) for answer in note.asked.values()}
        if not linked.issuperset(note.files.items()) or not self._resolver.agrees(note.asked):
            return None
        self._output.keep(entry)
        return note

    def _drawn(self, name: str, key: str, draw: Callable[[PageDraft], PageContent]) -> _Note:
        draft = PageDraft(name, self._output)
        drawn = draw(draft)
        root, data_file = paths.root_of(name), paths.data_file(name)
        head = {"format": DATA_FORMAT, "kind": drawn.kind, "root": root, "title": drawn.title}
        data = {**head, "runs": [], **drawn.data}
        context = drawn.context | {
            "site_title": self._project.settings.title,
            "title": drawn.title,
            "root": root,
            "data": data,
            "link": draft.link,
            "chart_url": draft.attach_chart,
            "address": name,
        }
        html, problems = self._theme.render(f"{drawn.kind}.html", context)
        draft.note.problems += problems
        self._output.write(data_file, encode_data(data))
        note = msgspec.json.encode(draft.note).decode()
        parts = tuple(sorted({data_file, *draft.parts}))
        self._output.write(name, html.encode(errors="replace"), key, parts, note)
        return draft.note


def encode_data(data: object) -> bytes:
    return msgspec.json.encode(data) + b"\n"
