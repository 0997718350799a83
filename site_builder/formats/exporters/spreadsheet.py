"""The site's figures as CSV: a row for each implementation and workload."""

from collections.abc import Sequence

from site_builder.analysis.wall_times import wall_time
from site_builder.formats.exporters.selection import ExportedRecord
from site_builder.model.run import Origin
from site_builder.report.figures import warnings_of
from site_builder.report.wording import plain
from site_builder.support.delimited import encode_csv

_TIMES = ("p10", "p50", "p90", "mean", "std", "min", "max", "iqr")


def write(results: Sequence[ExportedRecord]) -> bytes:
    rows = [_row(result) for result in results if result.leads_rounds]
    return encode_csv([*rows[:1], *(row.values() for row in rows)])


def _row(result: ExportedRecord) -> dict[str, object]:
    record, source, shown, job = result.record, result.source, result.shown, result.run.job
    origin = result.run.origin or Origin(format="", source="")
    timing, speedup = shown.timing, shown.speedup
    wall = shown.time if shown.timer == "wall" and record.wall_ms else wall_time([shown])
    peaks = {"peak_bytes": shown.peak_bytes, "baseline_peak_bytes": shown.baseline_peak_bytes}
    low, high = (timing and timing.ci95) or (None, None)
    least, most = (speedup and speedup.interval) or (None, None)
    return {
        "op": record.op,
        "impl": shown.impl,
        "workload": record.wl.name,
        "dtype": record.wl.dtype,
        "device": record.wl.device,
        "status": record.status,
        "checked": "yes" if result.checked else "no",
        "statistic": timing and timing.statistic,
        "latency_ms": timing and timing.value,
        "ci95_low_ms": low,
        "ci95_high_ms": high,
        **{f"{name}_ms": getattr(timing, name, None) for name in _TIMES},
        "samples": timing and timing.reps,
        "timer": timing and shown.timer,
        "wall_ms": wall and wall.value,
        "baseline": speedup and record.baseline and record.baseline.name,
        "speedup": speedup and speedup.value,
        "speedup_low": least,
        "speedup_high": most,
        "verdict": shown.verdict,
        "absmax": record.absmax,
        "reason": record.reason,
        "warnings": " ".join(warning.message for warning in warnings_of(shown)),
        "axes": plain(record.wl.axes or ""),
        "hardware": record.env.gpu or record.env.cpu or source.machine.label,
        "threads": record.env.threads,
        "torch": record.env.torch,
        "cohort": str(record.protocol.get("cohort", "")),
        "op_digest": record.op_digest,
        "date": record.ts or source.started,
        "page": source.page,
        "cell": source.cell,
        "run": source.run,
        "source": origin.source,
        "credit": ", ".join(job.settings.authors) if job else origin.credit,
        "license": job.settings.license if job else origin.license,
        "pass": record.pass_,
        "config": "" if record.config is None else plain(record.config),
        "prepare_ms": timing and record.prepare_ms,
        **{name: None if size is None else round(size) for name, size in peaks.items()},
        "match": shown.match,
    }
