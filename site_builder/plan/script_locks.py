"""The versions that `uv lock --script page.py` chose, which it writes to `page.py.lock`."""

from typing import Any
from urllib.parse import unquote

import msgspec

from site_builder.errors import SourceError
from site_builder.model.page import Cell
from site_builder.model.requirements import name_of
from site_builder.support.toml_tables import parse_toml

LOCK_SUFFIX = ".lock"


class _Requested(msgspec.Struct):
    name: str
    specifier: str = ""
    extras: frozenset[str] = frozenset()
    git: str = ""


class _Manifest(msgspec.Struct):
    requirements: list[_Requested] = []


class _Locked(msgspec.Struct, rename="kebab"):
    name: str
    source: dict[str, Any]
    version: str = ""
    resolution_markers: list[str] = []


class _Lock(msgspec.Struct):
    version: int
    manifest: _Manifest = msgspec.field(default_factory=_Manifest)
    package: list[_Locked] = []


def locked_requirements(text: str, cell: Cell) -> list[str]:
    """One for each package from an index or from git. Raises if the header has moved on."""
    shown = cell.script + LOCK_SUFFIX
    remedy = f"Run `uv lock --script {cell.script}`, or delete it."
    try:
        lock = msgspec.convert(parse_toml(text, shown), _Lock)
    except msgspec.ValidationError as error:
        raise SourceError(shown, f"It is not a lock file of uv: {error}.", remedy) from None
    if changed := _changed(lock, cell):
        message = f"It is stale: the script's header has changed what it asks of {changed}."
        raise SourceError(shown, message, remedy)
    return [requirement for package in lock.package if (requirement := _requirement(package))]


def _changed(lock: _Lock, cell: Cell) -> str:
    """The name of a dependency that is not as it was locked."""
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

    sources = {name_of(name): given for name, given in cell.header.uv.get("sources", {}).items()}
    direct = {name for name, given in sources.items() if "index" not in given}
    asked, locked = set(), set()
    for each in (Requirement(text.strip()) for text in cell.header.dependencies):
        name, extras = name_of(each.name), frozenset(map(name_of, each.extras))
        asked.add((name, SpecifierSet() if name in direct else each.specifier, extras))
    for one in lock.manifest.requirements:
        locked.add(
            (one.name, SpecifierSet("" if one.name in direct else one.specifier), one.extras)
        )
        source = sources.get(one.name)
        if isinstance(source, dict) and "git" in source:
            places = (str(source.get(key, "")) for key in ("git", "rev", "tag", "branch"))
            if not all(place in unquote(one.git) for place in places):
                return one.name
    return min((name for name, _, _ in asked ^ locked), default="")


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
    return f"{package.name}=={package.version}{condition}" if "registry" in package.source else ""
