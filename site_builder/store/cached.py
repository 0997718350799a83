"""Two stores that a project has in the cache, where nothing is published or committed."""

from site_builder.settings import Project
from site_builder.store.runs import Store
from site_builder.support.digests import short_digest


def revision_store(project: Project) -> Store:
    """The runs and matches of `diff` and `bisect`. An old commit's would garble the history."""
    return Store(project.cache / "revisions" / short_digest(ascii(str(project.root)), 32))


def package_store(project: Project) -> Store:
    """It has only the tracked files of private packages, for a previous version's match."""
    return Store(project.cache / "own-runs/packages" / short_digest(ascii(str(project.root)), 32))
