"""Built libraries, kept by content.

    <cache>/<name>-<key>/lock
                        /building-…/    a build under way, or what a killed one left
                        /built-…/       <name>.so and manifest.json

A build appears through one rename and never changes. The lock is the kernel's, so it ends with
its holder. One key has several builds only where files that the key cannot see differ.
"""

import fcntl
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ..caller import locate, user_cache
from ..errors import UsageError
from .build import Build, Recipe, compile_in
from .sources import file_digest, relative
from .toolchain import fixed_folders


def cache_folder() -> Path:
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        return Path(chosen).expanduser().absolute() / "kernels-benchmark-tools"
    return user_cache() / "native"


def obtain(recipe: Recipe) -> Build:
    """The cached library, built first if there is none."""
    key = recipe.key()
    entry = cache_folder() / f"{recipe.name}-{key}"
    if found := _find(entry, recipe):
        # `site-builder prune` removes the builds that nothing has used for long.
        with suppress(OSError):
            os.utime(entry)
        return found
    with _locked(entry):
        return _find(entry, recipe) or _create(entry, recipe, key)


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    try:
        entry.mkdir(parents=True, exist_ok=True)
        lock = (entry / "lock").open("w")
    except OSError as error:
        raise UsageError(
            f"Cannot write the native build cache in {entry.parent}: {error.strerror}. "
            "Set TORCH_EXTENSIONS_DIR to a folder that you can write."
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _find(entry: Path, recipe: Recipe) -> Build | None:
    for folder in sorted(entry.glob("built-*")):
        library = folder / f"{recipe.name}.so"
        # A damaged build is passed over, and made again.
        with suppress(OSError, ValueError, KeyError, TypeError):
            manifest = json.loads((folder / "manifest.json").read_bytes())
            read = {locate(recipe.root, name): old for name, old in manifest["read"].items()}
            is_same = all(file_digest(path) == old for path, old in read.items())
            if is_same and file_digest(library) == manifest["library"]:
                _announce(read)
                return Build(library, manifest["log"], manifest["loops"], cached=True)
    return None


def _create(entry: Path, recipe: Recipe, key: str) -> Build:
    for abandoned in entry.glob("building-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # The name is new each time: the compiler of a killed build may still be writing to its own.
    work = Path(tempfile.mkdtemp(prefix="building-", dir=entry))
    try:
        started = work.stat().st_ctime_ns
        build, read = compile_in(work, recipe)
        if build.library is None:
            return build
        if recipe.key() != key or any(path.stat().st_ctime_ns > started for path in read):
            return Build(None, "A source changed during the build. Run again.\n")
        _announce(read)
        return replace(build, library=_publish(work, recipe, build, read))
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _publish(work: Path, recipe: Recipe, build: Build, read: list[Path]) -> Path:
    ready = work / "ready"
    ready.mkdir()
    library = (work / f"{recipe.name}.so").rename(ready / f"{recipe.name}.so")
    fixed = fixed_folders(recipe.compilers, recipe.flags)
    digests = {_name_of(path, recipe.root, fixed): file_digest(path) for path in read}
    manifest: dict[str, object] = {"library": file_digest(library), "read": digests}
    manifest |= {"log": build.log, "loops": build.loops}
    (ready / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    return ready.rename(work.with_name(work.name.replace("building-", "built-"))) / library.name


def _name_of(path: Path, root: Path, fixed: list[Path]) -> str:
    """A file moves with the sources, unless it is the system's or a flag gives its place."""
    stays = any(map(path.is_relative_to, fixed)) and not path.is_relative_to(root)
    return str(path) if stays else relative(path, root)


def _announce(read: Iterable[Path]) -> None:
    """The builder listens, and runs the cell again when one of these changes."""
    for path in read:
        sys.audit("kernels_benchmark_tools.built_from", path)
