"""Moving what has become private out of the store, and what is public again back into it."""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial

from site_builder.commands.build.project_state import ProjectState
from site_builder.errors import Diagnostic
from site_builder.model.job import File
from site_builder.model.run import ARTIFACTS, Run, RunSummary
from site_builder.plan.privacy import private_paths, withheld_paths
from site_builder.settings import Project
from site_builder.store import Store, write_content
from site_builder.store.artifacts import (
    can_return,
    copy_aside,
    ignored_artifacts,
    incidental_artifacts,
    with_withheld,
    withheld_artifacts,
    withheld_note,
)
from site_builder.store.index import stamp
from site_builder.store.own_runs import is_own, mark_own


def withhold_stored(read: Callable[[], ProjectState]) -> ProjectState:
    """The project's state, once its store holds nothing private. The caller holds the store."""
    state = read()
    state.store.sweep()
    state.store.withheld.sweep()
    if _move_pages(state):
        state = read()
    if any(_has_artifact_to_move(state, run) for run in state.plan.history.runs):
        store = state.store
        notes = withhold_ignored_artifacts(
            store, store.load()[0], state.hides_artifact, state.project
        )
        state = read()
        state.problems += notes
    # An override hides a published package for one build alone.
    if not state.options.run.overrides:
        _move_inputs(state)
    return state


def _move_pages(state: ProjectState) -> bool:
    """The runs of the pages that git ignores wait aside, until a build includes them again."""
    store, jobs, history = state.store, state.plan.jobs, state.plan.history
    slugs = {page.slug for page in jobs.pages}
    # Another checkout, as in CI, has the rule but not the page.
    gone = (run for run in history.runs if run.page not in slugs and not run.reproduces)
    own = (run for run in gone if run.id not in state.imported_ids)
    left_out = jobs.left_out | {
        run.page for run in own if run.job and jobs.is_ignored(run.job.script)
    }
    stored: list[Run | RunSummary] = [*history.archived, *history.runs]
    leaving = [run.id for run in stored if run.page in left_out]
    question = ["withheld runs", stamp([store.withheld.root / "runs"])]
    aside = state.index.recall(question, list[RunSummary], lambda: store.withheld.summaries()[0])
    returning = [run.id for run in aside if run.page in slugs]
    if not leaving and not returning:
        return False
    hidden = {*leaving, *(run.id for run in aside)}.difference(returning)
    # A match names its contenders, and holds their times and logs.
    for source, target in ((store, store.withheld), (store.withheld, store)):
        for match in (summary.match for summary in source.match_summaries()[0]):
            if match.runs.isdisjoint(hidden) == (target is store):
                source.move_match(match.id, target)
    inputs = {file.digest for run_id in leaving for _, file in _files(store.describe(run_id))}
    staying = (run.id for run in stored if run.id not in hidden)
    for digest in inputs - _public(map(store.describe, staying), ()):
        store.move_input(digest, store.withheld)
    for run_id in leaving:
        store.move_run(run_id, store.withheld)
    for run_id in returning:
        store.withheld.move_run(run_id, store)
    return True


def withhold_ignored_artifacts(
    store: Store, runs: Iterable[Run], is_ignored: Callable[[str], bool], project: Project
) -> list[Diagnostic]:
    """Of runs that were stored before git ignored them. Those that it no longer ignores return."""
    notes = {}
    for run in runs:
        folder, before = store.folder(run.id), withheld_artifacts(run)
        names = _to_withhold(store, run, incidental_artifacts(run, folder), is_ignored)
        if names == before or not run.job:
            continue
        if leaving := names - before:
            copy_aside(store, run, folder, leaving)
            notes[run.key] = Diagnostic(run.job.script, withheld_note(leaving), error=False)
        for name in before - names:
            digest = run.files[ARTIFACTS + name].digest
            write_content(folder / ARTIFACTS / name, store.withheld.input_path(digest), digest)
        marked = with_withheld(run, names)
        if is_own(project.cache, run, here=False):
            mark_own(project.cache, marked, here=is_own(project.cache, run))
        store.rewrite(marked)
        for name in leaving:
            store.path(run, ARTIFACTS + name).unlink()
    return list(notes.values())


def _to_withhold(
    store: Store, run: Run, paths: dict[str, str], is_ignored: Callable[[str], bool]
) -> set[str]:
    names = ignored_artifacts(run, paths, is_ignored)
    return names | {n for n in withheld_artifacts(run) - names if not can_return(store, run, n)}


def _has_artifact_to_move(state: ProjectState, run: Run) -> bool:
    if len(run.artifacts) <= len(run.results):
        return False
    find = partial(incidental_artifacts, run, state.store.folder(run.id))
    paths = state.index.recall(["incidental artifacts", run.id], dict[str, str], find)
    return _to_withhold(state.store, run, paths, state.hides_artifact) != withheld_artifacts(run)


def _move_inputs(state: ProjectState) -> None:
    """Archived runs are read only when a recent one shows that a file has become private."""
    store, plan = state.store, state.plan
    runs = list({id(run.job): run for run in plan.history.runs}.values())
    if aside := store.withheld.input_digests():
        for digest in aside & _public(runs, withheld_paths(plan)) - store.input_digests():
            store.withheld.move_input(digest, store)
    paths = private_paths(plan)
    if not paths:
        return
    present = (bundle.job.private_files().values() for bundle in plan.jobs.bundles.values())
    private = {file.digest for files in present for file in files}

    def leaving(among: list[Run]) -> set[str]:
        named = {file.digest for run in among for path, file in _files(run) if path in paths}
        held = (named | private) & store.input_digests()
        return held - _public(among, paths) if held else held

    if leaving(runs):
        for digest in leaving([*runs, *(store.describe(run.id) for run in plan.history.archived)]):
            store.move_input(digest, store.withheld)


def _files(run: Run) -> Iterator[tuple[str, File]]:
    yield from run.job.files().items() if run.job else ()


def _public(runs: Iterable[Run], private: Container[str]) -> set[str]:
    files = (file for run in runs for path, file in _files(run) if path not in private)
    return {file.digest for file in files if not file.private}
