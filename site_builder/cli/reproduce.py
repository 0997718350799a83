"""`site-builder reproduce`."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from site_builder.cli.options import project_options_without_output, run_options, via_option
from site_builder.cli.progress import Progress
from site_builder.cli.say import say, say_error, say_warning, typed
from site_builder.commands.build import BuildOptions, open_executor
from site_builder.errors import UsageError
from site_builder.execute.interface import Executor
from site_builder.model.job import HARNESS, Job, LocalSource, RunOptions
from site_builder.model.record import Record
from site_builder.model.requirements import DIRECT_PATH, LOCAL, map_strings, pinned
from site_builder.model.run import Run
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.records import read_run_records
from site_builder.support.text import count

if TYPE_CHECKING:
    from site_builder.commands.reproduce import Original

_OTHER_VERSIONS = (
    "If a version is gone, --override NAME==VERSION or --torch-backend resolves the packages anew."
)


@click.command("reproduce")
@click.argument("page")
@click.option("--yes", is_flag=True, help="Run without asking.")
@click.option("--no-match", is_flag=True, help="Leave out the match, and compare single runs.")
@run_options
@via_option
@project_options_without_output
def command(
    project: Project, page: str, yes: bool, no_match: bool, run: RunOptions, via: tuple[str, ...]
) -> None:
    """Repeat a published page's run, from its URL or path, and compare the results.

    This runs the publisher's code with your rights: read what it shows before you say yes.
    """
    from site_builder.commands.reproduce import choose_runs, fetch, run_again

    if any(map(DIRECT_PATH.fullmatch, run.overrides)):
        raise UsageError("--override: A reproduction takes no local package. Name a version.")
    with (
        tempfile.TemporaryDirectory(prefix="site-builder-") as folder,
        Progress(project, name_machines=bool(via), match_follows=not no_match) as progress,
        # The settings here may be the publisher's, so their `via` is never used.
        open_executor(project, BuildOptions(via=tuple(filter(None, via))), progress) as executor,
    ):
        originals = []
        for number, machine in enumerate(executor.machines):
            site, runs = choose_runs(page, machine)
            for found in runs:
                files = Path(folder, "_" * number + found.id)
                originals.append(fetch(site, found, run, machine, files, no_match=no_match))
        for original in originals:
            _show(original)
        if not yes:
            _ask()
        progress.planned(len(originals))
        repeats = [(each, run_again(project, executor, progress, each)) for each in originals]
        well = [_report(project, executor, progress, *pair) for pair in repeats]
    if any(original.records for original in originals):
        say(f"Send {typed(project.results)}/ to the publisher, who can `site-builder import` it.")
    sys.exit(0 if all(well) else 1)


def _show(original: "Original") -> None:
    run, bundle = original.run, original.bundle
    job = bundle.job
    facts = {
        "Run": f"{run.id} of {run.key}, on {run.place}",
        "Inputs": ", ".join(job.shown_files()),
        "Local code": ", ".join(_with_size(job, source) for source in job.local_sources),
        "Artifacts of": ", ".join(f"{need.page}:{need.cell}" for need in job.needs),
        "Asks for": ", ".join([*job.dependencies, *job.options.overrides]),
        "Versions": _versions(original),
        "uv settings": _uv_settings(job.uv),
        "Variables": ", ".join(job.settings.env),
        "Files": f"{original.folder} (every digest is verified)",
    }
    say(f"── {job.script} ".ljust(80, "─"))
    say(bundle.code.rstrip())
    say("─" * 80)
    for name, value in facts.items():
        if value:
            say(f"{name:13}{value}")
    say("")


def _with_size(job: Job, source: LocalSource) -> str:
    paths = map(source.place, source.files)
    own = [path for path in paths if source.name == HARNESS or not job.is_in_harness(path)]
    return f"{source.name or source.path} ({count(len(own), 'file')})"


def _versions(original: "Original") -> str:
    if original.bundle.job.options.system_env:
        return "those of the Python on PATH"
    exact = ", ".join(pinned(name, pin) for name, pin in original.bundle.pins.items())
    return exact or ("resolved anew" if original.run.packages else "")


def _uv_settings(settings: dict[str, object]) -> str:
    """A stranger's index matters as much as a stranger's script."""
    shown = map_strings(settings, lambda text: text.removeprefix(LOCAL))
    return ", ".join(f"{name} = {value}" for name, value in shown.items())


def _ask() -> None:
    say("This is the publisher's code. It will run with your rights, in no sandbox.")
    try:
        if click.confirm("Run it?"):
            return
    except click.Abort:
        say("")
    raise UsageError("Nothing was run. Answer yes, or pass --yes.")


def _report(
    project: Project, executor: Executor, progress: Progress, original: "Original", repeat: Run
) -> bool:
    from site_builder.commands.reproduce import judge
    from site_builder.report.reproduction import agreement_text

    store = Store(project.results)
    kept = typed(store.folder(repeat.id))
    if repeat.outcome in ("failed", "skipped"):
        say_error(f"{repeat.key}: It could not be reproduced. {repeat.reason}")
        logs = f"Its output and logs are in {kept}."
        say(logs if repeat.python else f"{_OTHER_VERSIONS} {logs}")
        return False
    found = judge(project, executor, progress, original, repeat)
    say(f"\n{agreement_text(found)}\n")
    if found.verdict in ("disagrees", "inconclusive") and not found.is_played:
        _show_warnings("Published", original.records)
        _show_warnings("Here", read_run_records(store, repeat))
    say(f"The run is in {kept}.")
    return repeat.outcome == "passed" and found.verdict != "disagrees"


def _show_warnings(side: str, records: list[Record]) -> None:
    """A disturbed measurement is the usual cause of a difference. One of each kind will do."""
    kinds = {warning.code: (r.wl.name, warning) for r in records for warning in r.warnings}
    for workload, warning in kinds.values():
        say_warning(f"{side}, on {workload}: {warning.message} {warning.remedy}")
