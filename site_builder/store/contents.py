"""The files of a job or a run, which are known by their digests."""

import contextlib
import shutil
from pathlib import Path

from site_builder.errors import SourceError
from site_builder.model.job import Content, File
from site_builder.support.digests import digest_file


def describe_file(path: Path) -> File:
    return File(digest_file(path), path.stat().st_size)


def write_content(target: Path, content: Content, digest: str) -> None:
    """Write a job's file, making sure that a large one is still what was hashed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        target.write_bytes(content)
        return
    with contextlib.suppress(FileNotFoundError):
        shutil.copyfile(content, target)
        if digest_file(target) == digest:
            return
    raise SourceError(content.name, "It changed during the build.", "Build again.")
