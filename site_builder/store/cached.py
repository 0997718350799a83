"""Two stores that a project has in the cache, where nothing is published or committed."""

from site_builder.settings import Project
from site_builder.store.runs import Store
from site_builder.support.digests import digest_value, hex_of


def revision_store(project: Project) -> Store:
    """The runs and matches of `diff` and `bisect`. An old commit's would garble the history."""
    return Store(project.cache / "revisions" / _name(project))


def package_store(project: Project) -> Store:
    """It has inputs alone: the private files of local packages, for a previous version's match."""
    return Store(project.cache / "own-runs/packages" / _name(project))


def _name(project: Project) -> str:
    return hex_of(digest_value(ascii(str(project.root))))[:32]
