"""The site's figures as CSV: a row for each implementation and workload."""

from collections.abc import Sequence

import msgspec

from site_builder.analysis.wall_times import wall_time
from site_builder.formats.exporters.selection import ExportedRecord
from site_builder.model.run import Origin
from site_builder.report.figures import warnings_of
from site_builder.support.delimited import encode_csv

_TIMES = ("p10", "p50", "p90", "mean", "std", "min", "max", "iqr")
_COLUMNS = (
    *("op", "impl", "workload", "dtype", "device", "status", "checked", "statistic", "latency_ms"),
    *("ci95_low_ms", "ci95_high_ms", *(f"{name}_ms" for name in _TIMES), "samples", "timer"),
    *("wall_ms", "baseline", "speedup", "speedup_low", "speedup_high", "verdict", "absmax"),
    *("reason", "warnings", "axes", "hardware", "threads", "torch", "cohort", "op_digest", "date"),
    *("page", "cell", "run", "source", "credit", "license"),
    *("pass", "config", "prepare_ms", "peak_bytes", "baseline_peak_bytes", "match"),
)


def write(results: Sequence[ExportedRecord]) -> bytes:
    rows = (_context(result) | _numbers(result) for result in results if result.leads_rounds)
    return encode_csv([_COLUMNS, *([row.get(column) for column in _COLUMNS] for row in rows)])


def _context(result: ExportedRecord) -> dict[str, object]:
    record, source = result.record, result.source
    origin = result.run.origin or Origin(format="", source="")
    job = result.run.job
    return {
        "op": record.op,
        "pass": record.pass_,
        "impl": result.shown.impl,
        "config": "" if record.config is None else msgspec.json.encode(record.config).decode(),
        "workload": record.wl.name,
        "dtype": record.wl.dtype,
        "device": record.wl.device,
        "status": record.status,
        "checked": "yes" if result.checked else "no",
        "reason": record.reason,
        "warnings": " ".join(warning.message for warning in warnings_of(result.shown)),
        "axes": msgspec.json.encode(record.wl.axes).decode() if record.wl.axes else "",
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
    }


def _numbers(result: ExportedRecord) -> dict[str, object]:
    record, shown = result.record, result.shown
    row: dict[str, object] = {"absmax": record.absmax, "match": shown.match}
    if timing := shown.timing:
        row["prepare_ms"] = record.prepare_ms
        for name in ("peak_bytes", "baseline_peak_bytes"):
            row[name] = None if (size := getattr(record, name)) is None else round(size)
        row |= {f"{name}_ms": getattr(timing, name) for name in _TIMES}
        row |= {"statistic": timing.statistic, "latency_ms": timing.value, "samples": timing.reps}
        wall = shown.time if shown.timer == "wall" and record.wall_ms else wall_time([shown])
        row |= {"timer": shown.timer, "wall_ms": wall.value if wall else None}
        if timing.ci95:
            row["ci95_low_ms"], row["ci95_high_ms"] = timing.ci95
    if speedup := shown.speedup:
        row |= {"speedup": speedup.value, "verdict": shown.verdict}
        if record.baseline:
            row["baseline"] = record.baseline.name
        if speedup.interval:
            row["speedup_low"], row["speedup_high"] = speedup.interval
    return row
