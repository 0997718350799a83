"""A bisection, as text and JSON."""

from collections.abc import Iterator

from site_builder.analysis.bisection import Bisection, Probe
from site_builder.analysis.comparison import Comparison
from site_builder.model.run import Revision
from site_builder.report import numbers
from site_builder.report.gate import gate_data, gate_tables
from site_builder.report.plain_text import json_text, terminal_line
from site_builder.report.wording import joined, listed

BISECT_FORMAT = 1


def probe_text(probe: Probe) -> str:
    change = f"It takes {_change(probe.change)} against the good end." if probe.change else ""
    return joined(" ", f"{probe.revision} is {probe.state}.", change, probe.note)


def bisection_text(found: Bisection) -> str:
    return "\n".join([gate_tables(found.gate), "", *map(terminal_line, _conclusion(found))])


def bisection_json(found: Bisection) -> str:
    probes = [
        {
            "commit": each.revision.sha,
            "state": each.state,
            "ratio": _ratio(each.change),
            "note": each.note,
        }
        for each in found.probes
    ]
    return json_text(
        {
            "format": BISECT_FORMAT,
            "outcome": found.outcome,
            "commit": _sha(found.commit),
            "summary": " ".join(_conclusion(found)),
            "good": found.good.sha,
            "bad": found.bad.sha,
            "parent": _sha(found.parent) if found.commit else None,
            "merge": _sha(found.merge),
            "skipped": [each.sha for each in found.skipped],
            "spread": found.is_spread,
            "ratio": _ratio(found.step) if found.commit else None,
            "ends": _ratio(found.ends),
            "probes": probes,
            "comparison": gate_data(found.gate),
        }
    )


def _conclusion(found: Bisection) -> Iterator[str]:
    if found.first is None:
        yield f"{found.bad} is neither wrong nor surely slower than {found.good}."
        return
    if found.outcome == "wrong":
        yield f"{found.first} is the first commit with this fault. {found.fault}"
    else:
        yield from _on_time(found, found.first)
    if found.merge:
        yield f"It came in with the merge {found.merge}."
    if found.skipped:
        names = listed([str(each) for each in found.skipped])
        yield f"The cause may also lie in {names}, just before it, which could not be measured."


def _on_time(found: Bisection, first: Revision) -> Iterator[str]:
    assert found.ends and found.slowdown
    if found.outcome == "slower":
        yield f"{first} is the first commit that is slower."
    elif found.outcome == "spread":
        yield f"The slowdown is spread over several commits. It begins to count at {first}."
    else:
        yield f"The search ended at {first}, but could not confirm it. Try again with --rerun."
    if found.step:
        workloads = listed([workload for _, _, workload in found.slowdown.rows])
        yield (
            f"It takes {_change(found.step)} against {found.parent}, "
            f"over what slowed most: {workloads} of {found.slowdown.cohort.title}."
        )
    yield f"In a match of its own, the whole range takes {_change(found.ends)}."
    if found.outcome == "slower" and found.is_spread:
        yield "The slowdown is spread over several commits, as this one explains only a part."
        if (last := found.merge or first) != found.bad:
            yield f"For any that come later, bisect {last.sha[:7]}..{found.bad.sha[:7]}."


def _change(comparison: Comparison) -> str:
    ratio = comparison.ratio
    value, low, high = map(numbers.percent_change, (ratio.value, ratio.low, ratio.high))
    return f"{value} in time ({low} to {high})"


def _ratio(comparison: Comparison | None) -> object:
    return comparison.ratio if comparison else None


def _sha(revision: Revision | None) -> str | None:
    return revision.sha if revision else None
