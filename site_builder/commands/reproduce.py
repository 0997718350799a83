"""Fetching a published run and verifying it, and then repeating it here and judging the result."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entries
from site_builder.analysis.matches import Matches
from site_builder.analysis.reproduction import Agreement, agreement, match_to_repeat
from site_builder.commands.build.matches import play_all
from site_builder.commands.build.recorder import RunRecorder
from site_builder.errors import SourceError
from site_builder.execute.interface import Executor, Observer
from site_builder.execute.stage import stage_needs, stage_project, stage_sources
from site_builder.formats.importers.location import Missing
from site_builder.formats.importers.published import PublishedSite, open_page
from site_builder.model.job import Bundle, Content, Job, RunOptions
from site_builder.model.machine import Machine
from site_builder.model.match import DueMatch, Match
from site_builder.model.page import DEVICES, SOURCE_SUFFIXES, Cell, CellKey
from site_builder.model.record import Record
from site_builder.model.requirements import name_of, pinned
from site_builder.model.run import SCRIPT, Run
from site_builder.pages.header import is_requirement
from site_builder.pages.script import code_alone
from site_builder.plan.assess import why_unsuited
from site_builder.plan.contenders import contender_job
from site_builder.plan.matches import EntryJob, due_match
from site_builder.settings import Project, Settings
from site_builder.store import Store
from site_builder.store.match_file import decode_match
from site_builder.store.records import read_records, read_run_records
from site_builder.support import locks
from site_builder.support.digests import digest_bytes, hex_of
from site_builder.support.files import below
from site_builder.support.masking import MASK
from site_builder.support.text import first_few

_SLOWER_MACHINE = 10
_RUNS_TRIED = 10
_ASK_FOR_CHECKOUT = "Ask the publisher for a checkout."


class Original(NamedTuple):
    run: Run
    records: list[Record]
    bundle: Bundle
    matches: list[Match]
    """Those in which it played."""
    hosts: dict[str, list[Record]]
    """The records of the other runs that defined those matches' baselines, by run id."""
    machine: Machine
    """Where it is to be repeated."""
    folder: Path
    """A copy of the job's files, to read before saying yes."""


def choose_runs(address: str, machine: Machine) -> tuple[PublishedSite, list[Run]]:
    """One run of each of the page's benchmarks, from hardware like ours where it has one."""
    if address.endswith(SOURCE_SUFFIXES):
        remedy = "Name its built page, which ends in .html. To measure it again, `build --rerun`."
        raise SourceError(address, "It is a page's source.", remedy)
    site, ids = open_page(address)
    shown = [site.run(run_id) for run_id in ids]
    runs = [run for run in shown if run.results]
    if not runs:
        runs = [run for run in shown if run.outcome != "skipped"]
    if not runs:
        raise SourceError(address, "The page shows no run.", _another_page(site))
    chosen: dict[CellKey, Run] = {}
    for run in sorted(runs, key=lambda run: run.machine.hardware != machine.hardware):
        chosen.setdefault(run.key, run)
    return site, sorted(chosen.values(), key=lambda run: run.started)


def _another_page(site: PublishedSite) -> str:
    """Readers start from the front page's address, which has no run of its own."""
    newest = sorted((run_id for run_id, raw in site.raw.items() if raw), reverse=True)
    for run in map(site.run, newest[:_RUNS_TRIED]):
        if run.results and run.job:
            return f"Choose a page that has results, such as {site.location.shown(run.page)}.html"
    return "Choose a page that has results."


def fetch(
    site: PublishedSite,
    run: Run,
    choices: RunOptions,
    machine: Machine,
    folder: Path,
    *,
    no_match: bool,
) -> Original:
    """Everything that the run needs, verified. What is out of reach is named in a SourceError."""
    job = _job_of(site, run)
    downloads = folder / "downloads"
    code = _fetch_script(site, run, job, downloads)
    records = _fetch_records(site, run, downloads)
    options = _options(run, job, records, choices)
    replaced = set(map(name_of, choices.overrides))
    bundle = Bundle(
        job=replace(job, options=options),
        code=code,
        contents=_fetch_inputs(site, run, job, downloads),
        timeout=job.settings.timeout or max(Settings().timeout, _SLOWER_MACHINE * run.duration),
        pins={} if replaced or choices.torch_backend else _pins(run),
    )
    if reason := why_unsuited(bundle.job, machine, [machine]):
        raise _cannot(run, f"{reason}.", "Try a machine like the publisher's, or pass --device.")
    stage_project(bundle, folder / "job")
    stage_sources(bundle, folder / "job/.sources")
    stage_needs(bundle, folder / "job/.needs")
    played = [] if no_match else site.matches_of([run.id])
    matches = [decode_match(site.match(id_), id_, id_) for id_ in played]
    hosts = {m.contenders[m.baseline].run for m in matches if m.baseline is not None}
    others = (site.run(run_id) for run_id in sorted(hosts & site.raw.keys() - {run.id}))
    theirs = {each.id: _fetch_records(site, each, downloads / each.id) for each in others}
    return Original(run, records, bundle, matches, theirs, machine, folder / "job")


def _cannot(run: Run, cause: str, remedy: str) -> SourceError:
    return SourceError(str(run.key), f"It cannot be reproduced: {cause}", remedy)


def _job_of(site: PublishedSite, run: Run) -> Job:
    if run.job is None:
        raise _cannot(run, "it was imported as numbers, with no source.", "Ask its authors.")
    if not site.raw.get(run.id) or SCRIPT not in run.files:
        raise _cannot(run, "its files are no longer published.", "Choose a newer run.")
    if run.job.key != run.key or not all(map(is_requirement, run.job.dependencies)):
        raise _cannot(run, "its run.json is damaged.", "Ask the publisher to rebuild.")
    if withheld := [name for name, file in run.job.files().items() if file.private]:
        raise _cannot(run, f"{_names_were(withheld)} withheld.", _ASK_FOR_CHECKOUT)
    return run.job


def _names_were(names: list[str]) -> str:
    return f"{first_few(names, 10)} {'were' if names[1:] else 'was'}"


def _fetch_script(site: PublishedSite, run: Run, job: Job, folder: Path) -> str:
    site.fetch_file(run, SCRIPT, folder / SCRIPT)
    code = (folder / SCRIPT).read_bytes().decode(errors="replace")
    if MASK in code or MASK.encode() in msgspec.json.encode(job):
        cause = "a secret in its script or its package sources was masked."
        raise _cannot(run, cause, _ASK_FOR_CHECKOUT)
    alone = code_alone(Cell(id=job.cell, code=code, script=job.script, base=""))
    if digest_bytes(alone.encode()) != job.code_digest:
        cause = "its script is not the code that its job names."
        raise _cannot(run, cause, "Ask the publisher to rebuild.")
    return code


def _fetch_records(site: PublishedSite, run: Run, folder: Path) -> list[Record]:
    records: list[Record] = []
    for name in run.results:
        site.fetch_file(run, name, below(folder, name))
        records += read_records(folder / name, name)[0]
    return records


def _fetch_inputs(site: PublishedSite, run: Run, job: Job, folder: Path) -> dict[str, Content]:
    contents: dict[str, Content] = {}
    missing = []
    for name, file in job.files().items():
        target = folder / "inputs" / hex_of(file.digest)
        try:
            if file.digest not in contents:
                site.fetch_input(file, target)
                contents[file.digest] = target
        except Missing:
            missing.append(name)
    if missing:
        raise _cannot(run, f"{_names_were(missing)} not published.", _ASK_FOR_CHECKOUT)
    return contents


def _pins(run: Run) -> dict[str, str]:
    return {name: pin for name, pin in run.packages.items() if is_requirement(pinned(name, pin))}


def _options(run: Run, job: Job, records: list[Record], choices: RunOptions) -> RunOptions:
    """The publisher's choices, but for those that the reader makes."""
    measured = {record.env.backend for record in records} & set(DEVICES)
    device = "cpu" if measured == {"cpu"} else job.options.device.partition(":")[0]
    common = RunOptions(device=choices.device or device, workloads=job.options.workloads)
    if choices.system_env:
        return replace(common, system_env=True)
    overrides = job.options.overrides
    if job.options.system_env:
        # What really ran is what that system had, whatever the header asked for.
        declared = set(map(name_of, job.dependencies)) - {s.name for s in job.local_sources}
        overrides = tuple(pinned(name, pin) for name, pin in _pins(run).items() if name in declared)
    replaced = set(map(name_of, choices.overrides))
    kept = [item for item in overrides if name_of(item) not in replaced]
    return replace(
        common,
        overrides=(*kept, *choices.overrides),
        torch_backend=choices.torch_backend or job.options.torch_backend,
    )


def run_again(project: Project, executor: Executor, observer: Observer, original: Original) -> Run:
    """Run the job, and store the run as a reproduction."""
    job, run, machine = original.bundle.job, original.run, original.machine
    with locks.hold(project.results, observer.waiting), executor.hold(observer):
        observer.started(job, machine, "to reproduce it")
        recorder = RunRecorder(project, executor, observer, commit=None)
        repeat = recorder.run(original.bundle, machine, title=run.title, reproduces=run.id)
        observer.finished(job, machine, repeat)
    assert repeat is not None, "only an upgrade can end without a run"
    return repeat


def judge(
    project: Project, executor: Executor, observer: Observer, original: Original, repeat: Run
) -> Agreement:
    """Where the page's figures are a match's, the repeat first plays one against its baseline."""
    store, run = Store(project.results), original.run
    records = original.hosts | {run.id: original.records}
    records[repeat.id] = read_run_records(store, repeat)
    alone = agreement(run, repeat, records, Matches())
    due = list(_due_matches(original, repeat, records, store))
    if not due or not any(row.comparison for row in alone.rows):
        return alone
    with locks.hold(project.results, observer.waiting), executor.hold(observer):
        played = play_all(due, lambda m, _: store.add_match(m), project, executor, observer)
    return agreement(run, repeat, records, Matches([*original.matches, *played]))


def _due_matches(
    original: Original, repeat: Run, records: dict[str, list[Record]], store: Store
) -> Iterator[DueMatch]:
    entries, published = Entries(lambda run: records[run.id]), Matches(original.matches)
    theirs = (e for e in entries.of([original.run]) if match_to_repeat(e, records, published))
    wanted = {(entry.cohort.title, entry.impl) for entry in theirs}
    cohorts: dict[CohortKey, list[EntryJob]] = {}
    for entry in entries.of([repeat]):
        if entry.contends and (entry.cohort.title, entry.impl) in wanted:
            job = contender_job(entry, "current", original.bundle, store)
            job = replace(job, is_pinned=True)
            cohorts.setdefault(entry.cohort, []).append((entry, job))
    due = (due_match(each, "the page's figures are from a match") for each in cohorts.values())
    return (match for match in due if match.baseline)
