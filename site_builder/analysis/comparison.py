"""A comparison of two measurements. Ranks, the gate, histories and reproductions all use it."""

from collections.abc import Sequence

import msgspec

from site_builder.analysis.estimates import Estimate
from site_builder.analysis.launches import ERROR_RATE, ratio_of
from site_builder.analysis.measurements import Basis, Measurement
from site_builder.analysis.verdicts import Verdict, verdict_of
from site_builder.settings import THRESHOLD


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    before: Measurement
    after: Measurement
    """A comparison over several workloads holds those of the first."""
    ratio: Estimate
    """How much longer `after` takes: 1.15 is 15% slower."""
    basis: Basis = "time"
    disturbed: bool = False
    threshold: float = THRESHOLD

    @property
    def noise(self) -> float:
        """The factor by which the interval reaches to each side."""
        return self.ratio.high / self.ratio.value

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.disturbed else verdict_of(self.ratio, self.threshold)

    @property
    def changed(self) -> bool:
        return self.verdict in ("faster", "slower")

    @property
    def match(self) -> str:
        """The id of the match in which the two met, if they did."""
        return self.after.played.match if self.after.played else ""


def compare(
    before: Sequence[Measurement], after: Sequence[Measurement], error_rate: float = ERROR_RATE
) -> Comparison:
    """Two contenders of one match, on one workload or as a geometric mean over several."""
    old = [each.played for each in before if each.played]
    new = [each.played for each in after if each.played]
    workloads = [played.workload for played in old]
    assert len(old) == len(before) and [played.workload for played in new] == workloads
    assert old[0].match == new[0].match, "only a match can compare two measurements"
    return Comparison(
        before=before[0],
        after=after[0],
        ratio=ratio_of(old[0].times, new[0].times, workloads, error_rate),
        disturbed=any(played.disturbed for played in old),
        threshold=old[0].threshold,
    )
