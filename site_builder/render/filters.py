"""Values in a reader's words. These are the templates' filters."""

import functools
import math
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from markupsafe import Markup, escape

from site_builder.analysis.estimates import Estimate
from site_builder.analysis.rankings import Ranking, fastest, lead_of, wall_winner
from site_builder.analysis.savings import models_of, savings_of
from site_builder.model import requirements
from site_builder.model.run import UNDATED, Commit, Run
from site_builder.render import paths
from site_builder.render.charts.picture import colour
from site_builder.render.listings.grids import table_rows
from site_builder.render.markdown import title_html, title_text
from site_builder.report import (
    cautions,
    ceilings,
    checks,
    cohorts,
    figures,
    leads,
    numbers,
    profiles,
    reasons,
    reproduction,
    savings,
    status,
    tables,
    wording,
)
from site_builder.report.plain_text import markdown_line
from site_builder.support.digests import hex_of
from site_builder.support.text import count


def day(started: str) -> str:
    return _moment(started, "%Y-%m-%d")


def minute(started: str) -> str:
    return _moment(started, "%Y-%m-%d %H:%M UTC")


def _moment(started: str, form: str) -> str:
    if started == UNDATED:
        return "date not given"
    moment = datetime.fromisoformat(started)
    return (moment.astimezone(UTC) if moment.tzinfo else moment).strftime(form)


def elapsed(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@functools.lru_cache(maxsize=256)
def ticks(text: str) -> Markup:
    """A message, with what stands between backticks as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if i % 2 else part for i, part in enumerate(parts))


def linked(text: str) -> Markup:
    url = paths.web_url(text)
    return Markup('<a href="{0}">{0}</a>').format(url) if url else escape(text)


def commit_url(commit: Commit) -> str:
    return (
        f"{commit.url.rstrip('/')}/commit/{quote(commit.sha)}" if paths.web_url(commit.url) else ""
    )


def span(speedups: list[Estimate | None]) -> tuple[float, float]:
    """The logarithms between which 1× and all these intervals lie."""
    ends = [math.log(end) for found in speedups if found for end in (found.low, found.high)]
    return min([-0.05, *ends]), max([0.4, *ends])


def positions(ratios: list[float], scale: tuple[float, float]) -> list[float]:
    """Where each lies on the scale, in percent."""
    low, high = scale
    return [round(100 * (math.log(ratio) - low) / (high - low), 1) for ratio in ratios]


def against(time: Estimate, best: float) -> str:
    return f"{numbers.ratio(time.value / best)} as long"


def workload_words(ranking: Ranking) -> str:
    """What a filter may ask of its workloads."""
    axes = (f"{axis}={value}" for each in ranking.columns for axis, value in each.axes.items())
    return " ".join(dict.fromkeys(axes))[:1000]


def requested_versions(run: Run) -> str:
    """What was installed for each package that the cell names."""
    names = map(requirements.name_of, run.job.dependencies if run.job else ())
    return ", ".join(f"{name} {run.packages[name]}" for name in names if name in run.packages)


def withheld(runs: list[Run]) -> list[str]:
    return sorted({name for run in runs if run.job for name in run.job.private_files()})


def shell_path(path: str) -> str:
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


FILTERS: dict[str, Callable[..., Any]] = {
    "abridged": lambda digest: hex_of(digest)[:12],
    "commit_url": commit_url,
    "counted": count,
    "day": day,
    "elapsed": elapsed,
    "fragment": lambda text: quote(text, safe=""),
    "linked": linked,
    "title_html": lambda title: Markup(title_html(title)),
    "title_text": title_text,
    "minute": minute,
    "plain": wording.plain,
    "rank_text": wording.rank_text,
    "change_text": wording.change_text,
    "why_unranked": wording.why_unranked,
    "gap_text": wording.gap_text,
    "series_label": cohorts.series_label,
    "break_reasons": cohorts.break_reasons,
    "drift_text": cohorts.drift_text,
    "agreement_summary": reproduction.agreement_summary,
    "certainty": leads.certainty,
    "lead": lead_of,
    "wall_winner": wall_winner,
    "markdown": markdown_line,
    "code_id": paths.code_id,
    "side_id": paths.side_id,
    "side_by_side_page": paths.side_by_side_page,
    "slug": paths.slug,
    "run_file": paths.run_file,
    "run_page": paths.run_page,
    "model_page": paths.model_page,
    "models": models_of,
    "savings": savings_of,
    "saving_text": savings.saving_text,
    "saving_values": savings.saving_values,
    "savings_grid": savings.savings_grid,
    "signed_time": savings.signed,
    "match_page": paths.match_page,
    "status_text": wording.status_text,
    "warnings_of": figures.warnings_of,
    "warnings_by_remedy": figures.warnings_by_remedy,
    "worst_grid": checks.worst_grid,
    "config_grid": figures.config_grid,
    "config_failures": figures.config_failures,
    "config_text": figures.config_text,
    "share": ceilings.share_value,
    "bandwidth_grid": ceilings.bandwidth_grid,
    "arithmetic_grid": ceilings.arithmetic_grid,
    "cautions": cautions.cautions_of,
    "mean_cautions": cautions.mean_cautions,
    "code_cautions": cautions.code_cautions,
    "percent": numbers.percent,
    "percent_change": numbers.percent_change,
    "shell_path": shell_path,
    "size": numbers.size,
    "ratio": lambda estimate: numbers.ratio(estimate.value),
    "ratio_range": lambda estimate: numbers.ratio_range(estimate.low, estimate.high),
    "time": lambda estimate: numbers.duration(estimate.value),
    "time_range": lambda estimate: numbers.duration_range(estimate.low, estimate.high),
    "margin_text": leads.margin_text,
    "memory_summary": leads.memory_summary,
    "threads_text": tables.threads_text,
    "map_blocks": checks.map_blocks,
    "map_caption": checks.map_caption,
    "profile_events": profiles.events_of,
    "profile_grid": profiles.profile_grid,
    "profile_totals": profiles.profile_totals,
    "kernel_text": reasons.kernel_text,
    "micro": reasons.micro,
    "spill_sentence": reasons.spill_sentence,
    "colour": colour,
    "against": against,
    "fastest": fastest,
    "table_rows": table_rows,
    "span": span,
    "positions": positions,
    "ticks": ticks,
    "withheld": withheld,
    "worded": status.worded,
    "workload_words": workload_words,
    "requested_versions": requested_versions,
}
