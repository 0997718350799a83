"""The pages that a command names."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from site_builder.errors import UsageError, suggest
from site_builder.model.page import SOURCE_SUFFIXES, Page
from site_builder.settings import Project


def choose_pages(project: Project, pages: Sequence[Page], names: Sequence[str]) -> list[Page]:
    """A name is a page or a folder: a path, or a place under `cells/`, with or without suffix."""
    if not names:
        return list(pages)
    chosen: set[str] = set()
    for name in names:
        slugs = spellings(project, name)
        found = {page.slug for page in pages if any(_covers(slug, page) for slug in slugs)}
        if not found:
            if any(os.path.isfile(project.cells / f"{slug}.py") for slug in slugs):  # noqa: PTH113
                raise UsageError(
                    f"{name}: This script is not a page. A page has a header, from `# /// script` "
                    "to `# ///`, and no part of its path starts with `_` or `.`. Git must not "
                    "ignore it, if it is to be compared with a revision."
                )
            remedy = suggest(slugs[-1], [page.slug for page in pages]) if pages else "Add a page."
            raise UsageError(f"{name}: No page has this name. {remedy}")
        chosen |= found
    return [page for page in pages if page.slug in chosen]


def _covers(slug: str, page: Page) -> bool:
    return slug in (".", page.slug) or page.slug.startswith(f"{slug}/")


def spellings(project: Project, name: str) -> list[str]:
    """The slugs that a name on the command line may mean."""
    path = Path(os.path.abspath(name))  # noqa: PTH100 (a page may be a link)
    places = [os.path.normpath(name)]
    for spelling in (path.parent.resolve() / path.name, path):
        for folder in (project.cells, project.output):
            if spelling.is_relative_to(folder):
                places.append(spelling.relative_to(folder).as_posix())
    stems = [p.rpartition(".")[0] if p.endswith((*SOURCE_SUFFIXES, ".html")) else p for p in places]
    return [unicodedata.normalize("NFC", stem) for stem in stems]
