"""A reproduction beside its original, in words."""

import itertools

from site_builder.analysis.comparison import Comparison
from site_builder.analysis.measurements import busy_warning
from site_builder.analysis.reproduction import Agreement, Repeated
from site_builder.model.record import titles
from site_builder.report import comparisons
from site_builder.report.grids import Grid, Value
from site_builder.report.numbers import percent_change
from site_builder.report.plain_text import terminal_line, terminal_table
from site_builder.report.wording import change_text, joined
from site_builder.support.text import count

_KEY = (
    "Figures are p50 (speedup), {}. Change is in the speedup, so that a slower machine does not "
    "count; without a common baseline, it is in time. Noise is the least change that a repeat can "
    "show: a smaller one agrees, though never a speedup that moved by a factor of over 1.5."
)
_FROM_MATCHES = "from the publisher's newest match and from one played here"
_FROM_RUNS = "from single runs, which can differ much from a match's"
_REFUSALS = {
    "itself": "A run cannot bear itself out.",
    "other job": "The repeat did not run the same code and inputs.",
    "skipped": "The repeat was skipped. {reason}",
    "failed": "The repeat failed. {reason}",
    "no records": "The cell ran again, but the original has no records to compare.",
}


def agreement_text(agreement: Agreement) -> str:
    parts = []
    names = titles((row.original.cohort.op, row.original.cohort.pass_) for row in agreement.rows)

    def title_of(row: Repeated) -> str:
        cohort = row.original.cohort
        return f"{names[cohort.op, cohort.pass_]} · {row.original.impl}"

    for title, rows in itertools.groupby(agreement.rows, title_of):
        values = [_row(row, agreement.is_played) for row in rows]
        grid = Grid(comparisons.headings("Published", "Here"), values)
        parts.append("\n".join([terminal_line(title), *terminal_table(grid)]))
    if any(row.comparison for row in agreement.rows):
        parts.append(_KEY.format(_FROM_MATCHES if agreement.is_played else _FROM_RUNS))
    differences = [f"  {terminal_line(change_text(change))}" for change in agreement.differences]
    if differences:
        parts.append("\n".join(["Differences, published → here:", *differences]))
    else:
        parts.append("The machines and packages are the same.")
    parts.append(terminal_line(f"Verdict: {agreement.verdict}. {agreement_summary(agreement)}"))
    if {bool(row.moved) for row in agreement.rows if row.verdict == "disagrees"} == {True}:
        parts.append("On a shared machine, other tenants can move a figure. Repeat it to be sure.")
    return "\n\n".join(parts)


def agreement_summary(agreement: Agreement) -> str:
    """A sentence that gives the verdict and its reason."""
    if agreement.refusal:
        return _REFUSALS[agreement.refusal].format(reason=agreement.repeat.reason).strip()
    deciding = [row for row in agreement.rows if row.verdict == agreement.verdict]
    total = count(len(agreement.rows), "row")
    share = f"{len(deciding)} of {total}"
    match agreement.verdict:
        case "disagrees":
            return f"The repeat disagrees on {share}."
        case "not comparable":
            return f"{share} cannot be compared ({_note(deciding[0]).rstrip('.')})."
        case "inconclusive" if deciding and deciding[0].dropout:
            return f"The repeat did not finish its match. {deciding[0].dropout.reason}"
        case "inconclusive" if deciding and deciding[0].original.disturbed:
            return "Other work disturbed the published match, so it has no figure to confirm."
        case "inconclusive" if deciding:
            return f"{share} had too much noise. Repeat on an idle machine."
        case "inconclusive":
            return "The repeat fails as the original did, so no time was confirmed."
    every = f"all {total}" if len(agreement.rows) > 1 else total
    untested = (
        " Only single runs were compared, and not the match." if agreement.lacks_match else ""
    )
    return (
        f"The repeat agrees within noise on {every}. "
        f"A difference of up to {agreement.reach - 1:.0%} could go unseen.{untested}"
    )


def _row(row: Repeated, among_played: bool) -> list[Value]:
    is_unplayed = among_played and row.comparison and not row.original.match
    note = joined(" ", _note(row), "From single runs." if is_unplayed else "")
    workload = "(all workloads)" if row.is_mean else row.original.record.wl.name
    sides = row.original, row.repeat
    return comparisons.row(workload, sides, row.comparison, row.verdict, note)


def _note(row: Repeated) -> str:
    if row.dropout:
        return f"It is out of the match. {row.dropout.reason}"
    if row.obstacle:
        before, after = row.obstacle.before or "unknown", row.obstacle.after or "unknown"
        return f"{row.obstacle.name}: {before} → {after}"
    if not row.repeat:
        return "The repeat has no such row."
    if row.cause == "disturbed":
        side = "published match" if row.original.disturbed else "match here"
        return f"Other work disturbed the {side}."
    if row.moved:
        busy = busy_warning(row.repeat, row.original)
        beside = ("Timed on a busy machine.", busy.message) if busy else ()
        return joined(" ", f"{_moved(row.moved)}.", *beside)
    if row.comparison and row.cause == "drifted":
        return f"{_moved(row.comparison)}, which may be noise."
    if row.comparison:
        return "The samples are too noisy to tell." if row.cause == "noisy" else ""
    was, now = row.original.status, row.repeat.status
    if was == now:
        return f"Both are {'errors' if now == 'error' else now}."
    return joined(" ", f"{was} → {now}.", row.repeat.record.reason)


def _moved(comparison: Comparison) -> str:
    ratio = comparison.ratio if comparison.basis == "time" else comparison.ratio.inverse
    return f"The {comparison.basis} moved by {percent_change(ratio.value)}"
