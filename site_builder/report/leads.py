"""Who leads in time and in memory, how surely, and where one overtakes another, in words."""

from typing import Any

from site_builder.analysis.comparison import compare
from site_builder.analysis.curves import Crossing, Curve
from site_builder.analysis.entries import Entry
from site_builder.analysis.rankings import Column, Lead, Ranking, heaviest, lead_of, wall_winner
from site_builder.report import numbers
from site_builder.report.cautions import cautions_of, losses_of
from site_builder.report.wording import joined, listed, plain
from site_builder.support.text import count

_NOTABLE = 1.25
_ALIKE = 1.05


def name_of(entry: Entry) -> str:
    return "the baseline" if entry.is_baseline else entry.label


def certainty(lead: Lead, ranking: Ranking, *, is_mean: bool = True) -> str:
    """A lead is called clear only where nothing more has to be said of it."""
    if lead.comparison.verdict != "slower":
        return "the same speed" if lead.comparison.verdict == "same" else "too close to call"
    if is_mean and losses_of(lead.first):
        return "a lead on average only"
    if is_mean and wall_winner(ranking):
        return "a lead by device time only"
    return "a lead with a caution" if cautions_of(lead.first) else "a clear lead"


def margin_text(ranking: Ranking) -> str:
    """It follows the sentence that names the winner."""
    lead = lead_of(ranking)
    if lead is None:
        return ""
    first, ratio = lead.first, lead.comparison.ratio
    subject = "The baseline" if first.is_baseline else first.label
    text = (
        f"{subject if lead.tied else 'It'} is {numbers.ratio(ratio.value)} as fast as the next, "
        f"{name_of(lead.second)} (95% interval {numbers.ratio_range(ratio.low, ratio.high)}): "
        f"{certainty(lead, ranking)}."
    )
    return joined(" ", text, _exceptions(ranking, lead))


def wall_text(ranking: Ranking) -> str:
    """Empty unless the wall clock names another winner than the device's timer does."""
    winner = wall_winner(ranking)
    if not winner or not winner.wall_time or not (theirs := ranking.leaders[0].wall_time):
        return ""
    return (
        f"By wall time {name_of(winner)} wins: its caller waits "
        f"{numbers.duration(winner.wall_time.value)}, against {numbers.duration(theirs.value)} "
        f"for {name_of(ranking.leaders[0])}."
    )


def _exceptions(ranking: Ranking, overall: Lead) -> str:
    leads = [lead for column in ranking.columns if (lead := lead_of(ranking, column))]
    if overall.tied or len(leads) < 2:
        return ""
    label = overall.first.label
    if lost := [
        text for column in ranking.columns if (text := _loss(overall.first, ranking, column))
    ]:
        return f"It takes {listed(lost)}."
    if others := [lead for lead in leads if overall.first not in (lead.first, *lead.tied)]:
        names = listed(list(dict.fromkeys(name_of(lead.first) for lead in others)))
        return f"It has no rank on {count(len(others), 'workload')}, where the fastest is {names}."
    if ties := [lead for lead in leads if lead.tied]:
        level = (entry for lead in ties for entry in (lead.first, *lead.tied))
        rivals = dict.fromkeys(name_of(e) for e in level if e.label != label)
        workloads = count(len(ties), "workload")
        return f"It ties with {listed(list(rivals))} on {workloads}, and loses on none."
    return "It leads on every workload."


def _loss(entry: Entry, ranking: Ranking, column: Column) -> str:
    own, lead = entry.measurements.get(column.key), lead_of(ranking, column)
    if not (own and own.rank and own.rank.place > 1 and lead):
        return ""
    ratio = compare(lead.first.over([column.key]), [own]).ratio
    return f"{numbers.ratio(ratio.value)} as long as {name_of(lead.first)} on {column.label}"


def value_text(value: Any) -> str:
    if type(value) is int:
        return f"{value:,}"
    return f"{value:,.6g}" if type(value) is float else plain(value)


def fixed_text(curve: Curve) -> str:
    return ", ".join(f"{axis} = {value_text(value)}" for axis, value in curve.fixed.items())


def crossing_text(crossing: Crossing, axis: str) -> str:
    winner, loser = name_of(crossing.winner), name_of(crossing.loser)
    if crossing.winner.is_baseline:
        winner = winner.capitalize()
    behind, ahead = value_text(crossing.behind), value_text(crossing.ahead)
    return f"{winner} overtakes {loser} between {axis} = {behind} and {ahead}."


def memory_summary(ranking: Ranking) -> str:
    """Empty unless a sound implementation's differs much from the baseline's."""
    unfit = [column.label for column in ranking.columns if ranking.baseline_out_of_memory(column)]
    limit = f"The baseline runs out of memory on {listed(unfit)}." if unfit else ""
    return f"{_least(ranking)} {limit}".strip()


def _least(ranking: Ranking) -> str:
    column = heaviest(ranking)
    theirs = ranking.baseline_peak_bytes(column) if column else None
    if not column or not theirs:
        return ""
    sound = (e for e in ranking.entries if e.contends and e.unranked != "dropout")
    found = ((entry.measurements.get(column.key), entry.label) for entry in sound)
    sizes = [(m.peak_bytes, label) for m, label in found if m and m.peak_bytes is not None]
    if not sizes:
        return ""
    # Of those that need about as little, the fastest is named.
    ours, label = next(each for each in sizes if each[0] <= min(sizes)[0] * _ALIKE)
    if theirs / _NOTABLE < ours and (len(sizes) > 1 or ours < theirs * _NOTABLE):
        return ""
    factor = ours / theirs
    share = numbers.ratio(factor) if factor > 1 else f"{numbers.number(100 * factor)}% of"
    return (
        f"On {column.label}, {label} needs {numbers.size(ours)} of memory at its peak, "
        f"{share if ours else 'against'} the baseline’s {numbers.size(theirs)}."
    )
