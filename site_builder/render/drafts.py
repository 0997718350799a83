"""A page as it is drawn: its HTML, the JSON beside it, and the files that it brings along."""

import itertools
from collections.abc import Callable
from typing import Any, Literal

import msgspec

from site_builder.errors import Diagnostic
from site_builder.render import paths
from site_builder.render.charts.picture import Chart
from site_builder.render.markdown.prose import LinkQuery
from site_builder.render.output.folder import Content
from site_builder.render.theme import Theme
from site_builder.report.glossary import Glossary
from site_builder.support.delimited import encode_csv
from site_builder.support.digests import digest_bytes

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


class PageDraft:
    """It writes nothing itself, so another process can draw it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.files: dict[str, Content] = {}
        self.prose_links: list[LinkQuery] = []
        self.problems: list[Diagnostic] = []

    def link(self, target: str) -> str:
        return paths.relative(self.name, target)

    def write(self, name: str, content: Content) -> None:
        """Publish a file for as long as this page needs it."""
        self.files[name] = content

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


Draw = Callable[[PageDraft], PageContent]


def drawn(theme: Theme, name: str, draw: Draw) -> PageDraft:
    """The page is the last of its files, so all that it loads is written before it."""
    draft, root = PageDraft(name), paths.root_of(name)
    content = draw(draft)
    data: dict[str, Any] = {
        "format": DATA_FORMAT,
        "kind": content.kind,
        "root": root,
        "title": content.title,
    }
    data |= {"runs": [], **content.data}
    context = content.context | {
        "site_title": theme.site_title,
        "title": content.title,
        "root": root,
        "data": data,
        "link": draft.link,
        "chart_url": draft.attach_chart,
        "embedded_chart": draft.embed_chart,
        "explained": Glossary(),
        "address": name,
    }
    html, problems = theme.render(f"{content.kind}.html", context)
    draft.problems += problems
    draft.write(paths.data_file(name), encode_data(data))
    draft.write(name, html.encode(errors="replace"))
    return draft


def encode_data(data: object) -> bytes:
    return msgspec.json.Encoder().encode_lines([data])
