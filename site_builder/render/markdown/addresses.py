"""The addresses in one page's prose: each is resolved, and each broken one is reported."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from html import escape
from urllib.parse import quote, unquote

from site_builder.errors import Diagnostic, suggest
from site_builder.model.page import Page
from site_builder.render.listings.artifacts import artifact_html
from site_builder.render.markdown.links import LinkResolver, is_part_of_cell
from site_builder.render.markdown.prose import LinkQuery, LinkTarget
from site_builder.render.paths import is_remote

_SCHEME = re.compile(r"\s*[a-z][a-z0-9+.-]*:", re.IGNORECASE)


@dataclass
class PageAddresses:
    page: Page
    resolver: LinkResolver
    anchors: Collection[str]
    reserved: Collection[str]
    line: int
    """A warning names this line of the source, plus the `offset` of the address from there."""
    cell: int = 0
    """In a Jupyter notebook, the number of the Markdown cell that the line is in."""
    links: dict[LinkQuery, LinkTarget] = field(default_factory=dict)
    problems: list[Diagnostic] = field(default_factory=list)
    embedded: list[str] = field(default_factory=list)

    def link(self, url: str, offset: int = 0) -> str:
        """The address to write in place of `url`, or "" if it leads nowhere."""
        if is_remote(url) or _SCHEME.match(url):
            return url
        address, _, anchor = url.strip().partition("#")
        path, _, query = address.partition("?")
        if not path:
            self._check_anchor(self.page.slug, url, unquote(anchor), offset)
            return url
        target = self._resolve(LinkQuery("path", self.page.slug, unquote(path)))
        if not target.name:
            self._report(target, f"Broken link `{unquote(url)}`.", offset)
            return ""
        if target.name.endswith(".html") and not target.source:
            self._check_anchor(target.name.removesuffix(".html"), url, unquote(anchor), offset)
        href = self._href(target)
        if query:
            href += f"?{query}"
        if anchor:
            href += f"#{anchor}"
        return href

    def load(self, url: str, offset: int = 0) -> str:
        """As `link`, for what the browser would fetch unasked; "" also if it is remote."""
        if is_remote(url):
            message = f"`{url}` is not loaded, because pages load nothing from other hosts."
            self.warn(message, "Save the file beside the page.", offset)
            return ""
        if url.startswith("#"):
            return url
        return self.link(url, offset)

    def artifact(self, name: str) -> str:
        """The HTML for `![artifact:name]`."""
        target = self._resolve(LinkQuery("artifact", self.page.slug, name))
        if not target.name:
            self._report(target, f"`![artifact:{name}]` shows nothing.", 0)
            return f"<p>{stand_in('', name)}</p>"
        self.embedded.append(name)
        path = self.resolver.stored(target)
        return artifact_html(name, path, self._href(target), target.size, target.caption)

    def _check_anchor(self, slug: str, url: str, anchor: str, offset: int) -> None:
        if anchor in ("", "top") or anchor in self.reserved or anchor.startswith("cell-"):
            return
        message = f"Broken link `{unquote(url)}`."
        if slug != self.page.slug:
            self._report(self._resolve(LinkQuery("anchor", slug, anchor)), message, offset)
        elif anchor not in self.anchors and not is_part_of_cell(self.page, anchor):
            remedy = f"The page has no such heading. {suggest(anchor, self.anchors)}"
            self.warn(message, remedy, offset)

    def _href(self, target: LinkTarget) -> str:
        folder = posixpath.dirname(self.page.slug)
        return quote(posixpath.relpath(f"/{target.name}", f"/{folder}"))

    def _resolve(self, query: LinkQuery) -> LinkTarget:
        self.links[query] = self.resolver.resolve(query)
        return self.links[query]

    def _report(self, target: LinkTarget, message: str, offset: int) -> None:
        if target.fault and not target.pending:
            self.warn(message, target.fault, offset)

    def warn(self, message: str, remedy: str, offset: int = 0) -> None:
        if self.page.kind == "jupyter" and self.cell:
            message = f"In Markdown cell {self.cell}, line {self.line + offset}: {message}"
        problem = Diagnostic(self.page.path, message, remedy, self.line + offset, error=False)
        self.problems.append(problem)


def stand_in(url: str, label: str, *, in_link: bool = False) -> str:
    """What takes the place of an image that cannot be shown."""
    text = escape(label or url)
    if not is_remote(url):
        return f'<span class="artifact-missing">{text} (not available)</span>'
    if in_link:
        return text
    return f'<a href="{escape(url)}">{text}</a>'
