"""The page of a script or a notebook, and of an imported implementation."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from site_builder.analysis.history import Point, Series
from site_builder.model.job import HARNESS
from site_builder.model.page import Cell, CellKey, Look, Page
from site_builder.model.run import Commit, Run, RunSummary, hardware_and_device
from site_builder.model.site import CellState
from site_builder.render import paths
from site_builder.render.charts.history import history_chart
from site_builder.render.charts.picture import Chart
from site_builder.render.contents import Contents
from site_builder.render.drafts import PageContent, PageDraft
from site_builder.render.listings.highlight import style_rules
from site_builder.render.markdown.prose import Prose, split_lead
from site_builder.render.reading.jupyter import CodeCell
from site_builder.render.reading.transcripts import Transcript
from site_builder.render.views import badges, repository
from site_builder.render.views.operation_pages import newest_steps, step_sides
from site_builder.render.views.repository import ExternalLink
from site_builder.render.views.results import MachineResults, labels_of, machine_results
from site_builder.report import data, status
from site_builder.report.status import Notice, PageStatus

SECTIONS = (
    "results",
    "why",
    "notes",
    "code",
    "sources",
    "output",
    "machine",
    "provenance",
    "history",
    "reproduce",
    "embed",
    "pages",
)


class HistoryView(msgspec.Struct, frozen=True):
    series: Series
    rows: list[Point | Run]
    """Oldest first. A run stands for a failure that left this series no record."""
    chart: Chart | None

    @property
    def failures(self) -> list[Run]:
        return [row for row in self.rows if isinstance(row, Run)]


class CellView(msgspec.Struct, frozen=True):
    cell: Cell
    state: CellState
    notices: list[Notice]
    machines: list[MachineResults]
    """One for each machine."""
    history: list[HistoryView]
    repository: Commit | None
    inputs_held: list[bool]

    @property
    def shown(self) -> MachineResults | None:
        """The one whose code and output the page shows. A skip has little of either."""
        return min(self.machines, key=lambda m: m.run.outcome == "skipped", default=None)

    @property
    def run(self) -> Run | None:
        return self.shown.run if self.shown else None

    @property
    def status(self) -> PageStatus:
        return status.cell_status(self.state)

    @property
    def raised(self) -> bool:
        return all(found.raised for found in self.machines if found.run.outcome == "wrong")

    @property
    def source(self) -> ExternalLink | None:
        cell, commit = self.cell, self.run.commit if self.run else None
        link = repository.source_link(cell.script, cell.first_line, commit, self.repository)
        return link if cell.code else None

    @property
    def several_machines(self) -> bool:
        return len({found.run.machine.hardware for found in self.machines}) > 1

    def remark(self, code: str) -> str:
        """How the code shown stands to the source."""
        if not self.shown or not self.cell.code:
            return ""
        remark = f", on {self.shown.run.place}" if self.several_machines else ""
        if self.shown.latest.outdated:
            return f", as it ran{remark}; the source has changed since"
        if code.strip() != self.cell.code.strip():
            return f", as it ran{remark}; only prose or settings were edited since"
        return f", as it ran{remark}" if remark else ""


class PageView(msgspec.Struct, frozen=True):
    page: Page
    status: PageStatus
    cells: list[CellView]
    runs: list[Run]
    archived: list[RunSummary]
    versions: list[tuple[str, str, list[str]]]
    """A series' id, a run that began a version, and the side-by-side view of that step."""
    published_code: dict[str, str]
    """The newest run that shows each version of the code, by `code_id`."""

    @property
    def anchors(self) -> dict[str, str]:
        return {name: _anchor(name, self.page) for name in SECTIONS}

    @property
    def reporters(self) -> Iterable[Run]:
        """A run for each hardware's report, which measured something if any did."""
        every = [found for cell in self.cells for found in cell.machines]
        runs: dict[str, Run] = {}
        for found in sorted(every, key=lambda found: not found.entries):
            runs.setdefault(found.run.machine.hardware, found.run)
        return runs.values()


def page_view(contents: Contents, page: Page) -> PageView:
    cells = [_cell_view(contents, page, cell) for cell in page.cells]
    operations = {each.series.cohort.op for cell in cells for each in cell.history}
    versions = [
        (series.id, step.point.run.id, [contents.operation_pages[name], *step_sides(series, step)])
        for name in sorted(operations & contents.operation_pages.keys())
        for series, step in newest_steps(contents, name)
        if step.point.run.page == page.slug and not series.cohort.source
    ]
    state, slug = status.page_status(page, contents.states(page)), page.slug
    runs = contents.runs[slug]
    code = {paths.code_id(run): run.id for run in reversed(runs) if run.id in contents.raw}
    return PageView(page, state, cells, runs, contents.archived[slug], versions, code)


def _cell_view(contents: Contents, page: Page, cell: Cell) -> CellView:
    key = CellKey(page.slug, cell.id)
    state = contents.site.states[key]
    every = contents.analysis.history.get(key, ())
    history = [series for series in every if len(series.points) > 1 or not series.cohort.source]
    return CellView(
        cell,
        state,
        [] if page.broken else status.cell_notices(cell.id, state),
        [machine_results(contents, latest) for latest in state.latest_runs],
        [_history_view(contents, series) for series in history],
        repository.repository_of(page, contents.site.repository),
        [held for latest in state.latest_runs for held in contents.inputs_held(latest.newest)],
    )


def _history_view(contents: Contents, series: Series) -> HistoryView:
    newest, points = series.points[-1], {point.run.id: point for point in series.points}
    places = {hardware_and_device(point.run) for point in series.points}
    rows = [
        points.get(run.id, run)
        for run in reversed(contents.runs[newest.run.page])
        if run.key == newest.run.key and not run.reproduces
        if run.id in points or (run.outcome == "failed" and hardware_and_device(run) in places)
    ]
    of_cell = (run for run in contents.archived[newest.run.page] if run.cell == newest.run.cell)
    archived = sum(run.place == newest.run.place for run in of_cell)
    chart = history_chart(series, contents.colours.of(newest.entry), archived, rows)
    return HistoryView(series, rows, chart)


def cell_page(
    draft: PageDraft,
    view: PageView,
    prose: Prose,
    transcripts: dict[str, Transcript],
    code_cells: dict[str, list[CodeCell]],
    reports: list[tuple[Run, str | None]],
) -> PageContent:
    """`transcripts` is by cell."""
    page, cells = view.page, view.cells
    measured = [m for cell in cells for m in cell.machines if m.entries]
    history = [found for cell in cells for found in cell.history]
    points = [(each.series, point) for each in history for point in each.series.points]
    charted = {point.run.id for _, point in points} | {r.id for h in history for r in h.failures}
    shown = {run.id for found in measured for run in found.latest.runs}
    files = [(file, each.run) for each in cells for file in transcripts[each.cell.id].sources]
    lead, more = (
        split_lead(prose.intro) if measured and page.kind == "script" else (prose.intro, "")
    )
    context = {
        "page": page,
        "anchors": view.anchors,
        "trail": paths.trail(page.slug),
        "prose": prose,
        "lead": lead,
        "more": more,
        "views": cells,
        "transcripts": transcripts,
        "code_cells": code_cells,
        "files": list({file.path: file for file, _ in files}.values()),
        "file_runs": {file.path: run.id for file, run in files if run},
        "measured": measured,
        "measured_labels": labels_of(measured),
        "reports": [(run, text) for run, text in reports if text is not None or not run.origin],
        "benchmark": bool(measured) or any(map(_is_benchmark, cells)),
        "history": history,
        "current_runs": {run for cell in cells for run in cell.state.current},
        "drifts": [(series, p.drift) for series, p in points if p.drift and p.run.id in shown],
        "versions": {(series, run): sides for series, run, sides in view.versions},
        "other_runs": [run for run in view.runs if run.id not in charted],
        "archived": view.archived,
        "published_code": view.published_code,
        "hub": repository.hub_link(page),
        "badges": badges.publish(draft, page, view.status, measured),
        "listing": [],
        "overview": None,
        "style": _style(page.look),
    }
    return PageContent("page", page.title, context, _data(view))


def _anchor(name: str, page: Page) -> str:
    """An author's heading keeps its anchor, and our section of the same name takes another."""
    taken = re.search(rf"(?im)^#+[ \t]*{name}[ \t#]*$", page.prose)
    return f"{name}-section" if taken else name


def _is_benchmark(view: CellView) -> bool:
    job = view.run.job if view.run else None
    names = (re.sub(r"[-_.]+", "-", d.lower()) for d in (job or view.cell.header).dependencies)
    return any(name.startswith(HARNESS) for name in names) or bool(
        view.run and view.run.machine.gpus
    )


def _style(look: Look) -> str:
    rules = style_rules(look.syntax_theme) if look.syntax_theme else ""
    if look.custom_css:
        from site_builder.render.markdown.css import local_css

        rules += local_css(look.custom_css)
    return rules


def _data(view: PageView) -> dict[str, Any]:
    page = view.page
    shown = (run for cell in view.cells for s in cell.state.latest_runs for run in s.runs)
    newest_first = sorted(shown, key=lambda run: (run.started, run.id), reverse=True)
    return {
        "runs": [run.id for run in newest_first],
        "archived": [run.id for run in view.archived],
        "page": page.slug,
        "status": view.status,
        "problems": [str(problem) for problem in page.problems],
        "cells": [_cell_data(cell) for cell in view.cells],
    }


def _cell_data(view: CellView) -> dict[str, Any]:
    return {
        "id": view.cell.id,
        "status": view.status,
        "reason": view.state.reason or None,
        "machines": [found.as_data() for found in view.machines],
        "history": [
            data.series_data(each.series, view.state.current)
            | {"failures": [run.id for run in each.failures]}
            for each in view.history
        ],
    }
