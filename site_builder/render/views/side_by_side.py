"""One page for each operation, on which a reader sets any two implementations or versions.

It holds each side once, and the script picks two. So files grow with the sides, and not the pairs.
"""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator

import msgspec

from site_builder.analysis.changes import environment_facts
from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entry
from site_builder.analysis.matches import Matches, met_on
from site_builder.analysis.reasons import Loss, costs_of, explained_losses, most_telling
from site_builder.analysis.wall_times import waits_longer
from site_builder.model.job import HARNESS_MODULE, File
from site_builder.model.page import SOURCE_SUFFIXES
from site_builder.model.run import SCRIPT, Run
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.drafts import PageContent, PageDraft
from site_builder.render.reading.sources import LISTED_FILES
from site_builder.render.views.operation_pages import newest_steps
from site_builder.render.views.why import Why, previous_version, profile_of, version_ids, why_id
from site_builder.report import numbers, reasons
from site_builder.report.cautions import cautions_of, code_cautions, in_words
from site_builder.report.cohorts import series_label
from site_builder.report.data import Data, estimate_data
from site_builder.report.wording import listed, why_unranked
from site_builder.support.grouping import grouped

MOST_ANCHORS = 30
"""Only so many of a table's sides are compared with all of its others."""
_EARLIER = "An earlier version."


class Choice(msgspec.Struct, frozen=True):
    """What a reader may put on either side."""

    ids: tuple[str, ...]
    """What an address may call it."""
    label: str
    group: str
    note: str
    caution: str
    entry: Entry
    successor: int | None = None
    """For the version just before a current one, the position of that."""

    @property
    def is_profiled(self) -> bool:
        """Older versions are not, so that the page does not grow with the history."""
        return self.note != _EARLIER or self.successor is not None


_Pairs = dict[tuple[int, int], tuple[list[Comparison], list[Loss]]]
"""For the positions of two that met: each workload's comparison, and the losses with a reason."""


def sides_of(contents: Contents, operation: str) -> list[Choice]:
    """The current ones by rank, then earlier versions. What was imported has nothing to compare."""
    sides, successors = list[Choice](), {}
    for table in contents.operations[operation]:
        for entry in () if table.ranking.cohort.source else table.ranking.lines:
            if old := previous_version(contents, entry):
                successors[version_ids(old)] = len(sides)
            ids, why = (paths.side_id(entry), *version_ids(entry)), why_unranked(entry)
            note, caution = why and f"Not ranked: {why}", in_words(cautions_of(entry))
            sides.append(Choice(ids, entry.label, table.label, note, caution, entry))
    known = {name for side in sides for name in side.ids}
    for series, step in newest_steps(contents, operation):
        group = f"Earlier versions · {series_label(series)}"
        for run in (step.after, step.before):
            old = contents.entry_in(run.id, series.impl, series.cohort.title)
            if old and known.isdisjoint(ids := version_ids(old)):
                known.update(ids)
                label = f"{old.impl}, run of {run.started[:19].replace('T', ' ')}"
                caution, successor = in_words(code_cautions(old)), successors.get(ids)
                sides.append(Choice(ids, label, group, _EARLIER, caution, old, successor))
    return sides


def sides_page(
    contents: Contents,
    operation: str,
    sides: list[Choice],
    text_of: Callable[[Run, File], str | None],
    draft: PageDraft,
) -> PageContent:
    runs = [None if side.entry.is_baseline else side.entry.run for side in sides]
    files = [
        _definition(side.entry, text_of) if side.entry.is_baseline else differing
        for side, differing in zip(sides, _files_that_differ(runs), strict=True)
    ]
    cohorts = grouped((side.entry.cohort, number) for number, side in enumerate(sides))
    pairs = _pairs(sides, cohorts.values(), contents.analysis.matches)
    found = {
        "runs": sorted({run.id for run in runs if run}, reverse=True),
        "operation": operation,
        "sides": [
            {
                "ids": side.ids,
                "label": side.label,
                "group": side.group,
                "cohort": list(cohorts).index(side.entry.cohort),
                "note": side.note,
                "doubt": side.caution or None,
                "run": run and run.id,
                "facts": environment_facts(run) if run else {},
                "packages": run.packages if run else {},
                "files": [_file(draft, p, f, text_of(side.entry.run, f)) for p, f in own.items()],
            }
            for side, run, own in zip(sides, runs, files, strict=True)
        ],
        "pairs": [_pair_data(sides, pair, *met) for pair, met in pairs.items()],
    }
    whys = (
        (sides[own[0]].group, [*_whys(contents, sides, own, pairs)]) for own in cohorts.values()
    )
    context = {
        "operation_page": contents.operation_pages[operation],
        "whys": [(group, own) for group, own in whys if own],
    }
    return PageContent("compare", f"{operation}, side by side", context, found)


def _files_that_differ(runs: list[Run | None]) -> list[dict[str, File]]:
    """Each run's script, and then those of its files that not all the runs share."""
    own = [run.job.own_files() if run and run.job else {} for run in runs]
    real = [files for run, files in zip(runs, own, strict=True) if run]
    found = []
    for run, files in zip(runs, own, strict=True):
        differing = [
            (path, file)
            for path, file in sorted(files.items())
            if any(other.get(path) != file for other in real)
        ]
        script = run.files.get(SCRIPT) if run else None
        first = {run.job.script: script} if run and run.job and script else {}
        found.append(first | dict(differing[:LISTED_FILES]))
    return found


def _definition(baseline: Entry, text_of: Callable[[Run, File], str | None]) -> dict[str, File]:
    """The file that defines its operation: one of the project's, or else of the harness's."""
    run = baseline.run
    if not run.job or SCRIPT not in run.files:
        return {}
    own = {run.job.script: run.files[SCRIPT], **run.job.own_files()}
    sources = (p for p in own if p.endswith(SOURCE_SUFFIXES) and not run.job.is_in_harness(p))
    texts = {path: text_of(run, own[path]) or "" for path in sources}
    if path := next((p for p in texts if re.search(r"\bOperation[(.]", texts[p])), None):
        return {path: own[path]}
    if not any("KernelTypeEnum" in text for text in texts.values()):
        return {}
    name = f"{HARNESS_MODULE}/operations/{baseline.cohort.op}.py"
    return next(({name: f} for path, f in run.job.files().items() if path.endswith(name)), {})


def _file(draft: PageDraft, path: str, file: File, text: str | None) -> Data:
    script = None if text is None else paths.source_script(file.digest)
    if script:
        name, content = json.dumps(script), json.dumps(text)
        draft.write(script, f"(window.siteSources??={{}})[{name}]={content};\n".encode())
    return {"path": path, "digest": file.digest, "script": script}


def _pairs(sides: list[Choice], cohorts: Iterable[list[int]], matches: Matches) -> _Pairs:
    found: _Pairs = {}
    for members in cohorts:
        anchors = set(members[:MOST_ANCHORS])
        for one, other in itertools.combinations(members, 2):
            a, b = sides[one], sides[other]
            is_wanted = one in anchors or a.entry.cell == b.entry.cell
            if is_wanted and (met := met_on(a.entry, b.entry, matches)):
                singles = [compare([was], [now]) for was, now in met]
                losses = explained_losses(singles) if a.is_profiled and b.is_profiled else []
                found[one, other] = singles, losses
    return found


def _whys(contents: Contents, sides: list[Choice], own: list[int], pairs: _Pairs) -> Iterator[Why]:
    """For each workload of a table. A side is set against its successor, or else the fastest."""
    entries = {n: sides[n].entry for n in own if sides[n].is_profiled}
    rows = {n: [r for r in e.in_natural_order().values() if r.time] for n, e in entries.items()}
    costs = {n: costs_of(rows[n]) for n in rows}
    for key, found in grouped((row.key, (n, row)) for n in rows for row in rows[n]).items():
        found.sort(key=lambda each: (not each[1].rank, each[1].cost("time").value))
        place: dict[int | None, int] = {n: position for position, (n, _) in enumerate(found)}
        rivals, profiles, said = [place.get(sides[n].successor, 0) for n, _ in found], [], []
        for (n, row), rival in zip(found, rivals, strict=True):
            profiles.append(profile_of(contents, sides[n].label, entries[n], row, costs[n], n))
            pair = min(n, found[rival][0]), max(n, found[rival][0])
            _, losses = pairs.get(pair, ([], []))
            said += [_sentence(sides, pair, loss) for loss in losses if loss.row.key == key]
        if len(found) > 1:
            yield Why(why_id(found[0][1]), found[0][1].workload, said, profiles, rivals)


def _sentence(sides: list[Choice], pair: tuple[int, int], loss: Loss) -> str:
    return reasons.sentence(loss, sides[pair[loss.side]].label, sides[pair[1 - loss.side]].label)


def _pair_data(
    sides: list[Choice], pair: tuple[int, int], singles: list[Comparison], losses: list[Loss]
) -> Data:
    overall = compare([each.before for each in singles], [each.after for each in singles])
    why = {loss.row.key: _sentence(sides, pair, loss) for loss in losses}
    top = most_telling(losses)
    return {
        "sides": pair,
        "match": overall.match,
        "disturbed": overall.disturbed,
        "overall": _comparison(overall),
        "cautions": [*_pair_cautions([sides[n].label for n in pair], overall, singles)],
        "why": why_id(top.row) if top else None,
        "workloads": [
            {
                "id": why_id(each.before),
                "name": each.before.workload,
                "times": [numbers.duration(row.cost("time").value) for row in each.sides],
                "memory": [numbers.size(row.peak_bytes) for row in each.sides],
                "why": why.get(each.before.key),
                **_comparison(each),
            }
            for each in singles
        ],
    }


def _pair_cautions(
    labels: list[str], overall: Comparison, singles: list[Comparison]
) -> Iterator[str]:
    """What the ratio over all the workloads hides."""
    if overall.disturbed:
        yield "Other work disturbed the match."
    for side, verdict in enumerate(("faster", "slower")):
        if overall.verdict == verdict:
            continue
        if lost := [each.before.workload for each in singles if each.verdict == verdict]:
            share = f"{len(lost)} of {len(singles)} workloads"
            yield f"But {labels[side]} is slower on {share}: {listed(lost)}."
        if waits_longer(*([each.sides[n] for each in singles] for n in (side, 1 - side))):
            yield f"But {labels[side]} is slower by wall time, which is what its caller waits."


def _comparison(comparison: Comparison) -> Data:
    """The words serve either order, so that the script works nothing out."""
    ratio = comparison.ratio
    words = [
        [numbers.ratio(each.value), numbers.ratio_range(each.low, each.high)]
        for each in (ratio, ratio.inverse)
    ]
    return {"ratio": estimate_data(ratio), "verdict": comparison.verdict, "words": words}
