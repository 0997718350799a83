"""The files that benchmarks write. A second benchmark adds to them; a new process replaces them."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError

_written: set[Path] = set()


def append(path: Path, text: str) -> None:
    try:
        with path.open("a" if path in _written else "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path.name}: {error.strerror}. Run in a writable folder with free space."
        ) from error
    _written.add(path)


class Lines:
    """One benchmark's records. Each is written at once, so that a later crash does not lose it."""

    def __init__(self, path: Path) -> None:
        self._path, self._start = path, path.stat().st_size

    def add(self, record: dict[str, Any]) -> None:
        append(self._path, _line(record))

    def rewrite(self, records: Sequence[dict[str, Any]]) -> None:
        """With what the records have gained since."""
        text = "".join(map(_line, records))
        os.truncate(self._path, self._start)
        append(self._path, text)


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record, allow_nan=False) + "\n"


def new_trace_path(names: Sequence[str], folder: Path) -> Path:
    """A path from `folder` that is safe anywhere, and that this process has not used."""
    safe_names = [re.sub(r"[^A-Za-z0-9_.]+", "_", name)[:60] for name in names]
    stem = "-".join(safe_names).lower()
    path = Path("traces", f"{stem}.json")
    number = 1
    while folder / path in _written:
        number += 1
        path = Path("traces", f"{stem}-{number}.json")
    _written.add(folder / path)
    return path
