"""A match: implementations that took turns on one machine. Times are in milliseconds."""

from functools import cached_property
from typing import Annotated, Literal

import msgspec

from site_builder.model.job import Bundle
from site_builder.model.machine import Machine
from site_builder.model.page import CellKey
from site_builder.model.record import Pass, with_pass
from site_builder.model.run import RunId
from site_builder.support.grouping import grouped

MATCH_FORMAT = 1
LONG_SWEEP = 40
"""A match of more workloads gets no more time. Its intervals show that it had fewer turns."""

Time = Annotated[float, msgspec.Meta(ge=1e-9, le=3e12)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Role = Literal["current", "previous", "baseline"]
Method = Literal["turns", "pairs", "processes"]
"""All take turns; each takes turns with one anchor; or whole processes run one after another."""
Start = Literal["warm", "imported", "fresh"]
"""A launch's process is a fork of one that has compiled and checked the kernel, or of one that has
only imported its framework, or it is started afresh."""
Fault = Literal["wrong", "error", "crashed", "hung", "not started"]


class Contender(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The baseline has the run, page and line of the contender whose environment defines it."""

    role: Role
    impl: str
    run: RunId
    page: str
    cell: str
    line: int
    """That of its first record in the run, which tells apart a run's namesakes."""
    renamed: str = ""
    """For a previous version, the name that its implementation has now, if that is another."""

    @property
    def kernel(self) -> tuple[CellKey, str]:
        """Equal for two versions of one implementation."""
        return self.key, self.renamed or self.impl

    @property
    def key(self) -> CellKey:
        return CellKey(self.page, self.cell)


class Dropout(msgspec.Struct, frozen=True, kw_only=True):
    """A contender that is out of the match. None of its times count."""

    contender: int
    fault: Fault
    reason: str
    log: str = ""


Round = dict[int, Time]
"""Each contender's turn, by its position in the match."""


class Heat(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The rounds that some contenders played on one workload, in one launch."""

    workload: str
    """Its name and axes, as JSON."""
    rounds: tuple[Round, ...]
    wall_rounds: tuple[Round, ...] = ()
    """Where `rounds` are a card's own times: those played before them on the wall clock."""
    retaken: tuple[Round, ...] = ()
    """Rounds that other work or throttling spoiled, which were played again and do not count."""
    disturbed: bool = False
    """The other work went on for too long, so disturbed rounds had to count."""
    sustained: bool = False
    """The work itself kept the card throttled."""
    wall: bool = False
    """The contenders have no other timer in common, so these are wall times."""
    timer: str = ""
    notes: tuple[str, ...] = ()
    """Why a timer was not used, or is in doubt."""

    def on_wall(self) -> "Heat":
        if not self.wall_rounds:
            return self
        changes = {"rounds": self.wall_rounds, "wall_rounds": (), "retaken": ()}
        return msgspec.structs.replace(self, wall=True, timer="wall", **changes)


Launch = tuple[Heat, ...]


class Match(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    format: int
    id: str = ""
    """The start time, then part of the file's digest. It is the file's name, and is not in it."""
    op: str
    pass_: Pass = msgspec.field(default="forward", name="pass")
    started: str
    duration: float
    machine: Machine
    method: Method
    why: str = ""
    """Why the contenders could not all take turns."""
    contenders: tuple[Contender, ...]
    dropouts: tuple[Dropout, ...] = ()
    launches: tuple[Launch, ...]
    schedule: tuple[tuple[_Seconds, _Seconds], ...] = ()
    """For each launch, when it began after the match's start, and how long it took."""
    starts: tuple[Start, ...] = ()
    """For each contender but the baseline."""
    calls: dict[str, Annotated[float, msgspec.Meta(gt=0, le=1e15)]] = {}
    """How often each workload occurs, where the operation says."""
    scenarios: tuple[str, ...] = ()
    """The workloads that are whole steps of a model. Each contender plays them in a heat of its
    own, against the unchanged model in its own process, which is the anchor."""
    builder: str = ""

    @property
    def title(self) -> str:
        return with_pass(self.op, self.pass_)

    @property
    def runs(self) -> set[str]:
        return {contender.run for contender in self.contenders}

    @property
    def baseline(self) -> int | None:
        """Its position."""
        return next((n for n, each in enumerate(self.contenders) if each.role == "baseline"), None)

    @property
    def steps(self) -> list[tuple[int, int]]:
        """The positions of each previous version and of its successor."""
        found = {(each.role, each.kernel): n for n, each in enumerate(self.contenders)}
        return [
            (number, found["current", kernel])
            for (role, kernel), number in found.items()
            if role == "previous" and ("current", kernel) in found
        ]

    @property
    def disturbed(self) -> bool:
        return bool(self.disturbed_workloads)

    @cached_property
    def heats(self) -> dict[str, list[Heat]]:
        """Of all launches, by workload."""
        return dict(grouped((heat.workload, heat) for launch in self.launches for heat in launch))

    @cached_property
    def disturbed_workloads(self) -> frozenset[str]:
        heats = (heat for launch in self.launches for heat in launch)
        return frozenset(heat.workload for heat in heats if heat.disturbed)

    def dropout(self, contender: int) -> Dropout | None:
        return next((out for out in self.dropouts if out.contender == contender), None)


class MatchSummary(msgspec.Struct, frozen=True, array_like=True):
    """What is known of a match without reading it."""

    match: Match
    """Without its launches."""
    launches: int
    disturbed: bool


def summarise_match(match: Match) -> MatchSummary:
    bare = msgspec.structs.replace(match, launches=())
    return MatchSummary(bare, len(match.launches), match.disturbed)


class Task(msgspec.Struct, frozen=True, kw_only=True):
    """One workload of one contender: where in its cell to find it."""

    name: str
    call: int
    """Which of the cell's calls of `run_benchmark` with this operation and name, from 0."""
    record: tuple[str, int]
    """The records file, and which of its records with this operation, pass, name and workload."""
    new_values: bool = False
    """It remembers its inputs, so each call gets new ones."""
    config: int | None = None
    """Which of the call's configurations its run chose."""
    baseline_fits: bool = True
    """The baseline did not run out of memory."""
    calls: float | None = None
    scenario: str = ""
    """Set for a whole step of a model. `name` and `record` are then those of a call in it."""
    configs: dict[str, int] = {}
    """For such a step, the `config` of each workload."""


class ContenderJob(msgspec.Struct, frozen=True, kw_only=True):
    """All that a referee needs to start one contender."""

    contender: Contender
    impl_name: str
    """As the cell gives it."""
    bundle: Bundle
    """Its `pins` are used only if the job's usual environment no longer has `packages`."""
    packages: dict[str, str]
    seconds: float
    """How long its run took."""
    runs: int = 1
    """How many `--rounds` made."""
    passes: int = 1
    """How many that run measured. Each has a match of its own."""
    tasks: dict[str, Task]
    """By workload."""
    takes_turns: bool
    """False for a cell that writes its own records."""
    has_baseline: bool
    """Its environment can play the match's baseline."""
    framework: str = "torch"
    is_pinned: bool = False
    """Its run had the bundle's `pins` too, so the job has no usual environment here."""


class DueMatch(msgspec.Struct, frozen=True, kw_only=True):
    """It is self-contained, like a job."""

    op: str
    pass_: Pass = "forward"
    jobs: tuple[ContenderJob, ...]
    workloads: tuple[str, ...]
    baseline: Contender | None
    """It comes after the jobs' contenders."""
    machine: Machine
    reason: str = ""
    for_edits: bool = False
    """No table waits for it, so only the edits need an answer."""
    strict: bool = False
    """The gate will ask that a slowdown of the threshold is ruled out."""
    unranked: frozenset[int] = frozenset()
    """The positions of those that a page would not rank."""

    @property
    def title(self) -> str:
        return with_pass(self.op, self.pass_)

    @property
    def scenarios(self) -> tuple[str, ...]:
        """The keys of the tasks that are a model's steps. They are not among `workloads`."""
        keys = (key for job in self.jobs for key, task in job.tasks.items() if task.scenario)
        return tuple(dict.fromkeys(keys)) if self.baseline else ()

    @property
    def calls(self) -> dict[str, float]:
        """The current versions come first, and their counts prevail."""
        tasks = (pair for job in reversed(self.jobs) for pair in job.tasks.items())
        return {key: task.calls for key, task in tasks if task.calls}

    @property
    def contenders(self) -> tuple[Contender, ...]:
        own = tuple(job.contender for job in self.jobs)
        return (*own, self.baseline) if self.baseline else own
