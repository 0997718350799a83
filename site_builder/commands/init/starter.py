"""Writing the first site, without touching what is already there."""

import os
import re
from importlib import resources

import msgspec

from site_builder.commands.init.package import TORCH_VERSION, Package
from site_builder.commands.init.source import is_public
from site_builder.settings import Project
from site_builder.support.files import write_atomically

WORKFLOW = ".github/workflows/pages.yml"
GATE_WORKFLOW = ".github/workflows/benchmarks.yml"


class StarterFiles(msgspec.Struct):
    """Paths from the project's root."""

    created: list[str] = []
    kept: list[str] = []


def write_starter(project: Project, source: str, package: Package | None = None) -> StarterFiles:
    """`source` is the URL from which the Makefile and the workflow install the builder."""
    root = project.root
    cells = project.relative(project.cells)
    values = {
        "CELLS": cells,
        "RESULTS": project.relative(project.results),
        "OUTPUT": project.relative(project.output),
        # The Makefile is committed, and is published with a package that holds it.
        "SOURCE": "" if source.startswith("file:") else source.replace("#", r"\#"),
        "PUBLIC_SOURCE": source if is_public(source) else "",
        **_package_values(package, os.path.relpath(root, project.cells / "operation")),
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        f"{cells}/activation/swiglu.py": "swiglu.py",
        f"{cells}/softmax/by_hand.py": "softmax.py",
        "Makefile": "Makefile",
        ".gitignore": "gitignore",
        WORKFLOW: "pages.yml",
        GATE_WORKFLOW: "benchmarks.yml",
    }
    values["INSTALL_STEPS"] = _fill("install_steps", values).rstrip("\n")
    files = StarterFiles()
    for name, template in templates.items():
        if os.path.lexists(root / name):
            files.kept.append(name)
        else:
            write_atomically(root / name, _fill(template, values).encode())
            files.created.append(name)
    return files


def _package_values(package: Package | None, path: str) -> dict[str, str]:
    """What makes the first cells depend on the repository's own package."""
    if package is None:
        nothing = dict.fromkeys(("PACKAGE", "PACKAGE_TABLES", "PACKAGE_IMPORT"), "")
        return {"TORCH": f"torch=={TORCH_VERSION}", **nothing}
    name = f'"{package.name}"'
    lines = ["", "[tool.uv.sources]", f'{name} = {{ path = "{path}" }}']
    if package.builds_with_torch:
        lines += ["", "[tool.uv.extra-build-dependencies]", f'{name} = ["{package.torch}"]']
    if package.version_from_git:
        # It is built from a copy that has no `.git`.
        version = '{ SETUPTOOLS_SCM_PRETEND_VERSION = "0" }'
        lines += ["", "[tool.uv.extra-build-variables]", f"{name} = {version}"]
    hint = f"# Call a kernel of {package.name} in place of the one below.\n"
    statement = f"import {package.module}\n" if package.module else ""
    return {
        "TORCH": package.torch,
        "PACKAGE": f", {name}",
        "PACKAGE_TABLES": "".join(f"# {line}".rstrip() + "\n" for line in lines),
        "PACKAGE_IMPORT": f"\n{hint}{statement}",
    }


def _fill(template: str, values: dict[str, str]) -> str:
    text = (resources.files(__package__) / "files" / f"{template}.in").read_text("utf-8")
    return re.sub(r"@([A-Z_]+)@", lambda match: values[match[1]], text)
