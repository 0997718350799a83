"""Which matches are due, and who plays in each."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from site_builder.analysis import versions, workloads
from site_builder.analysis.budget import is_in_doubt
from site_builder.analysis.changes import is_edited
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.entries import Entries, Entry
from site_builder.analysis.matches import Matches
from site_builder.analysis.rankings import fault_of
from site_builder.analysis.site import latest_entries
from site_builder.model.machine import Machine
from site_builder.model.match import ContenderJob, DueMatch
from site_builder.model.page import CellKey
from site_builder.model.run import Run
from site_builder.model.site import Site
from site_builder.plan.contenders import ContenderJobs

EntryJob = tuple[Entry, ContenderJob]


class MatchPlanner:
    def __init__(
        self,
        site: Site,
        entries: Entries,
        matches: Matches,
        jobs: ContenderJobs,
        base: Sequence[Run] | None = None,
        *,
        strict: bool = False,
    ) -> None:
        """A cell's previous version comes from `base`, or else from the site's own runs."""
        self._site, self._entries, self._matches = site, entries, matches
        self._jobs, self._strict = jobs, strict
        self._has_base = base is not None
        self._own = versions.by_cell(site.runs)
        self._earlier = self._own if base is None else versions.by_cell(base)

    def due(self, machines: Sequence[Machine], wanted: Collection[CellKey]) -> Iterator[DueMatch]:
        """For each cohort on these machines that has one of the wanted cells."""
        cohorts: dict[CohortKey, list[Entry]] = {}
        for entry in latest_entries(self._site, self._entries):
            if entry.plays:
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
        jobs = [(e, self._jobs.of(e, "current")) for e in entries if e.run.machine == machine]
        current = [(entry, job) for entry, job in jobs if job]
        edited = (self._previous(entry) for entry, _ in current if entry.cell in wanted)
        previous = [each for each in edited if each]
        reason = "an edit has not been measured" if previous else self._why(entries, current)
        if not (reason and current) or (self._has_base and not previous):
            return None
        due = replace(due_match(current + previous, reason), strict=self._strict)
        return due if len(due.contenders) > 1 else None

    def _why(self, entries: list[Entry], current: list[EntryJob]) -> str:
        match = self._matches.current(entries)
        if match is None:
            return "its contenders have not met"
        if any(self._matches.position(match, entry) is None for entry, _ in current):
            return "it has a new contender"
        out = [
            match.contenders[each.contender]
            for each in match.dropouts
            if each.fault == "not started"
        ]
        if any(contender.role == "current" for contender in out):
            return "a contender could not be started last time"
        return "other work disturbed the last one" if match.disturbed else ""

    def _previous(self, entry: Entry) -> EntryJob | None:
        """Its predecessor, unless the two have met."""
        earlier = self._earlier.get(entry.cell, [])
        choose = versions.against_base if self._has_base else versions.against_history
        after, before = choose(entry.runs, earlier)
        if not (after and before):
            return None
        beside = self._entries.of(entry.runs)
        old = versions.predecessor(entry, beside, map(self._entries.of, before))
        if old is None or old.run.machine != entry.run.machine or old.run in entry.runs:
            return None
        if not self._has_base and not is_edited(old.run, entry.run):
            return None
        reruns = versions.reruns(entry.runs, self._own.get(entry.cell, []))
        if self._have_met(old, entry, reruns) or not (job := self._jobs.of(old, "previous")):
            return None
        kept = entry.measurements | entry.scenarios
        tasks = {key: task for key, task in job.tasks.items() if key in kept}
        contender = replace(job.contender, renamed=entry.impl if entry.impl != old.impl else "")
        return (old, replace(job, contender=contender, tasks=tasks)) if tasks else None

    def _have_met(self, old: Entry, new: Entry, reruns: Sequence[Run]) -> bool:
        """A match that left the gate in doubt is played again for a base, and after a rerun."""
        with_reruns = new.with_reruns(reruns, old)
        match = self._matches.between(old, with_reruns)
        if match is None or match.disturbed:
            return False
        if not self._has_base and self._matches.position(match, new) is not None:
            return True
        times = self._matches.times(match)
        places = (self._matches.position(match, each) for each in (old, with_reruns))
        played = [times[place] for place in places if place in times]
        if len(played) < 2:
            return False
        return not is_in_doubt(played[0], played[1], self._matches.threshold, strict=self._strict)


def due_match(contenders: list[EntryJob], reason: str) -> DueMatch:
    """The baseline is the one that most contenders were timed against."""
    current = [entry for entry, job in contenders if job.contender.role == "current"]
    baselines = Counter(filter(None, map(_baseline_of, current)))
    baseline = max(sorted(baselines), key=lambda name: baselines[name], default=None)
    jobs = [replace(job, has_baseline=_baseline_of(entry) == baseline) for entry, job in contenders]
    due = DueMatch(
        op=current[0].cohort.op,
        pass_=current[0].cohort.pass_,
        jobs=tuple(jobs),
        workloads=tuple(workloads.natural_order(entry.workloads for entry in current)),
        baseline=None,
        machine=current[0].run.machine,
        reason=reason,
        unranked=frozenset(n for n, (e, _) in enumerate(contenders) if fault_of(e, current)),
    )
    return _of_its_jobs(due)


def edits_alone(due: DueMatch) -> DueMatch | None:
    """The part of it that judges its edits, which need not wait for their rivals."""
    edited = {job.contender.kernel for job in due.jobs if job.contender.role == "previous"}
    if not (numbers := [n for n, job in enumerate(due.jobs) if job.contender.kernel in edited]):
        return None
    jobs = tuple(due.jobs[number] for number in numbers)
    unranked = frozenset(new for new, old in enumerate(numbers) if old in due.unranked)
    return _of_its_jobs(replace(due, jobs=jobs, unranked=unranked, for_edits=True))


def _of_its_jobs(due: DueMatch) -> DueMatch:
    """With only the workloads that they play, and the baseline if one of them can play that."""
    hosts = (replace(job.contender, role="baseline") for job in due.jobs if job.has_baseline)
    played = (key for key in due.workloads if any(key in job.tasks for job in due.jobs))
    return replace(due, baseline=next(hosts, None), workloads=tuple(played))


def _baseline_of(entry: Entry) -> str:
    return max(each.baseline for each in entry.measurements.values())
