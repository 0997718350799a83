"""Which runs this machine made. Only their jobs are ever replayed from the store.

A store can hold a stranger's run that claims to be from this machine, and replaying it would run
the stranger's code. So the marks are kept in the cache, where no import or `git pull` reaches.
A machine that measured for this one could lie too, so its runs are replayed only on other machines.
"""

import contextlib
from pathlib import Path

from site_builder.model.run import Run
from site_builder.support.digests import short_digest


def mark_own(cache: Path, run: Run, *, here: bool = True) -> None:
    with contextlib.suppress(OSError):
        path = _mark(cache, run, here)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def is_own(cache: Path, run: Run, *, here: bool = True) -> bool:
    """`here` is whether it would be replayed on this machine."""
    return any(_mark(cache, run, made_here).exists() for made_here in {True, here})


def _mark(cache: Path, run: Run, here: bool) -> Path:
    name = short_digest([run.id, run.job, run.packages, run.files], 32)
    return cache / "own-runs" / (name if here else f"{name}-remote")
