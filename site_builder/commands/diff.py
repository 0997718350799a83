"""Playing one revision against another, or against the working tree."""

import contextlib
from pathlib import Path

from msgspec.structs import replace

from site_builder.analysis.findings import Gate
from site_builder.commands.build import BuildOptions
from site_builder.commands.build.publish import publish_site
from site_builder.commands.revisions.bench import Bench
from site_builder.commands.revisions.git import Repository
from site_builder.errors import UsageError
from site_builder.execute.observer import Observer
from site_builder.plan.choose import choose_pages
from site_builder.settings import Project, check_folders
from site_builder.support import locks


def diff(
    project: Project,
    revisions: str,
    options: BuildOptions,
    observer: Observer,
    *,
    current_cells: bool,
    output: Path | None,
    strict: bool,
) -> tuple[Gate, bool]:
    """The verdicts, and whether any job differs. The pages that differ are written to `output`."""
    if output == project.output and project.results.is_dir():
        shown = project.relative(project.output)
        raise UsageError(f"{shown}: These pages would replace the site. Give -o another folder.")
    if output:
        check_folders(replace(project, output=output))
    repository = Repository(project.root)
    start, end = repository.range(revisions)
    with contextlib.ExitStack() as held:
        bench = Bench(project, repository, options, observer, held, current_cells)
        old, new = bench.at(start), bench.at(end) if end else bench.working_tree()
        pages = choose_pages(project, list((old.pages | new.pages).values()), options.pages)
        bench.refuse_hidden_changes((start, end), new, {page.slug for page in pages})
        for page in pages:
            for problem in old.errors(page.slug):
                message = f"In {old.name} this page has an error, so it is not compared: "
                observer.problem(
                    replace(problem, message=message + problem.message, remedy="", error=False)
                )
        pairing, gate = bench.compare(old, new, {page.slug for page in pages}, strict=strict)
        if output:
            with locks.hold(output, observer.waiting):
                public = {page.slug for page in pages if not bench.is_private(page.path)}
                publish_site(new.state, pairing.site().only(public), output)
    return gate, pairing.differs
