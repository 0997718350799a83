"""Finding and removing old runs and matches, and the inputs and environments that nothing uses."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import platformdirs

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.matches import Matches
from site_builder.analysis.site import latest_entries
from site_builder.analysis.thinning import Retention, kept_matches, kept_runs
from site_builder.commands.build import ProjectState
from site_builder.commands.build.project_state import require_site
from site_builder.errors import Diagnostic, UsageError
from site_builder.execute import environments
from site_builder.model.match import Match
from site_builder.model.run import Run, RunSummary, summarise_run
from site_builder.model.site import Site
from site_builder.settings import Project
from site_builder.store import Store, timestamp
from site_builder.store.cached import package_store, revision_store
from site_builder.store.index import IndexFile
from site_builder.store.records import read_run_records
from site_builder.support import locks
from site_builder.support.digests import hex_of
from site_builder.support.files import read_cached

_NATIVE_BUILD_DAYS = 30
_REMOVED_AT_ONCE = 16
"""Most of the time that it takes to delete a file is spent waiting for the disk."""


class PruneOptions(NamedTuple):
    keep: int
    chosen: tuple[str, ...] = ()
    days: int | None = None
    dry_run: bool = False


class Prunable(NamedTuple):
    runs: list[RunSummary]
    matches: list[Match]
    """Without their launches."""
    inputs: list[Path]
    environments: list[Path]
    native_builds: list[Path]
    revisions: list[Path]
    """The store of `diff` and `bisect`, if there is one."""
    size: int
    """Of them all, in bytes."""
    problems: list[Diagnostic]


def prune(project: Project, options: PruneOptions, waiting: Callable[[], object]) -> Prunable:
    """What was removed, or in a dry run what would be."""
    require_site(project)
    if options.dry_run:
        return _find_prunable(project, options)
    with locks.hold(project.results, waiting), locks.hold_machine(project.cache, waiting):
        prunable = _find_prunable(project, options)
        _remove(project, prunable)
    return prunable


def _find_prunable(project: Project, options: PruneOptions) -> Prunable:
    state = ProjectState(project)
    site, store, history = state.site(), state.store, state.plan.history
    stored = [*history.archived, *map(summarise_run, history.runs)]
    rule = _retention(project, options, store)
    # In the site, the runs of a renamed cell have its present name.
    shown = {run.id: run for run in (*site.archived, *map(summarise_run, site.runs))}
    named = sorted((shown.get(run.id, run) for run in stored), key=lambda run: run.started)
    current = _current_matches(site, state)
    kept = kept_runs(named, _needed_runs(site, current), rule)
    runs = sorted((run for run in stored if run.id not in kept), key=lambda run: run.started)
    played, match_damage = store.match_summaries()
    # A reproduction's verdict rests on its own match and its original's.
    repeated = {id_ for run in named if run.reproduces for id_ in (run.id, run.reproduces)}
    rule = rule._replace(chosen=rule.chosen | (repeated & kept))
    needed = kept_matches(played, kept, rule) | {match.id for match in current}
    readable = {run.id for run in stored}
    matches = [
        match
        for match in (summary.match for summary in played)
        if match.id not in needed and not _has_unreadable_run(match, store, readable)
    ]
    # A run that cannot be read may use any input.
    inputs = [] if state.damage else _unused_inputs(project, map(store.describe, kept & readable))
    used = environments.names_in_use(site) | _used_elsewhere(state.index.path)
    for bundle in state.plan.jobs.bundles.values():
        used |= {environments.dependencies_name(bundle.job), environments.layer_name(bundle.job)}
    unused = _unused_environments(project, used)
    native = _unused_native_builds(_days_ago(options.days or _NATIVE_BUILD_DAYS))
    cached = revision_store(project)
    revisions = [folder for folder in (cached.root, cached.withheld.root) if folder.is_dir()]
    # A `diff` that measures elsewhere holds its store, but not this machine.
    if not all(map(locks.is_free, revisions)):
        revisions = []
    paths = [*(store.folder(run.id) for run in runs), *inputs, *unused, *native, *revisions]
    paths += [store.match_path(match.id) for match in matches]
    size, problems = sum(map(_size_of, paths)), [*state.damage, *match_damage]
    return Prunable(runs, matches, inputs, unused, native, revisions, size, problems)


def _days_ago(days: int) -> datetime:
    return datetime.now(UTC) - timedelta(days=days)


def _retention(project: Project, options: PruneOptions, store: Store) -> Retention:
    """A mistyped id would cost the run that it was meant to keep, so it is refused."""
    for where, ids in (("--keep-run", options.chosen), ("keep-runs", project.settings.keep_runs)):
        for run_id in ids:
            if not run_id or not store.folder(run_id).is_dir() or "/" in run_id:
                raise UsageError(
                    f"{where}: {project.relative(store.root)}/runs has no run `{run_id}`. "
                    "Copy its id from its page. Nothing was removed."
                )
    since = "" if options.days is None else timestamp(_days_ago(options.days))
    return Retention(options.keep, frozenset(options.chosen + project.settings.keep_runs), since)


def _current_matches(site: Site, state: ProjectState) -> list[Match]:
    """Each cohort's, and the one that it would have again if its outdated cells were restored."""
    cohorts: dict[CohortKey, list[Entry]] = defaultdict(list)
    for entry in latest_entries(site, Entries(lambda run: read_run_records(state.store, run))):
        cohorts[entry.cohort].append(entry)
    matches, found = Matches(state.matches()[0]), []
    for entries in cohorts.values():
        found.append(matches.current([entry for entry in entries if entry.plays]))
        found.append(matches.current(entries))
    return [match for match in found if match]


def _needed_runs(site: Site, current: list[Match]) -> set[str]:
    """Whatever a page shows, and whatever played in a match that ranks it."""
    latest_runs = (latest for state in site.states.values() for latest in state.latest_runs)
    shown = {run.id for latest in latest_runs for run in latest.runs}
    return shown.union(*(match.runs for match in current))


def _has_unreadable_run(match: Match, store: Store, readable: set[str]) -> bool:
    """Once that run is restored, the match may be needed again."""
    return any(store.folder(run_id).exists() for run_id in match.runs - readable)


def _unused_inputs(project: Project, kept: Iterable[Run]) -> list[Path]:
    withheld = Store(project.results).withheld
    runs = [*kept, *withheld.load()[0]]
    files = {file for run in runs if run.job for file in run.job.files().values()}
    public = {hex_of(file.digest) for file in files if not file.private}
    private = {hex_of(file.digest) for file in files if file.private}
    artifacts = {hex_of(file.digest) for run in runs for file in run.files.values() if file.private}
    users = {
        project.results: public,
        package_store(project).root: private,
        withheld.root: public | private | artifacts,
    }
    return [
        path
        for folder, used in users.items()
        for path in sorted((folder / "inputs").glob("[0-9a-f]" * 64))
        if path.name not in used and path.is_file()
    ]


def _used_elsewhere(own: Path) -> set[str]:
    """The cache is shared by all of a user's projects."""
    used: set[str] = set()
    for path in set(own.parent.glob("*.msgpack")) - {own}:
        saved = read_cached(path, IndexFile)
        if saved and Path(saved.root).is_dir():
            used.update(saved.environments)
    return used


def _unused_environments(project: Project, used: set[str]) -> list[Path]:
    unused = []
    # By the form of their names, since the cache may be a folder that holds other things.
    for folder in sorted((project.cache / environments.FOLDER).glob("*-" + "[0-9a-f]" * 16)):
        if folder.name.partition("-")[0] in used:
            unused += [
                layer for layer in sorted(folder.glob("*/layers/*")) if layer.name not in used
            ]
        else:
            unused.append(folder)
    return unused


def _size_of(path: Path) -> int:
    files = [f"{parent}/{name}" for parent, _, names in os.walk(path) for name in names]
    return sum(os.lstat(file).st_size for file in (files if path.is_dir() else [str(path)]))


def _remove(project: Project, prunable: Prunable) -> None:
    store = Store(project.results)
    files = [*(store.match_path(match.id) for match in prunable.matches), *prunable.inputs]
    with ThreadPoolExecutor(_REMOVED_AT_ONCE) as pool:
        list(pool.map(store.remove, (run.id for run in prunable.runs)))
        list(pool.map(Path.unlink, files))
    for folder in (*prunable.revisions, *prunable.native_builds):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in prunable.environments:
        # Without its marker, what a kill leaves of the folder is never taken as whole.
        (folder / environments.READY).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)


def _unused_native_builds(since: datetime) -> list[Path]:
    """In the harness's cache, which all projects share. It touches each build that it loads."""
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        cache = Path(chosen).expanduser() / "kernels-benchmark-tools"
    else:
        caches = os.environ.get("XDG_CACHE_HOME") or platformdirs.user_cache_dir()
        cache = Path(caches, "kernels-benchmark-tools", "native")
    entries = (lock.parent for lock in sorted(cache.glob("*/lock")))
    return [entry for entry in entries if entry.stat().st_mtime < since.timestamp()]
