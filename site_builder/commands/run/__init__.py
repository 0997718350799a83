"""Checking and timing one script or kernel, with no project."""

import contextlib
import shutil
import threading
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from site_builder.analysis.site import analyse
from site_builder.commands.build import BuildOptions, ProjectState, hold_machine, open_executor
from site_builder.commands.build.matches import find_due, keep_match, play_all
from site_builder.commands.build.publish import publish_site
from site_builder.commands.build.scheduler import Scheduler
from site_builder.commands.build.workloads import require_workloads
from site_builder.errors import SourceError, UsageError
from site_builder.execute.observer import Observer
from site_builder.model.run import Run
from site_builder.model.site import Site
from site_builder.report.colours import Colours
from site_builder.report.tables import Table, tables_by_operation
from site_builder.settings import Project, check_folders
from site_builder.store.records import read_run_records
from site_builder.support import locks


class RunResult(msgspec.Struct, frozen=True):
    runs: list[Run]
    """The latest of each cell."""
    tables: list[Table]


def run(
    project: Project, options: BuildOptions, output: Path | None, observer: Observer
) -> RunResult:
    """`project` is from `project_of`. Its store keeps only this run, for the sake of its logs."""
    if output:
        project = replace(project, output=output)
        _check_output(project)
    with (
        locks.hold(project.results.parent, observer.waiting),
        hold_machine(project, options, observer),
        open_executor(project, options, observer) as executor,
    ):
        shutil.rmtree(project.results, ignore_errors=True)
        state = ProjectState(project, options, executor)
        with contextlib.ExitStack() as held:
            held.callback(state.index.save)
            _measure(state, observer)
            site = state.site()
            if output:
                held.enter_context(locks.hold(output, observer.waiting))
                for problem in publish_site(state, site)[0].problems:
                    observer.problem(problem)
            return _result(state, site)


def _check_output(project: Project) -> None:
    check_folders(project)
    if project.output == project.root / project.settings.output and project.cells.is_dir():
        raise UsageError(
            f"{project.relative(project.output)}: These pages would replace the site. "
            "Give --output another folder."
        )


def _measure(state: ProjectState, observer: Observer) -> None:
    for problem in state.problems:
        if problem.error:
            raise SourceError(problem.path, problem.message, problem.remedy, problem.line)
        observer.problem(problem)
    for key in state.wanted:
        if all(assessment.state == "skipped" for assessment in state.plan[key]):
            place = "there" if state.options.via else "here"
            raise UsageError(f"{key}: It cannot run {place}: {state.plan[key][0].reason}.")
    cancel = threading.Event()
    Scheduler(state, observer, cancel).run()
    require_workloads(state.options.run.workloads, state.site().runs, state.store)
    keep, threshold = partial(keep_match, state), state.project.threshold
    play_all(find_due(state), keep, threshold, state.executor, observer, cancel)


def _result(state: ProjectState, site: Site) -> RunResult:
    records = {run.id: read_run_records(state.store, run) for run in site.runs}
    analysis = analyse(site, records, state.matches()[0], threshold=state.project.threshold)
    tables = tables_by_operation(analysis.rankings, Colours()).values()
    latest = [each.newest for cell in site.states.values() for each in cell.latest_runs]
    return RunResult(latest, [table for of_operation in tables for table in of_operation])
