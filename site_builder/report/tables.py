"""A ranking as readers meet it: named, coloured, and explained in sentences."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from site_builder.analysis.entries import Entry
from site_builder.analysis.pooling import FLOORS
from site_builder.analysis.rankings import Ranking
from site_builder.analysis.workloads import alphabetical
from site_builder.report import cohorts
from site_builder.report.colours import Colours
from site_builder.report.wording import listed
from site_builder.support.text import count

_STATISTICS = {"mean": "means", "min": "minima", "time": "figures of an unstated kind"}


class Table(msgspec.Struct, frozen=True, kw_only=True):
    ranking: Ranking
    label: str
    """`machine`, dtype and threads, and whatever else tells it from the operation's others."""
    differs: tuple[str, ...]
    """What keeps it apart from the operation's other tables, such as `dtype: bfloat16`."""
    summary: str
    """A sentence that names the winner, or says why there is none."""
    notes: tuple[str, ...]
    """Sentences on how it was ranked, and on its intervals."""
    colours: dict[str, int]
    """By each entry's label."""

    @property
    def id(self) -> str:
        return self.ranking.cohort.id

    @property
    def machine(self) -> str:
        return cohorts.device_name(self.ranking.cohort, self.ranking.machine)

    @property
    def qualifier(self) -> str:
        """The label without the machine."""
        return self.label.removeprefix(self.machine).strip(" ·,")

    def only(self, entry: Entry) -> "Table":
        """Without the rivals, so that a rival's new time redraws a page only if ranks change."""
        ranking = msgspec.structs.replace(self.ranking, entries=(entry,), leaders=())
        colours = {entry.label: self.colours[entry.label]}
        return msgspec.structs.replace(self, ranking=ranking, summary="", colours=colours)


def tables_by_operation(rankings: Iterable[Ranking], colours: Colours) -> dict[str, list[Table]]:
    """Operations in alphabetical order, each with its most prominent table first."""
    by_name: dict[str, list[Ranking]] = {}
    for ranking in rankings:
        by_name.setdefault(ranking.cohort.op, []).append(ranking)
    names = sorted(by_name, key=alphabetical)
    return {name: sorted(_tables(by_name[name], colours), key=_prominence) for name in names}


def _tables(rankings: Sequence[Ranking], colours: Colours) -> Iterator[Table]:
    for ranking, (label, differs) in zip(rankings, cohorts.distinct_labels(rankings), strict=True):
        summary = _summary(ranking)
        yield Table(
            ranking=ranking,
            label=label,
            differs=differs,
            summary=f"{summary} The baseline is faster." if ranking.baseline_wins else summary,
            notes=tuple(filter(None, _notes(ranking))),
            colours={entry.label: colours.of(entry) for entry in ranking.entries},
        )


def _prominence(table: Table) -> tuple[bool, bool, int, str]:
    ranked = _count_ranked(table.ranking)
    return not ranked, bool(table.ranking.cohort.source), -ranked, table.label


def _count_ranked(ranking: Ranking) -> int:
    return sum(entry.rank is not None for entry in ranking.entries)


def _summary(ranking: Ranking) -> str:
    leaders, ranked = [entry.label for entry in ranking.leaders], _count_ranked(ranking)
    shared = sum(column.shared for column in ranking.columns)
    over = count(shared, "workload" if shared == len(ranking.columns) else "shared workload")
    if len(leaders) > 1:
        return f"No winner: {listed(leaders)} are tied over {over}."
    if leaders and ranked == 1:
        return f"{leaders[0]} is the only implementation ranked here."
    if leaders:
        return f"{leaders[0]} is the fastest of {ranked}, over {over}."
    if sum(_is_sound(entry) for entry in ranking.entries) > 1:
        return "No winner: there is no workload on which every implementation ran."
    return "No winner: no implementation here is both current and correct."


def _is_sound(entry: Entry) -> bool:
    ranked = any(each.rank for each in entry.measurements.values())
    return ranked and "wrong" not in entry.statuses


def _notes(ranking: Ranking) -> Iterator[str]:
    cohort = ranking.cohort
    ranked = {c: [each for each in ranking.on(c) if each.rank] for c in ranking.columns}
    contested = [column for column, found in ranked.items() if len(found) > 1]
    yield _basis(cohort.statistic, [column.basis == "speedup" for column in contested])
    by_time = [ranked[column] for column in contested if column.basis == "time"]
    if any(sum(bool(each.speedup) for each in found) > 1 for found in by_time):
        yield "Each speedup is against that run's own baseline: they may not compare."
    unchecked = any(each.record.corr.ok is None for found in ranked.values() for each in found)
    if cohort.source and unchecked:
        yield "The source does not say that the outputs were checked."
    if any(column.wall for column in ranking.columns):
        yield "Timers differ, so times here are wall times, which include the launch."
    if cohort.statistic in _STATISTICS:
        yield f"The source reports {_STATISTICS[cohort.statistic]}, not medians."
    if wrong := [entry.label for entry in ranking.entries if "wrong" in entry.statuses]:
        yield f"A wrong result leaves {listed(wrong)} without an overall rank."
    yield _floors(ranking)


def _basis(statistic: str, paired: Sequence[bool]) -> str:
    """`paired` says of each contested workload whether its ranks compare speedups."""
    by_speedup = "speedups over one baseline, timed in pairs with each implementation"
    if not paired:
        return ""
    if all(paired):
        return f"Ranks compare {by_speedup}, since those vary less between runs than times do."
    if not any(paired):
        return f"Ranks compare the {statistic}, as there is no shared baseline."
    where = count(sum(paired), "workload")
    return f"On {where}, ranks compare {by_speedup}; on the rest, the {statistic}."


def _floors(ranking: Ranking) -> str:
    floors: dict[str, float] = {}
    for each in (each for entry in ranking.entries for each in entry.measurements.values()):
        if not each.time or each.time.runs > 1:
            continue
        if each.wall or each.record.timer == "wall":
            floors["a host time"] = FLOORS.host_time
            if each.speedup:
                floors["a speedup"] = FLOORS.speedup
        else:
            floors["a device time"] = FLOORS.device_time
            if each.speedup:
                floors["a speedup on the device"] = FLOORS.device_speedup
    if not floors:
        return ""
    least = listed([f"{floor:.0%} for {name}" for name, floor in sorted(floors.items())])
    return (
        f"One run does not show the spread between runs, so its interval reaches at least {least}."
    )
