"""What stands between a page and a current, correct result, in a reader's words."""

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.model.page import Page
from site_builder.model.site import CellState, LatestRuns

PageStatus = Literal[
    "broken",
    "failed",
    "wrong",
    "blocked",
    "outdated",
    "older check",
    "not run",
    "skipped",
    "passed",
]
WORST_FIRST: tuple[PageStatus, ...] = get_args(PageStatus)
_OLDER_CHECK = "The next build on its machine checks it again."


class Notice(msgspec.Struct, frozen=True):
    status: PageStatus
    reason: str
    cell: str = ""
    machine: str = ""
    """Empty for the machine that built the site."""


def latest_status(latest: LatestRuns) -> PageStatus:
    return "outdated" if latest.outdated else latest.newest.outcome


def cell_notices(cell: str, state: CellState) -> list[Notice]:
    # That it was not run again goes without saying once a result is called outdated.
    implied = state.absence == "not run" and any(s.outdated for s in state.latest_runs)
    notices = [Notice(state.absence, state.reason, cell)] if state.absence and not implied else []
    for latest in state.latest_runs:
        run, status = latest.newest, latest_status(latest)
        if latest.outdated:
            notices.append(Notice(status, latest.outdated, cell, run.place))
        elif latest.older_check:
            notices.append(Notice("older check", _OLDER_CHECK, cell, run.place))
        if run.outcome != "passed" and (run.outcome, run.reason) != (state.absence, state.reason):
            notices.append(Notice(run.outcome, run.reason, cell, run.place))
    return notices


def cell_status(state: CellState) -> PageStatus:
    """A result from another machine outweighs the absence of one from this machine."""
    found = {latest_status(latest) for latest in state.latest_runs}
    if "passed" in found:
        found -= {"outdated", "skipped"}
    if state.absence == "blocked" or not found:
        found.add(state.absence or "not run")
    return min(found, key=WORST_FIRST.index)


def page_notices(page: Page, states: dict[str, CellState]) -> list[Notice]:
    if page.broken:
        return [Notice("broken", str(problem)) for problem in page.problems if problem.error]
    return [notice for cell, state in states.items() for notice in cell_notices(cell, state)]


def page_status(page: Page, states: dict[str, CellState]) -> PageStatus:
    if page.broken:
        return "broken"
    return min(map(cell_status, states.values()), key=WORST_FIRST.index, default="passed")


def only_raised(entries: Iterable[Entry]) -> bool:
    """Where they did not pass, it was by an exception and not by a wrong answer."""
    found = {status for entry in entries for status in entry.statuses}
    return "error" in found and "wrong" not in found


def worded(status: str, raised: bool) -> str:
    """A run is `wrong` if its kernel raised an exception too, but no reader would call it that."""
    return "error" if raised and status == "wrong" else status
