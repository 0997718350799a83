"""The addresses in one page's prose: each is resolved, and each broken one is reported."""

import posixpath
import re
from collections.abc import Collection
from urllib.parse import quote, unquote

from site_builder.errors import Diagnostic, suggest
from site_builder.model.page import Page
from site_builder.render.listings.artifacts import artifact_html
from site_builder.render.markdown.links import LinkResolver, LinkTarget
from site_builder.render.markdown.raw_html import is_remote, stand_in

_SCHEME = re.compile(r"\s*[a-z][a-z0-9+.-]*:", re.IGNORECASE)


class PageAddresses:
    def __init__(
        self,
        page: Page,
        resolver: LinkResolver,
        anchors: Collection[str],
        reserved: Collection[str],
    ) -> None:
        self._page, self._resolver = page, resolver
        self._anchors, self._reserved = anchors, reserved
        self.line = page.prose_line
        self.asked: dict[str, LinkTarget] = {}
        self.problems: list[Diagnostic] = []
        self.embedded: list[str] = []

    def link(self, url: str, offset: int = 0) -> str:
        if is_remote(url) or _SCHEME.match(url):
            return url
        address, _, anchor = url.strip().partition("#")
        path, _, query = address.partition("?")
        if not path:
            self._check_anchor(self._page.slug, url, unquote(anchor), offset)
            return url
        answer = self._ask("path", self._page.slug, unquote(path))
        if not answer.name:
            self._report(answer, f"Broken link `{unquote(url)}`.", offset)
            return ""
        if answer.name.endswith(".html") and not answer.source:
            self._check_anchor(answer.name.removesuffix(".html"), url, unquote(anchor), offset)
        return (
            self._href(answer) + (f"?{query}" if query else "") + (f"#{anchor}" if anchor else "")
        )

    def load(self, url: str, offset: int = 0) -> str:
        if not is_remote(url):
            return url if url.startswith("#") else self.link(url, offset)
        message = f"`{url}` is not loaded, because pages load nothing from other hosts."
        self._warn(message, "Save the file beside the page.", offset)
        return ""

    def artifact(self, name: str) -> str:
        answer = self._ask("artifact", self._page.slug, name)
        if not answer.name:
            self._report(answer, f"`![artifact:{name}]` shows nothing.", 0)
            return f"<p>{stand_in('', name)}</p>"
        self.embedded.append(name)
        path = self._resolver.stored(answer)
        return artifact_html(name, path, self._href(answer), answer.size, answer.caption)

    def _check_anchor(self, slug: str, url: str, anchor: str, offset: int) -> None:
        if anchor in ("", "top") or anchor in self._reserved or anchor.startswith("cell-"):
            return
        if slug != self._page.slug:
            answer = self._ask("anchor", slug, anchor)
        elif anchor in self._anchors:
            return
        else:
            answer = LinkTarget(
                fault=f"The page has no such heading. {suggest(anchor, self._anchors)}"
            )
        self._report(answer, f"Broken link `{unquote(url)}`.", offset)

    def _href(self, answer: LinkTarget) -> str:
        folder = posixpath.dirname(self._page.slug)
        return quote(posixpath.relpath(f"/{answer.name}", f"/{folder}"))

    def _ask(self, kind: str, slug: str, detail: str) -> LinkTarget:
        question = f"{kind}:{slug}\n{detail}"
        self.asked[question] = self._resolver.answer(question)
        return self.asked[question]

    def _report(self, answer: LinkTarget, message: str, offset: int) -> None:
        if answer.fault and not answer.pending:
            self._warn(message, answer.fault, offset)

    def _warn(self, message: str, remedy: str, offset: int) -> None:
        problem = Diagnostic(self._page.path, message, remedy, self.line + offset, error=False)
        self.problems.append(problem)
