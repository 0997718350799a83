"""Finding and removing old runs, and the inputs and environments that nothing uses."""

import os
import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from site_builder.commands.build import BuildOptions, ProjectState
from site_builder.errors import Diagnostic
from site_builder.execute import environments
from site_builder.execute.local import LocalExecutor
from site_builder.model.run import Run
from site_builder.model.site import Site
from site_builder.plan.history import hardware_and_device
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.index import every_index
from site_builder.support.digests import hex_of


class Prunable(NamedTuple):
    runs: list[Run]
    inputs: list[Path]
    environments: list[Path]
    problems: list[Diagnostic]


def find_prunable(project: Project, keep: int) -> Prunable:
    state = ProjectState(project, BuildOptions(), LocalExecutor(project.cache))
    site, runs = state.site(), state.plan.history.runs
    kept = _kept(site, runs, keep)
    jobs = [run.job for run in runs if run.id in kept and run.job]
    read = {
        hex_of(file.digest) for job in jobs for file in job.files().values() if not file.private
    }
    # A run that cannot be read may use any input.
    inputs = [] if state.damage else sorted((project.results / "inputs").glob("[0-9a-f]" * 64))
    used = environments.names_in_use(site) | _used_elsewhere(project, state.index.path)
    for bundle in state.plan.jobs.bundles.values():
        used |= {environments.dependencies_name(bundle.job), environments.layer_name(bundle.job)}
    return Prunable(
        runs=[run for run in runs if run.id not in kept],
        inputs=[path for path in inputs if path.name not in read and path.is_file()],
        environments=_unused_environments(project, used),
        problems=state.damage,
    )


def _kept(site: Site, runs: list[Run], keep: int) -> set[str]:
    """On each machine: the latest runs, the latest that passed, and whatever a page shows."""
    series = defaultdict(list)
    for run in runs:
        series[run.key, hardware_and_device(run), bool(run.reproduces)].append(run)
    latest_runs = (latest for state in site.states.values() for latest in state.latest_runs)
    kept = {run.id for latest in latest_runs for run in latest.runs}
    for members in series.values():
        passed = [run for run in members if run.outcome == "passed"]
        kept.update(run.id for run in members[-keep:] + passed[-1:])
    return kept | {run.id for run in runs if run.reproduces in kept}


def _used_elsewhere(project: Project, own: Path) -> set[str]:
    """The cache is shared by all of a user's projects."""
    others = (saved for path, saved in every_index(project.cache) if path != own)
    return {name for saved in others if Path(saved.root).is_dir() for name in saved.environments}


def _unused_environments(project: Project, used: set[str]) -> list[Path]:
    unused = []
    for folder in environments.every_environment(project.cache):
        if folder.name.partition("-")[0] in used:
            unused += [
                layer for layer in sorted(folder.glob("*/layers/*")) if layer.name not in used
            ]
        else:
            unused.append(folder)
    return unused


def size_of(path: Path) -> int:
    files = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in (files if path.is_dir() else [path]))


def remove_prunable(project: Project, prunable: Prunable) -> None:
    store = Store(project.results)
    for run in prunable.runs:
        store.remove(run.id)
    for path in prunable.inputs:
        path.unlink()
    for folder in prunable.environments:
        # Without its marker, what a kill leaves of the folder is never taken as whole.
        for marker in ("current.json", "uv.txt"):
            (folder / marker).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
