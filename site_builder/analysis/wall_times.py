"""What a caller waits, beside a card's own time. The two can name different winners."""

from collections.abc import Sequence

from site_builder.analysis.comparison import ON_HOST, time_over, tolerant_ratio
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.launches import ratio_of, time_of
from site_builder.analysis.measurements import Measurement


def wall_time(rows: Sequence[Measurement]) -> Estimate | None:
    """Over one entry's. None where their times are wall times already."""
    if not all(each.time for each in rows) or all(each.timer == "wall" for each in rows):
        return None
    if _played(rows) and (times := rows[0].wall_times):
        return time_of(times, [each.key for each in rows])
    return time_over(rows, [_reported(each) for each in rows])


def waits_longer(rows: Sequence[Measurement], rivals: Sequence[Measurement]) -> bool:
    """Whether the caller of the first clearly does, over the same workloads."""
    own, theirs = wall_time(rows), wall_time(rivals)
    if not own or not theirs:
        return False
    if _played([*rows, *rivals]) and rows[0].wall_times and rivals[0].wall_times:
        ratio = ratio_of(rivals[0].wall_times, rows[0].wall_times, [each.key for each in rows])
    else:
        ratio = tolerant_ratio(theirs, own, ON_HOST["time"])
    return ratio.verdict(rows[0].threshold) == "slower"


def _played(rows: Sequence[Measurement]) -> bool:
    return all(each.key in (each.wall_times or ()) for each in rows)


def _reported(row: Measurement) -> Estimate | None:
    """By its run, unless the harness knew that a profile had slowed it."""
    record = row.record
    timed = record.baseline if row.is_baseline else record
    if not timed or not timed.wall_ms or any(w.code == "slowed_launches" for w in record.warnings):
        return None
    value = timed.wall_ms.value
    return Estimate(value, *(timed.wall_ms.ci95 or (value, value)))
