"""A build's own files: its sources, and the headers that they include."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ..caller import PathName, locate
from ..errors import UsageError

DEVICE_SUFFIX = ".cu"
SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c", DEVICE_SUFFIX)

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\r\n]+)"|<([^>\r\n]+)>)', re.MULTILINE)


def relative(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def file_digest(path: Path) -> str | None:
    """None when the file cannot be read."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def find_sources(root: Path, names: Iterable[PathName]) -> tuple[Path, ...]:
    """The files to compile. A folder stands for the sources directly in it."""
    found = tuple(dict.fromkeys(path for name in names for path in _expand(root, name)))
    if not found:
        raise UsageError("load_native got no sources. Name at least one C++ or CUDA file.")
    objects: dict[tuple[str, bool], Path] = {}
    for path in found:
        twin = objects.setdefault((path.stem, path.suffix == DEVICE_SUFFIX), path)
        if twin != path:
            raise UsageError(
                f"{relative(twin, root)} and {relative(path, root)} would compile to the same "
                "object file. Rename one of them."
            )
    return found


def _expand(root: Path, name: PathName) -> list[Path]:
    path = locate(root, name)
    kinds = ", ".join(SOURCE_SUFFIXES)
    if path.is_dir():
        inside = sorted(p for p in path.glob("[!.]*") if p.suffix in SOURCE_SUFFIXES)
        if not inside:
            raise UsageError(f"The folder {name} holds no source ({kinds}). Name the files.")
        return inside
    if not path.is_file():
        raise UsageError(
            f"The source {name} does not exist. Paths start at the folder of the script that "
            "calls load_native. Under site-builder, write the path as a string literal or list "
            "it in `inputs`."
        )
    if path.suffix not in SOURCE_SUFFIXES:
        raise UsageError(
            f"{name} is not a source to compile ({kinds}). Leave headers out: they are found "
            "through #include."
        )
    return [path]


def with_headers(sources: Sequence[Path], include_dirs: Sequence[Path]) -> list[Path]:
    """The sources, then every header that they name, directly or not, outside the system's."""
    files = list(sources)
    for file in files:
        for header in _included(file, include_dirs):
            if header not in files:
                files.append(header)
    return files


def _included(file: Path, include_dirs: Sequence[Path]) -> Iterator[Path]:
    for quoted, angled in _INCLUDE.findall(file.read_bytes().removeprefix(b"\xef\xbb\xbf")):
        folders = [file.parent, *include_dirs] if quoted else include_dirs
        candidates = (locate(folder, os.fsdecode(quoted or angled)) for folder in folders)
        if header := next((path for path in candidates if path.is_file()), None):
            yield header
