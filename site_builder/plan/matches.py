"""Which matches are due, and who plays in each."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from site_builder.analysis import versions, workloads
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.matches import Matches
from site_builder.analysis.site import latest_entries
from site_builder.model.machine import Machine
from site_builder.model.match import Lineup, Seat
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.model.site import Site
from site_builder.plan.seats import Seating


class DueMatch(NamedTuple):
    lineup: Lineup
    machine: Machine
    reason: str


class Seated(NamedTuple):
    entry: Entry
    seat: Seat


class MatchPlanner:
    def __init__(
        self,
        site: Site,
        entries: Entries,
        matches: Matches,
        seating: Seating,
        base: Sequence[Run] | None = None,
    ) -> None:
        """A cell's previous version comes from `base`, or else from the site's own runs."""
        self._site, self._entries, self._matches = site, entries, matches
        self._seating = seating
        self._has_base = base is not None
        self._own = versions.by_cell(site.runs)
        self._earlier = self._own if base is None else versions.by_cell(base)

    def due(self, machines: Sequence[Machine], wanted: Collection[CellKey]) -> Iterator[DueMatch]:
        """For each cohort on these machines that has one of the wanted cells."""
        cohorts: dict[CohortKey, list[Entry]] = {}
        for entry in latest_entries(self._site, self._entries):
            if entry.contends:
                cohorts.setdefault(entry.cohort, []).append(entry)
        for cohort in sorted(cohorts):
            entries = sorted(cohorts[cohort], key=lambda entry: (entry.cell, entry.line))
            # Machines of one kind can differ in their software. The newest run's has the match.
            here = [entry for entry in entries if entry.run.machine in machines]
            if any(entry.cell in wanted for entry in here):
                machine = max(here, key=lambda entry: entry.run.started).run.machine
                if found := self._due(entries, machine, wanted):
                    yield found

    def _due(
        self, entries: list[Entry], machine: Machine, wanted: Collection[CellKey]
    ) -> DueMatch | None:
        seats = [(e, self._seating.seat(e, "current")) for e in entries if e.run.machine == machine]
        current = [Seated(entry, seat) for entry, seat in seats if seat]
        edited = (self._previous(each.entry) for each in current if each.entry.cell in wanted)
        previous = [each for each in edited if each]
        reason = "an edit has not been measured" if previous else self._why(entries, current)
        if self._has_base and not previous:
            return None
        lineup = lineup_of(entries[0].cohort, current + previous) if reason and current else None
        if lineup is None or len(lineup.contenders) < 2:
            return None
        return DueMatch(lineup, machine, reason)

    def _why(self, entries: list[Entry], current: list[Seated]) -> str:
        match = self._matches.current(entries)
        if match is None:
            return "its contenders have not met"
        if any(self._matches.position(match, each.entry) is None for each in current):
            return "it has a new contender"
        out = [
            match.contenders[each.contender]
            for each in match.dropouts
            if each.fault == "not started"
        ]
        if any(contender.role == "current" for contender in out):
            return "a contender could not be started last time"
        return "other work disturbed the last one" if match.disturbed else ""

    def _previous(self, entry: Entry) -> Seated | None:
        """The last version that passed, unless the two have met."""
        earlier = self._earlier.get(entry.cell, [])
        choose = versions.against_base if self._has_base else versions.against_history
        after, before = choose(entry.runs, earlier)
        reruns = versions.reruns(entry.runs, self._own.get(entry.cell, []))
        for version in before if after else ():
            is_own_run = version[0] in entry.runs or (not self._has_base and version[0] in reruns)
            if is_own_run or version[0].machine != entry.run.machine:
                return None
            for old in self._entries.of(version):
                if (old.cohort, old.impl) == (
                    entry.cohort,
                    entry.impl,
                ) and "passed" in old.statuses:
                    return self._unless_met(old, entry.with_reruns(reruns, old))
        return None

    def _unless_met(self, old: Entry, new: Entry) -> Seated | None:
        match = self._matches.between(old, new)
        if match and not match.disturbed:
            return None
        seat = self._seating.seat(old, "previous")
        tasks = (
            {key: task for key, task in seat.tasks.items() if key in new.measurements}
            if seat
            else {}
        )
        return Seated(old, replace(seat, tasks=tasks)) if seat and tasks else None


def lineup_of(cohort: CohortKey, seated: list[Seated]) -> Lineup:
    """The baseline is the one that most contenders were timed against."""
    current = [each for each in seated if each.seat.contender.role == "current"]
    baselines = Counter(filter(None, (_baseline_of(each.entry) for each in current)))
    baseline = max(sorted(baselines), key=lambda name: baselines[name], default=None)
    seats = [replace(seat, has_baseline=_baseline_of(entry) == baseline) for entry, seat in seated]
    host = next((seat.contender for seat in seats if seat.has_baseline), None)
    order = workloads.natural_order(each.entry.workloads for each in current)
    return Lineup(
        op=cohort.op,
        pass_=cohort.pass_,
        seats=tuple(seats),
        workloads=tuple(key for key in order if any(key in seat.tasks for seat in seats)),
        baseline=replace(host, role="baseline") if host else None,
    )


def _baseline_of(entry: Entry) -> str:
    return max(each.baseline for each in entry.measurements.values())
