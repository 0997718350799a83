"""The page of one match: who played, each launch's ratio, the turns, and what was retaken."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import msgspec

from site_builder.analysis.contenders import Times, compare_in, pairs_of, rival_pairs
from site_builder.analysis.entries import Entry
from site_builder.analysis.launches import launch_times
from site_builder.analysis.matches import Matches
from site_builder.model.match import Match, MatchSummary, summarise_match
from site_builder.render import paths
from site_builder.render.charts.picture import Chart
from site_builder.render.charts.turns import turns_chart
from site_builder.render.contents import Contents
from site_builder.render.drafts import PageContent
from site_builder.report import data, matches
from site_builder.report.cautions import Caution, cautions_of, in_words
from site_builder.report.colours import BASELINE_COLOUR, HUES, Colours

_MOST_CHARTS = 4


class MatchView(msgspec.Struct, frozen=True):
    """A match never changes, so its id stands for it."""

    id: str
    known_runs: list[str]
    colours: list[int]
    """By contender."""
    cautions: list[list[Caution]]
    """By contender."""
    operation_page: str
    table: str
    """The anchor of the table whose figures are this match's, if there is one."""
    threshold: float
    archived: bool
    """Its page is brief: it has no launches or turns, and sets no rivals against each other."""


def match_view(contents: Contents, match: Match) -> MatchView:
    tables = contents.operations.get(match.op, [])
    own = [t.id for t in tables if t.ranking.match and t.ranking.match.id == match.id]
    archived = match.id not in contents.matches_in_full
    entries = [
        None if archived or c.role == "baseline" else contents.entry_in(c.run, c.impl, match.title)
        for c in match.contenders
    ]
    matches = contents.analysis.matches
    return MatchView(
        match.id,
        sorted(match.runs & contents.page_of.keys()),
        _colours(match, entries, contents.colours),
        [_cautions(entry, match, matches) if entry else [] for entry in entries],
        contents.operation_pages.get(match.op, ""),
        own[0] if own else "",
        matches.threshold,
        archived,
    )


def _cautions(entry: Entry, summary: Match, matches: Matches) -> list[Caution]:
    whole = next((each for each in matches.of(entry) if each.id == summary.id), None)
    return cautions_of(matches.as_played(entry, whole) if whole else entry)


def _colours(match: Match, entries: list[Entry | None], colours: Colours) -> list[int]:
    """As on the operation's page. A previous version takes the hue that is used least."""
    found = [
        colours.of(entry) if entry and contender.role == "current" else BASELINE_COLOUR
        for contender, entry in zip(match.contenders, entries, strict=True)
    ]
    for old, new in match.steps:
        used = Counter(colour % HUES for colour in found if colour != BASELINE_COLOUR)
        hue = min((hue for hue in range(HUES) if hue != found[new] % HUES), key=used.__getitem__)
        found[old] = hue + HUES * used[hue]
    return found


def match_page(view: MatchView, match: Match) -> PageContent:
    times, labels = launch_times(match), matches.contender_labels(match)
    brief = view.archived
    pairs = pairs_of(match, times)
    rivals = [] if brief else rival_pairs(match, times)
    pairs += [(one, other) for one, other in rivals if {one, other} not in map(set, pairs)]
    grid = partial(matches.ratio_grid, match, threshold=view.threshold, brief=brief)
    context = {
        "match": match,
        "view": view,
        "labels": labels,
        "method": matches.method_note(match, len(match.launches)),
        "ratios": [(labels[old], labels[new], grid(times[old], times[new])) for old, new in pairs],
        "rounds": matches.rounds_grid(match),
        "pictures": [] if brief else [*filter(None, _charts(match, labels, view))],
        "workloads": len(matches.workload_labels(match)),
        "raw": paths.match_file(match.id),
    }
    found = match_data(summarise_match(match), archived=brief)
    found["comparisons"] = [*_comparisons(match, times, view.threshold)]
    return PageContent("match", f"Match of {match.title}", context, found)


def match_data(summary: MatchSummary, *, archived: bool) -> data.Data:
    match = summary.match
    contenders = [
        {
            "role": each.role,
            "impl": "baseline" if each.role == "baseline" else each.impl,
            "page": each.page,
            "run": each.run,
            "out": out.reason if (out := match.dropout(number)) else None,
        }
        for number, each in enumerate(match.contenders)
    ]
    return {
        "id": match.id,
        "operation": match.op,
        "pass": match.pass_,
        "started": match.started,
        "machine": match.machine.label,
        "method": match.method,
        "launches": summary.launches,
        "disturbed": summary.disturbed,
        "contenders": contenders,
        "runs": sorted(match.runs, reverse=True),
        "file": None if archived else paths.match_file(match.id),
    }


def _comparisons(match: Match, times: Times, threshold: float) -> Iterator[data.Data]:
    labels = matches.workload_labels(match)
    for old, new in pairs_of(match, times):
        for key, workload in labels.items():
            if key in times[old] and key in times[new]:
                found = compare_in(match, times[old], times[new], [key], threshold)
                ratio = {"ratio": data.estimate_data(found.ratio), "verdict": found.verdict}
                yield {"before": old, "after": new, "workload": workload, **ratio}


def _charts(match: Match, labels: list[str], view: MatchView) -> Iterator[Chart | None]:
    """Of a few workloads, from the first to the last."""
    workloads = list(matches.workload_labels(match).items())
    chosen = {round(n * (len(workloads) - 1) / (_MOST_CHARTS - 1)) for n in range(_MOST_CHARTS)}
    colours = dict(zip(labels, view.colours, strict=True))
    cautions = {name: in_words(own) for name, own in zip(labels, view.cautions, strict=True) if own}
    for key, name in (each for n, each in enumerate(workloads) if n in chosen):
        turns = {label: [list[float]() for _ in match.launches] for label in labels}
        retaken = {label: list[tuple[int, float]]() for label in labels}
        for number, launch in enumerate(match.launches):
            for heat in (heat for heat in launch if heat.workload == key):
                for contender, ms in (turn for played in heat.rounds for turn in played.items()):
                    turns[labels[contender]][number].append(ms)
                for contender, ms in (turn for played in heat.retaken for turn in played.items()):
                    retaken[labels[contender]].append((number, ms))
        yield turns_chart(name, turns, colours, retaken, cautions)
