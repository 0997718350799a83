"""What is installed in a folder of packages."""

import base64
import contextlib
import csv
import hashlib
import itertools
import json
import os
from collections.abc import Iterable
from importlib.metadata import distributions
from importlib.util import source_from_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from site_builder.model.requirements import name_of
from site_builder.support.digests import digest_value


def list_packages(folder: Path, local_root: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Versions by name; and apart from those, the path of each that came from `local_root`."""
    versions, local = {}, {}
    for package in distributions(path=[str(folder)]):
        name = name_of(package.name)
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        address = urlsplit(origin.get("url", ""))
        is_path = address.scheme == "file" and "vcs_info" not in origin
        if is_path:
            local[name] = os.path.relpath(unquote(address.path), local_root)
        versions[name] = _pinned(origin) if origin and not is_path else package.version
    return dict(sorted(versions.items())), local


def _pinned(origin: dict[str, object]) -> str:
    url, control = origin["url"], origin.get("vcs_info")
    if isinstance(control, dict):
        url = f"{control['vcs']}+{url}@{control['commit_id']}"
    folder = origin.get("subdirectory")
    return f"@ {url}#subdirectory={folder}" if folder else f"@ {url}"


def fingerprint(folder: Path) -> str:
    """Changes when a package is added, removed or replaced, but not when bytecode is written."""
    with os.scandir(folder) as entries:
        marks = [(entry.name, _modified(entry)) for entry in entries if entry.name != "__pycache__"]
    return digest_value(ascii(sorted(marks)))


def _modified(entry: os.DirEntry[str]) -> int:
    """A package's folder has no time that counts, since writing bytecode changes it."""
    if entry.is_dir() and not entry.name.endswith(".dist-info"):
        return 0
    return entry.stat(follow_symlinks=False).st_mtime_ns


def borrow_bytecode(folder: Path, others: Iterable[Path]) -> None:
    """uv links one copy of a package into each environment, but each would compile it anew."""
    for other, top in itertools.product(others, {"__pycache__", *os.listdir(folder)}):  # noqa: PTH208
        for compiled in (other / top).rglob("*.pyc"):
            with contextlib.suppress(OSError, ValueError):
                source = Path(source_from_cache(compiled))
                if source.samefile(folder / source.relative_to(other)):
                    copy = folder / compiled.relative_to(other)
                    copy.parent.mkdir(exist_ok=True)
                    copy.hardlink_to(compiled)


def damaged_packages(folder: Path, *, by_digest: bool = False) -> list[str]:
    """Those with a file that is missing, or has another size or digest than its package lists."""
    sound: set[str] = set()
    owners: dict[str, str] = {}
    for record in folder.glob("*.dist-info/RECORD"):
        package = name_of(record.parent.name.partition("-")[0])
        lines = record.read_text("utf-8", "replace").splitlines()
        for path, digest, size in filter(lambda row: len(row) == 3 and row[2], csv.reader(lines)):
            # Some wheels come with bytecode, which Python rewrites on the first import.
            if "__pycache__/" in path:
                continue
            # Two packages may install the same file, of which only one copy is left.
            owners[path] = package
            file = f"{folder}/{path}"  # A Path for each of many files is slow.
            with contextlib.suppress(OSError, ValueError):
                has_size = os.path.getsize(file) == int(size)  # noqa: PTH202
                if has_size and (not by_digest or _has_digest(Path(file), digest)):
                    sound.add(path)
    return sorted({package for path, package in owners.items() if path not in sound})


def _has_digest(path: Path, listed: str) -> bool:
    algorithm, _, expected = listed.partition("=")
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).digest()
    return base64.urlsafe_b64encode(found).decode().rstrip("=") == expected
