"""Adding results from elsewhere to the store."""

from collections.abc import Callable, Iterator, Sequence

from site_builder.errors import Diagnostic
from site_builder.formats.importers.dispatch import Credit, Importer
from site_builder.formats.importers.intake import ImportTally
from site_builder.settings import Project
from site_builder.support import locks


def import_all(
    project: Project,
    addresses: Sequence[str],
    credit: Credit,
    waiting: Callable[[], object] = lambda: None,
) -> Iterator[ImportTally | Diagnostic]:
    """What each source brought, or why it was refused. One refusal does not stop the others."""
    with locks.hold(project.results, waiting):
        importer = Importer(project, credit)
        for address in addresses:
            yield from importer.take_address(address)
        yield from importer.take_manifests()
