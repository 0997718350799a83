"""What an implementation saves in a captured model, from whole steps that took turns."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from kernels_benchmark_tools import stats
from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.launches import ratio_of, time_of
from site_builder.analysis.measurements import Measurement
from site_builder.model.record import ModelSteps


class Saving(msgspec.Struct, frozen=True, kw_only=True):
    """In one scenario. Below zero, the step is longer with the kernel."""

    steps: ModelSteps
    """As its run recorded them."""
    step_ms: Estimate
    """Of the unchanged model."""
    share: stats.Saving
    """Only an undisturbed match gives it a verdict."""
    match: str
    disturbed: bool

    @property
    def saved_ms(self) -> Estimate:
        share, ms = self.share, self.step_ms.value
        return Estimate(ms * share.value, ms * share.low, ms * share.high, self.step_ms.runs)

    @property
    def predicted_ms(self) -> Estimate:
        return Estimate(*self.steps.predicted_ms)


class Placed(NamedTuple):
    entry: Entry
    saving: Saving
    is_best: bool
    """It makes the step faster, and no rival makes it clearly faster still."""


def savings_of(entry: Entry) -> list[Saving]:
    """None for an implementation that failed anywhere."""
    return list(map(_saving, _sound_steps(entry)))


def models_of(entries: Iterable[Entry]) -> list[str]:
    found = (step.record.model for entry in entries for step in entry.scenarios.values())
    return sorted({steps.name for steps in found if steps})


def _sound_steps(entry: Entry) -> list[Measurement]:
    is_sound = entry.statuses == {"passed"} and not entry.dropout
    return list(entry.scenarios.values()) if is_sound else []


def _saving(step: Measurement) -> Saving:
    steps, speedup = step.record.model, step.speedup
    assert steps and speedup and step.baseline_ms
    share = stats.saving(speedup.value, speedup.low, speedup.high)
    if step.baseline_times:
        step_ms = time_of(step.baseline_times, [step.key])
    else:
        low, high = stats.median_interval(steps.baseline_times)
        step_ms = Estimate(
            step.baseline_ms, min(low, step.baseline_ms), max(high, step.baseline_ms)
        )
    disturbed = step.disturbed if step.match else steps.disturbed
    if disturbed or not step.match:
        share = stats.Saving(share.value, share.low, share.high, "inconclusive")
    return Saving(steps=steps, step_ms=step_ms, share=share, match=step.match, disturbed=disturbed)


def best_first(entries: list[Entry], scenario: str) -> list[Placed]:
    """The current entries of one ranking, by what they save in a scenario."""
    found = [
        (entry, step, _saving(step))
        for entry in entries
        for step in _sound_steps(entry)
        if not entry.excluded and step.record.model and step.record.model.scenario == scenario
    ]
    winners = [
        step
        for entry, step, saving in found
        if saving.share.verdict == "faster" and entry.unranked in ("", "partial", "disturbed")
    ]

    def is_best(step: Measurement) -> bool:
        return any(step is each for each in winners) and not any(_beats(w, step) for w in winners)

    placed = [Placed(entry, saving, is_best(step)) for entry, step, saving in found]
    return sorted(placed, key=lambda each: (not each.is_best, -each.saving.share.value))


def _beats(one: Measurement, other: Measurement) -> bool:
    assert one.times and other.times
    return ratio_of(other.times, one.times, [one.key]).verdict(stats.STEP_THRESHOLD) == "faster"
