"""Giving a renamed cell the runs that it made under its former names."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.plan.assess import Plan
from site_builder.store import Store
from site_builder.store.records import read_subjects


def follow_renames(plan: Plan, runs: Sequence[Run], store: Store) -> list[Run]:
    """The runs of `store`, oldest first, with the present page and cell of each that was renamed.

    A cell that is gone was renamed if exactly one of the project's cells measures the same
    implementations of the same operations, and none of that one's `runs` is older than its last.
    """
    by_cell: dict[CellKey, list[Run]] = defaultdict(list)
    for run in runs:
        if run.job and not run.reproduces:
            by_cell[run.key].append(run)
    live = plan.jobs.graph.needs.keys()
    # A page that cannot be read may still have the cell.
    broken = {page.slug for page in plan.jobs.pages if page.broken}
    gone = [key for key in by_cell if key not in live and key.page not in broken]
    if not gone:
        return list(runs)
    position = {run.id: number for number, run in enumerate(runs)}
    began = {key: position[own[0].id] for key, own in by_cell.items()}
    ended = {key: position[own[-1].id] for key, own in by_cell.items()}
    measured = {key: _first_measured(plan.history.of(key)[::-1], plan.store) for key in live}
    renamed: dict[CellKey, dict[str, str]] = {}
    for old in sorted(gone, key=ended.__getitem__, reverse=True):
        last_measured = _first_measured(by_cell[old][::-1], store)
        later = [key for key in live if began.get(key, len(runs)) > ended[old]]
        heirs = [key for key in later if measured[key] == last_measured]
        if last_measured and len(heirs) == 1:
            renamed[old] = heirs[0]._asdict()
            began[heirs[0]] = began[old]
    return [replace(run, **renamed[run.key]) if run.key in renamed else run for run in runs]


def _first_measured(runs: Sequence[Run], store: Store) -> list[tuple[str, str]]:
    """What the first of the runs measured, not counting those that stopped part of the way."""
    for run in runs:
        if run.results and run.outcome in ("passed", "wrong"):
            return sorted({(each.op, each.impl) for each in read_subjects(store, run)})
    return []
