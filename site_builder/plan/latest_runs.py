"""What each page shows: its result on each machine, and whether the project has moved on since."""

from msgspec.structs import replace

from site_builder.model.conditions import UNSET, is_in_project, of_kind
from site_builder.model.job import contents
from site_builder.model.page import CellKey
from site_builder.model.run import Run, hardware_and_device
from site_builder.model.site import CellState, LatestRuns
from site_builder.plan import changes
from site_builder.plan.assess import Plan, need_of, passed_older_check
from site_builder.plan.changes import as_sentence

_SHOWN_SOURCE_BYTES = 1 << 18
_OLD_ARTIFACTS = "It used artifacts of {} that are no longer current."


class StateFinder:
    def __init__(self, plan: Plan, withheld: set[str]) -> None:
        """`withheld` has the paths of the inputs that may not be shown."""
        self._plan, self._withheld = plan, withheld
        self.states: dict[CellKey, CellState] = {}
        for level in plan.jobs.graph.levels:
            for key in level:
                self.states[key] = self._state(key)

    def _state(self, key: CellKey) -> CellState:
        assessments = self._plan[key]
        own = [assessment.runs[0] for assessment in assessments if assessment.runs]
        latest_runs = self._latest_runs(key, own)
        if any(run.outcome != "skipped" for run in own):
            return CellState(latest_runs)
        sources = {} if latest_runs else self._sources(key)
        # A machine that suits the cell has more to say than one that skips it.
        assessment = next((a for a in assessments if a.state != "skipped"), assessments[0])
        reason = as_sentence(assessment.runs[0].reason if assessment.runs else assessment.reason)
        if assessment.runs or assessment.state == "skipped":
            return CellState(latest_runs, "skipped", reason, sources)
        if assessment.state == "blocked":
            return CellState(latest_runs, "blocked", reason, sources)
        return CellState(latest_runs, "not run", reason, sources)

    def _latest_runs(self, key: CellKey, own: list[Run]) -> tuple[LatestRuns, ...]:
        """`own` has the runs of the present job on the building machines, which come first."""
        chosen: dict[tuple[str, str], LatestRuns] = {}
        # Of machines with the same hardware the first is shown, unless another failed.
        for run in sorted(own, key=lambda run: run.failed, reverse=True):
            latest = LatestRuns((run,), self._outdated_by_needs(key))
            chosen.setdefault(hardware_and_device(run), latest)
        # Elsewhere: the newest run that is current, or else the newest of all.
        settled = set(chosen)
        for run in self._plan.history.of(key):
            place = hardware_and_device(run)
            if run.job is None or place in settled:
                continue
            outdated = self._outdated(run)
            if outdated:
                chosen.setdefault(place, LatestRuns((run,), outdated))
            else:
                chosen[place] = LatestRuns((run,))
                settled.add(place)
        here = {machine.hardware for machine in self._plan.machines}

        def precedence(latest: LatestRuns) -> tuple[bool, bool, str]:
            run = latest.newest
            return run in own, run.machine.hardware in here, run.started

        bundle = self._plan.jobs.bundles.get(key)
        return tuple(
            LatestRuns(
                self._plan.history.rounds(latest.newest),
                latest.outdated,
                bundle is not None and passed_older_check(latest.newest, bundle.job),
            )
            for latest in sorted(chosen.values(), key=precedence, reverse=True)
        )

    def _outdated(self, run: Run) -> str:
        bundle = self._plan.jobs.bundles.get(run.key)
        if bundle is None or run.job is None:
            return "The page has errors."
        if run.job.source_digest != bundle.job.source_digest:
            differences = "; ".join(changes.source_changes(run.job, bundle.job))
            return as_sentence(differences or "the job changed")
        if edited := self._edited_files(run):
            return as_sentence("; ".join(changes.condition_changes(run.conditions, edited)))
        if reason := self._why_now_skipped(run):
            return as_sentence(f"the machine that ran it now skips the cell: {reason}")
        if run.outcome == "passed" and self._plan.history.later_failure(run):
            return "A later run of the same code on this hardware did not pass."
        used = {CellKey(need.page, need.cell): need for need in run.job.needs}
        if used.keys() != set(self._plan.jobs.graph.needs[run.key]):
            return "`needs` changed."
        for key, need in used.items():
            current = [contents(need_of(passed).artifacts) for passed in self._current_passes(key)]
            if contents(need.artifacts) not in current:
                return _OLD_ARTIFACTS.format(key)
        return ""

    def _edited_files(self, run: Run) -> dict[str, str]:
        """Of those that it opened. A machine that only draws the site may lack them."""
        is_here = run.machine in self._plan.machines
        paths = [path for path in of_kind("file", run.conditions) if is_here or is_in_project(path)]
        files = replace(run, conditions={f"file:{p}": run.conditions[f"file:{p}"] for p in paths})
        changed = self._plan.changed_conditions(files, run.machine)
        return {name: value for name, value in changed.items() if value not in ("", UNSET)}

    def _why_now_skipped(self, run: Run) -> str:
        if run.outcome == "skipped":
            return ""
        if reason := self._plan.why_now_skipped(run):
            return reason
        for need in self._plan.jobs.graph.needs[run.key]:
            if self._current_passes(need):
                continue
            for latest in self.states.get(need, CellState()).latest_runs:
                last = latest.newest
                if last.machine.hardware != run.machine.hardware:
                    continue
                if last.outcome == "skipped" or self._why_now_skipped(last):
                    return f"it needs {need}, which was skipped"
        return ""

    def _outdated_by_needs(self, key: CellKey) -> str:
        """A need that ran on another machine may be outdated, with no way to run it here."""
        for need in self._plan.jobs.graph.needs[key]:
            latest_runs = self.states.get(need, CellState()).latest_runs
            if any(latest.outdated for latest in latest_runs) and not self._current_passes(need):
                return _OLD_ARTIFACTS.format(need)
        return ""

    def _current_passes(self, key: CellKey) -> list[Run]:
        latest_runs = self.states.get(key, CellState()).latest_runs
        current = [latest.newest for latest in latest_runs if not latest.outdated]
        return [run for run in current if run.outcome == "passed"]

    def _sources(self, key: CellKey) -> dict[str, bytes]:
        bundle = self._plan.jobs.bundles.get(key)
        if bundle is None:
            return {}
        sources = {}
        for name, file in bundle.job.inputs.items():
            if name in self._withheld or file.size > _SHOWN_SOURCE_BYTES:
                continue
            content = bundle.contents[file.digest]
            if isinstance(content, bytes) and not self._plan.jobs.masker.holds_secret(content):
                sources[name] = content
        return sources
