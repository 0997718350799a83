"""What a caller waits, beside a card's own time. The two can name different winners."""

from collections.abc import Sequence
from typing import NamedTuple

from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate, mean_of_all
from site_builder.analysis.launches import ratio_of, time_of
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.rankings import Ranking
from site_builder.analysis.tolerance import ON_HOST, tolerant_ratio


class WallLead(NamedTuple):
    """On the wall clock, `winner` clearly beats `loser`, who leads by device time."""

    winner: Entry
    winner_ms: float
    loser: Entry
    loser_ms: float


def wall_time(rows: Sequence[Measurement]) -> Estimate | None:
    """The geometric mean of one entry's. None where their times are wall times already."""
    if not all(each.time for each in rows) or all(each.timer == "wall" for each in rows):
        return None
    if _played(rows) and (times := rows[0].wall_times):
        return time_of(times, [each.key for each in rows])
    return mean_of_all([_reported(each) for each in rows])


def shared_wall_time(entry: Entry, ranking: Ranking) -> Estimate | None:
    return wall_time(_shared(entry, ranking)) if entry.time else None


def wall_lead(ranking: Ranking) -> WallLead | None:
    """None unless the entry whose caller waits least beats all that lead by device time."""
    ranked = [(shared_wall_time(entry, ranking), entry) for entry in ranking.lines if entry.rank]
    timed = sorted(((t.value, e) for t, e in ranked if t), key=lambda pair: pair[0])
    leaders = [(ms, entry) for ms, entry in timed if entry.rank and entry.rank.place == 1]
    if not leaders or not all(waits_longer(each, timed[0][1], ranking) for _, each in leaders):
        return None
    return WallLead(timed[0][1], timed[0][0], leaders[0][1], leaders[0][0])


def loses_by_wall(entry: Entry, ranking: Ranking) -> bool:
    """It is faster than the baseline on the device, but its caller clearly waits longer."""
    baseline = ranking.baseline
    return entry.verdict == "faster" and bool(baseline and waits_longer(entry, baseline, ranking))


def waits_longer(entry: Entry, rival: Entry, ranking: Ranking) -> bool:
    own, theirs = shared_wall_time(entry, ranking), shared_wall_time(rival, ranking)
    if not own or not theirs:
        return False
    ours, other = _shared(entry, ranking), _shared(rival, ranking)
    if _played([*ours, *other]) and ours[0].wall_times and other[0].wall_times:
        ratio = ratio_of(other[0].wall_times, ours[0].wall_times, [each.key for each in ours])
    else:
        ratio = tolerant_ratio(theirs, own, ON_HOST.time)
    return ratio.verdict(ranking.threshold) == "slower"


def _shared(entry: Entry, ranking: Ranking) -> list[Measurement]:
    return entry.over(column.key for column in ranking.columns if column.shared)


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
