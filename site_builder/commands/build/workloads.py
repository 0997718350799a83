"""Refusing a `--workload` that no benchmark has, which would otherwise measure nothing."""

from collections.abc import Sequence

from kernels_benchmark_tools.selection import LISTING, is_named
from site_builder.errors import UsageError
from site_builder.execute.logs import last_lines
from site_builder.model.run import Run
from site_builder.store import Store
from site_builder.store.records import read_run_records


def require_workloads(names: Sequence[str], runs: Sequence[Run], store: Store) -> None:
    """A cell that did not get as far as its benchmarks may have had any name."""
    if not names or not runs or any(run.outcome in ("failed", "skipped") for run in runs):
        return
    ran = {record.wl.name for run in runs for record in read_run_records(store, run)}
    for name in names:
        if not any(is_named(each, name) for each in ran):
            lines = (line for run in runs for line in last_lines(store.folder(run.id)))
            others = dict.fromkeys(line for line in lines if line.startswith(LISTING))
            raise UsageError(f"--workload {name}: No benchmark has it. {' '.join(others)}")
