"""Withholding the artifacts that git ignores."""

import contextlib
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from site_builder.errors import SourceError
from site_builder.model.jupyter import JUPYTER_SUFFIX, OUTPUTS_FOLDER
from site_builder.model.run import ARTIFACTS, Run
from site_builder.store.native_builds import read_native_build
from site_builder.store.records import read_records
from site_builder.store.runs import Store

_FIGURE_HEAD_BYTES = 4096


def incidental_artifacts(run: Run, folder: Path) -> dict[str, str]:
    """Those that are no part of its result, and that `outputs` does not name.

    Each is given with the path that it would have in the project.
    """
    job = run.job
    if job is None:
        return {}
    # A report of another tool lies beside the records that were made from it.
    kept = {*run.results, *(name.removesuffix(".jsonl") for name in run.results)}
    for name in run.results:
        kept.update(ARTIFACTS + record.trace for record in read_records(folder / name, name)[0])
    found = {}
    for name, file in run.artifacts.items():
        if file.private or not file.size or ARTIFACTS + name in kept or job.outputs_naming(name):
            continue
        is_displayed = job.script.endswith(JUPYTER_SUFFIX) and name.startswith(OUTPUTS_FOLDER)
        path = folder / ARTIFACTS / name
        if not (is_displayed or _is_figure(path) or read_native_build(path)):
            found[name] = job.artifact_path(name)
    return found


def _is_figure(path: Path) -> bool:
    """Matplotlib signs what it draws."""
    if path.suffix not in (".png", ".svg"):
        return False
    with path.open("rb") as file:
        return b"matplotlib.org" in file.read(_FIGURE_HEAD_BYTES)


def withhold_artifacts(store: Store, run: Run, folder: Path, names: Collection[str]) -> Run:
    """Copy them aside, for the cells that need them, and give the run with each marked private."""
    files = dict(run.files)
    for name in (ARTIFACTS + name for name in names):
        files[name] = replace(files[name], private=True)
        # Without the copy, the cell only has to run again for those that need it.
        with contextlib.suppress(OSError, SourceError):
            store.withheld.add_input(files[name].digest, folder / name)
    return replace(run, files=files)


def withheld_note(names: Collection[str]) -> str:
    first, *others = sorted(names)
    if others:
        subject = f"The artifacts `{first}` and {len(others):,} more were withheld"
        return f"{subject}, because git ignores them. To publish one, list it in `outputs`."
    subject = f"The artifact `{first}` was withheld"
    return f"{subject}, because git ignores it. To publish it, list it in `outputs`."
