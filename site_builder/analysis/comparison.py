"""A comparison, which alone gives a verdict: for ranks, speedups, the gate and histories.

A reader's run and the publisher's, or two nights' runs, never meet in a match. A match's speedup is
then judged by its interval, which allows for drift. A time, or a figure from one process, has no
such allowance, so it gets a stated tolerance.
"""

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kernels_benchmark_tools.stats import Verdict
from site_builder.analysis.estimates import Estimate, around, mean_of_all, t_quantile, weighted_sum
from site_builder.analysis.launches import ERROR_RATE, ratio_of, time_of
from site_builder.analysis.measurements import Basis, Measurement, basis_of, timers_differ
from site_builder.settings import THRESHOLD

ON_HOST: dict[Basis, float] = {"speedup": 0.06, "time": 0.30}
ON_DEVICE: dict[Basis, float] = {"speedup": 0.03, "time": 0.05}
"""For each of the two runs, as a fraction. A speedup's is for one near 1."""
_TAILS = 4
"""Degrees of freedom. Large moves are more common than a normal distribution would have them."""


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    ratio: Estimate
    """How much longer `after` takes: 1.15 is 15% slower."""
    sides: tuple[Measurement, ...] = ()
    """Before and after, on the first of its workloads. A match read without its runs has none."""
    basis: Basis = "time"
    disturbed: bool = False
    threshold: float = THRESHOLD

    @property
    def before(self) -> Measurement:
        return self.sides[0]

    @property
    def after(self) -> Measurement:
        return self.sides[1]

    @property
    def noise(self) -> float:
        """The factor by which the interval reaches to each side."""
        return self.ratio.high / self.ratio.value

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.disturbed else self.ratio.verdict(self.threshold)

    @property
    def changed(self) -> bool:
        return self.verdict in ("faster", "slower")

    @property
    def match(self) -> str:
        """The id of the match in which the two met, if they did."""
        return self.after.match


def compare(
    before: Sequence[Measurement], after: Sequence[Measurement], error_rate: float = ERROR_RATE
) -> Comparison:
    """Two contenders of one match, on one workload or over several."""
    old, new, keys = before[0], after[0], [each.key for each in before]
    assert [each.key for each in after] == keys
    assert {each.match for each in (*before, *after)} == {old.match} and old.times and new.times
    return Comparison(
        ratio=ratio_of(old.times, new.times, keys, error_rate),
        sides=(old, new),
        disturbed=any(each.disturbed for each in before),
        threshold=old.threshold,
    )


def time_over(rows: Sequence[Measurement], times: Sequence[Estimate | None]) -> Estimate | None:
    """The total of several that have `calls`, and otherwise the geometric mean."""
    return weighted_sum(calls, times) if (calls := _calls(rows)) else mean_of_all(times)


def _calls(rows: Sequence[Measurement]) -> list[float]:
    calls = [each.record.calls or 0 for each in rows]
    return calls if len(rows) > 1 and all(calls) else []


def overall(rows: Sequence[Measurement]) -> Measurement:
    """The first of one implementation's passed measurements, with the figures over them all."""
    first, keys = rows[0], [each.key for each in rows]
    if not first.times or any(each.match != first.match for each in rows):
        time = time_over(rows, [each.time for each in rows])
        speedups = [each.speedup for each in rows]
        if time and (calls := _calls(rows)):
            spent = (n * each.cost("time").value for n, each in zip(calls, rows, strict=True))
            speedup = weighted_sum([ms / time.value for ms in spent], speedups)
        else:
            speedup = mean_of_all(speedups)
        verdict: Verdict | None = "inconclusive" if speedup else None
        return replace(first, time=time, speedup=speedup, verdict=verdict, match="")
    disturbed, baseline = any(each.disturbed for each in rows), first.baseline_times
    mean = replace(first, time=time_of(first.times, keys), disturbed=disturbed)
    if not baseline or any(key not in baseline for key in keys):
        return replace(mean, speedup=None, verdict=None, baseline_ms=None)
    ratio = ratio_of(baseline, first.times, keys)
    return replace(
        mean,
        speedup=ratio.inverse,
        verdict=Comparison(ratio=ratio, disturbed=disturbed, threshold=first.threshold).verdict,
        baseline_ms=time_of(baseline, keys).value,
    )


def compare_runs(
    before: Measurement, after: Measurement, tests: int, basis: Basis | None = None
) -> Comparison:
    """For two passed measurements of one workload, as one of `tests` comparisons."""
    if not (before.match and after.match):
        wall = timers_differ([before, after])
        before, after = before.reported(wall=wall), after.reported(wall=wall)
    basis = basis or basis_of([before, after])
    old, new = before.cost(basis), after.cost(basis)
    # The original alone sets it, or a change would widen its own allowance.
    ratio = tolerant_ratio(old, new, tolerance_of(before, basis), tests)
    return Comparison(ratio=ratio, sides=(before, after), basis=basis)


def tolerant_ratio(old: Estimate, new: Estimate, tolerance: float, tests: int = 1) -> Estimate:
    """`new` as a multiple of `old`, with an interval that allows each of them the tolerance."""
    tolerated = math.log1p(tolerance)
    width = math.hypot(tolerated, tolerated, old.half_width, new.half_width)
    usual, strict = (1 - ERROR_RATE / 2 / among for among in (1, tests))
    # A stated tolerance has allowed for the tails already.
    tails = math.inf if tolerance else _TAILS
    strictness = t_quantile(strict, tails) / t_quantile(usual, tails)
    return around(new.value / old.value, strictness * width, 1)


def tolerance_of(measurement: Measurement, basis: Basis) -> float:
    """The further a speedup is from 1, the less noise its two sides share."""
    tolerance = ON_HOST if measurement.timer == "wall" else ON_DEVICE
    if basis == "time" or not measurement.speedup:
        return tolerance["time"]
    if measurement.match:
        return 0.0
    distance = abs(math.log(measurement.speedup.value))
    return min(max(tolerance["speedup"], distance / 2), tolerance["time"])
