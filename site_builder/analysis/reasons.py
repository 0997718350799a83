"""Why one contender is slower than another, where the evidence supports a reason.

A match must show the loss. A reason is then a difference between the two that is large enough to
account for a good part of it. Most losses have none.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.roofline import bandwidth_at, share_of_peak
from site_builder.model.record import Call, CallStep

OUTSIDE = "outside torch’s operators"
HARMFUL_SPILL_BYTES = 32
_LEAST_LOSS, _LEAST_TIMED_LOSS = 1.05, 1.2
"""A reason that rests on times, and not on counts, needs the larger."""
_LEAST_SPAN = 4
"""Of the sizes from which a fixed cost is told."""
_OPERATOR_MS, _LAUNCH_MS, _GRAPH_MS = 0.005, 0.01, 0.1
"""The most of a gap that one more of each can account for by itself."""
_CPU_BANDWIDTH, _CARD_BANDWIDTH = 1e10, 1e12
"""For an operation that counts no bytes, and so has no ceilings."""
_MOST_REASONS = 2

Kind = Literal[
    "break",
    "eager",
    "threads",
    "scalar",
    "spills",
    "launches",
    "operators",
    "temporaries",
    "fixed",
    "step",
]


class Reason(NamedTuple):
    kind: Kind
    own: Any
    rival: Any
    """What the slower has of it, and what the faster has. None is not worth saying."""


class Loss(NamedTuple):
    side: int
    """Which of the comparison's two is the slower."""
    row: Measurement
    """The slower's."""
    ratio: float
    reasons: list[Reason]


class Costs(NamedTuple):
    fixed_ms: float
    unit_ms: float
    """At the largest size."""
    unit: str


def call_of(row: Measurement) -> Call | None:
    return row.record.baseline_call if row.is_baseline else row.record.call


def allocated_by(row: Measurement) -> float | None:
    return row.record.baseline_allocated_bytes if row.is_baseline else row.record.allocated_bytes


def steps_of(call: Call) -> list[CallStep]:
    """Those that share its time: on a card its kernels, and otherwise the host's whole call."""
    if kernels := [step for step in call.steps if step.kernel]:
        return kernels
    outside = max(call.us - sum(step.us for step in call.steps), 0)
    return [*call.steps, CallStep(OUTSIDE, us=outside)]


def costs_of(rows: Sequence[Measurement]) -> Costs | None:
    """The fixed cost is where a line through two small sizes meets zero: caches bend the rest."""
    timed = [row for row in rows if row.time and row.match and not row.disturbed]
    if len(timed) < 2:
        return None
    unit, sizes = _sizes(timed)
    points = sorted(zip(sizes, map(_ms, timed), strict=False))
    larger = [point for point in points if point[0] >= _LEAST_SPAN * points[0][0] > 0]
    if not larger:
        return None
    (small, first), (middle, second), (large, last) = points[0], larger[0], larger[-1]
    fixed = max(first - max(second - first, 0) * small / (middle - small), 0)
    return Costs(fixed, max(last - fixed, 0) / large, unit)


def _sizes(rows: Sequence[Measurement]) -> tuple[str, list[float]]:
    records = [row.record for row in rows]
    flops, moved = ([(getattr(r, name) or 0) / 1e6 for r in records] for name in ("flops", "bytes"))
    if all(moved) and sum(flops) < 10 * sum(moved):
        return "MB moved", moved
    if all(flops):
        return "million operations", flops
    values = {axis: [r.wl.axes.get(axis) for r in records] for axis in records[0].wl.axes}
    numeric = {a: v for a, v in values.items() if all(type(n) is int and 0 < n < 1e9 for n in v)}
    # An axis need not be a size, so some time must be seen to vary.
    times = [_ms(row) for row in rows], [row.baseline_ms or 1 for row in rows]
    if len(numeric) > 8 or all(max(each) < 1.5 * min(each) for each in times):
        return "", []
    products = [float(math.prod(each)) for each in zip(*numeric.values(), strict=True)]
    return f"unit of {' × '.join(numeric)}", products


def explained_losses(comparisons: Sequence[Comparison]) -> list[Loss]:
    """Of either side. There is a comparison for each workload on which the two met."""
    changed = [each for each in comparisons if each.changed]
    if not changed:
        return []
    costs = costs_of([c.before for c in comparisons]), costs_of([c.after for c in comparisons])
    fixed = costs[1].fixed_ms - costs[0].fixed_ms if costs[0] and costs[1] else 0.0
    losses = []
    for each in changed:
        order = 1 if each.verdict == "slower" else -1
        fast, slow = each.sides[::order]
        ratio = each.ratio if order == 1 else each.ratio.inverse
        share = share_of_peak(fast)
        # One that is far over the ceiling has probably skipped its work.
        if ratio.low < _LEAST_LOSS or (share and share.is_far_over):
            continue
        gap, by_time = _ms(slow) * (1 - 1 / ratio.value), []
        if ratio.low >= _LEAST_TIMED_LOSS:
            if fixed * order >= 0.7 * gap:
                theirs, own = (side.fixed_ms if side else 0 for side in costs[::order])
                by_time.append(Reason("fixed", own, theirs if theirs > own / 20 else None))
            by_time += _one_step(slow, fast, gap)
        if reasons := _reasons(slow, fast, ratio.value, gap, by_time):
            losses.append(Loss(int(order == 1), slow, ratio.value, reasons[:_MOST_REASONS]))
    return losses


def most_telling(losses: Sequence[Loss]) -> Loss | None:
    """The largest of those that have the commonest reason."""
    kinds = Counter(loss.reasons[0].kind for loss in losses)
    return max(losses, key=lambda loss: (kinds[loss.reasons[0].kind], loss.ratio), default=None)


def _reasons(
    slow: Measurement, fast: Measurement, ratio: float, gap: float, by_time: list[Reason]
) -> list[Reason]:
    own, theirs, kinds = call_of(slow), call_of(fast), {reason.kind for reason in by_time}
    found = [*_launches(own, theirs, gap)] if own and theirs and ratio >= _LEAST_TIMED_LOSS else []
    if found:
        by_time = []
    # A gap that does not grow with the size comes from nothing that does.
    if "fixed" not in kinds:
        found += _temporaries(slow, fast, gap)
        # Nor does one that lies in added work come from how the rest is done.
        if not any(r.own.calls != r.rival.calls or r.own.name == OUTSIDE for r in by_time):
            found[:0] = [*_threads(slow, fast, ratio), *_compiled_badly(slow, own, theirs, ratio)]
    if own and len(own.breaks) > len(theirs.breaks if theirs else ()):
        eager_ms = _ms(slow) * sum(step.us for step in _operators(own)) / (own.us or 1)
        is_unfused = eager_ms > gap / 2 or any(each.kind != "threads" for each in found)
        is_whole = bool(theirs and theirs.graphs == 1)
        if is_unfused or (is_whole and gap < own.graphs * _GRAPH_MS):
            found.insert(0, Reason("break", own.breaks, () if is_whole else None))
    gave_up = any(each.code == "eager_fallback" for each in slow.warnings) and not slow.is_baseline
    if gave_up and own and not own.graphs and theirs and theirs.graphs:
        found.insert(0, Reason("eager", None, theirs.graphs))
    return found + by_time


def _threads(slow: Measurement, fast: Measurement, ratio: float) -> Iterator[Reason]:
    own, theirs = slow.threads_used, fast.threads_used
    if own and theirs and theirs / own >= max(1.5, ratio**0.4):
        yield Reason("threads", own, theirs)


def _compiled_badly(
    slow: Measurement, own: Call | None, theirs: Call | None, ratio: float
) -> Iterator[Reason]:
    share = share_of_peak(slow)
    # One that is near a ceiling is held back by that.
    if not own or not theirs or ratio < _LEAST_TIMED_LOSS or (share and share.value > 0.6):
        return
    total = sum(step.us for step in steps_of(own))
    for step in (step for step in own.steps if step.us > total / 2):
        most = max((each.spilled_bytes or 0 for each in theirs.steps), default=0)
        if (step.spilled_bytes or 0) >= max(HARMFUL_SPILL_BYTES, 2 * most):
            yield Reason("spills", step, None)
    ours, rivals = (Counter(loop.state for loop in call.loops) for call in (own, theirs))
    if theirs.loops:
        is_worse = rivals.total() > rivals["scalar"] < ours["scalar"]
    else:
        # A loop that is vectorised by hand has a scalar one for what is left over.
        is_worse = ours["scalar"] >= max(1, ours["vectorised"] + 2 * ours["by hand"])
    if is_worse and sum(step.us for step in _operators(own)) < total / 2:
        scalar = [loop for loop in own.loops if loop.state == "scalar"]
        yield Reason("scalar", scalar, rivals.total() - rivals["scalar"] or None)


def _operators(call: Call) -> list[CallStep]:
    return [step for step in call.steps if step.name.startswith("aten::")]


def _launches(own: Call, theirs: Call, gap: float) -> Iterator[Reason]:
    on_card = any(step.kernel for step in own.steps)
    counted, each_ms = (steps_of, _LAUNCH_MS) if on_card else (_operators, _OPERATOR_MS)
    more, fewer = (sum(step.calls for step in counted(call)) for call in (own, theirs))
    if more >= 2 * max(fewer, 1) and (more - fewer) * each_ms >= gap:
        yield Reason("launches" if on_card else "operators", more, fewer)


def _temporaries(slow: Measurement, fast: Measurement, gap: float) -> Iterator[Reason]:
    """Each byte of one is written, and read again."""
    own, theirs = allocated_by(slow), allocated_by(fast)
    if own is None or theirs is None:
        own, theirs = slow.peak_bytes, fast.peak_bytes
    if own is None or theirs is None or own < 1.2 * theirs + 2**14:
        return
    bandwidth = _CPU_BANDWIDTH if slow.cohort.backend == "cpu" else _CARD_BANDWIDTH
    if slow.ceilings:
        bandwidth = bandwidth_at(slow.ceilings, (slow.peak_bytes or 0) + (slow.record.bytes or 0))
    if 2e3 * (own - theirs) / bandwidth >= gap / 2:
        yield Reason("temporaries", own, theirs)


def _one_step(slow: Measurement, fast: Measurement, gap: float) -> Iterator[Reason]:
    """Where the two do the same but for one step, and their profiles agree with the match."""
    calls = call_of(slow), call_of(fast)
    if not calls[0] or not calls[1]:
        return
    own, theirs = ({step.name: step for step in steps_of(call)} for call in calls if call)
    pairs = [(own.get(n, CallStep(n)), theirs.get(n, CallStep(n))) for n in own | theirs]
    pairs.sort(key=lambda pair: pair[1].us - pair[0].us)
    (step, rival), total = pairs[0], sum(each.us for each in theirs.values())
    shared = sum(min(one.us, other.us) for one, other in pairs)
    rest = sum(abs(one.us - other.us) for one, other in pairs[1:]) / 1e3
    is_whole_kernel = step.calls == rival.calls and rival.us > 0.7 * total
    agrees = 0.7 * gap <= (step.us - rival.us) / 1e3 <= 1.5 * gap and rest <= gap / 2
    if agrees and shared >= total / 2 and not is_whole_kernel:
        yield Reason("step", step, rival)


def _ms(row: Measurement) -> float:
    return row.cost("time").value
