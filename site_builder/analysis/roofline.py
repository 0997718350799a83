"""A measurement against its machine's ceilings: the least time that its bytes and FLOPs need."""

import bisect
import math
from typing import Literal, NamedTuple

from site_builder.analysis.measurements import Measurement
from site_builder.model.record import Ceilings

FAR = 2.5
"""A kernel may well beat a copy or a library's product, but not by this factor."""
_FAR_IF_DISTURBED = 6.0
_WIDTH_GAINS = {"bfloat16": 2, "float16": 2, "int8": 4, "uint8": 4}
"""How many times as many values as float32 a register holds."""


class Share(NamedTuple):
    value: float
    """Of peak: 0.5 takes twice the least time."""
    bound: Literal["memory", "compute"]
    is_far_over: bool


def share_of_peak(measurement: Measurement) -> Share | None:
    ceilings, record, time = measurement.ceilings, measurement.record, measurement.time
    if not ceilings or not time:
        return None
    moved, flops = (max(count or 0, 0) for count in (record.bytes, record.flops))
    dtype, seconds = measurement.cohort.dtype, time.value / 1e3
    by_memory = moved / bandwidth_at(ceilings, moved) if moved else 0.0
    by_compute = flops / (ceilings.arithmetic.get(dtype) or math.inf)
    if not by_memory and not by_compute:
        return None
    least = max(moved / _most_bandwidth(ceilings, moved), flops / _most_arithmetic(ceilings, dtype))
    return Share(
        value=max(by_memory, by_compute) / seconds,
        bound="memory" if by_memory >= by_compute else "compute",
        is_far_over=least / seconds > (_FAR_IF_DISTURBED if ceilings.disturbed else FAR),
    )


def bandwidth_at(ceilings: Ceilings, working_set: float) -> float:
    """Between the two nearest sizes that were measured, on logarithmic scales."""
    points = sorted(ceilings.bandwidth)
    above = bisect.bisect_left(points, working_set, key=lambda point: point[0])
    if above in (0, len(points)):
        return points[min(above, len(points) - 1)][1]
    (small, first), (large, second) = points[above - 1], points[above]
    return float(first * (second / first) ** math.log(working_set / small, large / small))


def _most_bandwidth(ceilings: Ceilings, working_set: float) -> float:
    """A small copy is slowed by torch's own overhead, and a cache's edge is not sharp."""
    rates = [rate for size, rate in ceilings.bandwidth if size >= working_set / 2]
    return max([bandwidth_at(ceilings, working_set), *rates])


def _most_arithmetic(ceilings: Ceilings, dtype: str) -> float:
    """Torch may have only a slow product for a narrow dtype, and a card may use TF32."""
    rates = ceilings.arithmetic
    if not rates.get(dtype):
        return math.inf
    by_width = (rates.get("float32") or 0) * _WIDTH_GAINS.get(dtype, 1)
    return max(rates[dtype] or 0, by_width, rates.get("tfloat32") or 0)
