"""Finding the match that speaks for an entry, and giving the entry that match's figures."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from kernels_benchmark_tools.sampler import SUSTAINED
from site_builder.analysis.comparison import overall
from site_builder.analysis.entries import Entry
from site_builder.analysis.launches import LaunchTimes, launch_times, wall_launch_times
from site_builder.analysis.measurements import OF_A_TIMER, OF_ONE_TIMING, Measurement
from site_builder.analysis.workloads import WorkloadKey
from site_builder.model.match import Contender, Heat, Match
from site_builder.model.record import BenchmarkWarning
from site_builder.settings import THRESHOLD
from site_builder.support.grouping import grouped

BASELINE = "baseline"
_Identity = tuple[str, str, str, int]
"""A run's id, an operation, an implementation, and the line of its first record."""
MatchSource = Sequence[Match] | Callable[[str], Sequence[Match]]
"""Matches, or a way to read those of a run, given its id."""


class Matches:
    def __init__(self, matches: MatchSource = (), threshold: float = THRESHOLD) -> None:
        """`threshold` is the least difference that counts in them."""
        self.threshold = threshold
        given = () if callable(matches) else matches
        by_run = grouped((run_id, match) for match in given for run_id in match.runs)
        self._of_run = matches if callable(matches) else lambda run_id: by_run.get(run_id, ())
        self._times: dict[str, dict[int, LaunchTimes]] = {}
        self._wall_times: dict[str, dict[int, LaunchTimes]] = {}
        self._played: dict[tuple[int, str], tuple[Entry, Entry]] = {}
        """Each holds the entry that it is keyed by, so that no other can take its `id`."""

    def of(self, entry: Entry) -> list[Match]:
        """Those in which any of its rounds played, newest first."""
        found = self._newest_first(run.id for run in entry.runs)
        return [match for match in found if self.position(match, entry) is not None]

    def as_current(self, entry: Entry) -> Iterator[tuple[Match, int]]:
        """Those in which it was no previous version, newest first, each with its position."""
        for match in self.of(entry):
            position = self.position(match, entry)
            if position is not None and match.contenders[position].role == "current":
                yield match, position

    def current(self, entries: Sequence[Entry]) -> Match | None:
        """The newest whose contenders all still stand as these entries, or dropped out of it."""
        standing = {_identities(entry)[0] for entry in entries}
        for match in self._newest_first(entry.run.id for entry in entries):
            current = {n: c for n, c in enumerate(match.contenders) if c.role == "current"}
            stands = {n for n, c in current.items() if _identity(match, c) in standing}
            if stands and all(n in stands or match.dropout(n) for n in current):
                return match
        return None

    def between(self, one: Entry, other: Entry) -> Match | None:
        """The newest in which both played. An undisturbed one comes first."""
        met = [match for match in self.of(one) if self.position(match, other) is not None]
        return min(met, key=lambda match: match.disturbed, default=None)

    def position(self, match: Match, entry: Entry) -> int | None:
        wanted = _identities(entry)
        for number, contender in enumerate(match.contenders):
            if contender.role != "baseline" and _identity(match, contender) in wanted:
                return number
        return None

    def times(self, match: Match) -> dict[int, LaunchTimes]:
        if match.id not in self._times:
            self._times[match.id] = launch_times(match)
        return self._times[match.id]

    def wall_times(self, match: Match) -> dict[int, LaunchTimes]:
        """Empty unless its `times` are a card's own."""
        if match.id not in self._wall_times:
            self._wall_times[match.id] = wall_launch_times(match)
        return self._wall_times[match.id]

    def as_played(self, entry: Entry, match: Match) -> Entry:
        """With the match's times and speedups in place of its runs' own, where it has them."""
        key = id(entry), match.id
        if key not in self._played:
            self._played[key] = entry, self._as_played(entry, match)
        return self._played[key][1]

    def _as_played(self, entry: Entry, match: Match) -> Entry:
        position = self.position(match, entry)
        if position is None:
            return entry
        if dropout := match.dropout(position):
            return replace(entry, dropout=dropout)
        measurements, scenarios = (
            own | self._measured(entry.impl, own, match, position)
            for own in (entry.measurements, entry.scenarios)
        )
        return replace(entry, measurements=measurements, scenarios=scenarios)

    def step(self, before: Entry, after: Entry) -> tuple[Entry, Entry] | None:
        """Two versions of an implementation, with the figures of a match in which they met."""
        match = self.between(before, after)
        return (self.as_played(before, match), self.as_played(after, match)) if match else None

    def baseline(self, match: Match, entries: Sequence[Entry]) -> Entry | None:
        """An entry for the baseline. It borrows the records of those that it was timed beside."""
        if match.baseline is None or match.baseline not in self.times(match):
            return None
        passed = [pair for entry in entries for pair in entry.measurements.items() if pair[1].ok]
        # The last wins, so those that know the baseline's memory and profile come last.
        passed.sort(key=lambda pair: pair[1].baseline_peak_bytes is not None)
        passed.sort(key=lambda pair: pair[1].record.baseline_call is not None)
        borrowed = {key: replace(each, is_baseline=True) for key, each in passed}
        measured = self._measured(BASELINE, borrowed, match, match.baseline)
        return replace(
            entries[0], impl=BASELINE, measurements=measured, scenarios={}, is_baseline=True
        )

    def _newest_first(self, run_ids: Iterable[str]) -> list[Match]:
        found = {match.id: match for run_id in run_ids for match in self._of_run(run_id)}
        return sorted(found.values(), key=lambda match: (match.started, match.id), reverse=True)

    def _measured(
        self, impl: str, own: dict[WorkloadKey, Measurement], match: Match, position: int
    ) -> dict[WorkloadKey, Measurement]:
        times = self.times(match)
        if position not in times or not own:
            return {}
        turns, heats = _turns_of(match, position, times[position]), match.heats
        measured = (
            replace(
                each,
                impl=impl,
                samples=tuple(turns[key]),
                wall=any(heat.wall for heat in heats[key]),
                match_timer=heats[key][0].timer,
                wall_times=self.wall_times(match).get(position),
                warnings=_as_in_match(each.warnings, heats[key]),
                match=match.id,
                times=times[position],
                baseline_times=None if match.baseline is None else times.get(match.baseline),
                disturbed=key in match.disturbed_workloads,
                threshold=self.threshold,
            )
            for key, each in own.items()
            if key in turns and each.ok
        )
        return {each.key: overall([each]) for each in measured}


def _as_in_match(
    warnings: Iterable[BenchmarkWarning], heats: Sequence[Heat]
) -> tuple[BenchmarkWarning, ...]:
    """What a match says of its timing replaces what a run said of its own."""
    notes = dict.fromkeys(note for heat in heats for note in heat.notes)
    is_settled = notes or heats[0].timer in ("device", "graph")
    replaced = OF_ONE_TIMING + (OF_A_TIMER if is_settled else ())
    found = [each for each in warnings if each.code not in replaced]
    found += [BenchmarkWarning("match_timer", note) for note in notes]
    if any(heat.sustained for heat in heats):
        found.append(BenchmarkWarning("sustained", SUSTAINED))
    return tuple(found)


def _identity(match: Match, contender: Contender) -> _Identity:
    return contender.run, match.op, contender.impl, contender.line


def _identities(entry: Entry) -> list[_Identity]:
    """Newest round first."""
    return [(run.id, entry.cohort.op, entry.impl, entry.line) for run in entry.runs]


def met_on(one: Entry, other: Entry, matches: Matches) -> list[tuple[Measurement, Measurement]]:
    """The match whose figures both hold comes first, so that it agrees with their table."""
    pairs = _played_together(one, other)
    if pairs or one.is_baseline or other.is_baseline:
        return pairs
    met = matches.step(one, other)
    return _played_together(*met) if met else []


def _played_together(one: Entry, other: Entry) -> list[tuple[Measurement, Measurement]]:
    pairs = ((own, other.measurements.get(key)) for key, own in one.in_natural_order().items())
    return [(old, new) for old, new in pairs if new and old.match and old.match == new.match]


def _turns_of(match: Match, contender: int, times: LaunchTimes) -> dict[WorkloadKey, list[float]]:
    """Those of the launches that count. Heats played in pairs are scaled as their figures were."""
    found: dict[WorkloadKey, list[float]] = {key: [] for key in times}
    for number, launch in enumerate(match.launches):
        for heat in (heat for heat in launch if heat.workload in times):
            turns = [each[contender] for each in heat.rounds if contender in each]
            if not turns or (log := times[heat.workload][number]) is None:
                continue
            if match.method == "pairs" or heat.workload in match.scenarios:
                scale = math.exp(log) / statistics.median(turns)
                turns = [turn * scale for turn in turns]
            found[heat.workload] += turns
    return found
