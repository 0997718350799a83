"""Checking and timing one script or kernel, as a project of one page."""

import contextlib
import os
import re
import shutil
from importlib import resources
from pathlib import Path
from string import Template

from msgspec.structs import replace

from site_builder.analysis.site import analyse
from site_builder.commands.build import BuildOptions, ProjectState, open_executor
from site_builder.commands.build.matches import find_due, play_due, require_workloads
from site_builder.commands.build.publish import publish_site
from site_builder.commands.build.scheduler import Scheduler
from site_builder.commands.init.package import TORCH_VERSION
from site_builder.errors import SourceError, UsageError
from site_builder.execute.interface import Observer
from site_builder.model.job import RunOptions
from site_builder.model.page import Header, Page
from site_builder.model.run import Run
from site_builder.pages.script import read_script, script_page
from site_builder.report.colours import Colours
from site_builder.report.tables import Table, tables_by_operation
from site_builder.settings import Project, cache_folder, read_settings, with_output
from site_builder.store.records import read_run_records
from site_builder.support import locks
from site_builder.support.text import read_source

_HUB_ID = re.compile(r"(?P<repository>\w[\w.-]*/(?P<name>\w[\w.-]*))(?:@(?P<revision>[\w./-]+))?")
_TORCH_BUILD = re.compile(r"torch(\d)(\d+)-")

_FROM_HUB = """\
kernel = kernels.get_kernel({repository!r}, {which})
commit = next(str(k.repo_info.revision) for k in kernels.get_loaded_kernels() if k.module is kernel)
folder = huggingface_hub.snapshot_download(
    {repository!r}, repo_type="kernel", revision=commit, allow_patterns="benchmarks/*"
)"""
_FROM_FOLDER = """\
folder = Path.cwd()
kernel = kernels.get_local_kernel(folder)
# kernel-builder ends a build's id with its commit.
commit = kernel.__name__.rpartition("_")[2]"""


def run(
    project: Project, options: BuildOptions, output: Path | None, observer: Observer
) -> tuple[list[Run], list[Table]]:
    """The latest run of each cell, and their tables. `project` is from `project_of`."""
    project = with_output(project, output)
    with (
        locks.hold(project.results.parent, observer.waiting),
        # Before the machine, as in a build, or each could wait for the other.
        locks.hold(output, observer.waiting) if output else contextlib.nullcontext(),
        open_executor(project, options, observer) as executor,
        executor.hold(observer),
    ):
        # Its store keeps only this run, for the sake of its logs.
        shutil.rmtree(project.results, ignore_errors=True)
        state = ProjectState(project, options, executor)
        _require_runnable(state, observer)
        Scheduler(state, observer).run()
        require_workloads(options.run.workloads, state.plan.history.runs, state.store)
        play_due(state, find_due(state), observer)
        site = state.site()
        if output:
            for problem in publish_site(state, site)[0].problems:
                observer.problem(problem)
        state.index.save()
        records = {run.id: read_run_records(state.store, run) for run in site.runs}
        analysis = analyse(site, records, state.matches()[0], threshold=project.threshold)
        tables = tables_by_operation(analysis.rankings, Colours()).values()
    latest = [each.newest for cell in site.states.values() for each in cell.latest_runs]
    return latest, [table for of_operation in tables for table in of_operation]


def _require_runnable(state: ProjectState, observer: Observer) -> None:
    for problem in state.problems:
        if problem.error:
            raise SourceError(problem.path, problem.message, problem.remedy, problem.line)
        observer.problem(problem)
    for key in state.wanted:
        if all(assessment.state == "skipped" for assessment in state.plan[key]):
            place = "there" if state.options.via else "here"
            raise UsageError(f"{key}: It cannot run {place}: {state.plan[key][0].reason}.")


def project_of(target: str, options: RunOptions) -> tuple[Project, RunOptions]:
    scratch = cache_folder() / "last-run"
    path = Path(os.path.abspath(target))  # noqa: PTH100 (a script may be a link)
    if path.is_dir():
        root, page = path, _folder_page(path, target)
    elif path.exists():
        root = next((each for each in path.parents if _is_project(each)), path.parent)
        page, options = _script(path, root, target, options)
    else:
        root, page = scratch / "hub", _hub_page(target)
        root.mkdir(parents=True, exist_ok=True)
    settings = read_settings(root / "pyproject.toml")
    project = Project(
        root=root,
        cells=root / settings.cells,
        results=scratch / "results",
        output=scratch / "output",
        cache=cache_folder(),
        settings=settings,
        only_page=page,
    )
    return project, options


def _is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("pyproject.toml", ".git", "cells"))


def _script(path: Path, root: Path, shown: str, options: RunOptions) -> tuple[Page, RunOptions]:
    """One that has no header runs in the Python on PATH, as it would by hand."""
    if path.suffix != ".py":
        raise UsageError(
            f"{shown}: This is no Python script. Name a .py file, a kernel's folder or a Hub id. "
            "A notebook runs with `site-builder build`."
        )
    code, name = read_source(path, shown), path.relative_to(root).as_posix()
    if page := read_script(code, path.stem, name):
        return page, options
    if options.overrides or options.torch_backend:
        raise UsageError(
            f"{shown}: It has no `# /// script` header, so it runs in the Python on PATH and "
            "nothing is installed. Add a header, or leave out --override and --torch-backend."
        )
    return script_page(code, path.stem, name, Header()), replace(options, system_env=True)


def _folder_page(folder: Path, shown: str) -> Page:
    if not any(folder.glob("benchmarks/benchmark*.py")):
        raise UsageError(
            f"{shown}: It has no benchmarks/benchmark*.py. Name a script, or the folder of a "
            "kernel that has `benchmarks/` and `build/`."
        )
    builds = sorted(path.name for path in folder.glob("build/*"))
    if not builds:
        raise UsageError(f"{shown}: It has nothing in build/. Build the kernel first.")
    # A build loads only in the torch that it was made for.
    made_for = [(int(m[1]), int(m[2])) for m in map(_TORCH_BUILD.match, builds) if m]
    versions = [f"{major}.{minor}." for major, minor in sorted(made_for)]
    is_usual = not versions or TORCH_VERSION.startswith(tuple(versions))
    torch = TORCH_VERSION if is_usual else f"{versions[-1]}*"
    files = '# inputs = ["benchmarks"]\n# private = ["build"]\n'
    return _kernel_page(folder.name, _FROM_FOLDER, torch, files)


def _hub_page(target: str) -> Page:
    found = _HUB_ID.fullmatch(target)
    if not found or target.endswith(".py"):
        raise UsageError(f"{target}: There is no such file or folder. Check the path.")
    revision = found["revision"]
    if not revision or revision.isdigit():
        raise UsageError(
            f"{target}: There is no such file or folder. For a kernel on the Hub, add its version, "
            f"as in {found['repository']}@v{revision or 1}, or a branch or a commit."
        )
    version = re.fullmatch(r"v(\d+)", revision)
    which = f"version={int(version[1])}" if version else f"revision={revision!r}"
    load = _FROM_HUB.format(repository=found["repository"], which=which)
    return _kernel_page(found["name"], load, TORCH_VERSION)


def _kernel_page(name: str, load: str, torch: str, files: str = "") -> Page:
    name = re.sub(r"[^\w-]", "_", name)
    template = Template((resources.files(__package__) / "kernel.py.in").read_text("utf-8"))
    code = template.substitute(name=name, load=load, torch=torch, files=files)
    page = read_script(code, name, f"{name}-benchmarks.py")
    assert page is not None, "the template has a header"
    return page
