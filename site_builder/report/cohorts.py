"""Names for cohorts and their histories, and words for what keeps them apart."""

from collections.abc import Sequence

from site_builder.analysis.cohorts import CohortKey
from site_builder.analysis.drift import Drift
from site_builder.analysis.entries import Entry
from site_builder.analysis.history import Point, Series, timers_of
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.rankings import Ranking
from site_builder.model.machine import Machine
from site_builder.model.record import with_pass
from site_builder.report import numbers
from site_builder.report.wording import joined
from site_builder.support.digests import hex_of
from site_builder.support.grouping import grouped
from site_builder.support.text import count


def device_name(cohort: CohortKey, machine: Machine) -> str:
    """The device that did the work, such as `NVIDIA H100` or `AMD EPYC, 2 cores`."""
    if cohort.backend == "cpu":
        return machine.without_cards.label
    return cohort.gpu or machine.label


def label_of(cohort: CohortKey, machine: Machine) -> str:
    threaded = cohort.threads and cohort.backend in ("cpu", "")
    threads = count(cohort.threads, "thread") if threaded else ""
    group = cohort.group or ("imported" if cohort.source else "")
    timer = "" if cohort.timer in ("", "device") else f"{cohort.timer} timer"
    return joined(" · ", device_name(cohort, machine), cohort.dtype, threads, timer, group)


def differences(
    before: Entry | Measurement, after: Entry | Measurement, *, timed: bool = True
) -> list[str]:
    """Such as `threads: 2 → 4`. Never empty for two cohorts that differ."""
    old, new = before.cohort, after.cohort
    if not timed:
        old, new = old.untimed, new.untimed
    was, now = _traits(old, before.run.machine), _traits(new, after.run.machine)
    found = [f"{name}: {was[name]} → {now[name]}" for name in _varying([was, now])]
    if not found and old != new:
        return ["the machines' details differ"]
    return found


def distinct_labels(rankings: Sequence[Ranking]) -> list[tuple[str, tuple[str, ...]]]:
    """For each of an operation's rankings: a label that no other has, and what sets it apart."""
    traits = [_traits(ranking.cohort, ranking.machine) for ranking in rankings]
    labels = [label_of(ranking.cohort, ranking.machine) for ranking in rankings]
    if {ranking.cohort.pass_ for ranking in rankings} != {"forward"}:
        named = zip(labels, rankings, strict=True)
        labels = [f"{label} · {ranking.cohort.pass_} pass" for label, ranking in named]
    namesakes = grouped(zip(labels, traits, strict=True))
    varying = _varying(traits)
    unsaid = {label: _varying(alike) for label, alike in namesakes.items()}
    found = []
    for label, own, ranking in zip(labels, traits, rankings, strict=True):
        more = [f"{name} {own[name]}" for name in unsaid[label] if own[name]]
        if len(namesakes[label]) > 1 and not more:
            more = [f"machine {ranking.cohort.id}"]
        differs = [f"{name}: {own[name]}" for name in varying if own[name]] or more
        found.append((" · ".join([label, *more]), tuple(differs)))
    return found


def _traits(cohort: CohortKey, machine: Machine) -> dict[str, str]:
    # Earlier releases timed a card by events. Elsewhere there is no choice, and nothing to say.
    on_card = cohort.backend in ("cuda", "rocm", "xpu") and not cohort.source
    return {
        "hardware": joined(", ", machine.label, machine.platform, machine.arch),
        "device": cohort.gpu or cohort.backend or "not recorded",
        "dtype": cohort.dtype or "not recorded",
        "threads": str(cohort.threads or "not recorded"),
        "definition": hex_of(cohort.definition)[:8] or "not recorded",
        "protocol": cohort.protocol or "not recorded",
        "timer": cohort.timer or ("events" if on_card else ""),
        "cohort": cohort.group or "none",
        "statistic": cohort.statistic,
        "source": f"imported from {cohort.source}" if cohort.source else "run by site-builder",
    }


def _varying(traits: list[dict[str, str]]) -> list[str]:
    return [name for name in traits[0] if len({own[name] for own in traits} - {""}) > 1]


def series_label(series: Series) -> str:
    newest = series.points[-1].entry
    return with_pass(label_of(newest.cohort, newest.run.machine), newest.cohort.pass_)


def break_reasons(point: Point) -> list[str]:
    """Why it cannot be compared with the points before it."""
    if not point.broken:
        return []
    before, after = point.broken.before, point.entry
    match point.broken.cause:
        case "cohort":
            return differences(before, after, timed=False)
        case "statistic":
            return [f"statistic: {before.cohort.statistic} → {after.cohort.statistic}"]
        case "timer":
            was, now = (", ".join(sorted({*timers_of(e).values()})) for e in (before, after))
            return [f"timer: {was} → {now}"]
        case "workloads":
            return ["the workloads changed"]


def drift_text(drift: Drift) -> str:
    slower = drift.ratio.value > 1
    factor = numbers.ratio((drift.ratio if slower else drift.ratio.inverse).value)
    against = ", against the baseline," if drift.basis == "speedup" else ""
    return (
        f"{factor} {'slower' if slower else 'faster'}{against} than on {drift.since.started[:10]}, "
        f"with the same code. The change is the {drift.cause}’s."
    )
