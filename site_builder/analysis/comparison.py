"""A comparison, which alone gives a verdict: for ranks, speedups, the gate and histories."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from kernels_benchmark_tools.stats import Verdict
from site_builder.analysis.estimates import Estimate, mean_of_all, weighted_sum
from site_builder.analysis.launches import ERROR_RATE, ratio_of, time_of
from site_builder.analysis.measurements import Basis, Measurement
from site_builder.settings import THRESHOLD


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
