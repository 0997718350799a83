"""What a build is asked to do."""

import msgspec

from site_builder.model.job import RunOptions


class BuildOptions(msgspec.Struct, frozen=True, kw_only=True):
    pages: tuple[str, ...] = ()
    run: RunOptions = RunOptions()
    rerun: bool = False
    rounds: int = 1
    no_run: bool = False
    no_match: bool = False
    jobs: int = 1
    upgrade: bool = False
    ray: str = ""
    redraw: bool = False
    """Write the site after each run, and not only at the end."""
    tolerate: frozenset[str] = frozenset()
    """Ids of runs that did not pass, and are not to be repeated while their job is unchanged."""
