"""A cell's lock: `page.py.lock`, as `uv lock --script` writes it, or a notebook's, as juv does."""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from site_builder.errors import SourceError
from site_builder.model.page import Cell
from site_builder.model.requirements import map_strings
from site_builder.pages.header import find_header
from site_builder.support.digests import digest_file
from site_builder.support.masking import home_masker
from site_builder.support.toml_tables import parse_toml
from site_builder.support.uv import python_request, uv_program, uv_variables

LOCK_SUFFIX = ".lock"
_COPY = ".locked-cell.py"


class _Archive(msgspec.Struct):
    hash: str = ""


class _Locked(msgspec.Struct, rename="kebab"):
    name: str
    source: dict[str, Any]
    version: str = ""
    resolution_markers: list[str] = []
    sdist: _Archive | None = None
    wheels: list[_Archive] = []


class _Lock(msgspec.Struct):
    version: int
    package: list[_Locked] = []


def locked_requirements(text: str, cell: Cell, root: Path) -> dict[str, tuple[str, ...]]:
    """One for each package that is not local, with the hashes of its files.

    Raises unless uv says that the lock still holds.
    """
    shown = cell.script if cell.lock else cell.script + LOCK_SUFFIX
    command = "juv lock" if cell.lock else "uv lock --script"
    remedy = f"Run `{command} {cell.script}`, or delete the lock."
    try:
        lock = msgspec.convert(parse_toml(text, shown), _Lock)
    except msgspec.ValidationError as error:
        raise SourceError(shown, f"It is not a lock file of uv: {error}.", remedy) from None
    if objection := _objection(text, lock, cell, root):
        subject = "Its lock is" if cell.lock else "It is"
        raise SourceError(shown, f"{subject} stale, or uv cannot check it: {objection}.", remedy)
    found = {}
    for package in lock.package:
        hashes = tuple(each.hash for each in (package.sdist, *package.wheels) if each)
        if requirement := _requirement(package):
            found[requirement] = hashes if all(hashes) else ()
        # A local archive is installed from a copy, which uv does not hold to the lock.
        archive = root / cell.base / str(package.source.get("path", ""))
        if any(hashes) and archive.is_file() and digest_file(archive) not in hashes:
            raise SourceError(shown, f"It has another hash for {archive.name}.", remedy)
    return found


def _objection(text: str, lock: _Lock, cell: Cell, root: Path) -> str:
    """What `uv lock --check` says against a copy of the header, since it reads only scripts."""
    lines = cell.code.split("\n")
    header = "".join(f"{lines[number]}\n" for number in find_header(lines, cell.script) or ())
    if not cell.header.requires_python:
        # uv then wrote down the Python that it happened to have.
        ours = ".".join(platform.python_version_tuple()[:2])
        text = re.sub(r"(?m)^requires-python = .*", f'requires-python = ">={ours}"', text)
    with tempfile.TemporaryDirectory() as name:
        scratch, base = Path(name).resolve(), Path(os.path.normpath(root / cell.base))
        script = _mirror(base, _folder_of_all(lock, cell, root, base), scratch) / _COPY
        script.write_text(header, "utf-8")
        script.with_name(_COPY + LOCK_SUFFIX).write_text(text, "utf-8")
        python = f"--python={python_request(cell.header.requires_python)}"
        done = subprocess.run(
            [uv_program(), "--color=never", "lock", "--check", python, "--script", script],
            cwd=script.parent,
            env=uv_variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
        )
    if not done.returncode:
        return ""
    said = home_masker(root).mask(done.stderr.replace(str(scratch), ""))
    said = re.sub(r"(?m)^(?:warning|hint|Resolved|Using)\b.*|error:.*`--check`.*|\w+: ", "", said)
    return " ".join(said.split()).rstrip(".")[:600] or "it no longer fits the header"


def _folder_of_all(lock: _Lock, cell: Cell, root: Path, base: Path) -> Path:
    """The one that holds the project, and whatever a relative path of the cell's leads to."""
    places = [str(root), str(base)]

    def note(text: str) -> str:
        places.extend([os.path.normpath(base / text)] if text.startswith("..") else [])
        return text

    map_strings([cell.header.uv, [package.source for package in lock.package]], note)
    return Path(os.path.commonpath(places))


def _mirror(folder: Path, top: Path, scratch: Path) -> Path:
    """A place in `scratch` from which relative paths lead where they do from `folder`."""
    for each in (path for path in (folder, *folder.parents) if path.is_relative_to(top)):
        copy = scratch / each.relative_to(each.anchor)
        copy.mkdir(parents=True, exist_ok=True)
        for entry in each.iterdir():
            if not folder.is_relative_to(entry) and not entry.name.startswith(_COPY):
                (copy / entry.name).symlink_to(entry)
    return scratch / folder.relative_to(folder.anchor)


def _requirement(package: _Locked) -> str:
    """A local package counts by its files instead."""
    markers = " or ".join(f"({marker})" for marker in package.resolution_markers)
    condition = f" ; {markers}" if markers else ""
    if address := str(package.source.get("git", "")):
        repository, _, commit = address.partition("#")
        repository, _, query = repository.partition("?")
        folders = "".join(
            f"#{part}" for part in query.split("&") if part.startswith("subdirectory=")
        )
        return f"{package.name} @ git+{repository}@{commit}{unquote(folders)}{condition}"
    if address := str(package.source.get("url", "")):
        folder = package.source.get("subdirectory")
        return f"{package.name} @ {address}{f'#subdirectory={folder}' if folder else ''}{condition}"
    return f"{package.name}=={package.version}{condition}" if "registry" in package.source else ""
