"""Remedies for a failed cell that only the machine with the project's files can offer."""

import os
import posixpath
import re
import sys
from pathlib import Path

from site_builder.model.job import HARNESS_MODULE, Job
from site_builder.model.requirements import name_of
from site_builder.settings import Project

_MISSING_FILE = re.compile(
    r"No such file or directory: '([^']+)'|([^\s:]+)(?<! read): No such file or directory"
    r"|can't open file '([^']+)'|(\S+) (?:not found|does not exist|cannot be read: No such file)"
)
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")


def hint_for(project: Project, job: Job, stderr: str) -> str:
    if clash := _clash_hint(job, stderr):
        return clash
    if module := _MISSING_MODULE.search(stderr):
        return _module_hint(project, job, module[1])
    folder = (project.root / job.script).parent
    for groups in reversed(_MISSING_FILE.findall(stderr)):
        name = "".join(groups).strip("'\"`")
        for base in (folder, project.root):
            path = Path(os.path.normpath(base / name))
            inside = path.is_relative_to(project.root) and not folder.is_relative_to(path)
            if inside and os.path.exists(path) and project.relative(path) not in job.inputs:  # noqa: PTH110
                return _declare(project, path, folder)
    return ""


def _clash_hint(job: Job, stderr: str) -> str:
    """Python looks in the script's folder first."""
    if not re.search(r"(?m)^(?:Import|ModuleNotFound|Attribute)Error", stderr):
        return ""
    packages = (name_of(each).replace("-", "_") for each in job.dependencies)
    taken = {*sys.stdlib_module_names, *packages}
    folder = posixpath.dirname(job.script)
    for path in (job.script, *job.inputs):
        name = posixpath.basename(path).removesuffix(".py")
        # A script that was imported in the module's place is named twice.
        is_blamed = stderr.count(path) > (path == job.script)
        if name in taken and is_blamed and path == posixpath.join(folder, f"{name}.py"):
            return f"{path} hides the module `{name}` from the cell's imports. Rename the file."
    return ""


def _declare(project: Project, path: Path, folder: Path) -> str:
    return (
        f"{project.relative(path)} is in the project, but it is not an input of the cell. Add "
        f'`inputs = ["{posixpath.relpath(path, folder)}"]` under `[tool.site-builder]` in the '
        "cell's header, or `private` in place of `inputs` to keep it out of the site."
    )


def _module_hint(project: Project, job: Job, module: str) -> str:
    if module == f"{HARNESS_MODULE}.core":
        return (
            "That is the plotting code of kernels-benchmarks. site-builder compares the "
            "implementations of each operation itself, on the page _ops/<operation>.html, so this "
            "cell can be deleted."
        )
    if module.startswith(f"{HARNESS_MODULE}."):
        return ""
    if module == HARNESS_MODULE:
        return "Import it in the cell's own code. The builder then supplies it."
    folder = (project.root / job.script).parent
    name = module.replace(".", "/")
    for base in (folder, *folder.parents):
        for path in (base / f"{name}.py", base / name / "__init__.py"):
            if base.is_relative_to(project.root) and path.is_file():
                known = project.relative(path) in job.inputs
                return "" if known else _declare(project, path, folder)
    if job.options.system_env:
        return "Install it in the Python on PATH, or build without --system-env."
    return "Add its package to `dependencies` in the cell's header."
