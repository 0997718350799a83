"""Playing one revision against another, or against the working tree."""

import contextlib
from pathlib import Path

from msgspec.structs import replace

from site_builder.analysis.findings import Gate
from site_builder.commands.build import BuildOptions
from site_builder.commands.build.publish import publish_site
from site_builder.commands.revisions.bench import Bench
from site_builder.commands.revisions.git import Repository
from site_builder.execute.interface import Observer
from site_builder.plan.jobs import choose_pages
from site_builder.settings import Project, with_output
from site_builder.support import locks


def diff(
    project: Project, revisions: str, options: BuildOptions, output: Path | None, observer: Observer
) -> tuple[Gate, bool]:
    """The verdicts, and whether any job differs. The pages that differ are written to `output`."""
    with_output(project, output)
    repository = Repository(project.root)
    start, end = repository.range(revisions)
    with contextlib.ExitStack() as held:
        if output:
            # Before the machine, as in a build, or each could wait for the other.
            held.enter_context(locks.hold(output, observer.waiting))
        bench = Bench(project, repository, options, observer, held)
        old, new = bench.at(start), bench.at(end) if end else bench.working_tree()
        pages = choose_pages(project, list((old.pages | new.pages).values()), options.pages)
        slugs = {page.slug for page in pages}
        bench.refuse_hidden_changes((start, end), new, slugs)
        for page in pages:
            for problem in old.errors(page.slug):
                message = f"In {old.name} this page has an error, so it is not compared: "
                observer.problem(
                    replace(problem, message=message + problem.message, remedy="", error=False)
                )
        pairing, gate = bench.compare(old, new, slugs)
        if output:
            public = {page.slug for page in pages if not bench.is_private(page.path)}
            publish_site(new.state, pairing.site().only(public), output)
    return gate, pairing.differs
