"""A page's badges: its speedup or its status, as a small picture for a README."""

import textwrap
from html import escape
from typing import NamedTuple

from site_builder.analysis.entries import Entry
from site_builder.model.page import Page
from site_builder.render import paths
from site_builder.render.charts.labels import fitted, text_width
from site_builder.render.drafts import PageDraft
from site_builder.render.views.results import EntryView, MachineResults
from site_builder.report import numbers
from site_builder.report.cautions import in_words, mean_cautions
from site_builder.report.status import PageStatus, latest_status, worded
from site_builder.report.wording import joined

_GOOD, _WARN, _BAD, _PLAIN = "#1a7f37", "#9a6700", "#cf222e", "#59636e"
_STATUS_INKS = {"passed": _GOOD, "outdated": _WARN, "not run": _PLAIN, "skipped": _PLAIN}
_MOST_BADGES = 12
_LINE, _LINE_CHARACTERS = 15, 72


class Badge(NamedTuple):
    file: str
    subject: str


def publish(
    draft: PageDraft, page: Page, status: PageStatus, measured: list[MachineResults]
) -> list[Badge]:
    """The page's own, whose address never changes, and one for each result if it has several."""
    results = [
        (view, worded(latest_status(found.latest), found.raised))
        for found in measured
        for view in found.entries
    ]
    current = next((view for view, own in results if own == "passed"), None)
    name = current.entry.impl if current else page.slug.rpartition("/")[2]
    word = worded(status, all(found.raised for found in measured if found.run.outcome == "wrong"))
    badges = [_write(draft, paths.badge_file(draft.name), name, current, word)]
    for view, own in results[:_MOST_BADGES] if len(results) > 1 else ():
        file = paths.badge_file(draft.name, view.subject)
        if file not in draft.files:
            badges.append(_write(draft, file, view.entry.impl, view, own))
    return badges


def _write(draft: PageDraft, file: str, name: str, view: EntryView | None, status: str) -> Badge:
    text, ink, cautions = status, _STATUS_INKS.get(status, _BAD), ""
    if view and status == "passed":
        cautions = in_words(mean_cautions(view.entry))
        text, ink = _result(view.entry)
    subject = view.subject if view else name
    notes = [(view.table.subject if view else "", "#d1d7de"), (cautions, "#f2cc60")]
    draft.write(file, _svg(name, text, _WARN if cautions else ink, notes))
    return Badge(file, subject)


def _result(entry: Entry) -> tuple[str, str]:
    if entry.speedup:
        figure = f"{numbers.ratio_and_range(entry.speedup)} the baseline’s speed"
    elif entry.time:
        figure = f"{numbers.duration(entry.time.value)} {entry.cohort.statistic}"
    else:
        return "not ranked", _PLAIN
    if not entry.rank:
        return f"{figure}, not ranked", _WARN
    return figure, _GOOD if entry.verdict == "faster" else _PLAIN


def _svg(name: str, text: str, ink: str, notes: list[tuple[str, str]]) -> bytes:
    """The notes, each with its ink, stand beneath the name and the figure."""
    name = fitted(name, 260)
    lines = [
        (fitted(line, 900), fill)
        for note, fill in notes
        for line in textwrap.wrap(note, _LINE_CHARACTERS, max_lines=6)
    ]
    right = text_width(text) + 8
    width = max(
        [text_width(name) + 8 + right, *(text_width(line) * 5 // 6 + 12 for line, _ in lines)]
    )
    left, height = width - right, 20 + (_LINE * len(lines) + 3 if lines else 0)
    title = escape(joined(". ", f"{name}: {text}", " ".join(line for line, _ in lines)))
    beneath = "".join(
        f'<text x="6" y="{33 + _LINE * row}" fill="{fill}" font-size="10">{escape(line)}</text>'
        for row, (line, fill) in enumerate(lines)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img">'
        f'<title>{title}</title><rect width="{width}" height="{height}" rx="3" fill="#32383f"/>'
        f'<rect x="{left}" width="{right}" height="20" rx="3" fill="{ink}"/>'
        '<g fill="#fff" font-family="Verdana,sans-serif" font-size="11">'
        f'<text x="6" y="14">{escape(name)}</text>'
        f'<text x="{left + right / 2}" y="14" text-anchor="middle">{escape(text)}</text>'
        f"{beneath}</g></svg>\n"
    ).encode()
