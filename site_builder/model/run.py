"""A run: what `run.json` holds."""

import itertools
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

import msgspec

from site_builder.model.conditions import present
from site_builder.model.job import File, Job
from site_builder.model.machine import Machine
from site_builder.model.page import CellKey
from site_builder.support.digests import short_digest

RUN_FORMAT = 1
UNDATED = "1970-01-01T00:00:00.000000Z"
"""The start of an imported run whose source gives no date."""

# The files of a run's folder. An imported run may have artifacts alone.
RUN_FILE = "run.json"
SCRIPT = "script.py"
STDOUT = "stdout.txt"
STDERR = "stderr.txt"
UV_LOG = "uv.txt"
PACKAGES = "packages.txt"
MACHINE_REPORT = "machine.txt"
TEXT_FILES = (SCRIPT, STDOUT, STDERR, UV_LOG, PACKAGES, MACHINE_REPORT)
ARTIFACTS = "artifacts/"

RUN_ID = r"\A[0-9]{8}T[0-9]{6}Z-[0-9a-f]{12}\Z"
RunId = Annotated[str, msgspec.Meta(pattern=RUN_ID)]
"""The start time in UTC, then 48 bits that are random or, for an import, taken from a digest."""
Outcome = Literal["passed", "wrong", "failed", "skipped"]

_SECONDS_BETWEEN_ROUNDS = 12 * 3600
_LOST_RECORDS = ("This line was not read: ", " more lines were not read.", " for records. Split it")
"""How earlier releases warned of what now fails a run."""


class Commit(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    sha: str = ""
    dirty: bool = False
    url: str = ""
    """The repository's web address, such as `https://github.com/owner/name`."""
    prefix: str = ""
    """The project's folder in the repository, ending in `/` unless it is the top."""


class Revision(NamedTuple):
    """A commit as people name it."""

    sha: str
    subject: str

    def __str__(self) -> str:
        return f"{self.sha[:7]} ({self.subject})"


class Origin(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where an imported result came from."""

    format: str
    source: str
    """The name of the file or site, with no local folder."""
    credit: str = ""
    license: str = ""
    url: str = ""
    notes: str = ""


class Run(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    id: RunId
    page: str
    cell: str
    title: str = ""
    started: str
    """ISO 8601 in UTC, to the microsecond: `2026-01-31T12:00:00.000000Z`."""
    duration: float = 0.0
    outcome: Outcome
    """`wrong` when the cell ended well but a record is wrong or an error."""
    reason: str = ""
    """Why it did not pass, with a remedy where one is known."""
    exit_status: int | None = None
    warnings: tuple[str, ...] = ()
    job: Job | None = None
    machine: Machine
    conditions: dict[str, str] = {}
    """What else had to hold: see `conditions.py`."""
    python: str = ""
    packages: dict[str, str] = {}
    """Installed versions by name. A package from git or a URL has `@ URL` for a version."""
    commit: Commit | None = None
    files: dict[str, File] = {}
    """Every file in the run's folder but `run.json`. A private one was withheld."""
    results: tuple[str, ...] = ()
    """Those of `files` that hold benchmark records."""
    origin: Origin | None = None
    replaces: tuple[RunId, ...] = ()
    """Imported runs that held another reading of the same results."""
    reproduces: RunId | None = None
    follows: tuple[RunId, ...] = ()
    """Runs of the cell that were stored before it, although a wrong clock dates them after it."""
    rerun: bool = False
    """It starts a new measurement, so it is no round of the runs before it."""
    provisional: bool = False
    """`serve` made it while the machine was busy, so the next build measures again."""
    builder: str = ""

    @property
    def key(self) -> CellKey:
        return CellKey(self.page, self.cell)

    @property
    def is_foreign(self) -> bool:
        """Another tool measured it. An old run of a published site is imported, but one of ours."""
        return self.origin is not None and self.origin.format != "site-builder"

    @property
    def place(self) -> str:
        """The machine's label, without its cards if the run was held to the CPU."""
        on_cpu = self.job is not None and self.job.device_on(self.machine) == "cpu"
        return (self.machine.without_cards if on_cpu else self.machine).label

    @property
    def failed(self) -> bool:
        """A skip is no failure."""
        return self.outcome in ("failed", "wrong")

    @property
    def retracts(self) -> tuple[RunId, ...]:
        """The runs that passed, where this one records that their kernel then failed in a match."""
        return self.follows if self.failed and not self.duration else ()

    @property
    def dated(self) -> bool:
        return self.started != UNDATED

    @property
    def process_lists(self) -> set[str]:
        """The files in which an earlier release may have stored the names of a card's processes."""
        return {MACHINE_REPORT, STDOUT, STDERR} if self.machine.gpus else {MACHINE_REPORT}

    @property
    def artifacts(self) -> dict[str, File]:
        return {
            name.removeprefix(ARTIFACTS): file
            for name, file in self.files.items()
            if name.startswith(ARTIFACTS)
        }


def hardware_and_device(run: Run) -> tuple[str, str]:
    """A cell has latest runs for each of these."""
    device = run.job.options.device if run.job else ""
    return run.machine.hardware, device


def version_of(run: Run) -> object:
    """Equal for runs that did the same work in the same place, and ended alike."""
    if not run.job:
        return run.id
    return run.job.digest, run.machine, run.packages, present(run.conditions), run.outcome


def failed_if_records_were_lost(run: Run) -> Run:
    if run.outcome == "passed":
        for warning in run.warnings:
            if any(words in warning for words in _LOST_RECORDS):
                return msgspec.structs.replace(run, outcome="failed", reason=warning)
    return run


class RunSummary(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What is known of a run without reading it."""

    id: str
    page: str
    cell: str
    started: str
    outcome: Outcome
    place: str
    reproduces: str | None
    origin: Origin | None
    rerun: bool
    results: tuple[str, ...]
    misdated: bool
    """It follows runs that are dated after it."""
    private: tuple[str, ...]
    """The paths of its private inputs."""
    hardware: str
    """A digest of `hardware_and_device`."""
    version: str
    """A digest of `version_of`."""
    source: str
    """Its job's `source_digest`."""

    @property
    def key(self) -> CellKey:
        return CellKey(self.page, self.cell)


def summarise_run(run: Run) -> RunSummary:
    run = failed_if_records_were_lost(run)
    return RunSummary(
        id=run.id,
        page=run.page,
        cell=run.cell,
        started=run.started,
        outcome=run.outcome,
        place=run.place,
        reproduces=run.reproduces,
        origin=run.origin,
        rerun=run.rerun,
        results=run.results,
        misdated=bool(run.follows),
        private=tuple(run.job.private_files()) if run.job else (),
        hardware=short_digest(hardware_and_device(run), 16),
        version=short_digest(version_of(run), 16),
        source=run.job.source_digest if run.job else "",
    )


def is_next_round(earlier: Run | RunSummary, later: Run | RunSummary) -> bool:
    """For two runs of one version. Otherwise the later is a point in time of its own."""
    if later.rerun:
        return False
    return abs(moment_of(later) - moment_of(earlier)) <= _SECONDS_BETWEEN_ROUNDS


def moment_of(run: Run | RunSummary) -> float:
    """In seconds since 1970."""
    return datetime.fromisoformat(run.started).timestamp()


def newest_rounds(runs: Sequence[Run]) -> tuple[Run, ...]:
    """Of runs of one version, newest first."""
    pairs = itertools.pairwise(runs)
    rounds = itertools.takewhile(lambda pair: is_next_round(pair[1], pair[0]), pairs)
    return (*runs[:1], *(earlier for _, earlier in rounds))
