"""Running the regression gate on a project's store."""

from collections.abc import Callable
from pathlib import Path

from site_builder.analysis.findings import Gate
from site_builder.analysis.gate import gate
from site_builder.commands.build import BuildOptions, ProjectState
from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.local import LocalExecutor
from site_builder.model.run import Run
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.records import read_run_records

_Warn = Callable[[Diagnostic], object]


def run_gate(project: Project, base: str | None, warn: _Warn) -> Gate:
    """Against the store at `base`, or else against the project's own earlier runs."""
    theirs, base_runs = (Store(project.results), None) if base is None else _open_base(base, warn)
    state = ProjectState(project, BuildOptions(), LocalExecutor(project.cache))
    site = state.site()
    for problem in state.problems:
        warn(problem)
    if not site.runs and not any(page.broken for page in site.pages):
        place = project.relative(project.results)
        raise UsageError(f"{place}: There are no runs to compare. Run `site-builder build` first.")
    stores = {run.id: state.store for run in site.runs}
    return gate(site, lambda run: read_run_records(stores.get(run.id, theirs), run), base_runs)


def _open_base(base: str, warn: _Warn) -> tuple[Store, list[Run]]:
    """A store, or a project that has one in `results`."""
    folders = [Path(base), Path(base, "results")] if base else []
    for folder in folders:
        store = Store(folder)
        runs, problems = store.load()
        for problem in problems:
            warn(problem)
        if runs:
            return store, runs
    raise UsageError(
        f"{base or 'BASE'}: There are no runs here to compare with. Name a results folder. To make "
        "one from a published site or a file, run `site-builder import PATH --results FOLDER`."
    )
