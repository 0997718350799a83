"""Writes the pages that have changed, and keeps the others."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec

from site_builder.errors import Diagnostic
from site_builder.render.drafts import Draw, PageContent, PageDraft, drawn
from site_builder.render.markdown.links import LinkResolver
from site_builder.render.markdown.prose import LinkQuery, LinkTarget
from site_builder.render.output.folder import OutputFolder
from site_builder.render.theme import Theme
from site_builder.settings import Project
from site_builder.support.digests import digest_file

if TYPE_CHECKING:
    from site_builder.render.workers import Workers

MANY_PAGES = 400
"""For fewer, starting other processes costs more than it saves."""


class _Pages(msgspec.Struct):
    """What the cache keeps of a page, or of a group of them."""

    files: dict[str, str] = {}
    links: list[LinkQuery] = []
    problems: list[Diagnostic] = []

    def add(self, other: "_Pages") -> None:
        self.files |= other.files
        self.links += other.links
        self.problems += other.problems


class PageWriter(contextlib.ExitStack):
    def __init__(
        self, project: Project, output: OutputFolder, theme: Theme, resolver: LinkResolver
    ) -> None:
        super().__init__()
        self._project, self._output, self._theme, self.resolver = project, output, theme, resolver
        self._open = _Pages()
        """The site, or else the group or page that is being drawn."""

    @property
    def problems(self) -> list[Diagnostic]:
        return self._open.problems

    def write(self, name: str, draw: Draw) -> None:
        """A page that is drawn whenever its group is."""
        self._publish(drawn(self._theme, name, draw))

    def show(self, name: str, content: PageContent) -> None:
        """The same, for one that brings no files along but its charts."""
        self.write(name, lambda _: content)

    def page(self, name: str, inputs: object, draw: Draw) -> None:
        """`inputs` is all that `draw` reads, the store's immutable files and links aside."""
        self.group(name, inputs, partial(self.write, name, draw))

    def group(self, name: str, inputs: object, write_pages: Callable[[], None]) -> None:
        """Pages that are kept together, without a look at each, while `inputs` stay the same."""
        if not self._reuse(name, inputs):
            self._record(name, inputs, write_pages)

    @contextlib.contextmanager
    def meanwhile(self, pages: Iterable[tuple[str, object, Draw]]) -> Iterator[None]:
        """As `page` for each. If many have changed, other processes draw them during the block."""
        changed = [
            (name, inputs, draw) for name, inputs, draw in pages if not self._reuse(name, inputs)
        ]
        drafts: Iterable[PageDraft]
        if len(changed) >= MANY_PAGES:
            drafts = self._workers.draw([(name, draw) for name, _, draw in changed])
        else:
            drafts = (drawn(self._theme, name, draw) for name, _, draw in changed)
        yield
        for (name, inputs, _), draft in zip(changed, drafts, strict=True):
            self._record(name, inputs, partial(self._publish, draft))

    @cached_property
    def _workers(self) -> "Workers":
        from site_builder.render.workers import Workers

        return self.enter_context(Workers(self._project))

    def copy_linked_files(self) -> set[str]:
        """Publish the project's files that prose shows or links to. Gives all that it sought."""
        targets = [target for target in self._targets(self._open) if target.source]
        for name, source in sorted({(each.name, each.source) for each in targets if each.name}):
            path = self._project.root / source
            try:
                digest = digest_file(path)
            except OSError as error:
                message = f"It cannot be read: {error.strerror}."
                self.problems.append(Diagnostic(source, message, "Build again.", error=False))
            else:
                self._output.write(name, (path, digest))
        return {target.source for target in targets}

    def _reuse(self, name: str, inputs: object) -> bool:
        pages = self._output.cache.reuse(name, _Pages, [self._theme.digest, inputs], self._targets)
        if pages:
            self._output.keep(pages.files)
            self._open.add(pages)
        return pages is not None

    def _record(self, name: str, inputs: object, write_pages: Callable[[], None]) -> None:
        outer, pages = self._open, _Pages()
        self._open = pages
        write_pages()
        self._open = outer
        outer.add(pages)
        self._output.cache.record(name, pages, [self._theme.digest, inputs], self._targets)

    def _targets(self, pages: _Pages) -> list[LinkTarget]:
        return [self.resolver.resolve(query) for query in pages.links]

    def _publish(self, draft: PageDraft) -> None:
        files = {name: self._output.write(name, content) for name, content in draft.files.items()}
        self._open.add(_Pages(files, draft.prose_links, draft.problems))
