"""The charts that have a row for each workload, or for each implementation."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from site_builder.analysis.entries import Entry
from site_builder.analysis.estimates import Estimate
from site_builder.analysis.rankings import wall_winner
from site_builder.render.charts import figures
from site_builder.render.charts.figures import cautions_by_label, cells, figure_of, headings, part
from site_builder.render.charts.labels import fitted, text_width
from site_builder.render.charts.picture import LINE, MUTED, RULE, WIDTH, Chart, Picture, Row, colour
from site_builder.render.charts.scales import LABELS, Scale, Unit, scale_of
from site_builder.report import numbers
from site_builder.report.cautions import mean_cautions
from site_builder.report.tables import Table
from site_builder.report.wording import joined
from site_builder.support.text import count

MOST_ROWS = 24
_MOST_RANKED = 10
_LANE = 11
"""The height that each implementation takes in a workload's row."""
_WIDEST_GUTTER = 140
_BINS, _BARS_HEIGHT = 45, 30
_REACHES = (1.02, 1.05, 1.1, 1.25, 1.5, 2.0)


class _Rows:
    """Labels stand at the left if they are short, and else above their rows."""

    def __init__(self, picture: Picture, labels: Iterable[str], marks_height: int) -> None:
        self._picture, self._marks_height = picture, marks_height
        names = [fitted(picture.starred(label), WIDTH) for label in labels]
        gutter = max(map(text_width, names)) + 10
        is_beside = gutter <= _WIDEST_GUTTER
        self.left = gutter + 4 if is_beside else 20
        height = marks_height if is_beside else marks_height + LINE
        top = picture.top + 4
        self.bottoms = [top + height * (row + 1) for row in range(len(names))]
        picture.height = self.bottoms[-1] + 2 * LINE + 6
        picture.lines(([(0, y), (WIDTH, y)] for y in (top, *self.bottoms)), RULE)
        for name, bottom in zip(names, self.bottoms, strict=True):
            picture.text(0, bottom - (height / 2 if is_beside else height - 11) + 4, name)

    def draw_axis(self, scale: Scale, caption: str) -> None:
        """Its rules stop short of a label that stands above its row."""
        picture = self._picture
        for value, label in scale.ticks:
            rules = (
                [(scale(value), y - self._marks_height), (scale(value), y)] for y in self.bottoms
            )
            picture.lines(rules, MUTED if label == "1×" else RULE)
        scale.label_below(picture, self.bottoms[-1] + 15)
        picture.text(WIDTH / 2, picture.height - 6, caption, MUTED, "middle")


def _draw_dots(
    picture: Picture, scale: Scale, dots: Iterable[tuple[Estimate | None, float]], number: int
) -> None:
    """Each estimate at its height, on a line that spans its interval."""
    known = [(estimate, y) for estimate, y in dots if estimate]
    picture.lines(([(scale(e.low), y), (scale(e.high), y)] for e, y in known), colour(number), 2)
    picture.marks(((scale(e.value), y) for e, y in known), number)


def latency_chart(table: Table, only: Entry | None = None) -> Chart | None:
    name: str = table.ranking.cohort.statistic
    if any(each.wall for entry in table.ranking.lines for each in entry.measurements.values()):
        name += " on the wall clock"
    return _dot_chart(table, only, "time", "Latency", f"{name}, lower is better")


def speedup_chart(table: Table, only: Entry | None = None) -> Chart | None:
    return _dot_chart(table, only, "ratio", "Speedup over the baseline", "higher is better")


def _dot_chart(table: Table, only: Entry | None, unit: Unit, name: str, axis: str) -> Chart | None:
    everyone = table.ranking.lines if unit == "time" else table.ranking.entries
    # A kernel that is wrong elsewhere must not look like the fastest here.
    asked = [only] if only else [entry for entry in everyone if entry.contends]
    current = (entry for entry in asked if not entry.excluded)
    drawable = [e for e in current if any(figure_of(m, unit) for m in e.measurements.values())]
    entries = drawable[: figures.MOST_ENTRIES]
    found = []
    for column in table.ranking.columns:
        estimates = [figure_of(entry.measurements.get(column.key), unit) for entry in entries]
        if any(estimates):
            found.append((column.label, estimates))
    shown = found[:MOST_ROWS]
    drawn = [estimate for _, estimates in shown for estimate in estimates if estimate]
    if len(drawn) < 2:
        return None
    legend = [(entry.label, table.colours[entry.label]) for entry in entries]
    picture = Picture(0, cautions_by_label(entries), () if only else legend)
    rows = _Rows(picture, (label for label, _ in shown), (len(entries) + 1) * _LANE)
    scale = scale_of(figures.ends_of(drawn), unit, rows.left, WIDTH - 20)
    rows.draw_axis(scale, axis + scale.note)
    for lane, (_, number) in enumerate(legend):
        ys = (bottom - (len(entries) - lane) * _LANE for bottom in rows.bottoms)
        _draw_dots(picture, scale, zip((own[lane] for _, own in shown), ys, strict=True), number)
    fewer = part(len(shown), len(found), "workloads")
    fewer += part(len(entries), len(drawable), "implementations")
    data = (
        (label, "" if only else entry.label, *cells(estimate))
        for label, estimates in shown
        for entry, estimate in zip(entries, estimates, strict=True)
    )
    return picture.chart(
        name=figures.QUANTITIES[unit],
        title=f"{name}, with 95% intervals{fewer}",
        alt=f"{name} of {', '.join(entry.label for entry in entries)} on "
        f"{count(len(shown), 'workload')}, {figures.range_text(drawn, unit)}",
        table=[("workload", "implementation", *headings(unit)), *data],
    )


def ranking_chart(table: Table) -> Chart | None:
    """The overall figures of those that have a rank."""
    ranked = [entry for entry in table.ranking.lines if entry.rank and entry.time]
    if len(ranked) < 2:
        return _no_ranking() if any(entry.run.job for entry in table.ranking.entries) else None
    entries = ranked[:_MOST_RANKED]
    is_sped = all(entry.speedup for entry in entries)
    unit: Unit = "ratio" if is_sped else "time"
    name, better = ("Speedup over the baseline", "higher") if is_sped else ("Time", "lower")
    shown = {e.label: own for e in entries if (own := e.speedup if is_sped else e.time)}
    cautions = cautions_by_label(entries, mean_cautions)
    if winner := wall_winner(table.ranking):
        for label in (leader.label for leader in table.ranking.leaders):
            beaten = f"{winner.label} wins by wall time"
            cautions[label] = joined(", ", cautions.get(label, ""), beaten)
    picture = Picture(0, cautions)
    rows = _Rows(picture, shown, 2 * _LANE)
    # The chart may be embedded without its table, so it has the figures in words.
    words = {label: figures.SHOWN[unit](estimate.value) for label, estimate in shown.items()}
    right = WIDTH - max(map(text_width, words.values())) - 12
    scale = scale_of(figures.ends_of(shown.values()), unit, rows.left, right)
    workloads = count(sum(column.shared for column in table.ranking.columns), "workload")
    rows.draw_axis(scale, f"over {workloads}; {better} is better{scale.note}")
    for (label, estimate), bottom in zip(shown.items(), rows.bottoms, strict=True):
        picture.text(WIDTH, bottom - _LANE + 4, words[label], anchor="end")
        _draw_dots(picture, scale, [(estimate, bottom - _LANE)], table.colours[label])
    return picture.chart(
        name="Ranking",
        title=f"{name}, with 95% intervals{part(len(entries), len(ranked), 'implementations')}",
        alt=f"{name} of {', '.join(shown)}, from fastest to slowest. The table has each figure.",
        table=[("implementation", *headings(unit)), *((n, *cells(e)) for n, e in shown.items())],
    )


def _no_ranking() -> Chart:
    """A page elsewhere may embed the ranking, whose address must outlast a disturbed match."""
    picture, said = Picture(2 * LINE), "There is no ranking yet."
    picture.text(0, LINE, said, MUTED)
    return picture.chart(name="Ranking", title="Ranking", alt=said, table=[("implementation",)])


def samples_chart(table: Table, entry: Entry) -> Chart | None:
    """The samples, each as a multiple of its workload's own figure."""
    found = [
        (result.workload, [math.log(sample / result.time.value) for sample in result.samples])
        for result in entry.measurements.values()
        if result.time and not entry.excluded and len(result.samples) > 1
    ]
    if not found:
        return None
    shown, statistic = found[:MOST_ROWS], table.ranking.cohort.statistic
    distances = sorted(abs(log) for _, logs in shown for log in logs)
    wanted = math.exp(distances[len(distances) * 95 // 100])
    reach = min((each for each in _REACHES if each >= wanted), default=4.0)
    picture = Picture(0, cautions_by_label([entry]))
    rows = _Rows(picture, (name for name, _ in shown), _BARS_HEIGHT)
    ticks = [(value, LABELS["ratio"](value)) for value in (1 / reach, 1, reach)]
    scale = Scale(1 / reach, reach, rows.left, WIDTH - 20, is_log=True, ticks=ticks)
    rows.draw_axis(scale, f"sample ÷ {statistic}; end bins hold all beyond")
    inner = [round(reach ** (2 * edge / _BINS - 1), 5) for edge in range(1, _BINS)]
    data: list[Row] = [("workload", "ratio_from", "ratio_to", "samples")]
    for (name, logs), bottom in zip(shown, rows.bottoms, strict=True):
        counts = _bins(logs, reach)
        _draw_bars(picture, scale, counts, bottom, colour(table.colours[entry.label]))
        bins = zip([None, *inner], [*inner, None], counts, strict=True)
        data += [(name, low, high, samples) for low, high, samples in bins if samples]
    return picture.chart(
        name="Samples",
        title=f"Distribution of samples{part(len(shown), len(found), 'workloads')}",
        alt=f"Histograms of the {len(distances):,} samples of {entry.label}. Of these, 95% lie "
        f"within a factor of {numbers.number(wanted)} of their workload's {statistic}.",
        table=data,
    )


def _bins(logs: Iterable[float], reach: float) -> list[int]:
    """They run from 1/reach to reach, in equal ratios."""
    counts = [0] * _BINS
    for log in logs:
        share_of_axis = (log / math.log(reach) + 1) / 2
        counts[min(max(math.floor(share_of_axis * _BINS), 0), _BINS - 1)] += 1
    return counts


def _draw_bars(
    picture: Picture, scale: Scale, counts: Sequence[int], bottom: int, ink: str
) -> None:
    x, per_sample = scale.start, (_BARS_HEIGHT - 5) / max(counts)
    outline: list[tuple[float, float]] = [(x, bottom)]
    # Equal neighbours share a step, which keeps the file small.
    for samples, bins in groupby(counts):
        # A lone sample stays visible beside a tall peak.
        y = bottom - max(samples * per_sample, 1.5) if samples else bottom
        outline.append((x, y))
        x += (scale.end - scale.start) * len(list(bins)) / _BINS
        outline.append((x, y))
    picture.area([*outline, (x, bottom)], ink)
