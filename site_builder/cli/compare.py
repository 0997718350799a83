"""`site-builder compare`."""

import sys
from pathlib import Path

import click

from site_builder.cli.options import project_options
from site_builder.cli.say import say_problem, say_warning
from site_builder.errors import UsageError
from site_builder.model.run import Run
from site_builder.settings import Project
from site_builder.store import Store

_STATUS = {"passed": 0, "nothing compared": 0, "failed": 1, "outdated": 2}


@click.command("compare")
@click.argument("base", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "json"]),
    default="table",
    show_default=True,
    help="How to print the comparison.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--strict", is_flag=True, help="Exit with 2 if no time could be compared.")
@project_options
def command(project: Project, base: str | None, form: str, as_json: bool, strict: bool) -> None:
    """Compare the latest runs with the ones before them, or with those in the store BASE.

    Exits with 1 on a regression or a newly wrong result, and with 2 if the results are out of date.
    """
    from site_builder.analysis.gate import gate
    from site_builder.commands.build import BuildOptions, ProjectState, open_executor
    from site_builder.report import gate as report
    from site_builder.store.records import read_run_records

    theirs, base_runs = (Store(project.results), None) if base is None else _open_base(base)
    options = BuildOptions()
    with open_executor(project, options) as executor:
        survey = ProjectState(project, options, executor)
        site = survey.site()
    for problem in survey.problems:
        say_problem(problem)
    if not site.runs and not any(page.broken for page in site.pages):
        place = project.relative(project.results)
        raise UsageError(f"{place}: There are no runs to compare. Run `site-builder build` first.")
    stores = {run.id: survey.store for run in site.runs}
    found = gate(site, lambda run: read_run_records(stores.get(run.id, theirs), run), base_runs)
    show = {"table": report.gate_text, "markdown": report.gate_markdown, "json": report.gate_json}
    click.echo(show["json" if as_json else form](found))
    if found.outcome == "nothing compared":
        say_warning("No time was compared, so no regression could have been found.")
    sys.exit(2 if strict and found.outcome == "nothing compared" else _STATUS[found.outcome])


def _open_base(base: str) -> tuple[Store, list[Run]]:
    """A store, or a project that has one in `results`."""
    for folder in (Path(base), Path(base, "results")) if base else ():
        store = Store(folder)
        runs, problems = store.load()
        for problem in problems:
            say_problem(problem)
        if runs:
            return store, runs
    raise UsageError(
        f"{base or 'BASE'}: There are no runs here to compare with. Name a results folder. To make "
        "one from a published site or a file, run `site-builder import PATH --results FOLDER`."
    )
