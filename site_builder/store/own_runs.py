"""Which runs this machine made. Only their jobs are ever replayed from the store.

A store can hold a stranger's run that claims to be from this machine, and replaying it would run
the stranger's code. So the marks are kept in the cache, where no import or `git pull` reaches.
"""

import contextlib
from pathlib import Path

from site_builder.model.run import Run
from site_builder.support.digests import short_digest


def mark_own(cache: Path, run: Run) -> None:
    with contextlib.suppress(OSError):
        path = _mark(cache, run)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def is_own(cache: Path, run: Run) -> bool:
    return _mark(cache, run).exists()


def _mark(cache: Path, run: Run) -> Path:
    return cache / "own-runs" / short_digest([run.id, run.job, run.packages, run.files], 32)
