"""Writing the site, unless it is already as it should be."""

import itertools
import time
from pathlib import Path

from msgspec.structs import replace

from site_builder.commands.build.project_state import ProjectState
from site_builder.execute.environments import names_in_use
from site_builder.execute.interface import Observer
from site_builder.model.site import Site, Written
from site_builder.render.output.cache import RenderCache
from site_builder.store.index import files_in, stamp
from site_builder.support.files import bundled, changed_at


def publish_site(
    state: ProjectState, site: Site, output: Path | None = None
) -> tuple[Written, bool]:
    """What the site holds, and whether any of it had to be written."""
    project = replace(state.project, output=output or state.project.output)
    store, index = state.store, state.index

    def stamp_linked_files(written: Written) -> str:
        # To the stamp, a file that git ignores is as good as gone.
        public = itertools.filterfalse(state.is_ignored, written.sources)
        return stamp(f"{project.root}/{name}" for name in public)

    read = [*files_in(bundled("templates")), *files_in(project.templates)]
    read += files_in(store.root / "inputs")
    inputs = [index.builder, project.settings, site.inputs, store.match_stamp(), stamp(read)]
    with RenderCache(project.output, project.cache) as cache:
        written = kept = cache.reuse("site", Written, inputs, stamp_linked_files)
        if written is None:
            from site_builder.render.site import write_site

            environments, began = sorted(names_in_use(site)), time.time_ns()
            written = replace(write_site(project, site, store, cache), environments=environments)
            found = stamp_linked_files(written)
            # A file that was edited or deleted meanwhile may have been copied as it was before.
            paths = (project.root / name for name in written.sources)
            changes = (changed_at(path) or changed_at(path.parent) for path in paths)
            if not any(began < moment <= time.time_ns() for moment in changes):
                cache.record("site", written, inputs, lambda _: found)
    index.environments = written.environments
    return written, kept is None


def draw(state: ProjectState, observer: Observer) -> None:
    """In the course of a build, so that pages can be read early."""
    publish_site(state, state.site())
    observer.written()
