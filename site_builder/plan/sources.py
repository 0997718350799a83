"""A cell's dependencies, with each local one turned into files that travel with the job."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec

from site_builder import limits
from site_builder.errors import SourceError, suggest
from site_builder.model.job import HARNESS, LocalSource
from site_builder.model.page import Cell
from site_builder.model.requirements import DIRECT_PATH, LOCAL, map_indexes, merge_settings, name_of
from site_builder.plan.inputs import InputFinder, cell_error, joined
from site_builder.plan.project_files import ProjectFiles
from site_builder.plan.script_locks import LOCK_SUFFIX, locked_requirements
from site_builder.store.index import stamp
from site_builder.support.text import read_source
from site_builder.support.uv import resolution_variables

_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")


class DependencyLocaliser:
    """Rewrites one cell's header so that it names nothing outside the job."""

    def __init__(self, files: ProjectFiles, cell: Cell, inputs: InputFinder) -> None:
        self._files, self._cell, self._inputs = files, cell, inputs
        self._project = files.project
        self._base = joined(self._project.root, cell.base)
        self._local: dict[str, LocalSource] = {}
        self.hashes: dict[str, tuple[str, ...]] = {}
        """The job's, once `declared` has read the cell's lock."""
        self._wants_harness = inputs.imports_harness
        self._published = set(map(name_of, cell.header.settings.publish)) - {HARNESS}

    def declared(
        self, overrides: tuple[str, ...]
    ) -> tuple[tuple[str, ...], dict[str, Any], tuple[LocalSource, ...]]:
        """The job's `dependencies`, `uv` and `local_sources`."""
        header = self._cell.header
        # What replaces a package for one build may be a private fork.
        self._published -= set(map(name_of, overrides))
        is_overridden = bool(overrides)
        if not header.dependencies and not self._wants_harness:
            self._check_published()
            return (), {}, ()
        uv = self._merged_settings()
        given = {name_of(name): source for name, source in uv.pop("sources", {}).items()}
        dependencies = [self._without_path(item, given) for item in header.dependencies]
        replaced = [self._without_path(item, given) for item in uv.get("override-dependencies", ())]
        # An override may need other versions of anything, so a lock gives way to it.
        if overrides:
            replaced = self._with_local_overrides(replaced, overrides, given)
        else:
            replaced += self._apply_lock(uv, given)
        overrides = tuple(item for item in overrides if not DIRECT_PATH.fullmatch(item))
        if replaced:
            uv["override-dependencies"] = replaced
        names = {name_of(item) for item in (*dependencies, *replaced)}
        sources = {}
        for name in sorted(names & given.keys()):
            choices = self._choices(name, given[name], name in map(name_of, overrides))
            if choices:
                sources[name] = choices
        if self._needs_our_harness(dependencies, sources):
            harness = self._files.supplied_harness
            self._local[harness.path] = harness
            sources[HARNESS] = [{"path": LOCAL + harness.path}]
            if HARNESS not in names:
                dependencies.append(HARNESS)
        if sources:
            uv["sources"] = sources
        if not is_overridden:
            self._check_published()
        local = tuple(source for _, source in sorted(self._local.items()))
        return tuple(dependencies), uv, local

    def _check_published(self) -> None:
        known = {source.name for source in self._local.values() if source.name}
        for name in self._cell.header.settings.publish:
            if name_of(name) not in known | {HARNESS}:
                remedy = "Name a package that has a `path` in [tool.uv.sources]."
                message = f"`{name}` in `publish` is no path dependency."
                raise cell_error(self._cell, message, suggest(name, known, remedy))

    def _with_local_overrides(
        self, replaced: list[str], overrides: tuple[str, ...], given: dict[str, Any]
    ) -> list[str]:
        """Each becomes a path source, so that it counts by its files and travels with the job."""
        for local in filter(None, map(DIRECT_PATH.fullmatch, overrides)):
            name = name_of(local[1])
            given[name] = {"path": str(self._project.root / unquote(local[2]))}
            replaced = [*(item for item in replaced if name_of(item) != name), local[1]]
        return replaced

    def _apply_lock(self, uv: dict[str, Any], given: dict[str, Any]) -> list[str]:
        """Versions become constraints. Commits need overrides, which are returned."""
        locked = self._locked(given)
        self.hashes = {requirement: hashes for requirement, hashes in locked.items() if hashes}
        commits = [item for item in locked if " @ git+" in item]
        for item in commits:
            given.pop(name_of(item), None)
        if versions := [item for item in locked if " @ " not in item]:
            uv["constraint-dependencies"] = [*uv.get("constraint-dependencies", ()), *versions]
        return commits

    def _locked(self, given: dict[str, Any]) -> dict[str, tuple[str, ...]]:
        cell, files, root = self._cell, self._files, self._project.root
        shown, text = cell.script + LOCK_SUFFIX, cell.lock
        if not text and (root / shown).name in files.names((root / shown).parent):
            text = read_source(root / shown, shown, limits.LOCK_BYTES)
        if not text:
            return {}
        paths = (s["path"] for each in given.values() for s in _as_list(each) if "path" in s)
        places = (self._base / str(path) for path in paths)
        packages = stamp(p if p.is_file() else p / name for p in places for name in _METADATA)
        settings = [self._files.project_settings, resolution_variables()]
        return files.index.recall(
            ["lock", text, cell.header, settings, packages],
            dict[str, tuple[str, ...]],
            lambda: locked_requirements(text, cell, root),
        )

    def _needs_our_harness(self, dependencies: list[str], sources: dict[str, Any]) -> bool:
        """Its name must never be looked up in an index, where a stranger could own it."""
        asked = [item for item in dependencies if name_of(item) == HARNESS]
        local = any(source.name == HARNESS for source in self._local.values())
        if local or HARNESS in sources or any("@" in item for item in asked):
            return False
        return bool(asked) or self._wants_harness

    def _merged_settings(self) -> dict[str, Any]:
        root = self._project.root
        shared = map_indexes(self._files.project_settings, lambda url: self._index(root, url))
        own = map_indexes(self._cell.header.uv, lambda url: self._index(self._base, url))
        return merge_settings(own, shared)

    def _without_path(self, requirement: str, given: dict[str, Any]) -> str:
        """`name @ file:…` is a path source by another spelling."""
        match = DIRECT_PATH.fullmatch(requirement)
        if not match:
            return requirement
        given[name_of(requirement)] = {"path": unquote(match[2])}
        return match[1] + match[3]

    def _choices(self, name: str, given: Any, overridden: bool) -> list[dict[str, Any]]:
        choices = []
        for source in _as_list(given):
            fixed = source.keys() & {"path", "git", "url"}
            if (overridden and fixed) or (name == HARNESS and not fixed):
                continue
            if "path" not in source:
                choices.append(source)
                continue
            path = joined(self._base, str(source["path"]))
            is_ignored = name == HARNESS and self._project.ignores_harness_copy
            if _is_there(name, path) and not is_ignored:
                kept = {key: value for key, value in source.items() if key != "editable"}
                choices.append(kept | {"path": self._package(name, path)})
            elif name != HARNESS:
                message = f"`{source['path']}`, the source of {name}, does not exist."
                raise cell_error(self._cell, message, f"Write it from {self._cell.base}/.")
        return choices

    def _package(self, name: str, path: Path) -> str:
        shown = self._project.relative(path)
        if shown not in self._local:
            self._add(name, path)
            for other, other_path in self._path_dependencies(path):
                self._package(other, other_path)
        return LOCAL + shown

    def _path_dependencies(self, package: Path) -> Iterator[tuple[str, Path]]:
        """uv follows the sources in a path dependency's own pyproject.toml."""
        file = package / "pyproject.toml"
        try:
            document = msgspec.convert(self._files.document(file), Pyproject)
        except msgspec.ValidationError as error:
            shown = self._project.relative(file)
            raise SourceError(shown, f"Bad value: {error}.", "Correct it.") from None
        if HARNESS in map(name_of, document.project.dependencies):
            self._wants_harness = True
        for name, given in document.tool.uv.sources.items():
            for source in _as_list(given):
                if "path" not in source:
                    continue
                path = joined(package, str(source["path"]))
                if _is_there(name_of(name), path):
                    yield name_of(name), path

    def _index(self, base: Path, url: str) -> str:
        if ":" in url or url.startswith(("/", "~")):
            return url
        path = joined(base, url)
        if not path.exists():
            message = f"`{url}`, a package index, does not exist."
            raise cell_error(self._cell, message, f"Write it from {self._project.relative(base)}/.")
        self._add("", path)
        return LOCAL + self._project.relative(path)

    def _add(self, name: str, top: Path) -> None:
        found, files = self._files.package(top, with_ignored=not name), {}
        published = name in self._published
        shareable = {member for member in found if found[member][0] not in self._inputs.private}
        for member, (path, file) in found.items():
            listed = name == HARNESS or path in self._inputs.declared
            # A link must not publish what lies outside the package, or is hidden in it.
            public = member in shareable and (
                listed or (published and _target(path, top) in shareable)
            )
            files[member] = file if public else msgspec.structs.replace(file, private=True)
        shown = self._project.relative(top)
        self._local[shown] = LocalSource(name=name, path=shown, files=files, published=published)


def _is_there(name: str, path: Path) -> bool:
    """Deleting a copy of the harness may leave its folder, with bytecode or the user's tools."""
    if name == HARNESS and path.is_dir():
        return (path / "pyproject.toml").exists() or (path / "setup.py").exists()
    return path.exists()


def _target(path: Path, top: Path) -> str:
    """Where a package's file really lies, from the package's folder."""
    return os.path.relpath(path.resolve(), top.resolve())


def _as_list(sources: dict[str, Any] | list[dict[str, Any]]) -> list[dict[str, Any]]:
    """uv takes one source for a package, or several with markers."""
    return sources if isinstance(sources, list) else [sources]


class _Table(msgspec.Struct, frozen=True):
    name: str = ""
    requires: tuple[str, ...] = ()
    sources: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}


class _ProjectTable(_Table, frozen=True):
    dependencies: tuple[str, ...] = ()


class _Tools(msgspec.Struct, frozen=True):
    uv: _Table = _Table()
    poetry: _Table = _Table()


class Pyproject(msgspec.Struct, frozen=True, rename="kebab"):
    """What we read of a package's."""

    project: _ProjectTable = _ProjectTable()
    build_system: _Table | None = None
    tool: _Tools = _Tools()
