"""Withholding the artifacts that git ignores."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from kernels_benchmark_tools.traces import GENERATED_SUFFIX
from site_builder.model.jupyter import JUPYTER_SUFFIX, OUTPUTS_FOLDER
from site_builder.model.run import ARTIFACTS, Run
from site_builder.store.native_builds import read_native_build
from site_builder.store.records import read_records
from site_builder.store.runs import Store
from site_builder.support.digests import short_digest
from site_builder.support.files import write_atomically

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
        if not file.size or ARTIFACTS + name in kept or job.outputs_naming(name):
            continue
        is_displayed = job.script.endswith(JUPYTER_SUFFIX) and name.startswith(OUTPUTS_FOLDER)
        path = folder / ARTIFACTS / name
        if file.private or not (is_displayed or _is_figure(path) or read_native_build(path)):
            found[name] = job.artifact_path(name)
    return found


def _is_figure(path: Path) -> bool:
    """Matplotlib signs what it draws."""
    if path.suffix not in (".png", ".svg"):
        return False
    with path.open("rb") as file:
        return b"matplotlib.org" in file.read(_FIGURE_HEAD_BYTES)


def ignored_artifacts(
    run: Run, paths: Mapping[str, str], is_ignored: Callable[[str], bool]
) -> set[str]:
    """Among the incidental ones. A copy of one, or a link to it, goes with it."""
    digests = {name: run.files[ARTIFACTS + name].digest for name in paths}
    generated = {name for name in paths if name.endswith(GENERATED_SUFFIX)}
    ignored = {digests[name] for name in paths.keys() - generated if is_ignored(paths[name])}
    # Generated code gives its sources away, so it is as private as any of them.
    job = run.job if generated else None
    if job and (job.private_files() or any(map(is_ignored, job.own_files()))):
        ignored.update(digests[name] for name in generated)
    return {name for name in paths if digests[name] in ignored}


def withheld_artifacts(run: Run) -> set[str]:
    """Nothing is kept of one that holds a secret, so it is not among them."""
    return {name for name, file in run.artifacts.items() if file.private and file.size}


def with_withheld(run: Run, names: Collection[str]) -> Run:
    """The run with exactly these artifacts withheld."""
    before = withheld_artifacts(run)
    changed = {ARTIFACTS + name: name in names for name in before.symmetric_difference(names)}
    files = {name: replace(run.files[name], private=changed[name]) for name in changed}
    outdated = withheld_note(before) if before.difference(names) else None
    warnings = tuple(warning for warning in run.warnings if warning != outdated)
    return replace(run, files=run.files | files, warnings=warnings)


def copy_aside(store: Store, run: Run, folder: Path, names: Collection[str]) -> None:
    """For the cells that need them, and for the day when git no longer ignores them."""
    for name in names:
        store.withheld.add_input(run.files[ARTIFACTS + name].digest, folder / ARTIFACTS / name)
        write_atomically(_receipt(store, run, name), b"")


def can_return(store: Store, run: Run, name: str) -> bool:
    """Only to the run that it left, since a stranger's run can claim any digest."""
    digest = run.files[ARTIFACTS + name].digest
    return _receipt(store, run, name).exists() and store.withheld.has_input(digest)


def _receipt(store: Store, run: Run, name: str) -> Path:
    digest = run.files[ARTIFACTS + name].digest
    return store.withheld.root / "receipts" / short_digest([run.id, name, digest], 32)


def withheld_note(names: Collection[str]) -> str:
    ignored = sorted(name for name in names if not name.endswith(GENERATED_SUFFIX))
    if not ignored:
        return "The code that torch.compile generated was withheld, because an input is private."
    first, *others = ignored
    if others:
        subject = f"The artifacts `{first}` and {len(others):,} more were withheld"
        return f"{subject}, because git ignores them. To publish one, list it in `outputs`."
    subject = f"The artifact `{first}` was withheld"
    return f"{subject}, because git ignores it. To publish it, list it in `outputs`."
