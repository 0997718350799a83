"""The gate's findings, as text, Markdown and JSON."""

import itertools
from collections.abc import Iterator, Sequence

from site_builder.analysis.changes import changes_between
from site_builder.analysis.findings import ALARMS, Doubt, Finding, Gate
from site_builder.analysis.measurements import Measurement
from site_builder.model.record import titles
from site_builder.model.run import Run
from site_builder.report import cohorts, comparisons, numbers
from site_builder.report.grids import Grid
from site_builder.report.plain_text import (
    json_text,
    markdown_line,
    markdown_table,
    terminal_line,
    terminal_table,
)
from site_builder.report.reasons import regression_reasons
from site_builder.report.wording import change_text, joined, listed, pairs
from site_builder.support.text import count

GATE_FORMAT = 1
_REMEDIES: dict[Doubt, str] = {
    "unbuilt": "The results of {cells} are out of date: run `site-builder build` first.",
    "disturbed": (
        "Other work disturbed the match of {cells}. Run `site-builder build` or `diff` again, on "
        "an idle machine."
    ),
    "noisy": (
        "The match of {cells} cannot rule out a slowdown of {limit}. On a quieter machine, run "
        "`site-builder diff` again, or `site-builder build --rerun`."
    ),
    "unmatched": (
        "No match has timed {cells} against the earlier version. A build without --no-match plays "
        "one only if that version ran here, as the machine is now. Otherwise run "
        "`site-builder diff {revision}`, which runs both."
    ),
    "dropout": "A version of {cells} could not play the match. Mend that, and try --rerun.",
    "changed": (
        "The benchmark of {cells} changed, so what it measured before was not all timed again. If "
        "the kernel is outside the cells folder, `site-builder diff {revision} --current-cells` "
        "gives both versions today's benchmark. Otherwise the change needs a person's review."
    ),
    "replaced": (
        "A new implementation has taken the place of {cells}. To have the two timed against each "
        "other, keep either the name of the file or that of the implementation."
    ),
    "skipped": (
        "This machine skips what was edited in {cells}. Run the gate on one that does not, or "
        "name the pages to judge."
    ),
    "failing": "The edit of {cells} cannot be timed while it fails. Mend it, or name other pages.",
    "base failed": (
        "The earlier version of {cells} failed to run, so it has no time. Try again, unless this "
        "change is what mends it."
    ),
    "unchecked": "The answers of {cells} are no longer checked. Restore the check.",
}


def gate_summary(gate: Gate) -> str:
    parts = [
        count(amount, verdict) if verdict == "regression" else f"{amount:,} {verdict}"
        for verdict, amount in gate.tally.items()
    ]
    summary = f"{gate.outcome.capitalize()}: {', '.join(parts) or 'there are no results'}."
    remedies = (_remedy(doubt, findings, gate.limit) for doubt, findings in gate.doubts.items())
    return joined(" ", summary, *remedies)


def _remedy(doubt: Doubt, findings: Sequence[Finding], limit: float) -> str:
    cells = listed(list(dict.fromkeys(finding.cell for finding in findings)))
    commit = findings[0].before.run.commit if findings[0].before else None
    revision = commit.sha[:12] if commit and commit.sha and not commit.dirty else "REV"
    return _REMEDIES[doubt].format(cells=cells, limit=numbers.percent(limit), revision=revision)


def gate_text(gate: Gate) -> str:
    return joined("\n\n", gate_tables(gate), terminal_line(gate_summary(gate)))


def gate_tables(gate: Gate) -> str:
    parts = []
    for title, lines, grid, why in _sections(gate):
        table = terminal_table(grid) if grid else []
        parts.append(
            "\n".join([*map(terminal_line, [title, *lines]), *table, *map(terminal_line, why)])
        )
    return joined("\n\n", *parts, _key(gate))


def gate_markdown(gate: Gate) -> str:
    """The verdict comes first, as a pull request's comment is read from the top."""
    parts = [f"**{markdown_line(gate_summary(gate))}**"]
    for title, lines, grid, why in _sections(gate):
        parts += [f"#### {markdown_line(title)}", *map(markdown_line, lines)]
        if grid:
            parts.append(markdown_table(grid))
        parts += map(markdown_line, why)
    return joined("\n\n", *parts, _key(gate))


def gate_json(gate: Gate) -> str:
    return json_text(gate_data(gate))


def gate_data(gate: Gate) -> dict[str, object]:
    return {
        "format": GATE_FORMAT,
        "outcome": gate.outcome,
        "summary": gate_summary(gate),
        "threshold": gate.threshold,
        "limit": gate.limit,
        "tested": gate.tested,
        "counts": gate.tally,
        "rows": [_finding_json(finding) for finding in gate.findings],
    }


def _key(gate: Gate) -> str:
    if not any(each.comparison for each in gate.findings):
        return ""
    return (
        "Figures are p50 (speedup). Change is in time taken, measured in a match between the two "
        "versions. Noise is how far its interval reaches. "
        f"A change counts from {numbers.percent(gate.threshold)}."
    )


def machine_of(finding: Finding) -> str:
    if finding.subject:
        return cohorts.label_of(finding.subject.cohort, finding.subject.run.machine)
    return finding.run.place if finding.run else ""


def note_of(finding: Finding) -> str:
    if finding.verdict == "not comparable" and finding.before and finding.after:
        found = cohorts.differences(finding.before, finding.after)
        return "; ".join(found) or "the workload's axes changed"
    if finding.verdict == "gone" and finding.scope == "cell":
        return "The project no longer has this cell."
    if finding.comparison or finding.memory:
        return " ".join(_remarks(finding))
    if finding.verdict == "more memory":
        return f"It now runs out of memory. {finding.reason}"
    if finding.verdict == "inconclusive":
        return joined(" ", "No match has compared the two.", finding.reason)
    return finding.reason


def _remarks(finding: Finding) -> Iterator[str]:
    if finding.comparison and finding.comparison.disturbed:
        yield "Other work disturbed the match."
    if finding.doubt == "noisy":
        yield "Too noisy to pass."
    if finding.memory:
        yield "Peak memory rose from {} to {}.".format(*map(numbers.size, finding.memory))
    before, after = _sides(finding)
    if before and after and before.record.config != after.record.config:
        old, new = (pairs(side.record.config or {}) or "none" for side in (before, after))
        yield f"Configuration: {old} → {new}."


def _sections(gate: Gate) -> Iterator[tuple[str, list[str], Grid | None, list[str]]]:
    """For each implementation on each machine: a title, lines, a table, and why it regressed."""
    shown = (finding for finding in gate.findings if finding.verdict != "not rerun")
    measured = (each.subject.cohort for each in gate.findings if each.subject)
    operations = titles((cohort.op, cohort.pass_) for cohort in measured)

    def title_of(finding: Finding) -> str:
        each = finding.subject
        names = (operations[each.cohort.op, each.cohort.pass_], each.impl) if each else ()
        return joined(" · ", finding.cell, *names, machine_of(finding))

    for title, group in itertools.groupby(shown, title_of):
        findings = list(group)
        if findings[0].scope == "cell":
            lines = [joined(": ", _verdict(finding), note_of(finding)) for finding in findings]
            yield title, lines, None, []
        else:
            yield title, _what_changed(findings), _grid(findings), regression_reasons(findings)


def _what_changed(findings: Sequence[Finding]) -> list[str]:
    for finding in findings:
        if finding.before and finding.after:
            changes = list(map(change_text, changes_between(finding.before.run, finding.after.run)))
            return [f"Since then: {listed(changes, most=6)}"] if changes else []
    return []


def _grid(findings: Sequence[Finding]) -> Grid:
    rows, above = [], ""
    for finding in findings:
        note = note_of(finding)
        shown = "As above." if note and note == above else note
        workload = _workload(finding) or f"({finding.scope})"
        sides = _sides(finding)
        rows.append(comparisons.row(workload, sides, finding.comparison, _verdict(finding), shown))
        above = note
    return Grid(comparisons.headings("Before", "After"), rows)


def _workload(finding: Finding) -> str:
    return finding.subject.workload if finding.subject and finding.scope == "workload" else ""


def _sides(finding: Finding) -> tuple[Measurement | None, Measurement | None]:
    """No one workload's figures stand for all workloads."""
    return (finding.before, finding.after) if finding.scope == "workload" else (None, None)


def _verdict(finding: Finding) -> str:
    return finding.verdict.upper() if finding.verdict in ALARMS else finding.verdict


def _finding_json(finding: Finding) -> dict[str, object]:
    subject, found = finding.subject, finding.comparison
    before, after = _sides(finding)
    change = found and {"ratio": found.ratio.value, "noise": found.noise, "basis": found.basis}
    return {
        "scope": finding.scope,
        "cell": finding.cell,
        "machine": machine_of(finding),
        "op": subject.cohort.op if subject else "",
        "pass": subject.cohort.pass_ if subject else "",
        "impl": subject.impl if subject else "",
        "workload": _workload(finding),
        "verdict": finding.verdict,
        "doubt": finding.doubt,
        "note": note_of(finding),
        "before": _side_json(finding.before.run if finding.before else None, before),
        "after": _side_json(finding.after.run if finding.after else finding.run, after),
        "change": change,
        "match": found.match if found else None,
    }


def _side_json(run: Run | None, measurement: Measurement | None) -> dict[str, object] | None:
    if not run:
        return None
    return {
        "run": run.id,
        "status": measurement.status if measurement else None,
        "statistic": measurement.cohort.statistic if measurement and measurement.time else None,
        "time_ms": measurement.time if measurement else None,
        "speedup": measurement.speedup if measurement else None,
        "peak_bytes": measurement.peak_bytes if measurement else None,
    }
