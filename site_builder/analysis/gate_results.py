"""What the regression gate finds."""

from collections import Counter
from typing import Literal, get_args

import msgspec

from site_builder.analysis.results import Result, Shift
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.report.wording import listed
from site_builder.support.text import count

GateVerdict = Literal[
    "regression",
    "newly wrong",
    "broken",
    "still wrong",
    "faster",
    "fixed",
    "same",
    "not comparable",
    "outdated",
    "new",
    "gone",
    "not run",
    "not rerun",
]
ALARMS = ("regression", "newly wrong", "broken")
Outcome = Literal["passed", "failed", "outdated", "nothing compared"]


class GateRow(msgspec.Struct, frozen=True, kw_only=True):
    """One implementation on one workload, on most of its workloads, or a whole cell."""

    scope: Literal["workload", "most workloads", "cell"] = "cell"
    cell: str
    machine: str = ""
    op: str = ""
    impl: str = ""
    workload: str = ""
    verdict: GateVerdict
    note: str = ""
    before: Result | None = None
    after: Result | None = None
    before_run: Run | None = None
    after_run: Run | None = None
    shift: Shift | None = None

    @property
    def group(self) -> tuple[str, str, str, str]:
        """An implementation on a machine."""
        return self.cell, self.op, self.impl, self.machine


class Gate(msgspec.Struct, frozen=True):
    rows: tuple[GateRow, ...]
    tested: int
    """The number of rows whose times were compared."""
    stale: tuple[CellKey, ...]
    """Cells that have changed since all their runs."""

    @property
    def tally(self) -> dict[str, int]:
        """A row for most workloads counts only where it has found a change."""
        found = Counter(
            row.verdict
            for row in self.rows
            if (row.scope, row.verdict) != ("most workloads", "same")
        )
        return {verdict: found[verdict] for verdict in get_args(GateVerdict) if found[verdict]}

    @property
    def outcome(self) -> Outcome:
        tally = self.tally
        if any(verdict in tally for verdict in ALARMS):
            return "failed"
        if self.stale:
            return "outdated"
        return "passed" if self.tested else "nothing compared"

    @property
    def summary(self) -> str:
        parts = [
            count(amount, verdict) if verdict == "regression" else f"{amount:,} {verdict}"
            for verdict, amount in self.tally.items()
        ]
        said = f"{self.outcome.capitalize()}: {', '.join(parts) or 'there are no results'}."
        if self.stale:
            cells = listed([str(cell) for cell in self.stale])
            said += f" The results of {cells} are out of date: run `site-builder build` first."
        return said
