"""What each right implementation saves in a model: whole steps take turns in this process."""

import os
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from .. import stats
from ..clock import perf_counter
from ..measuring import Row
from ..results.record import add_warning, strict
from ..sampler import BRIEF_VARIABLE, OpenHeat, Retakes, TakeTurn, Turn, patience, play
from ..timing.contender import Role
from ..warnings import BenchmarkWarning
from .operation import CapturedOperation
from .steps import Step
from .stopwatch import Stopwatch

SECONDS = 24.0
"""For all of a benchmark's scenarios together, once each has enough rounds for an interval."""
_PRECISION, _SHARE_OF_SAVING = 0.0025, 0.05
"""A saving is known well enough within this share of the step, or within this share of itself."""
_WAIT_SECONDS = 2.0
_LEAST_PRECISE, _MOST_ROUNDS = 24, 1000


class _Out(Exception):
    """A rival has failed in its turn."""


@dataclass(eq=False)
class _Rival:
    row: Row
    """The first of the scenario's, whose record holds the step."""
    step: Step

    def attempt(self, work: Callable[[], object]) -> None:
        benchmark = self.row.benchmark()
        benchmark.corr = self.row.record["corr"]
        self.row.attempt(benchmark, work)
        if benchmark.error:
            self.row.end_as(benchmark)
            raise _Out


@dataclass
class _Steps(OpenHeat[_Rival | None]):
    """None is the unchanged model."""

    deadline: float = 0.0
    in_place: dict[_Rival | None, list[float]] = field(default_factory=dict)

    @property
    def stopped(self) -> str:
        played = len(self.rounds)
        if self.reps is not None or played < stats.MIN_FOR_INTERVAL:
            return "reps" if played == self.reps else ""
        if perf_counter() > self.deadline or played >= _MOST_ROUNDS:
            return "budget"
        return "precision" if played % _LEAST_PRECISE == 0 and self._are_known() else ""

    def _are_known(self) -> bool:
        rivals = filter(None, self.contenders)
        speedups = (stats.speedup(self.times(each), self.times(None)) for each in rivals)
        return all(
            (each.ci95[1] - each.ci95[0]) / 2
            <= max(_PRECISION, _SHARE_OF_SAVING * abs(each.value - 1))
            for each in speedups
        )


def add_savings(implementations: Sequence[Sequence[Row]]) -> None:
    """Each has all its rows. This must come before any profile, which slows a card's launches."""
    rows = implementations[0]
    operation = rows[0].request.operation
    if not isinstance(operation, CapturedOperation):
        return
    scenarios = [name for name in operation.recording.order if _is_covered(operation, name, rows)]
    end = perf_counter() + (0 if os.environ.get(BRIEF_VARIABLE) else SECONDS)
    for done, scenario in enumerate(scenarios):
        right = [each for each in implementations if all(row.record["ok"] for row in each)]
        rivals = [_rival(operation, scenario, each) for each in right]
        share = (end - perf_counter()) / (len(scenarios) - done)
        _measure(operation, rivals, perf_counter() + share)


def _is_covered(operation: CapturedOperation, scenario: str, rows: Sequence[Row]) -> bool:
    """Whether all that the scenario asks of the kernel was checked."""
    checked = {(row.wl["name"], row.request.pass_) for row in rows}
    calls, names = operation.recording.calls, set(operation.recording.order[scenario])
    return all(
        {(name, "full"), (name, "backward" if calls[name].has_gradients else "forward")} & checked
        for name in names
    )


def _rival(operation: CapturedOperation, scenario: str, rows: Sequence[Row]) -> _Rival:
    own = [row for row in rows if row.wl["name"] in operation.recording.order[scenario]]
    in_first_pass = (row for row in own if row.request.pass_ == own[0].request.pass_)
    configs = {row.wl["name"]: row.config for row in in_first_pass if row.config is not None}
    return _Rival(own[0], Step(own[0].request, scenario, configs))


def _measure(operation: CapturedOperation, rivals: Sequence[_Rival], deadline: float) -> None:
    for rival in rivals:
        with suppress(_Out):
            rival.attempt(rival.step.check)
    while playing := [each for each in rivals if each.row.record["ok"]]:
        with suppress(_Out):
            heat = _play(playing, deadline)
            for rival in playing:
                _record(operation, rival, heat)
            return


def _play(rivals: Sequence[_Rival], deadline: float) -> _Steps:
    heat = _Steps({}, 0.0, reps=rivals[0].row.request.reps, deadline=deadline)
    scenario = rivals[0].step.scenario
    # Events on a card, and hooks in a backward pass, would slow the steps that count.
    is_free_to_watch = scenario.device.backend == "cpu" and not scenario.trains

    def take_turn(rival: _Rival | None, is_watched: bool, core: int) -> Turn:
        step, role = (rival.step, Role.IMPLEMENTATION) if rival else (rivals[0].step, Role.BASELINE)
        watch = Stopwatch(scenario.device, backward=scenario.trains) if is_watched else None
        turns: list[Turn] = []

        def work() -> None:
            turns.append(step.take_turn(role, watch))

        rival.attempt(work) if rival else work()
        for layer in watch.totals().values() if watch else ():
            heat.in_place.setdefault(rival, []).append(layer.ms)
        return turns[0]

    def contenders(is_watched: bool) -> dict[_Rival | None, TakeTurn]:
        return {each: partial(take_turn, each, is_watched) for each in (None, *rivals)}

    if not is_free_to_watch:
        play([OpenHeat(contenders(True), 0.0, reps=stats.MIN_FOR_INTERVAL)], Retakes())
    heat.contenders = contenders(is_free_to_watch)
    play([heat], patience(_WAIT_SECONDS))
    return heat


def _record(operation: CapturedOperation, rival: _Rival, heat: _Steps) -> None:
    step = rival.step
    pairs = zip(heat.in_place[None], heat.in_place[rival], strict=True)
    gains = [theirs - ours for theirs, ours in pairs]
    rival.row.record["model"] = strict(
        {
            "name": operation.model,
            "layer": operation.recording.target.name,
            "scenario": step.scenario.name,
            "calls": step.calls,
            "workloads": sorted(set(operation.recording.order[step.scenario.name])),
            "times": [float(f"{ms:.6g}") for ms in heat.times(rival)],
            "baseline_times": [float(f"{ms:.6g}") for ms in heat.times(None)],
            "layer_ms": statistics.median(heat.in_place[None]),
            "predicted_ms": [statistics.median(gains), *stats.median_interval(gains)],
            "error": step.error,
            "baseline_error": step.baseline_error,
            "disturbed": heat.disturbed,
            **operation.profile_of(step.scenario.name),
        }
    )
    if heat.disturbed:
        message = "Other work kept the model's steps from the cores."
        add_warning(rival.row.record, BenchmarkWarning("busy_device", message))
