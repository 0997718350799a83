"""What a benchmark prints."""

import math
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .protocol import Outcome
from .record import Record

_RULE = "=" * 70
_COLUMNS = (
    *("Benchmark", "Workload", "N", "Speedup", "p10(ms)", "p50(ms)", "p90(ms)", "Mean(ms)"),
    *("Std(ms)", "Min(ms)", "Max(ms)", "IQR(ms)", "Outliers", "Ref(ms)", "Wall(ms)", "First(ms)"),
    *("GB/s", "TFLOP/s", "Match"),
)


def header(operation: str, workloads: int, machine: Mapping[str, Any]) -> str:
    return (
        f"Running {operation} benchmark on {machine['backend']} "
        f"with {workloads} workload{'s' * (workloads != 1)}.\n\n"
        f"  GPU      {machine['gpu'] or 'N/A'}\n"
        f"  CPU      {machine['cpu']} (threads: {machine['threads']})\n"
        f"  OS       {machine['plat']}\n"
        f"  PyTorch  {machine['torch']}"
    )


def workload(record: Record, outcome: Outcome) -> str:
    """The profile of a workload, or why it has none."""
    if record["status"] == "wrong":
        title, body = "CORRECTNESS FAILURE", _mismatch(record)
    elif record["status"] == "skipped":
        title, body = "SKIPPED", record["err"]["msg"]
    elif outcome.error is not None:
        title, body = "ERROR", _users_traceback(outcome.error)
    else:
        title, body = "PROFILE TRACE", outcome.profile.table or "The profile is unavailable."
    return f"\n{_RULE}\n{title}: {record['impl']} | {record['wl']['name']}\n{_RULE}\n{body}"


def summary(records: Sequence[Record]) -> str:
    first = records[0]
    parts = [
        _table(_COLUMNS, [_statistics(record) for record in records], text_columns=2),
        "\n".join(f"  {record['wl']['name']}: {_verdict(record)}" for record in records),
        _warnings(records),
        f"Implementation: {first['impl_digest'][7:14]}  Benchmark: {first['op_digest'][7:14]}",
        _table(("impl", "wl", "p50(ms)", "ok"), [_p50(record) for record in records], 2),
    ]
    return "\n" + "\n\n".join(filter(None, parts))


def number(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if not value:
        return "-" if value is None else "0"
    rounded = float(f"{value:.3g}")
    return f"{rounded:.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in (columns, *rows)
    )


def _p50(record: Record) -> list[str]:
    absent = "SKIP" if record["status"] == "skipped" else "FAIL"
    p50 = number(record["lat_ms"]["p50"]) if record["ok"] else absent
    return [record["impl"], record["wl"]["name"], p50, str(record["ok"])]


def _statistics(record: Record) -> list[str]:
    names, lat = [record["impl"], record["wl"]["name"]], record["lat_ms"]
    if lat is None:
        return [*names, *["-"] * (len(_COLUMNS) - 3), record["status"]]
    speedup, baseline = record["speedup"], record["baseline"]
    return [
        *names,
        str(lat["reps"]),
        f"{number(speedup['value'])}x" if speedup else "-",
        *(number(lat[key]) for key in ("p10", "p50", "p90", "mean", "std", "min", "max", "iqr")),
        str(lat["outliers"]),
        number(baseline and baseline["lat_ms"]["p50"]),
        number(record["wall_ms"]["p50"]),
        number(record["compile_ms"]),
        number(record["bytes"] and record["bytes"] / lat["p50"] / 1e6),
        number(record["flops"] and record["flops"] / lat["p50"] / 1e9),
        "yes" if record["corr"]["tolerance"] is None else f"within {record['corr']['tolerance']:g}",
    ]


def _verdict(record: Record) -> str:
    if not record["ok"]:
        return f"{record['status']}: {record['err']['msg'].strip().partition(chr(10))[0]}"
    if (speedup := record["speedup"]) is None:
        return "no baseline to compare with"
    (low, high), floor = speedup["ci95"], record["protocol"]["floor"]
    words = {
        "faster": "faster than the baseline",
        "slower": "slower than the baseline",
        "same": f"the same as the baseline, within {floor:.0%}",
        "inconclusive": "inconclusive",
    }[speedup["verdict"]]
    if any(warning["code"] == "few_samples" for warning in record["warnings"]):
        return f"{words} (speedup {speedup['value']:.3f}x, too few samples for an interval)"
    return f"{words} (speedup {speedup['value']:.3f}x, 95% CI {low:.3f}-{high:.3f})"


def _warnings(records: Sequence[Record]) -> str:
    by_remedy: dict[str, list[str]] = {}
    for record in records:
        for warning in record["warnings"]:
            line = f"Warning, {record['wl']['name']}: {warning['message']}"
            by_remedy.setdefault(warning["remedy"], []).append(line)
    return "\n".join("\n".join([*lines, f"  {remedy}"]) for remedy, lines in by_remedy.items())


def _mismatch(record: Record) -> str:
    worst = [
        f"  {item['output']} at {item['index']}: "
        f"got {_element(item['got'])}, expected {_element(item['expected'])}"
        for item in record["corr"]["worst"]
    ]
    axes = ", ".join(f"{key}={value}" for key, value in record["wl"].items() if key != "name")
    return "\n".join([record["err"]["msg"], *worst, f"Workload: {axes}"])


def _element(value: object) -> str:
    """Nine digits tell any two float32 values apart."""
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def _users_traceback(error: BaseException) -> str:
    """Without the harness's own frames, which say nothing about the fault."""
    ours = str(Path(__file__).parent)
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    lines = traceback.format_list([f for f in frames if not f.filename.startswith(ours)])
    return f"{''.join(lines)}{type(error).__name__}: {error}"
