"""The project: where its folders are, and what its `pyproject.toml` sets."""

import contextlib
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import platformdirs

from site_builder.errors import SourceError, UsageError
from site_builder.model.page import Page, Seconds
from site_builder.support.text import read_source
from site_builder.support.toml_tables import line_of, parse_toml, read_table

THRESHOLD = 0.02
"""The least difference that counts, unless the project sets another."""
Percent = Annotated[float, msgspec.Meta(ge=0, le=1000)]


class Settings(msgspec.Struct, frozen=True, rename="kebab"):
    title: str = "Kernel benchmarks"
    cells: str = "cells"
    results: str = "results"
    output: str = "output"
    timeout: Seconds = 1800
    published_runs: Annotated[int, msgspec.Meta(ge=1)] = 5
    """Recent runs of each cell, on each machine, whose raw files are published."""
    keep_runs: tuple[str, ...] = ()
    """Ids of runs that `prune` never removes."""
    repository: str = ""
    """The web address for source links, where git's `origin` does not give it."""
    run_bare_fences: bool = False
    via: tuple[str, ...] = ()
    """Commands that reach the machines on which to measure."""
    ray_claim: Literal["node", "gpu"] = "node"
    threshold: Percent = 100 * THRESHOLD


class Project(msgspec.Struct, frozen=True, kw_only=True):
    """Every path is absolute."""

    root: Path
    cells: Path
    results: Path
    output: Path
    cache: Path
    settings: Settings = Settings()
    only_page: Page | None = None
    """It stands in for the cells folder."""
    ignores_harness_copy: bool = False
    """Its cells get the builder's harness, although they name a copy."""

    @property
    def templates(self) -> Path:
        return self.root / "templates"

    @property
    def threshold(self) -> float:
        """As a fraction."""
        return self.settings.threshold / 100

    def relative(self, path: Path) -> str:
        """A path as users see it and jobs hold it."""
        text, root = str(path), f"{self.root}/"
        return text[len(root) :] if text.startswith(root) else os.path.relpath(path, self.root)


def cache_folder() -> Path:
    chosen = os.environ.get("SITE_BUILDER_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("site-builder")).expanduser().resolve()


def load_project(
    cells: Path | None = None, results: Path | None = None, output: Path | None = None
) -> Project:
    """Find the project from the working directory and the three folder options."""
    here = Path.cwd()
    root = _find_root(here, cells.resolve()) if cells else here
    settings = read_settings(root / "pyproject.toml")
    project = Project(
        root=root,
        cells=cells.resolve() if cells else Path(os.path.normpath(root / settings.cells)),
        results=(results or root / settings.results).resolve(),
        output=(output or root / settings.output).resolve(),
        cache=cache_folder(),
        settings=settings,
    )
    _check_folders(project)
    return project


def project_around(project: Project) -> Project:
    """The nearest that holds a site, from this one's root up to the top of its repository."""
    for folder in (project.root, *project.root.parents):
        file = folder / "pyproject.toml"
        has_settings = file.is_file() and b"tool.site-builder" in file.read_bytes()
        if has_settings or (folder / "cells").is_dir() or (folder / "results/runs").is_dir():
            with contextlib.chdir(folder):
                return load_project()
        if (folder / ".git").exists():
            break
    return project


def _find_root(here: Path, cells: Path) -> Path:
    """The nearest folder above `cells` that looks like a project, looking no higher than here."""
    for folder in cells.parents:
        if not folder.is_relative_to(here):
            break
        if (folder / "pyproject.toml").exists() or (folder / ".git").exists():
            return folder
    return cells.parent


def read_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    shown = os.path.relpath(path)
    try:
        text = read_source(path, shown)
        table = tool_table(parse_toml(text, shown), text, shown)
        return read_table(table, Settings, text, shown)
    except SourceError as error:
        raise UsageError(str(error)) from None


def tool_table(document: dict[str, Any], text: str, shown: str, first_line: int = 1) -> object:
    """A document's `[tool.site-builder]`. A near miss would be ignored in silence, so it fails."""
    tools = document.get("tool", {})
    if not isinstance(tools, dict):
        line = line_of("tool", text, first_line)
        raise SourceError(shown, "`tool` is not a table.", "Write `[tool.site-builder]`.", line)
    for name in tools:
        if name != "site-builder" and "".join(filter(str.isalpha, name.lower())) == "sitebuilder":
            remedy = "Did you mean `[tool.site-builder]`?"
            line = line_of(f"tool.{name}", text, first_line)
            raise SourceError(shown, f"Unknown table `[tool.{name}]`.", remedy, line)
    return tools.get("site-builder", {})


def with_output(project: Project, output: Path | None) -> Project:
    """For a command whose pages are not the site."""
    if output is None:
        return project
    # The results of a lone script are in the cache, so the project around it shows by its cells.
    is_site = (project.cells if project.only_page else project.results).is_dir()
    if is_site and output == (project.root / project.settings.output).resolve():
        shown = project.relative(output)
        raise UsageError(f"{shown}: These pages would replace the site. Give -o another folder.")
    project = msgspec.structs.replace(project, output=output)
    _check_folders(project)
    return project


def _check_folders(project: Project) -> None:
    if not project.cells.is_relative_to(project.root):
        raise UsageError(
            f"pyproject.toml: `cells` points outside the project, at {project.cells}. "
            "Name a folder inside it, or pass --cells."
        )
    folders = {
        "cells": project.cells.resolve(),
        "templates": project.templates,
        "results": project.results,
        "output": project.output,
    }
    for name in ("results", "output"):
        folder = folders[name]
        shown = os.path.relpath(folder)
        overlaps = ["the project"] if project.root.is_relative_to(folder) else []
        for other, path in folders.items():
            if other != name and (folder.is_relative_to(path) or path.is_relative_to(folder)):
                overlaps.append(f"the {other} folder")
        if overlaps:
            raise UsageError(
                f"{shown}: The {name} folder overlaps {overlaps[0]}. "
                f"Give --{name} a folder of its own."
            )
        if project.cache.is_relative_to(folder):
            raise UsageError(
                f"{shown}: The {name} folder holds the cache. Give "
                f"--{name} a folder of its own, or point SITE_BUILDER_CACHE_DIR elsewhere."
            )
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{shown}: It is a file. Give --{name} a folder.")
