"""The page of a script or a notebook, and of an imported implementation."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from site_builder.analysis.drift import Drift
from site_builder.analysis.history import Series
from site_builder.model.job import HARNESS
from site_builder.model.page import Cell, CellKey, Look, Page
from site_builder.model.run import Commit, Run, RunSummary
from site_builder.model.site import CellState
from site_builder.render import charts
from site_builder.render.listings.highlight import style_rules
from site_builder.render.markdown import Prose, render_prose
from site_builder.render.markdown.prose import split_lead
from site_builder.render.page_writer import PageContent, PageDraft
from site_builder.render.views import badges, cards, jupyter, sources
from site_builder.render.views.contents import Contents
from site_builder.render.views.failures import FailureView
from site_builder.render.views.results import MachineResults, labels_of, machine_results
from site_builder.render.views.versions import newest_steps, step_sides
from site_builder.report import data, status
from site_builder.report.status import Notice, PageStatus

SECTIONS = (
    "results",
    "notes",
    "machine",
    "code",
    "sources",
    "provenance",
    "history",
    "reproduce",
    "embed",
    "pages",
)


class CellInputs(msgspec.Struct, frozen=True):
    cell: Cell
    state: CellState
    machines: list[MachineResults]
    """One for each machine."""
    history: list[tuple[Series, charts.Chart | None]]
    inputs_held: list[bool]

    @property
    def shown(self) -> MachineResults | None:
        """The one whose code and output the page shows. A skip has little of either."""
        return min(self.machines, key=lambda m: m.run.outcome == "skipped", default=None)


class PageInputs(msgspec.Struct, frozen=True):
    page: Page
    cells: list[CellInputs]
    runs: list[Run]
    archived: list[RunSummary]
    repository: Commit | None
    trail: list[tuple[str, str]]
    versions: list[tuple[str, str, list[str]]]
    """A series' id, a run that began a version, and the side-by-side view of that step."""


class Card(msgspec.Struct, frozen=True):
    cell: Cell
    status: PageStatus
    notices: list[Notice]
    machines: list[MachineResults]
    shown: MachineResults | None
    code: cards.CodeListing | None
    outputs: cards.RunOutputs | None
    source: sources.ExternalLink | None
    files: list[sources.SourceFile]

    @property
    def run(self) -> Run | None:
        return self.shown.run if self.shown else None

    @property
    def failure(self) -> FailureView | None:
        return cards.failure(self.run, self.code, self.outputs, self.files)

    @property
    def several_machines(self) -> bool:
        return len({found.run.machine.hardware for found in self.machines}) > 1

    @property
    def remark(self) -> str:
        """How the code shown stands to the source."""
        if not self.shown or not self.code or not self.cell.code:
            return ""
        remark = f", on {self.shown.run.place}" if self.several_machines else ""
        if self.shown.latest.outdated:
            return f", as it ran{remark}; the source has changed since"
        if self.code.text.strip() != self.cell.code.strip():
            return f", as it ran{remark}; only prose or settings were edited since"
        return f", as it ran{remark}" if remark else ""


def page_inputs(contents: Contents, page: Page) -> PageInputs:
    cells = [_cell_inputs(contents, page, cell) for cell in page.cells]
    repository = sources.repository_of(page, contents.site.repository)
    runs, trail = contents.runs[page.slug], contents.trail(page.slug)
    operations = {series.cohort.op for cell in cells for series, _ in cell.history}
    versions = [
        (series.id, step.point.run.id, [contents.operation_pages[name], *step_sides(series, step)])
        for name in sorted(operations & contents.operation_pages.keys())
        for series, step in newest_steps(contents, name)
        if step.point.run.page == page.slug and not series.cohort.source
    ]
    return PageInputs(page, cells, runs, contents.archived[page.slug], repository, trail, versions)


def _cell_inputs(contents: Contents, page: Page, cell: Cell) -> CellInputs:
    key = CellKey(page.slug, cell.id)
    state = contents.site.states[key]
    every = contents.analysis.history.get(key, ())
    history = [series for series in every if len(series.points) > 1 or not series.cohort.source]
    return CellInputs(
        cell,
        state,
        [machine_results(contents, latest) for latest in state.latest_runs],
        [(series, _history_chart(contents, series)) for series in history],
        [held for latest in state.latest_runs for held in contents.inputs_held(latest.newest)],
    )


def _history_chart(contents: Contents, series: Series) -> charts.Chart | None:
    newest = series.points[-1]
    of_cell = (run for run in contents.archived[newest.run.page] if run.cell == newest.run.cell)
    archived = sum(run.place == newest.run.place for run in of_cell)
    return charts.history_chart(series, contents.colours.of(newest.entry), archived)


def draw_page(draft: PageDraft, contents: Contents, inputs: PageInputs) -> PageContent:
    page = inputs.page
    anchors = {name: _anchor(name, page) for name in SECTIONS}
    prose = render_prose(page, contents.resolver, ("main", *anchors.values()))
    draft.use(prose)
    shown = [_card(draft, contents, inputs, cell, prose) for cell in inputs.cells]
    measured = [m for cell in inputs.cells for m in cell.machines if m.entries]
    history = [found for cell in inputs.cells for found in cell.history]
    charted = {point.run.id for series, _ in history for point in series.points}
    lead, more = (
        split_lead(prose.intro) if measured and page.kind == "script" else (prose.intro, "")
    )
    state = status.page_status(page, contents.states(page))
    context = {
        "page": page,
        "anchors": anchors,
        "trail": inputs.trail,
        "prose": prose,
        "lead": lead,
        "more": more,
        "cards": shown,
        "code_cells": _code_cells(draft, contents, page, shown),
        "files": list({f.path: f for card in shown for f in card.files}.values()),
        "file_runs": {f.path: card.run.id for card in shown if card.run for f in card.files},
        "measured": measured,
        "measured_labels": labels_of(measured),
        "reports": _reports(contents, shown),
        "benchmark": bool(measured) or any(map(_is_benchmark, shown)),
        "history": history,
        "drifts": [*_drifts(measured, history)],
        "versions": {(series, run): view for series, run, view in inputs.versions},
        "other_runs": [run for run in inputs.runs if run.id not in charted],
        "archived": inputs.archived,
        "hub": sources.hub_link(page),
        "badges": badges.publish(draft, page, state, measured),
        "listing": [],
        "overview": None,
        "style": _style(page.look),
    }
    return PageContent("page", page.title, context, _data(contents, inputs))


def _drifts(
    measured: list[MachineResults], history: list[tuple[Series, charts.Chart | None]]
) -> Iterator[tuple[Series, Drift]]:
    """Those of the results that the page shows."""
    shown = {run.id for found in measured for run in found.latest.runs}
    for series, _ in history:
        for point in series.points:
            if point.drift and point.run.id in shown:
                yield series, point.drift


def _anchor(name: str, page: Page) -> str:
    """An author's heading keeps its anchor, and our section of the same name takes another."""
    taken = re.search(rf"(?im)^#+[ \t]*{name}[ \t#]*$", page.prose)
    return f"{name}-section" if taken else name


def _card(
    draft: PageDraft, contents: Contents, page: PageInputs, inputs: CellInputs, prose: Prose
) -> Card:
    cell, state, store = inputs.cell, inputs.state, contents.store
    shown = inputs.shown
    if shown:
        run, traces = shown.run, shown.traces
        in_place = jupyter.shown_artifacts(page.page, run)
        code = cards.run_code(draft, store, run)
        outputs = cards.run_outputs(draft, store, run, {*prose.embedded, *traces, *in_place})
        files = sources.run_sources(draft, store, run)
    else:
        code = cards.source_code(draft, cell)
        outputs, files = None, sources.current_sources(draft, state.sources)
    commit = shown.run.commit if shown else None
    link = sources.source_link(cell.script, cell.first_line, commit, page.repository)
    notices = [] if page.page.broken else status.cell_notices(cell.id, state)
    return Card(
        cell,
        status.cell_status(state),
        notices,
        inputs.machines,
        shown,
        code,
        outputs,
        link if cell.code else None,
        files,
    )


def _code_cells(
    draft: PageDraft, contents: Contents, page: Page, shown: list[Card]
) -> dict[str, list[jupyter.CodeCell]]:
    if not page.blocks or not shown[0].code:
        return {}
    return jupyter.code_cells(draft, contents.store, page, shown[0].code.text, shown[0].run)


def _reports(contents: Contents, shown: list[Card]) -> list[tuple[Run, str | None]]:
    """One report for each hardware, from a run that measured something if there is one."""
    every = [found for card in shown for found in card.machines]
    runs: dict[str, Run] = {}
    for found in sorted(every, key=lambda found: not found.entries):
        runs.setdefault(found.run.machine.hardware, found.run)
    reports = ((run, cards.machine_report(contents.store, run)) for run in runs.values())
    return [(run, report) for run, report in reports if report is not None or not run.origin]


def _is_benchmark(card: Card) -> bool:
    names = (re.sub(r"[-_.]+", "-", d.lower()) for d in card.cell.header.dependencies)
    return any(name.startswith(HARNESS) for name in names) or bool(
        card.run and card.run.machine.gpus
    )


def _style(look: Look) -> str:
    rules = style_rules(look.syntax_theme) if look.syntax_theme else ""
    if look.custom_css:
        from site_builder.render.markdown.css import local_css

        rules += local_css(look.custom_css)
    return rules


def _data(contents: Contents, inputs: PageInputs) -> dict[str, Any]:
    page = inputs.page
    shown = (run for cell in inputs.cells for s in cell.state.latest_runs for run in s.runs)
    newest_first = sorted(shown, key=lambda run: (run.started, run.id), reverse=True)
    return {
        "runs": [run.id for run in newest_first],
        "archived": [run.id for run in inputs.archived],
        "page": page.slug,
        "status": status.page_status(page, contents.states(page)),
        "problems": [str(problem) for problem in page.problems],
        "cells": [_cell_data(cell) for cell in inputs.cells],
    }


def _cell_data(inputs: CellInputs) -> dict[str, Any]:
    return {
        "id": inputs.cell.id,
        "status": status.cell_status(inputs.state),
        "reason": inputs.state.reason or None,
        "machines": [found.as_data() for found in inputs.machines],
        "history": [data.series_data(series) for series, _ in inputs.history],
    }
