"""The evidence of why one contender is slower: a profiled call of each, on one workload."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from site_builder.analysis.comparison import compare
from site_builder.analysis.entries import Entry
from site_builder.analysis.matches import met_on
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.rankings import lead_of
from site_builder.analysis.reasons import (
    OUTSIDE,
    Costs,
    Loss,
    call_of,
    costs_of,
    explained_losses,
    most_telling,
    steps_of,
)
from site_builder.model.record import Call, Remark
from site_builder.model.run import ARTIFACTS, Run
from site_builder.render import paths
from site_builder.render.contents import Contents
from site_builder.render.listings.lines import line_id
from site_builder.report import numbers, reasons
from site_builder.report.cautions import cautions_of, code_cautions, in_words
from site_builder.report.tables import Table
from site_builder.support.causes import own_file
from site_builder.support.digests import digest_value, hex_of

_MOST_RIVALS = 6
_LANE, _THINNEST = 10, 0.004


class Profile(NamedTuple):
    label: str
    time: str
    caution: str
    us: float
    steps: dict[str, tuple[int, float]]
    """The calls and the microseconds of each."""
    timeline: list[tuple[str, str]]
    """The name and the SVG path of each step."""
    on_card: bool
    is_stretched: bool
    """Its steps took far longer than a call did in the match."""
    limits: list[tuple[str, str]]
    compiled: list[tuple[str, str, str, str]]
    """A link's words, file and anchor, and then a sentence."""
    side: int | None
    """Its position in the side-by-side view."""

    def against(self, rival: "Profile") -> list[tuple[str, tuple[int, float], tuple[int, float]]]:
        """Each step of either, the largest difference first."""
        names = self.steps | rival.steps
        rows = [(n, self.steps.get(n, (0, 0)), rival.steps.get(n, (0, 0))) for n in names]
        return sorted(rows, key=lambda row: -abs(row[1][1] - row[2][1]))


class Why(NamedTuple):
    id: str
    workload: str
    sentences: list[str]
    profiles: list[Profile]
    rivals: Sequence[int] = ()
    """Among many, the position of the one that each is set against."""
    rival: str = ""
    """Of two, what the side-by-side view calls the other page's."""

    @property
    def colours(self) -> dict[str, int]:
        """A step has one colour in every timeline. The longest get those that differ most."""
        steps = sorted((-us, n) for each in self.profiles for n, (_, us) in each.steps.items())
        names = dict.fromkeys(name for _, name in steps if name != OUTSIDE)
        return {name: number for number, name in enumerate(names)}


def why_id(row: Measurement) -> str:
    return f"why-{hex_of(digest_value([row.cohort.id, row.key]))[:8]}"


def profile_of(
    contents: Contents,
    label: str,
    entry: Entry,
    row: Measurement,
    costs: Costs | None,
    side: int | None = None,
) -> Profile:
    call = call_of(row) or Call(0, (), ())
    steps: dict[str, tuple[int, float]] = {}
    for step in steps_of(call) if call.us else ():
        calls, us = steps.get(name := reasons.short_name(step.name), (0, 0))
        steps[name] = calls + step.calls, round(us + step.us, 2)
    return Profile(
        label,
        numbers.duration(row.time.value) if row.time and row.match else "",
        in_words(cautions_of(entry) if row.match else code_cautions(entry)),
        call.us,
        steps,
        [*_timeline(call)],
        any(step.kernel for step in call.steps),
        sum(us for _, us in steps.values()) > 2e3 * row.cost("time").value + 5,
        reasons.limits(row, costs),
        [*_compiled(call, row.run, contents.raw)],
        side,
    )


def _timeline(call: Call) -> Iterator[tuple[str, str]]:
    """Torch's operators come last, since they are drawn over whatever called them."""
    for number, step in sorted(enumerate(call.steps), key=lambda s: s[1].name.startswith("aten::")):
        spans = ((start, end) for position, start, end in call.spans if position == number)
        boxes = (
            f"M{start:.4g} {_LANE * step.kernel}h{max(end - start, call.us * _THINNEST):.3g}"
            f"v{_LANE - 1}H{start:.4g}z"
            for start, end in spans
        )
        if path := "".join(boxes):
            yield reasons.short_name(step.name), path


def _compiled(call: Call, run: Run, raw: Container[str]) -> Iterator[tuple[str, str, str, str]]:
    for remark in (*call.breaks, *call.loops):
        anchor = _anchor(remark, run) if run.id in raw else ""
        page = paths.run_page(run.id) if anchor else ""
        yield f"{remark.file}:{remark.line}", page, anchor, reasons.remark_text(remark)
    if call.graphs:
        file = run.artifacts.get(call.generated)
        is_shown = file and not file.private and run.id in raw
        target = paths.run_file(run.id, ARTIFACTS + call.generated) if is_shown else ""
        graphs = "one graph" if call.graphs == 1 else f"{call.graphs:,} graphs"
        yield "Generated code" if target else "", target, "", f"`torch.compile` runs {graphs}."
    for kernel in (step for step in call.steps if step.registers):
        yield "", "", "", reasons.kernel_text(kernel)


def _anchor(remark: Remark, run: Run) -> str:
    if not run.job:
        return ""
    files = run.job.shown_files()
    listings = {path: paths.listing_id(path) for path in files if not files[path].private}
    listings[run.job.script] = f"code-{run.cell}"
    path = own_file(remark.file, listings)
    return line_id(listings[path], remark.line) if path else ""


def previous_version(contents: Contents, entry: Entry) -> Entry | None:
    wanted = entry.impl, entry.cohort
    steps = () if entry.is_baseline else contents.steps.get(entry.cell, ())
    own = [step for _, step in steps if (step.point.entry.impl, step.point.entry.cohort) == wanted]
    return contents.entry_in(own[-1].before.id, entry.impl, entry.cohort.title) if own else None


def _losses(met: Sequence[tuple[Measurement, Measurement]]) -> list[Loss]:
    return explained_losses([compare([one], [other]) for one, other in met])


def why_of(contents: Contents, table: Table, entry: Entry) -> Why | None:
    """Against the rival that best shows why it loses, or else why it wins."""
    if not entry.rank or entry.cohort.source:
        return None
    ranked = [each for each in table.ranking.lines if each.rank and each.label != entry.label]
    rivals = [each for n, each in enumerate(ranked) if n < _MOST_RIVALS or each.is_baseline]
    old, found = previous_version(contents, entry), []
    for rival in filter(None, (*rivals, old)):
        if met := met_on(rival, entry, contents.analysis.matches):
            losses = _losses(met)
            lost = [each for each in losses if each.side]
            wins = bool(losses) and not lost
            # A break shows best against a compiled rival, which may not be the fastest.
            breaks = sum(each.reasons[0].kind in ("break", "eager") for each in lost)
            regressed = bool(lost) and rival is old
            merit = regressed, breaks, len(lost), wins and rival.is_baseline, wins
            found.append((merit, rival, met, most_telling(lost or losses)))
    if not found:
        return None
    _, rival, met, loss = max(found, key=lambda each: each[0])
    worst = max(met, key=lambda pair: pair[1].cost("time").value / pair[0].cost("time").value)
    rows = next((pair for pair in met if loss and pair[0].key == loss.row.key), worst)
    named = ("the previous version" if rival is old else rival.label, rival), (entry.label, entry)
    theirs, own = (
        profile_of(contents, label, each, rows[n], costs_of([pair[n] for pair in met]))
        for n, (label, each) in enumerate(named)
    )
    slow, fast = (theirs, own) if loss and not loss.side else (own, theirs)
    caution = f" Caution for {theirs.label}: {theirs.caution}." if theirs.caution else ""
    said = [reasons.sentence(loss, slow.label, fast.label) + caution] if loss else []
    side = version_ids(rival)[0] if rival is old else paths.side_id(rival)
    return Why(why_id(rows[1]), rows[1].workload, said, [slow, fast], rival=side)


def version_ids(entry: Entry) -> tuple[str, ...]:
    runs = () if entry.is_baseline else entry.runs
    return tuple(paths.version_id(entry.impl, entry.cohort, run.id) for run in runs)


def lead_reason(contents: Contents, table: Table) -> tuple[str, list[str], str] | None:
    """Why the next is slower than the fastest: the sentence, their side ids, and its evidence."""
    lead = None if table.ranking.cohort.source else lead_of(table.ranking)
    losses = _losses(met_on(lead.first, lead.second, contents.analysis.matches)) if lead else []
    loss = most_telling([each for each in losses if each.side])
    if not lead or not loss:
        return None
    sides = [paths.side_id(lead.second), paths.side_id(lead.first)]
    return reasons.sentence(loss, lead.second.label, lead.first.label), sides, why_id(loss.row)
