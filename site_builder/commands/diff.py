"""Playing one revision against another, or against the working tree."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from site_builder.analysis.findings import Gate
from site_builder.commands.build import BuildOptions
from site_builder.commands.build.publish import publish_site
from site_builder.commands.revisions.bench import open_bench
from site_builder.commands.revisions.git import Repository
from site_builder.commands.revisions.pairing import Pairing
from site_builder.errors import Diagnostic, UsageError
from site_builder.execute.observer import Observer
from site_builder.plan.choose import choose_pages
from site_builder.settings import Project, check_folders
from site_builder.support import locks


class Diff(NamedTuple):
    gate: Gate
    differs: bool


def diff(
    project: Project,
    revisions: str,
    options: BuildOptions,
    observer: Observer,
    *,
    current_cells: bool,
    output: Path | None,
) -> Diff:
    """The pages that differ are written to `output`, if there is one."""
    if output == project.output and project.results.is_dir():
        shown = project.relative(project.output)
        raise UsageError(f"{shown}: These pages would replace the site. Give -o another folder.")
    if output:
        check_folders(replace(project, output=output))
    repository = Repository(project.root)
    start, end = repository.range(revisions)
    with open_bench(project, repository, options, observer, current_cells=current_cells) as bench:
        old, new = bench.at(start), bench.at(end) if end else bench.working_tree()
        pages = choose_pages(project, list((old.pages | new.pages).values()), options.pages)
        for page in pages:
            for problem in old.errors(page.slug):
                observer.problem(_in_old_side(problem, old.name))
        pairing, gate = bench.compare(old, new, {page.slug for page in pages})
        if output:
            _write_pages(pairing, output, observer)
    return Diff(gate, pairing.differs)


def _in_old_side(problem: Diagnostic, name: str) -> Diagnostic:
    message = f"In {name} this page has an error, so it is not compared: {problem.message}"
    return replace(problem, message=message, remedy="", error=False)


def _write_pages(pairing: Pairing, output: Path, observer: Observer) -> None:
    state = pairing.new.state
    with locks.hold(output, observer.waiting):
        publish_site(
            replace(state.project, output=output), pairing.site(), state.store, state.index
        )
