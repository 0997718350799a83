"""The Python package that a repository holds, read without running any of its code."""

import ast
import configparser
import re
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from site_builder.errors import UsageError
from site_builder.plan.sources import Pyproject
from site_builder.support.text import read_source
from site_builder.support.toml_tables import parse_toml

TORCH_VERSION = "2.13.0"
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_VERSION_FROM_GIT = re.compile(r"setuptools[-_]scm|use_scm_version|hatch-vcs|flit[-_]scm")
_NOT_MODULES = {"tests", "test", "docs", "examples", "benchmarks", "scripts", "tools", "cells"}


class Package(NamedTuple):
    name: str
    module: str
    """Empty if the folders do not show what it is imported as."""
    torch: str
    """The requirement for its cells: pinned, if the package allows our version."""
    builds_with_torch: bool
    version_from_git: bool


def find_package(root: Path) -> Package | None:
    """A `[project]` with no build system and no module of its name is an application's."""
    pyproject, cfg, setup = (_text(root, n) for n in ("pyproject.toml", "setup.cfg", "setup.py"))
    try:
        metadata = msgspec.convert(parse_toml(pyproject, "pyproject.toml"), Pyproject)
    except msgspec.ValidationError as error:
        raise UsageError(f"pyproject.toml: Bad value: {error}. Correct it.") from None
    name = (
        metadata.project.name
        or metadata.tool.poetry.name
        or _name_in_cfg(cfg)
        or _name_in_setup(setup)
    )
    module = _module(root, name)
    if not re.fullmatch(_NAME, name) or not (metadata.build_system or setup or cfg or module):
        return None
    build = metadata.build_system.requires if metadata.build_system else ()
    allowed = all(
        each.specifier.contains(TORCH_VERSION)
        for each in _torch(*metadata.project.dependencies, *build)
    )
    return Package(
        name=name,
        module=module,
        torch=f"torch=={TORCH_VERSION}" if allowed else "torch",
        builds_with_torch=bool(
            _torch(*build) or re.search(r"(?m)^\s*(from|import) torch\b", setup)
        ),
        version_from_git=bool(_VERSION_FROM_GIT.search(" ".join([*build, setup]))),
    )


def _text(root: Path, name: str) -> str:
    return read_source(root / name, name) if (root / name).is_file() else ""


def _name_in_cfg(text: str) -> str:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text, "setup.cfg")
    except configparser.Error as error:
        raise UsageError(f"setup.cfg: It cannot be read: {error}. Correct it.") from None
    return parser.get("metadata", "name", fallback="")


def _name_in_setup(text: str) -> str:
    """The `name` of `setup()`, if it is a literal or a constant of the file."""
    try:
        nodes = list(ast.walk(ast.parse(text, "setup.py")))
    except SyntaxError as error:
        raise UsageError(f"setup.py:{error.lineno}: {error.msg}. Correct it.") from None
    constants = {ast.unparse(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    for call in nodes:
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("setup"):
            for given in (each.value for each in call.keywords if each.arg == "name"):
                value = constants.get(ast.unparse(given), given)
                return str(value.value) if isinstance(value, ast.Constant) else ""
    return ""


def _module(root: Path, name: str) -> str:
    """The one of its own name, or else the only one."""
    wanted = re.sub(r"[-.]", "_", name.lower())
    folders = [root, root / "src", root / "python"]
    found = {file.parent.name for folder in folders for file in folder.glob("*/__init__.py")}
    if wanted in found or any((folder / f"{wanted}.py").is_file() for folder in folders):
        found = {wanted}
    modules = [each for each in found - _NOT_MODULES if each.isidentifier()]
    return modules[0] if len(modules) == 1 else ""


def _torch(*requirements: str) -> list[Requirement]:
    try:
        return [each for each in map(Requirement, requirements) if each.name.lower() == "torch"]
    except InvalidRequirement as error:
        raise UsageError(f"pyproject.toml: Bad requirement: {error}\nCorrect it.") from None
