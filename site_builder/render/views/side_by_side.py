"""One page for each operation, on which a reader sets any two implementations or versions.

It holds each side once, and the script picks two. So files grow with the sides, and not the pairs.
"""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

from site_builder.analysis.changes import environment_facts
from site_builder.analysis.comparison import Comparison, compare
from site_builder.analysis.entries import Entry
from site_builder.analysis.matches import Matches, met_on
from site_builder.analysis.measurements import Measurement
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
from site_builder.render.views.why import Why, previous_version, profile_of, why_id
from site_builder.report import numbers, reasons
from site_builder.report.cautions import cautions_of, code_cautions, in_words
from site_builder.report.cohorts import series_label
from site_builder.report.data import Data, estimate_data
from site_builder.report.wording import listed, why_unranked
from site_builder.support.grouping import grouped

_Losses = dict[str, list[tuple[int, int, Loss]]]
"""By the id of their workload, each with the positions of the slower side and the faster."""
_EARLIER = "An earlier version."
MOST_ANCHORS = 30
"""Only so many of a table's sides are compared with all of its others."""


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


def sides_of(contents: Contents, operation: str) -> list[Choice]:
    """The current ones by rank, then earlier versions. What was imported has nothing to compare."""
    tables = [table for table in contents.operations[operation] if not table.ranking.cohort.source]
    sides = [
        Choice(
            (paths.side_id(entry), *_version_ids(entry)),
            entry.label,
            table.label,
            _note(entry),
            in_words(cautions_of(entry)),
            entry,
        )
        for table in tables
        for entry in table.ranking.lines
    ]
    previous = (previous_version(contents, side.entry) for side in sides)
    successors = {_version_ids(old): number for number, old in enumerate(previous) if old}
    known = {name for side in sides for name in side.ids}
    for series, step in newest_steps(contents, operation):
        for run in (step.after, step.before):
            entries = contents.analysis.entries.get(run.id, ())
            wanted = series.impl, series.cohort.title
            for entry in (e for e in entries if (e.impl, e.cohort.title) == wanted):
                ids = _version_ids(entry)
                if known.isdisjoint(ids):
                    known.update(ids)
                    label = f"{entry.impl}, run of {run.started[:19].replace('T', ' ')}"
                    group = f"Earlier versions · {series_label(series)}"
                    caution = in_words(code_cautions(entry))
                    successor = successors.get(ids)
                    sides.append(Choice(ids, label, group, _EARLIER, caution, entry, successor))
    return sides


def _version_ids(entry: Entry) -> tuple[str, ...]:
    runs = () if entry.is_baseline else entry.runs
    return tuple(paths.version_id(entry.impl, entry.cohort, run.id) for run in runs)


def _note(entry: Entry) -> str:
    why = why_unranked(entry)
    return why and f"Not ranked: {why}"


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
    cohorts = list(dict.fromkeys(side.entry.cohort for side in sides))
    clauses: dict[str, int] = {}
    losses: _Losses = defaultdict(list)
    found = {
        "runs": sorted({run.id for run in runs if run}, reverse=True),
        "operation": operation,
        "sides": [
            {
                "ids": side.ids,
                "label": side.label,
                "group": side.group,
                "cohort": cohorts.index(side.entry.cohort),
                "note": side.note,
                "doubt": side.caution or None,
                "run": run and run.id,
                "facts": environment_facts(run) if run else {},
                "packages": run.packages if run else {},
                "files": [_file(draft, p, f, text_of(side.entry.run, f)) for p, f in own.items()],
            }
            for side, run, own in zip(sides, runs, files, strict=True)
        ],
        "pairs": [*_compared_pairs(sides, contents.analysis.matches, clauses, losses)],
        "clauses": [*clauses],
    }
    whys = [*_whys(contents, sides, losses)]
    context = {"operation_page": contents.operation_pages[operation], "whys": whys}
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


def _whys(
    contents: Contents, sides: list[Choice], losses: _Losses
) -> Iterator[tuple[str, list[Why]]]:
    """For each table, its workloads."""
    profiled = ((side.entry.cohort, n) for n, side in enumerate(sides) if side.is_profiled)
    for members in grouped(profiled).values():
        rows = {
            n: [r for r in sides[n].entry.in_natural_order().values() if r.time] for n in members
        }
        costs = {n: costs_of(own) for n, own in rows.items()}
        whys = []
        for found in grouped((row.key, (n, row)) for n in members for row in rows[n]).values():
            if len(found) < 2:
                continue
            found.sort(key=lambda each: (not each[1].rank, each[1].cost("time").value))
            order, first = [n for n, _ in found], found[0][1]
            rivals = {
                n: sides[n].successor if sides[n].successor in order else order[0] for n in order
            }
            said = [
                reasons.sentence(loss, sides[slow].label, sides[fast].label)
                for slow, fast, loss in losses[why_id(first)]
                if rivals.get(slow) == fast or rivals.get(fast) == slow
            ]
            profiles = [
                profile_of(contents, sides[n].label, sides[n].entry, row, costs[n])._replace(side=n)
                for n, row in found
            ]
            against = [order.index(rivals[n] or 0) for n in order]
            whys.append(Why(why_id(first), first.workload, said, profiles, against))
        if whys:
            yield sides[members[0]].group, whys


def _compared_pairs(
    sides: list[Choice], matches: Matches, clauses: dict[str, int], losses: _Losses
) -> Iterator[Data]:
    """It fills `losses`, and numbers the `clauses` of their reasons, which pairs share."""
    cohorts = grouped((side.entry.cohort, number) for number, side in enumerate(sides))
    for members in cohorts.values():
        anchors = set(members[:MOST_ANCHORS])
        for one, other in itertools.combinations(members, 2):
            a, b = sides[one].entry, sides[other].entry
            if one not in anchors and a.cell != b.cell:
                continue
            if met := met_on(a, b, matches):
                old, new = [old for old, _ in met], [new for _, new in met]
                overall, singles = compare(old, new), [compare([was], [now]) for was, now in met]
                labels = sides[one].label, sides[other].label
                is_profiled = sides[one].is_profiled and sides[other].is_profiled
                explained, why = explained_losses(singles) if is_profiled else [], {}
                for loss in explained:
                    slow, fast = (one, other) if any(loss.slow is r for r in old) else (other, one)
                    losses[why_id(loss.slow)].append((slow, fast, loss))
                    said = reasons.clauses(loss)
                    why[loss.slow.key] = [clauses.setdefault(each, len(clauses)) for each in said]
                top = most_telling(explained)
                yield {
                    "why": why_id(top.slow) if top else None,
                    "sides": [one, other],
                    "match": overall.match,
                    "disturbed": overall.disturbed,
                    "overall": _comparison(overall),
                    "cautions": [*_pair_cautions(labels, old, new, overall, singles)],
                    "workloads": [_workload(each, why.get(each.before.key)) for each in singles],
                }


def _pair_cautions(
    labels: tuple[str, str],
    one: list[Measurement],
    other: list[Measurement],
    overall: Comparison,
    singles: list[Comparison],
) -> Iterator[str]:
    """What the ratio over all the workloads hides."""
    if overall.disturbed:
        yield "Other work disturbed the match."
    for label, verdict, own, theirs in (
        (labels[0], "faster", one, other),
        (labels[1], "slower", other, one),
    ):
        if overall.verdict == verdict:
            continue
        if lost := [each.before.workload for each in singles if each.verdict == verdict]:
            share = f"{len(lost)} of {len(singles)} workloads"
            yield f"But {label} is slower on {share}: {listed(lost)}."
        if waits_longer(own, theirs):
            yield f"But {label} is slower by wall time, which is what its caller waits."


def _workload(comparison: Comparison, why: list[int] | None) -> Data:
    both = comparison.before, comparison.after
    times = [numbers.duration(each.time.value if each.time else None) for each in both]
    memory = [numbers.size(each.peak_bytes) for each in both]
    name = comparison.before.workload
    found = {"id": why_id(both[0]), "name": name, "times": times, "memory": memory, "why": why}
    return found | _comparison(comparison)


def _comparison(comparison: Comparison) -> Data:
    """The words serve either order, so that the script works nothing out."""
    ratio = comparison.ratio
    words = [
        [numbers.ratio(each.value), numbers.ratio_range(each.low, each.high)]
        for each in (ratio, ratio.inverse)
    ]
    return {"ratio": estimate_data(ratio), "verdict": comparison.verdict, "words": words}
