"""An operation's steps from version to version."""

from site_builder.analysis.changes import changes_between
from site_builder.analysis.history import Series, Step
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.report.data import Data, estimate_data
from site_builder.report.history import series_label
from site_builder.report.wording import change_text

LISTED_STEPS = 30


def newest_steps(contents: Contents, operation: str) -> list[tuple[Series, Step]]:
    found = (pair for cell in contents.cells[operation] for pair in contents.steps[cell])
    own = [(series, step) for series, step in found if series.cohort.op == operation]
    return sorted(own, key=lambda pair: pair[1].point.run.started, reverse=True)[:LISTED_STEPS]


def step_sides(series: Series, step: Step) -> list[str]:
    """The two versions, as the side-by-side page calls them."""
    cohort = step.point.entry.cohort
    return [paths.version_id(series.impl, cohort, run.id) for run in (step.before, step.after)]


def step_data(series: Series, step: Step) -> Data:
    before, after, met = step.before, step.point.run, step.comparison
    return {
        "impl": series.impl,
        "page": after.page,
        "machine": series_label(series),
        "run": after.id,
        "status": step.point.status,
        "changes": [*map(change_text, changes_between(before, after))],
        "verdict": met.verdict if met else None,
        "match": met.match if met else None,
        "commits": [run.commit.sha or None if run.commit else None for run in (before, after)],
        "ratio": estimate_data(met.ratio if met else None),
    }


def step_line(series: Series, step: Step) -> Data:
    """For the operation's page, which shows more than its JSON does."""
    return step_data(series, step) | {
        "started": step.point.run.started,
        "before": step.before.commit,
        "after": step.point.run.commit,
        "ratio": step.comparison.ratio if step.comparison else None,
        "sides": [] if series.cohort.source else step_sides(series, step),
    }
