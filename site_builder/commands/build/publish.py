"""Writing the site, unless it is already as it should be."""

import msgspec

from site_builder.execute.environments import names_in_use
from site_builder.model.site import Site, Written
from site_builder.settings import Project
from site_builder.store import Store
from site_builder.store.index import Index, files_in, stamp
from site_builder.support.digests import digest_value
from site_builder.support.files import bundled


class _Published(msgspec.Struct):
    made_from: str
    written: Written
    files: str


def publish_site(project: Project, site: Site, store: Store, index: Index) -> tuple[Written, bool]:
    """What the site holds, and whether any of it had to be written."""
    key, made_from = f"site {project.output!a}", _made_from(project, site, store)
    last = index.get(key, _Published)
    if last and last.made_from == made_from and last.files == _stamp_files(project, last.written):
        return last.written, False
    from site_builder.render.site import write_site

    index.environments = sorted(names_in_use(site))
    written = write_site(project, site, store)
    index.put(key, _Published(made_from, written, _stamp_files(project, written)))
    return written, True


def _made_from(project: Project, site: Site, store: Store) -> str:
    states = [
        (
            key,
            [([run.id for run in s.runs], s.outdated) for s in state.latest_runs],
            state.absence,
            state.reason,
            state.sources,
        )
        for key, state in site.states.items()
    ]
    templates = [*files_in(bundled("templates")), *files_in(project.templates)]
    others = stamp([*templates, store.root / "inputs"])
    runs = [run.id for run in site.runs]
    return digest_value(
        [
            project.settings,
            site.pages,
            site.imported_pages,
            site.repository,
            states,
            runs,
            others,
            _private(site),
        ]
    )


def _private(site: Site) -> list[str]:
    jobs = (run.job for run in site.runs if run.job)
    return sorted({f.digest for job in jobs for f in job.private_files().values()})


def _stamp_files(project: Project, written: Written) -> str:
    outputs = (f"{project.output}/{name}" for name in written.files)
    return stamp([*outputs, *(f"{project.root}/{name}" for name in written.sources)])
