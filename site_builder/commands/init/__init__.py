"""Starting a site in a folder, without touching what is already there."""

import contextlib
import importlib.metadata
import os
import re
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec

from site_builder.commands.init.package import TORCH_VERSION, Package, find_package
from site_builder.errors import UsageError
from site_builder.settings import Project, load_project
from site_builder.support.files import write_atomically

WORKFLOW = ".github/workflows/pages.yml"
GATE_WORKFLOW = ".github/workflows/benchmarks.yml"


def start_site(folder: Path) -> Iterator[str]:
    """Gives the lines that say what was done, and what is left to do."""
    source = installed_from()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(folder):
            project = load_project()
        package = find_package(project.root)
        is_new = write_starter(project, source, package)
    except OSError as error:
        place = os.path.relpath(error.filename or folder)
        raise UsageError(
            f"{place}: It cannot be created: {error.strerror}. "
            "Move what is in the way, or name another folder, and run `init` again."
        ) from None
    for name, was_created in is_new.items():
        yield f"Created {folder / name}" if was_created else f"Kept    {folder / name} (it exists)"
    created = [name for name in is_new if is_new[name]]
    if created and not is_new[".gitignore"]:
        results, output = map(project.relative, (project.results, project.output))
        yield f"\nCheck that .gitignore lists /{results}/ and /{output}/."
    if package and any(name.endswith(".py") for name in created):
        yield f"\nThe cells depend on this repository's package, {package.name}."
    if (is_new[WORKFLOW] or is_new[GATE_WORKFLOW]) and not is_public(source):
        yield (
            "\nBefore you push to GitHub, set the repository variable "
            "SITE_BUILDER_SOURCE\nto a git or wheel URL of site-builder."
        )


def write_starter(project: Project, source: str, package: Package | None = None) -> dict[str, bool]:
    """Whether each file is new. The Makefile and the workflows install us from `source`."""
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
    examples = {
        f"{cells}/activation/swiglu.py": "swiglu.py",
        f"{cells}/softmax/by_hand.py": "softmax.py",
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        # A site that has pages would build and publish the examples among them.
        **({} if any(project.cells.glob("[!.]*")) else examples),
        "Makefile": "Makefile",
        ".gitignore": "gitignore",
        WORKFLOW: "pages.yml",
        GATE_WORKFLOW: "benchmarks.yml",
    }
    values["INSTALL_STEPS"] = _fill("install_steps", values).rstrip("\n")
    is_new = {name: not os.path.lexists(root / name) for name in templates}
    for name in filter(is_new.get, templates):
        write_atomically(root / name, _fill(templates[name], values).encode())
    return is_new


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


class _Vcs(msgspec.Struct):
    vcs: str
    commit_id: str


class _DirectUrl(msgspec.Struct):
    """PEP 610's record."""

    url: str
    vcs_info: _Vcs | None = None
    subdirectory: str = ""


def installed_from() -> str:
    """A URL for uv, or "" if none was kept. In an index, a stranger could own our name."""
    try:
        record = importlib.metadata.distribution("site-builder").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        return ""
    return source_of(record or "")


def source_of(record: str) -> str:
    try:
        direct = msgspec.json.decode(record, type=_DirectUrl)
        parts = urlsplit(direct.url)
    except ValueError:
        return ""
    # A user's name or a query may be a token. ssh needs its `git@`.
    host = parts.netloc if parts.scheme == "ssh" else parts.netloc.rpartition("@")[2]
    url = f"{parts.scheme}://{host}{parts.path}"
    if direct.vcs_info:
        url = f"{direct.vcs_info.vcs}+{url}@{direct.vcs_info.commit_id}"
    folder = f"#subdirectory={quote(direct.subdirectory)}" if direct.subdirectory else ""
    return quote(url, safe="/:@+%") + folder


def is_public(source: str) -> bool:
    """Whether a CI runner, which has neither this machine's files nor its keys, can fetch it."""
    return source.startswith(("https://", "git+https://"))
