"""An operation's steps from version to version."""

import msgspec

from kernels_benchmark_tools.stats import Verdict
from site_builder.analysis.changes import changes_between
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Series
from site_builder.analysis.steps import Step
from site_builder.model.record import Status
from site_builder.model.run import Commit
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.report.data import estimate_data
from site_builder.report.history import series_label
from site_builder.report.wording import change_text

LISTED_STEPS = 30


class StepLine(msgspec.Struct, frozen=True, kw_only=True):
    impl: str
    page: str
    machine: str
    run: str
    started: str
    status: Status
    before: Commit | None
    after: Commit | None
    changes: list[str]
    ratio: Estimate | None
    verdict: Verdict | None
    match: str | None
    sides: list[str]


def newest_steps(contents: Contents, operation: str) -> list[tuple[Series, Step]]:
    found = (pair for cell in contents.cells[operation] for pair in contents.steps[cell])
    own = [(series, step) for series, step in found if series.cohort.op == operation]
    return sorted(own, key=lambda pair: pair[1].point.run.started, reverse=True)[:LISTED_STEPS]


def step_sides(series: Series, step: Step) -> list[str]:
    """The two versions, as the side-by-side page calls them."""
    cohort = step.point.entry.cohort
    return [paths.version_id(series.impl, cohort, run.id) for run in (step.before, step.after)]


def step_lines(contents: Contents, operation: str) -> list[StepLine]:
    return [
        StepLine(
            impl=series.impl,
            page=step.point.run.page,
            machine=series_label(series),
            run=step.point.run.id,
            started=step.point.run.started,
            status=step.point.status,
            before=step.before.commit,
            after=step.point.run.commit,
            changes=[*map(change_text, changes_between(step.before, step.point.run))],
            ratio=step.comparison.ratio if step.comparison else None,
            verdict=step.comparison.verdict if step.comparison else None,
            match=step.comparison.match if step.comparison else None,
            sides=[] if series.cohort.source else step_sides(series, step),
        )
        for series, step in newest_steps(contents, operation)
    ]


def step_data(line: StepLine) -> dict[str, object]:
    names = ("impl", "page", "machine", "run", "status", "changes", "verdict", "match")
    commits = [commit.sha or None if commit else None for commit in (line.before, line.after)]
    found = {name: getattr(line, name) for name in names}
    return found | {"commits": commits, "ratio": estimate_data(line.ratio)}
