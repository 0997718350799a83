"""What a build is asked to do, and what it did."""

import msgspec

from site_builder.errors import Problem
from site_builder.model.job import RunOptions
from site_builder.model.page import CellKey


class BuildOptions(msgspec.Struct, frozen=True, kw_only=True):
    pages: tuple[str, ...] = ()
    run: RunOptions = RunOptions()
    rerun: bool = False
    rounds: int = 1
    no_run: bool = False
    jobs: int = 1
    upgrade: bool = False
    ray: str = ""


class BuildResult(msgspec.Struct, frozen=True, kw_only=True):
    pages: int
    runs: int
    """How many this build made."""
    reused: int
    skipped: dict[CellKey, str]
    not_run: dict[CellKey, str]
    failed: dict[CellKey, str]
    problems: tuple[Problem, ...]
    rewritten: bool

    @property
    def ok(self) -> bool:
        return not self.failed and not any(problem.error for problem in self.problems)
