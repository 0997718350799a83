"""A comparison of two measurements. The gate, reproductions and histories all use this one."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import msgspec
from msgspec.structs import replace

from site_builder.analysis.estimates import Estimate, geometric_mean
from site_builder.analysis.measurements import Basis, Measurement, basis_of, timers_differ
from site_builder.analysis.pooling import pooled_speedup
from site_builder.analysis.verdicts import Verdict, verdict_of

FALSE_ALARMS = 0.05
"""The chance allowed that noise moves any row of one comparison, either way."""
_Z_95 = 1.96


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    before: Measurement
    after: Measurement
    """Both on one timer. A comparison over several workloads holds those of the first."""
    ratio: float
    """How much longer `after` takes: 1.15 is 15% slower."""
    noise: float
    """The factor by which the ratio's interval reaches to each side."""
    basis: Basis

    @property
    def interval(self) -> Estimate:
        return Estimate(self.ratio, self.ratio / self.noise, self.ratio * self.noise)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.interval.inverse, margin=0)

    @property
    def changed(self) -> bool:
        return self.verdict in ("faster", "slower")


def compare(
    before: Measurement, after: Measurement, tests: int = 1, basis: Basis | None = None
) -> Comparison:
    """For two passed measurements of one workload, as one of `tests` comparisons."""
    wall = timers_differ([before, after])
    before, after = before.estimated(wall=wall), after.estimated(wall=wall)
    basis = basis or basis_of([before, after])
    # The noise is what it would be had nothing changed, or a change would widen its own allowance.
    speedup = pooled_speedup(after.records, after.processes, wall, floor_from=before.records)
    old, new = before.cost(basis), replace(after, speedup=speedup).cost(basis)
    noise = noise_between(old, new, tests)
    return Comparison(
        before=before, after=after, ratio=new.value / old.value, noise=noise, basis=basis
    )


def over_all(comparisons: Sequence[Comparison]) -> Comparison:
    """The change in the geometric mean over an implementation's workloads."""
    old = geometric_mean([each.before.cost(each.basis) for each in comparisons])
    new = geometric_mean([each.after.cost(each.basis) for each in comparisons])
    return replace(comparisons[0], ratio=new.value / old.value, noise=noise_between(old, new, 1))


def over_most(comparisons: Sequence[Comparison]) -> Comparison:
    """The change that three quarters of an implementation's workloads show at least.

    Noise that moves a speedup far strikes few workloads at once, so half as much is allowed for.
    """
    ratios = sorted(each.ratio for each in comparisons)
    spared = len(comparisons) // 4
    least, most = ratios[spared], ratios[-1 - spared]
    ratio = least if least > 1 else min(most, 1.0)
    typical_noise = sorted(each.noise for each in comparisons)[len(comparisons) // 2]
    return replace(comparisons[0], ratio=ratio, noise=math.sqrt(typical_noise))


def noise_between(before: Estimate, after: Estimate, tests: int) -> float:
    """The ratio that noise alone could give, in any of `tests` tests (Bonferroni's correction)."""
    strictness = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / tests) / _Z_95
    return math.exp(strictness * math.hypot(before.half_width, after.half_width))
