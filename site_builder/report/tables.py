"""A ranking as readers meet it: named, coloured, and explained in sentences."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from site_builder.analysis.entries import Entry
from site_builder.analysis.measurements import OF_A_TIMER
from site_builder.analysis.rankings import Ranking
from site_builder.analysis.wall_times import wall_time
from site_builder.analysis.workloads import alphabetical
from site_builder.model.record import PASSES, with_pass
from site_builder.report import cohorts, numbers
from site_builder.report.cautions import in_words, mean_cautions
from site_builder.report.colours import Colours
from site_builder.report.leads import name_of, wall_text
from site_builder.report.matches import method_note
from site_builder.report.wording import listed
from site_builder.support.grouping import grouped
from site_builder.support.text import count

_STATISTICS = {"mean": "means", "min": "minima", "time": "figures of an unstated kind"}


class Table(msgspec.Struct, frozen=True, kw_only=True):
    ranking: Ranking
    label: str
    """`machine`, dtype and threads, and whatever else tells it from the operation's others."""
    differs: tuple[str, ...]
    """What keeps it apart from the operation's other tables, such as `dtype: bfloat16`."""
    colours: dict[str, int]
    """By each entry's label."""

    @property
    def id(self) -> str:
        return self.ranking.cohort.id

    @property
    def machine(self) -> str:
        return cohorts.device_name(self.ranking.cohort, self.ranking.machine)

    @property
    def subject(self) -> str:
        """All that a figure needs to be read away from its page."""
        cohort = self.ranking.cohort
        has_passes = bool(self.pass_name or cohort.definition)
        title = with_pass(cohort.op, cohort.pass_, has_others=has_passes)
        return f"{title} · {cohorts.label_of(cohort, self.ranking.machine)}"

    @property
    def qualifier(self) -> str:
        """The label without the machine and the pass."""
        label = self.label.replace(f" · {self.pass_name}", "") if self.pass_name else self.label
        return label.removeprefix(self.machine).strip(" ·,")

    @property
    def pass_name(self) -> str:
        """Empty where the operation has only a forward pass."""
        name = f"{self.ranking.cohort.pass_} pass"
        return name if f" · {name}" in self.label else ""

    @property
    def summary(self) -> str:
        """A sentence that names the winner, or says why there is none."""
        ranking = self.ranking
        if not ranking.leaders:
            return f"No winner: {_why_no_leader(ranking)}"
        ranked = sum(entry.rank is not None for entry in ranking.lines)
        shared = sum(column.shared for column in ranking.columns)
        over = count(shared, "workload" if shared == len(ranking.columns) else "shared workload")
        names = [*map(name_of, ranking.leaders)]
        if len(names) > 1:
            summary = f"No winner: {listed(names)} are tied over {over}."
        elif ranked == 1 and ranking.leaders[0].is_baseline:
            summary = "No winner: only the baseline is ranked here."
        elif ranked == 1:
            summary = f"{names[0]} is the only implementation ranked here."
        elif ranking.leaders[0].is_baseline:
            summary = f"The baseline is the fastest of {ranked}, over {over}."
        else:
            summary = f"{names[0]} is the fastest of {ranked}, over {over}."
        if disagreement := wall_text(ranking):
            summary = f"{summary.removesuffix('.')}, by device time. {disagreement}"
        for leader in ranking.leaders:
            if cautions := in_words(mean_cautions(leader)):
                summary += f" Caution for {name_of(leader)}: {cautions}."
        if waiting := [entry.label for entry in ranking.entries if entry.unranked == "unplayed"]:
            summary += f" Yet to play: {listed(waiting)}."
        return summary

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how it was ranked, and on its intervals."""
        return tuple(_notes(self.ranking))

    def only(self, entry: Entry) -> "Table":
        """With the baseline that it played, but no rival: a rival's edit then redraws less."""
        lines = [line for line in self.ranking.lines if line.is_baseline and entry.has_played]
        ranking = replace(self.ranking, lines=(entry, *lines))
        colours = {line.label: self.colours[line.label] for line in ranking.lines}
        return replace(self, ranking=ranking, colours=colours)


def tables_by_operation(rankings: Iterable[Ranking], colours: Colours) -> dict[str, list[Table]]:
    """Operations in alphabetical order, each with its most prominent table first."""
    by_name = grouped((ranking.cohort.op, ranking) for ranking in rankings)
    names = sorted(by_name, key=alphabetical)
    return {name: sorted(_tables(by_name[name], colours), key=_prominence) for name in names}


def _tables(rankings: Sequence[Ranking], colours: Colours) -> Iterator[Table]:
    for ranking, (label, differs) in zip(rankings, cohorts.distinct_labels(rankings), strict=True):
        own = {entry.label: colours.of(entry) for entry in ranking.lines}
        yield Table(ranking=ranking, label=label, differs=differs, colours=own)


def _prominence(table: Table) -> tuple[bool, bool, int, int, str]:
    cohort = table.ranking.cohort
    current = sum(entry.contends for entry in table.ranking.entries)
    return not current, bool(cohort.source), PASSES.index(cohort.pass_), -current, table.label


def _why_no_leader(ranking: Ranking) -> str:
    reasons = {entry.unranked for entry in ranking.entries}
    contenders = sum(entry.contends for entry in ranking.entries)
    if "disturbed" in reasons:
        return "other work disturbed the match. Build again on an idle machine."
    if contenders > 1 and not any(column.shared for column in ranking.columns):
        return "there is no workload on which every implementation ran."
    if "unplayed" in reasons and ranking.cohort.source:
        return "imported figures are listed in order of their value, and were not compared here."
    if "unplayed" in reasons:
        return "no match has been played, so the figures are only listed in order."
    if outdated := [entry.label for entry in ranking.entries if entry.outdated]:
        return f"the results of {listed(outdated)} are outdated. Run `site-builder build`."
    if contenders:
        return "no implementation here could be ranked."
    if all(entry.statuses == {"skipped"} for entry in ranking.entries):
        return "nothing here was timed."
    return "no implementation here is both current and correct."


def threads_text(ranking: Ranking) -> str:
    """Empty unless the contenders' threads differ."""
    current = (entry for entry in ranking.lines if not entry.excluded)
    names = grouped((e.threads_used, name_of(e)) for e in current if e.threads_used)
    if len(names) < 2:
        return ""
    groups = (f"{listed(names[n])} worked on {count(n, 'thread')}" for n in sorted(names))
    return f"Threads differ: {'; '.join(groups)}."


def _outside_a_match(ranking: Ranking) -> str:
    if ranking.cohort.source:
        return "Figures are as their source reported them."
    if not any(entry.has_played for entry in ranking.lines):
        return "Figures are from the cell’s own run, outside a match."
    timed = ((e.label, m) for e in ranking.lines for m in e.measurements.values() if m.time)
    names = listed(list(dict.fromkeys(label for label, each in timed if not each.match)))
    return f"Figures of {names} that have no rank are from the cell’s own run, outside a match."


def _notes(ranking: Ranking) -> Iterator[str]:
    cohort = ranking.cohort
    shown = [m for entry in ranking.lines for m in entry.measurements.values() if m.time]
    if ranking.match and any(each.match for each in shown):
        yield method_note(ranking.match, ranking.launches)
        least = numbers.percent(ranking.threshold)
        yield f"A rank counts those that are clearly faster, and by more than {least}."
    if any(not each.match for each in shown):
        yield (
            f"{_outside_a_match(ranking)} Their intervals cover only their own samples, and "
            "another process may lie well outside them, so they show no difference to be real."
        )
    if (cohort.source or cohort.group) and any(entry.is_unchecked for entry in ranking.entries):
        yield "The source does not say that the outputs were checked."
    if any(each.wall for each in shown):
        yield "Timers differ, so times here are wall times, which include the launch."
    about_timing = (w for m in shown for w in m.warnings if w.code in (*OF_A_TIMER, "sustained"))
    yield from dict.fromkeys(warning.message for warning in about_timing)
    if not cohort.source and any("events" in each.timer for each in shown):
        yield "Times are from the device’s events, which read about 1 µs too long."
    if any(wall_time([each]) for each in shown):
        source = "" if any(each.wall_times for each in shown) else " It is from each one’s own run."
        yield f"Ranks go by the device’s time. Wall time is what a caller waits.{source}"
    if cohort.statistic in _STATISTICS:
        yield f"The source reports {_STATISTICS[cohort.statistic]}, not medians."
