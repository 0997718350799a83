"""A page's badges: its speedup or its status, as a small picture for a README."""

from html import escape
from typing import NamedTuple

from site_builder.analysis.entries import Entry
from site_builder.model.page import Page
from site_builder.render import paths
from site_builder.render.charts.labels import fitted, text_width
from site_builder.render.page_writer import PageDraft
from site_builder.render.views.results import EntryView, MachineResults
from site_builder.report import numbers
from site_builder.report.status import PageStatus, latest_status
from site_builder.report.wording import doubt_of, joined

_GOOD, _WARN, _BAD, _PLAIN = "#1a7f37", "#9a6700", "#cf222e", "#59636e"
_STATUS_INKS = {"passed": _GOOD, "outdated": _WARN, "not run": _PLAIN, "skipped": _PLAIN}
_MOST_BADGES = 12


class Badge(NamedTuple):
    file: str
    subject: str
    alt: str


def publish(
    draft: PageDraft, page: Page, status: PageStatus, measured: list[MachineResults]
) -> list[Badge]:
    """The page's own, whose address never changes, and one for each result if it has several."""
    results = [(view, latest_status(found.latest)) for found in measured for view in found.entries]
    current = next((view for view, own in results if own == "passed"), None)
    name = current.entry.impl if current else page.slug.rpartition("/")[2]
    badges = [_write(draft, paths.badge_file(draft.name), name, current, status)]
    for view, own in results[:_MOST_BADGES] if len(results) > 1 else ():
        file = paths.badge_file(draft.name, view.subject)
        if file not in draft.files:
            badges.append(_write(draft, file, view.entry.impl, view, own))
    return badges


def _write(
    draft: PageDraft, file: str, name: str, view: EntryView | None, status: PageStatus
) -> Badge:
    text, ink = str(status), _STATUS_INKS.get(status, _BAD)
    if view and status == "passed":
        text, ink = _result(view.entry)
        name = joined(", ", name, view.table.pass_name)
    subject = view.subject if view else name
    draft.write(file, _svg(name, text, ink, subject))
    return Badge(file, subject, name)


def _result(entry: Entry) -> tuple[str, str]:
    """Only a figure that has a rank is shown without a word of caution."""
    doubt = doubt_of(entry)
    if entry.speedup:
        figure = numbers.ratio_and_range(entry.speedup)
    elif entry.time:
        figure = numbers.duration(entry.time.value)
    else:
        return "not ranked", _PLAIN
    if not entry.rank or doubt:
        return joined(", ", figure, "" if entry.rank else "not ranked", doubt), _WARN
    return figure, _GOOD if entry.verdict == "faster" else _PLAIN


def _svg(name: str, text: str, ink: str, subject: str) -> bytes:
    name = fitted(name, 260)
    left, right = text_width(name) + 8, text_width(text) + 8
    title = escape(f"{fitted(subject, 2000)}: {text}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f'<title>{title}</title><rect width="{left + right}" height="20" rx="3" fill="{ink}"/>'
        f'<path d="M3 0H{left}V20H3Q0 20 0 17V3Q0 0 3 0" fill="#32383f"/>'
        '<g fill="#fff" font-family="Verdana,sans-serif" font-size="11" text-anchor="middle">'
        f'<text x="{left / 2}" y="14">{escape(name)}</text>'
        f'<text x="{left + right / 2}" y="14">{escape(text)}</text></g></svg>\n'
    ).encode()
