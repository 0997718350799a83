"""The store's files that the site publishes as they are."""

import collections
import itertools
import posixpath
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from site_builder.errors import Diagnostic
from site_builder.model.job import File, Job
from site_builder.model.run import ARTIFACTS, RUN_FILE, Run
from site_builder.model.site import Site
from site_builder.render import paths
from site_builder.render.drafts import PageDraft
from site_builder.render.output.folder import OutputFolder
from site_builder.store import Store, encode_run
from site_builder.support.card_processes import without_processes
from site_builder.support.digests import digest_bytes
from site_builder.support.grouping import grouped


def raw_runs(site: Site, recent: int) -> set[str]:
    """Ids of the runs that pages show, and of each cell's most recent on each hardware.

    So are the first and the last run of each recent version: its step's diff, and its end.
    """
    latest_runs = (latest for state in site.states.values() for latest in state.latest_runs)
    chosen = {run.id for latest in latest_runs for run in latest.runs}
    for runs in grouped(((run.key, run.machine.hardware), run) for run in site.runs).values():
        chosen.update(run.id for run in runs[-recent:])
        own = (run for run in runs if not run.reproduces)
        versions = [list(alike) for _, alike in itertools.groupby(own, _version)]
        chosen.update(run.id for alike in versions[-recent:] for run in (alike[0], alike[-1]))
    return chosen


def _version(run: Run) -> object:
    return (run.job.digest, run.packages) if run.job else run.id


def is_public(run: Run, name: str) -> bool:
    return name in run.files and not run.files[name].private


def published_files(run: Run, *, raw: bool) -> list[str]:
    names = run.files if raw else run.results
    return [name for name in names if not run.files[name].private]


def publish_run(run: Run, store: Store, draft: PageDraft, *, raw: bool) -> None:
    cleaned = {}
    for name in published_files(run, raw=raw):
        target, path = paths.run_file(run.id, name), store.path(run, name)
        stored = path.read_bytes() if name in run.process_lists else b""
        if (content := without_processes(stored)) == stored:
            draft.write(target, (path, run.files[name].digest))
        else:
            draft.write(target, content)
            cleaned[name] = File(digest_bytes(content), len(content))
    if raw and not cleaned:
        description = (store.folder(run.id) / RUN_FILE).read_bytes()
    else:
        own = store.describe(run.id)
        job = own.job if raw or not own.job else _without_harness(own.job)
        # Whoever imports the site checks each file against its digest.
        description = encode_run(replace(own, job=job, files=own.files | cleaned))
    draft.write(paths.run_file(run.id, RUN_FILE), description)


def _without_harness(job: Job) -> Job:
    """The list of a supplied harness's files is most of a `run.json`, and is only for fetching."""
    sources = (replace(each, files={}) if each.protocol else each for each in job.local_sources)
    return replace(job, local_sources=tuple(sources))


def publish_inputs(runs: Iterable[Run], store: Store, output: OutputFolder) -> Iterator[Diagnostic]:
    """Gives a warning for each that is damaged."""
    jobs = {id(run.job): run.job for run in runs if run.job}.values()
    files = (file for job in jobs for file in job.files().values())
    for digest in sorted({file.digest for file in files if not file.private}):
        path = store.input_path(digest)
        if store.has_input(digest):
            output.write(paths.input_file(digest), (path, digest))
        elif path.is_file():
            shown = f"{store.root.name}/{path.relative_to(store.root)}"
            message = "This input is damaged, and was not published."
            remedy = "Restore it from a copy of the store, or import one."
            yield Diagnostic(shown, message, remedy, error=False)


def read_input(store: Store, digest: str) -> bytes | None:
    """None if the store lacks it, or holds something else under its name."""
    try:
        content = store.input_path(digest).read_bytes()
    except OSError:
        return None
    return content if digest_bytes(content) == digest else None


def publish_artifact_aliases(site: Site, store: Store, output: OutputFolder) -> None:
    """uvnote's `<page folder>/artifacts/<cell id>/<name>`, where only one cell makes it."""
    makers: dict[str, list[tuple[Run, str]]] = collections.defaultdict(list)
    notebooks = {page.slug for page in site.pages if page.kind == "notebook"}
    for key, state in site.states.items():
        folder = posixpath.join(posixpath.dirname(key.page), "artifacts", key.cell)
        # None that is outdated: a bare file could not say so.
        run = next((latest.newest for latest in state.latest_runs if not latest.outdated), None)
        if run and key.page in notebooks:
            for name in run.artifacts:
                makers[f"{folder}/{name}"].append((run, ARTIFACTS + name))
    for alias, candidates in makers.items():
        run, name = candidates[0]
        if len(candidates) == 1 and not run.files[name].private and alias not in output.files:
            output.write(alias, (store.path(run, name), run.files[name].digest))
