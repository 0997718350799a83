"""Writing the first site, without touching what is already there."""

import os
import re
import shutil
import tempfile
from importlib import resources
from pathlib import Path

import msgspec

from site_builder.commands.init.package import TORCH_VERSION, Package
from site_builder.commands.init.source import is_public
from site_builder.model.job import HARNESS
from site_builder.settings import Project
from site_builder.support.files import bundled, harness_package, write_atomically

WORKFLOW = ".github/workflows/pages.yml"
GATE_WORKFLOW = ".github/workflows/benchmarks.yml"
_PACKAGE = "kernels_benchmark_tools"


class StarterFiles(msgspec.Struct):
    """Paths from the project's root."""

    created: list[str] = []
    kept: list[str] = []


def write_starter(project: Project, source: str, package: Package | None = None) -> StarterFiles:
    """`source` is the URL from which the Makefile and the workflow install the builder."""
    root = project.root
    harness = _harness_folder(root)
    cells = project.relative(project.cells)
    values = {
        "HARNESS": os.path.relpath(harness, project.cells / "operation"),
        "CELLS": cells,
        "RESULTS": project.relative(project.results),
        "OUTPUT": project.relative(project.output),
        "SOURCE": source.replace("#", r"\#"),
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
    harness_name = f"{project.relative(harness)}/"
    if _is_harness(harness):
        files.kept.append(harness_name)
    else:
        _copy_harness(harness)
        files.created.append(harness_name)
    return files


def _package_values(package: Package | None, path: str) -> dict[str, str]:
    """What makes the first cells depend on the repository's own package."""
    if package is None:
        nothing = dict.fromkeys(("PACKAGE", "PACKAGE_TABLES", "PACKAGE_IMPORT"), "")
        return {"TORCH": f"torch=={TORCH_VERSION}", **nothing}
    name = f'"{package.name}"'
    lines = [f'{name} = {{ path = "{path}" }}']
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


def _is_harness(folder: Path) -> bool:
    return (folder / _PACKAGE / "version.py").is_file()


def _harness_folder(root: Path) -> Path:
    """`tools/`, unless the project already uses that name for something else."""
    folder = root / "tools"
    count = 1
    while os.path.lexists(folder) and not _is_harness(folder):
        folder = root / (HARNESS if count == 1 else f"{HARNESS}-{count}")
        count += 1
    return folder


def _copy_harness(target: Path) -> None:
    """One rename, so that a second `init` never takes half a copy for a whole one."""
    original = harness_package().parent
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        copy = Path(scratch) / "harness"
        for path in (original / _PACKAGE).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                placed = copy / path.relative_to(original)
                placed.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, placed)
        shutil.copyfile(bundled("harness") / "pyproject.toml", copy / "pyproject.toml")
        copy.rename(target)
