"""Why a revision has no right result for a page."""

import re
from collections.abc import Collection
from typing import NamedTuple

from site_builder.commands.revisions.bench import Bench
from site_builder.errors import UsageError
from site_builder.model.run import Revision
from site_builder.plan.changes import as_sentence

_NO_PAGE = "There is no such page. Pass --current-cells to measure it with today's."


class PageFault(NamedTuple):
    place: str
    cause: str

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"

    @property
    def kind(self) -> tuple[str, str]:
        """Without the figures, line numbers and addresses that differ from commit to commit."""
        return self.place, re.sub(r"\S*\d\S*", "", self.cause)


def fault_at(bench: Bench, revision: Revision, slugs: Collection[str]) -> PageFault | None:
    """The first of these pages' faults. It runs their cells."""
    try:
        return next(filter(None, (_fault(bench, revision, slug) for slug in sorted(slugs))), None)
    except UsageError as error:
        return PageFault("git", str(error))


def _fault(bench: Bench, revision: Revision, slug: str) -> PageFault | None:
    side = bench.at(revision)
    if slug not in side.pages:
        return PageFault(slug, _NO_PAGE)
    if errors := side.errors(slug):
        return PageFault(slug, errors[0].message)
    side.run(side.cells([slug]), bench.observer)
    states = {key: side.state.plan[key][0] for key in sorted(side.cells([slug]))}
    for key, assessment in states.items():
        run = side.latest(key)
        if run and run.outcome == "wrong":
            statuses = {record.status for record in bench.records(run)}
            is_error = "error" in statuses and "wrong" not in statuses
            return PageFault(
                str(key), as_sentence(run.reason) if is_error else "A result is wrong."
            )
        if assessment.state in ("failed", "blocked"):
            return PageFault(str(key), as_sentence(assessment.reason))
    if all(each.state == "skipped" for each in states.values()):
        return PageFault(slug, "It has no cell that runs on this machine.")
    return None
