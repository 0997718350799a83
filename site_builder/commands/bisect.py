"""Finding the first commit that is slower or wrong."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from site_builder.analysis.bisection import Bisection, Probe, Slowdown, shows_slowdown, slowdown_in
from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.comparison import Comparison
from site_builder.analysis.findings import Gate
from site_builder.commands.build import BuildOptions
from site_builder.commands.revisions.bench import Bench
from site_builder.commands.revisions.git import Repository
from site_builder.errors import UsageError
from site_builder.execute.interface import Observer
from site_builder.model.run import Revision
from site_builder.plan.changes import as_sentence
from site_builder.plan.jobs import choose_pages
from site_builder.report.bisection import probe_text
from site_builder.report.gate import gate_summary
from site_builder.settings import Project
from site_builder.support.text import count

_NO_PAGE = "There is no such page. Pass --current-cells to measure it with today's."


class _PageFault(NamedTuple):
    place: str
    cause: str
    in_match: bool = False
    """The cell passes by itself, so only a match shows it."""

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"

    @property
    def kind(self) -> tuple[str, str]:
        """Without the figures, line numbers and addresses that differ from commit to commit."""
        return self.place, re.sub(r"\S*\d\S*", "", self.cause)


def bisect(
    project: Project, revisions: str, options: BuildOptions, observer: Observer
) -> Bisection:
    repository = Repository(project.root)
    good, bad = repository.range(revisions)
    if bad is None:
        raise UsageError(
            f"{revisions}: This is one revision. Write GOOD..BAD: `{revisions}..HEAD`."
        )
    repository.path(good, bad)  # Refuses unrelated ends before anything runs.
    with contextlib.ExitStack() as held:
        bench = Bench(project, repository, options, observer, held)
        pages = choose_pages(project, list(bench.at(bad).pages.values()), options.pages)
        slugs = [page.slug for page in pages]
        bench.refuse_hidden_changes((good, bad), bench.at(bad), slugs)
        found = _Search(bench, _sound_at(good, slugs, bench)).between(good, bad)
    is_proven = found.gate.is_untouched or (found.gate.tested and not found.gate.doubts)
    if found.outcome == "no difference" and not is_proven:
        summary = gate_summary(found.gate)
        raise UsageError(f"{revisions}: It is not known whether the two ends differ. {summary}")
    return found


def _sound_at(good: Revision, slugs: list[str], bench: Bench) -> set[str]:
    """Of a folder's pages, those that can be searched."""
    faults = {slug: fault for slug in slugs if (fault := _fault_at(bench, good, [slug]))}
    if len(faults) == len(slugs):
        raise UsageError(f"{good}: It is no good commit to start from. {faults[slugs[0]]}")
    for fault in faults.values():
        bench.observer.step(f"Left out, as it does not work at {good}. {fault}")
    return set(slugs) - faults.keys()


class _Search:
    def __init__(self, bench: Bench, slugs: set[str]) -> None:
        self._bench, self._slugs = bench, slugs
        self._repository, self._observer = bench.repository, bench.observer

    def between(self, good: Revision, bad: Revision) -> Bisection:
        """`good` has no fault."""
        ends = Bisection(outcome="no difference", good=good, bad=bad, gate=self._gate(good, bad))
        if fault := self._fault(bad):
            self._observer.step(f"The ends differ. {fault}")
            found = self._narrow(ends, functools.partial(self._probe_fault, good, fault))
            return self._into_merge(replace(found, outcome="wrong", fault=str(fault)))
        slowdown = slowdown_in(ends.gate)
        whole = slowdown.within(ends.gate) if slowdown else None
        if slowdown is None or whole is None:
            return ends
        self._observer.step(f"The ends differ. {probe_text(Probe(bad, 'bad', whole))}")
        found = self._narrow(ends, functools.partial(self._probe_time, good, slowdown, whole))
        step = slowdown.within(found.gate)
        found = replace(found, outcome="unconfirmed", ends=whole, slowdown=slowdown, step=step)
        if found.step and found.step.verdict == "slower":
            return self._into_merge(replace(found, outcome="slower"))
        return self._past_drift(found)

    def _past_drift(self, found: Bisection) -> Bisection:
        """Small steps that add up can hide a large one that comes after them."""
        assert found.first
        if found.first != found.bad:
            self._observer.step(f"{found.first} alone is not surely slower, so the search goes on")
            later = self.between(found.first, found.bad)
            if later.commit:
                probes = found.probes + later.probes
                return replace(later, good=found.good, ends=found.ends, probes=probes)
        return replace(found, outcome="spread") if found.is_spread else found

    def _fault(self, revision: Revision) -> _PageFault | None:
        return _fault_at(self._bench, revision, self._slugs)

    def _gate(self, old: Revision, new: Revision, only: CohortKey | None = None) -> Gate:
        return self._bench.compare(self._bench.at(old), self._bench.at(new), self._slugs, only)[1]

    def _probe_fault(self, good: Revision, wanted: _PageFault, revision: Revision) -> Probe:
        if wanted.in_match and not self._fault(revision):
            self._gate(good, revision)
        fault = self._fault(revision)
        if not fault:
            return Probe(revision, "good")
        return Probe(revision, "bad" if fault.kind == wanted.kind else "skipped", note=str(fault))

    def _probe_time(
        self, good: Revision, slowdown: Slowdown, whole: Comparison, revision: Revision
    ) -> Probe:
        if fault := self._fault(revision):
            return Probe(revision, "skipped", note=str(fault))
        gate = self._gate(good, revision, only=slowdown.cohort)
        if change := slowdown.within(gate):
            return Probe(revision, "bad" if shows_slowdown(change, whole) else "good", change)
        cell = str(whole.after.run.key)
        if any((each.cell, each.verdict) == (cell, "not rerun") for each in gate.findings):
            return Probe(revision, "good", note="Its job is that of the good end.")
        return Probe(revision, "skipped", note="No undisturbed match has these workloads.")

    def _narrow(self, ends: Bisection, probe: Callable[[Revision], Probe]) -> Bisection:
        """Down to two neighbours, or to two with only skipped commits between them."""
        path = self._repository.path(ends.good, ends.bad)
        good, bad = 0, len(path) - 1
        probes: dict[int, Probe] = {}
        while left := [place for place in range(good + 1, bad) if place not in probes]:
            self._observer.step(f"{count(len(left), 'commit')} left to search")
            middle = left[len(left) // 2]
            probes[middle] = found = probe(self._repository.revision(path[middle]))
            self._observer.step(probe_text(found))
            if found.state == "good":
                good = middle
            elif found.state == "bad":
                bad = middle
        parent, first = (self._repository.revision(path[place]) for place in (good, bad))
        self._observer.step(f"Confirming {first} against {parent}")
        return replace(
            ends,
            gate=self._gate(parent, first),
            first=first,
            parent=parent,
            skipped=tuple(probes[place].revision for place in range(good + 1, bad)),
            probes=tuple(probes.values()),
        )

    def _into_merge(self, found: Bisection) -> Bisection:
        """A merge stays the answer if no commit of its branch shows the same."""
        assert found.first and found.parent
        branches = [each for each in self._repository.parents(found.first) if each != found.parent]
        if len(branches) != 1 or found.skipped:
            return found
        fork = self._repository.merge_base(found.parent, branches[0])
        if fork is None or fork == branches[0] or self._fault(fork):
            return found
        own, theirs = self._fault(found.first), self._fault(branches[0])
        if (own and own.kind) != (theirs and theirs.kind):
            return found
        self._observer.step(f"{found.first} is a merge, so the search goes on in its branch")
        inner = self.between(fork, branches[0])
        if inner.outcome != found.outcome:
            return found
        probes = found.probes + inner.probes
        return replace(
            inner, good=found.good, bad=found.bad, ends=found.ends, merge=found.first, probes=probes
        )


def _fault_at(bench: Bench, revision: Revision, slugs: Collection[str]) -> _PageFault | None:
    """The first of these pages' faults. It runs their cells."""
    try:
        return next(filter(None, (_fault(bench, revision, slug) for slug in sorted(slugs))), None)
    except UsageError as error:
        return _PageFault("git", str(error))


def _fault(bench: Bench, revision: Revision, slug: str) -> _PageFault | None:
    side = bench.at(revision)
    if slug not in side.pages:
        return _PageFault(slug, _NO_PAGE)
    if errors := side.errors(slug):
        return _PageFault(slug, errors[0].message)
    side.run(side.cells([slug]), bench.observer)
    states = {key: side[key] for key in sorted(side.cells([slug]))}
    for key, assessment in states.items():
        run = side.latest(key)
        if run and run.retracts:
            return _PageFault(str(key), as_sentence(run.reason), in_match=True)
        if run and run.outcome == "wrong":
            statuses = {record.status for record in bench.records(run)}
            is_error = "error" in statuses and "wrong" not in statuses
            cause = as_sentence(run.reason) if is_error else "A result is wrong."
            return _PageFault(str(key), cause)
        if assessment.state in ("failed", "blocked"):
            return _PageFault(str(key), as_sentence(assessment.reason))
    if all(each.state == "skipped" for each in states.values()):
        return _PageFault(slug, "It has no cell that runs on this machine.")
    return None
