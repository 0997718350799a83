"""The search index. It is a script, since a page opened from `file://` cannot fetch JSON."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from site_builder.model.page import Cell, Page
from site_builder.model.requirements import pinned
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.markdown import title_text
from site_builder.render.views.overview import board_id
from site_builder.report.wording import plain

_PROSE_WORDS = 40
_KNOWN_AS = {"rotary": "RoPE"}
_Hit = tuple[str, str, str, str, str]
"""Kind, title, URL from the site's top, a line to show, and further words to match."""


def search_index(contents: Contents) -> bytes:
    hits = [*_operations(contents), *(_page(contents, page) for page in contents.pages.values())]
    for machine in sorted({table.machine for table in contents.tables}):
        hits.append(("Hardware", machine, f"{paths.folder_page('')}#{board_id(machine)}", "", ""))
    hits += [("Model", name, paths.model_page(name), "", "") for name in contents.models]
    hits += [*_workloads(contents), *_packages(contents)]
    hits.append(("Page", "Methodology", paths.METHODOLOGY, "", "columns verdict evidence interval"))
    return f"window.siteSearch={json.dumps(hits, separators=(',', ':'))};\n".encode()


def _page(contents: Contents, page: Page) -> _Hit:
    states = contents.states(page).values()
    runs = [latest.newest for state in states for latest in state.latest_runs]
    records = [record for run in runs for record in contents.records.get(run.id, ())]
    tags = _joined(f"{name}={plain(value)}" for r in records for name, value in r.tags.items())
    declared = [] if records else [tag for cell in page.cells for tag in _declared_tags(cell)]
    tags = tags or _joined(declared)
    words = [
        *(word for r in records for word in (r.op, r.impl, r.wl.dtype, r.env.gpu)),
        *(run.place for run in runs if run.results),
        *re.findall(r"\w{3,}", page.prose[:2000])[:_PROSE_WORDS],
    ]
    shown = " · ".join(filter(None, (page.slug, tags)))
    return ("Page", title_text(page.title), quote(f"{page.slug}.html"), shown, _joined(words))


def _operations(contents: Contents) -> Iterable[_Hit]:
    for operation, tables in contents.operations.items():
        machines = _joined((table.machine for table in tables), "; ")
        # People know an operation by the word with which its pages' titles begin, such as SwiGLU.
        slugs = (entry.cell.page for table in tables for entry in table.ranking.entries)
        titles = _joined(contents.pages[slug].title.partition(" ")[0] for slug in slugs)
        words = _joined([titles, _KNOWN_AS.get(operation, "")])
        yield ("Operation", operation, contents.operation_pages[operation], machines, words)


def _declared_tags(cell: Cell) -> list[str]:
    """Those of a cell that has written no record, as far as its code spells them out."""
    tables = re.findall(r"impl_tags\s*=\s*(\{[^{}]*\}|dict\([^()]*\))", cell.code)
    pairs = re.findall(r"""([\w-]+)["']?\s*[:=]\s*["']([^"'\n]*)""", " ".join(tables))
    return [f"{name}={value}" for name, value in pairs]


def _packages(contents: Contents) -> Iterable[_Hit]:
    """What each cell installed, or what it asks for if it has not run."""
    for page in contents.pages.values():
        states = contents.states(page)
        for cell in page.cells:
            runs = [latest.newest for latest in states[cell.id].latest_runs]
            # The page lists the packages of the run whose code it shows.
            shown = min(runs, key=lambda run: run.outcome == "skipped", default=None)
            installed = shown.packages.items() if shown else ()
            names = [pinned(name, version).replace(" ", "") for name, version in installed]
            url = quote(f"{page.slug}.html") + (f"#packages-{quote(cell.id)}" if names else "")
            if names := names or [each.replace(" ", "") for each in cell.header.dependencies]:
                yield ("Package", title_text(page.title), url, page.slug, _joined(names))


def _workloads(contents: Contents) -> Iterable[_Hit]:
    for operation, tables in contents.operations.items():
        page = contents.operation_pages[operation]
        for name in dict.fromkeys(c.name for table in tables for c in table.ranking.columns):
            url = f"{page}?workload={quote(name, safe='')}#workloads"
            yield ("Workload", name, url, operation, "")


def _joined(words: Iterable[str], between: str = " ") -> str:
    return between.join(filter(None, dict.fromkeys(words)))
