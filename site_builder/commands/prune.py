"""Finding and removing old runs and matches, and the inputs and environments that nothing uses."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.matches import Matches
from site_builder.analysis.site import latest_entries
from site_builder.commands.build import BuildOptions, ProjectState
from site_builder.commands.build.project_state import require_site
from site_builder.errors import Diagnostic
from site_builder.execute import environments
from site_builder.execute.local import LocalExecutor
from site_builder.model.match import Match
from site_builder.model.run import Run, hardware_and_device
from site_builder.model.site import Site
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.cached import package_store, revision_store
from site_builder.store.index import every_index
from site_builder.store.records import read_run_records
from site_builder.support import locks
from site_builder.support.digests import hex_of


class Prunable(NamedTuple):
    runs: list[Run]
    matches: list[Match]
    inputs: list[Path]
    environments: list[Path]
    revisions: list[Path]
    """The store of `diff` and `bisect`, if there is one."""
    size: int
    """Of them all, in bytes."""
    problems: list[Diagnostic]


def prune(project: Project, keep: int, *, dry_run: bool, waiting: Callable[[], object]) -> Prunable:
    """What was removed, or in a dry run what would be."""
    require_site(project)
    if dry_run:
        return _find_prunable(project, keep)
    with locks.hold(project.results, waiting), locks.hold(project.cache, waiting):
        prunable = _find_prunable(project, keep)
        _remove(project, prunable)
    return prunable


def _find_prunable(project: Project, keep: int) -> Prunable:
    state = ProjectState(project, BuildOptions(), LocalExecutor(project.cache))
    site = state.site()
    stored = state.plan.history.runs
    # In the site, the runs of a renamed cell have its present name.
    shown = {run.id: run for run in site.runs}
    played, match_damage = state.store.load_matches()
    current = _current_matches(site, state.store, played)
    kept = _kept_ids(site, [shown.get(run.id, run) for run in stored], keep, current)
    runs = [run for run in stored if run.id not in kept]
    needed = {match.id for match in (*current, *_step_matches(played, kept))}
    readable = {run.id for run in stored}
    matches = [
        match
        for match in played
        if match.id not in needed and not _has_unreadable_run(match, state.store, readable)
    ]
    # A run that cannot be read may use any input.
    inputs = [] if state.damage else _unused_inputs(project, [r for r in stored if r.id in kept])
    used = environments.names_in_use(site) | _used_elsewhere(project, state.index.path)
    for bundle in state.plan.jobs.bundles.values():
        used |= {environments.dependencies_name(bundle.job), environments.layer_name(bundle.job)}
    unused = _unused_environments(project, used)
    revisions = [folder for folder in [revision_store(project).root] if folder.is_dir()]
    paths = [*(state.store.folder(run.id) for run in runs), *inputs, *unused, *revisions]
    paths += [state.store.match_path(match.id) for match in matches]
    size = sum(map(_size_of, paths))
    return Prunable(runs, matches, inputs, unused, revisions, size, [*state.damage, *match_damage])


def _current_matches(site: Site, store: Store, played: list[Match]) -> list[Match]:
    """Each cohort's, and the one that it would have again if its outdated cells were restored."""
    if not played:
        return []
    cohorts: dict[CohortKey, list[Entry]] = defaultdict(list)
    for entry in latest_entries(site, Entries(lambda run: read_run_records(store, run))):
        cohorts[entry.cohort].append(entry)
    matches, found = Matches(played), []
    for entries in cohorts.values():
        found.append(matches.current([entry for entry in entries if entry.contends]))
        found.append(matches.current(entries))
    return [match for match in found if match]


def _step_matches(played: list[Match], kept: set[str]) -> list[Match]:
    """For each two kept versions that met, their newest undisturbed match."""
    newest = {}
    for match in played:
        for old, new in match.steps:
            before, after = match.contenders[old], match.contenders[new]
            if before.run in kept and after.run in kept and not match.disturbed:
                newest[match.op, before, after] = match
    return list(newest.values())


def _has_unreadable_run(match: Match, store: Store, readable: set[str]) -> bool:
    """Once that run is restored, the match may be needed again."""
    return any(store.folder(run_id).exists() for run_id in match.runs - readable)


def _kept_ids(site: Site, runs: list[Run], keep: int, current: list[Match]) -> set[str]:
    """On each machine: the latest runs, the latest that passed, and whatever a page shows."""
    kept = {run_id for match in current for run_id in match.runs}
    for state in site.states.values():
        for latest in state.latest_runs:
            kept.update(run.id for run in latest.runs)
    series = defaultdict(list)
    for run in runs:
        series[run.key, hardware_and_device(run), bool(run.reproduces)].append(run)
    for members in series.values():
        passed = [run for run in members if run.outcome == "passed"]
        kept.update(run.id for run in members[-keep:] + passed[-1:])
    return kept | {run.id for run in runs if run.reproduces in kept}


def _unused_inputs(project: Project, kept: list[Run]) -> list[Path]:
    files = [file for run in kept if run.job for file in run.job.files().values()]
    public = {hex_of(file.digest) for file in files if not file.private}
    private = {hex_of(file.digest) for file in files if file.private}
    return [
        path
        for folder, used in ((project.results, public), (package_store(project).root, private))
        for path in sorted((folder / "inputs").glob("[0-9a-f]" * 64))
        if path.name not in used and path.is_file()
    ]


def _used_elsewhere(project: Project, own: Path) -> set[str]:
    """The cache is shared by all of a user's projects."""
    used: set[str] = set()
    for path, saved in every_index(project.cache):
        if path != own and Path(saved.root).is_dir():
            used.update(saved.environments)
    return used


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


def _size_of(path: Path) -> int:
    paths = path.rglob("*") if path.is_dir() else [path]
    return sum(file.lstat().st_size for file in paths if not file.is_dir())


def _remove(project: Project, prunable: Prunable) -> None:
    store = Store(project.results)
    for run in prunable.runs:
        store.remove(run.id)
    for match in prunable.matches:
        store.match_path(match.id).unlink()
    for path in prunable.inputs:
        path.unlink()
    for folder in prunable.revisions:
        shutil.rmtree(folder, ignore_errors=True)
    for folder in prunable.environments:
        # Without its marker, what a kill leaves of the folder is never taken as whole.
        for marker in ("current.json", "uv.txt"):
            (folder / marker).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
