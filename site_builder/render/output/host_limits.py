"""Warnings about a site that GitHub Pages would refuse."""

from collections.abc import Iterator
from pathlib import Path

from site_builder.errors import Diagnostic
from site_builder.report.numbers import size

FILE_BYTES = 100 * 2**20
SITE_BYTES = 10**9


def size_warnings(folder: Path, sizes: dict[str, int]) -> Iterator[Diagnostic]:
    for name in (name for name in sizes if sizes[name] > FILE_BYTES):
        message = f"It is {size(sizes[name])}, and GitHub refuses a file over 100 MiB."
        remedy = "Have its cell write less, or publish on a host that takes it."
        yield Diagnostic(f"{folder.name}/{name}", message, remedy, error=False)
    if (total := sum(sizes.values())) > SITE_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        message = (
            f"The site is {size(total)}, and GitHub Pages takes at most 1 GB. "
            f"Its largest file is {largest}, at {size(sizes[largest])}."
        )
        remedy = "Lower `published-runs`, or run `site-builder prune --older-than 30`."
        yield Diagnostic(folder.name, message, remedy, error=False)
