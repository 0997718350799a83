"""An operation's steps from version to version, and the code that each one changed."""

import difflib
from collections.abc import Iterator
from urllib.parse import quote

import msgspec

from site_builder.analysis.changes import changes_between
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.history import Series
from site_builder.analysis.steps import Step
from site_builder.analysis.verdicts import Verdict
from site_builder.model.job import File
from site_builder.model.record import Status
from site_builder.model.run import SCRIPT, Commit, Run
from site_builder.render import paths
from site_builder.render.listings.highlight import highlight
from site_builder.render.raw import read_input
from site_builder.render.views.contents import Contents
from site_builder.render.views.sources import LISTED_FILES, code_text
from site_builder.report.data import estimate_data
from site_builder.report.history import series_label
from site_builder.report.wording import change_text
from site_builder.store import Store

LISTED_STEPS = 30
_COMPARED_BYTES = 256_000
_SHOWN_CHARACTERS = 200_000


class StepLine(msgspec.Struct, frozen=True, kw_only=True):
    impl: str
    page: str
    machine: str
    run: str
    started: str
    status: Status
    before: Commit | None
    after: Commit | None
    changes: list[str]
    ratio: Estimate | None
    verdict: Verdict | None
    match: str | None
    sides: list[str]


class FileDiff(msgspec.Struct, frozen=True):
    path: str
    html: str = ""
    why_not: str = ""


def newest_steps(contents: Contents, operation: str) -> list[tuple[Series, Step]]:
    found = (pair for cell in contents.cells_of(operation) for pair in contents.steps(cell))
    own = [(series, step) for series, step in found if series.cohort.op == operation]
    return sorted(own, key=lambda pair: pair[1].point.run.started, reverse=True)[:LISTED_STEPS]


def step_sides(series: Series, step: Step) -> list[str]:
    """The two versions, as the side-by-side page calls them."""
    cohort = step.point.entry.cohort
    return [paths.version_id(series.impl, cohort, run.id) for run in (step.before, step.after)]


def step_lines(contents: Contents, operation: str) -> list[StepLine]:
    return [
        StepLine(
            impl=series.impl,
            page=step.point.run.page,
            machine=series_label(series),
            run=step.point.run.id,
            started=step.point.run.started,
            status=step.point.status,
            before=step.before.commit,
            after=step.point.run.commit,
            changes=[*map(change_text, changes_between(step.before, step.point.run))],
            ratio=step.comparison.ratio if step.comparison else None,
            verdict=step.comparison.verdict if step.comparison else None,
            match=step.comparison.match if step.comparison else None,
            sides=[] if series.cohort.source else step_sides(series, step),
        )
        for series, step in newest_steps(contents, operation)
    ]


def step_data(line: StepLine) -> dict[str, object]:
    names = ("impl", "page", "machine", "run", "status", "changes", "verdict", "match")
    commits = [commit.sha or None if commit else None for commit in (line.before, line.after)]
    found = {name: getattr(line, name) for name in names}
    return found | {"commits": commits, "ratio": estimate_data(line.ratio)}


def compare_url(before: Commit | None, after: Commit | None) -> str:
    """The repository's own diff, if two commits are all that ran."""
    if not before or not after or before.dirty or after.dirty or not paths.web_url(after.url):
        return ""
    if not before.sha or not after.sha or before.sha == after.sha:
        return ""
    return f"{after.url.rstrip('/')}/compare/{quote(before.sha)}...{quote(after.sha)}"


def code_diff(store: Store, before: Run, after: Run, *, raw: bool) -> list[FileDiff]:
    """Without `raw` files to publish, only the names."""
    found, room = [], _SHOWN_CHARACTERS
    for path, *files in list(_changed_files(before, after))[:LISTED_FILES]:
        old, new = (
            comparable_text(store, run, file)
            for run, file in zip((before, after), files, strict=True)
        )
        if any(file and file.private for file in files):
            found.append(FileDiff(path, why_not="private"))
        elif not raw or old is None or new is None:
            found.append(FileDiff(path, why_not="not shown"))
        else:
            lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
            text = "\n".join(list(lines)[2:])
            room -= len(text)
            shown = highlight(text, "diff") if room >= 0 else ""
            found.append(FileDiff(path, shown, "too long to show" if text else "only its encoding"))
    return found


def _changed_files(before: Run, after: Run) -> Iterator[tuple[str, File | None, File | None]]:
    assert before.job and after.job
    scripts = before.files.get(SCRIPT), after.files.get(SCRIPT)
    if scripts[0] != scripts[1]:
        yield after.job.script, *scripts
    old, new = before.job.own_files(), after.job.own_files()
    for path in sorted(old.keys() | new.keys()):
        if path not in old or path not in new or old[path].digest != new[path].digest:
            yield path, old.get(path), new.get(path)


def comparable_text(store: Store, run: Run, file: File | None) -> str | None:
    """None unless the store has it, and it is short text."""
    if file is None:
        return ""
    if file.private or file.size > _COMPARED_BYTES:
        return None
    is_script = file is run.files.get(SCRIPT)
    content = store.path(run, SCRIPT).read_bytes() if is_script else read_input(store, file.digest)
    return None if content is None or b"\0" in content else code_text(content)
