"""What a benchmark prints."""

import contextlib
import math
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .record import Record, spelled

_RULE = "=" * 70
_TRACEBACK = "\nIt was raised in:\n"
_TEXT_COLUMNS = 2
_COLUMNS = (
    *("Benchmark", "Workload", "N", "Speedup", "p10(ms)", "p50(ms)", "p90(ms)", "Mean(ms)"),
    *("Std(ms)", "Min(ms)", "Max(ms)", "IQR(ms)", "Outliers", "Ref(ms)", "Wall(ms)", "First(ms)"),
    *("GB/s", "TFLOP/s", "Correct"),
)
_ONE_PROCESS = (
    "Ref is the baseline's p50, and Match says whether the output passed the check.\n"
    "These figures are of this one process, and another may give different ones.\n"
    "The site's pages allow for that, and give the verdict."
)


def show(text: str) -> None:
    """A name that the terminal cannot encode must not cost the measurements still to come."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def header(operation: str, workloads: int, machine: Mapping[str, Any]) -> str:
    noun = "workload" if workloads == 1 else "workloads"
    framework = ""
    if machine["framework"] != "torch":
        framework = f"\n  Arrays   {machine['framework']} {machine['framework_version']}"
    return (
        f"Running {operation} benchmark on {machine['backend']} "
        f"with {workloads} {noun}.\n\n"
        f"  GPU      {machine['gpu'] or 'N/A'}\n"
        f"  CPU      {machine['cpu']} (threads: {machine['threads']})\n"
        f"  OS       {machine['plat']}\n"
        f"  PyTorch  {machine['torch']}{framework}"
    )


def own_pass(pass_: str | None) -> list[str]:
    """A pass, where that has to be said."""
    return [pass_] if pass_ and pass_ != "forward" else []


def profile(record: Record, table: str) -> str:
    return _section("PROFILE TRACE", record, table or "The profile is unavailable.")


def explanation(record: Record, error: Exception) -> str:
    """What went wrong comes first, and then where."""
    if record["status"] == "wrong":
        return _mismatch(record)
    if record["status"] == "skipped" and not record["out_of_memory"]:
        return str(record["err"]["msg"])
    return with_traceback(error)


def failure(record: Record, explained: str) -> str:
    if record["status"] == "wrong":
        axes = ", ".join(f"{key}={value}" for key, value in record["wl"].items() if key != "name")
        return _section("CORRECTNESS FAILURE", record, f"{explained}\nWorkload: {axes}")
    message, _, frames = explained.partition(_TRACEBACK)
    title = "OUT OF MEMORY" if record["out_of_memory"] else record["status"].upper()
    # In Python's own order, from which the builder reads the cause.
    return _section(title, record, f"{frames}\n{message}" if frames else message)


def _section(title: str, record: Record, body: str) -> str:
    names = " | ".join([record["impl"], record["wl"]["name"], *own_pass(record["pass"])])
    return f"\n{_RULE}\n{title}: {names}\n{_RULE}\n{body}"


def summary(records: Sequence[Record]) -> str:
    first = records[0]
    parts = [
        table(_COLUMNS, [_statistics(record) for record in records]),
        "\n".join(f"  {_name(record)}: {_result(record)}{_costs(record)}" for record in records),
        _ONE_PROCESS if any(record["ok"] for record in records) else "",
        _warnings(records),
        f"Implementation: {first['impl_digest'][7:14]}  Benchmark: {first['op_digest'][7:14]}",
        table(("impl", "wl", "p50(ms)", "ok"), [_p50(record) for record in records]),
    ]
    return "\n" + "\n\n".join(filter(None, parts))


def _name(record: Record) -> str:
    return "/".join([record["wl"]["name"], *own_pass(record["pass"])])


def _costs(record: Record) -> str:
    parts = []
    if record["config"] is not None:
        parts.append(f"with {spelled(record['config'])}")
    if record["prepare_ms"] is not None:
        parts.append(f"prepared in {number(record['prepare_ms'])} ms")
    ours, theirs = record["peak_bytes"], record["baseline_peak_bytes"]
    if ours is not None and theirs is not None:
        parts.append(f"peak {number(ours / 1e6)} MB, the baseline's {number(theirs / 1e6)} MB")
    return "".join(f"; {part}" for part in parts)


def number(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if not value:
        return "-" if value is None else "0"
    rounded = float(f"{value:.3g}")
    exponent = math.floor(math.log10(abs(rounded)))
    decimals = max(0, 2 - exponent)
    return f"{rounded:.{decimals}f}"


def table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(columns, *rows, strict=True)]
    lines = []
    for row in (columns, *rows):
        cells = [
            cell.ljust(width) if index < _TEXT_COLUMNS else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        lines.append("  ".join(cells))
    return "\n".join(lines)


def _p50(record: Record) -> list[str]:
    absent = "SKIP" if record["status"] == "skipped" else "FAIL"
    if record["out_of_memory"]:
        absent = "OOM"
    p50 = number(record["lat_ms"]["p50"]) if record["ok"] else absent
    return [record["impl"], _name(record), p50, str(record["ok"])]


def _statistics(record: Record) -> list[str]:
    names = [record["impl"], _name(record)]
    lat = record["lat_ms"]
    if lat is None:
        blanks = ["-"] * (len(_COLUMNS) - len(names) - 1)
        return [*names, *blanks, record["status"]]
    speedup, baseline = record["speedup"], record["baseline"]
    tolerance = record["corr"]["tolerance"]
    return [
        *names,
        str(lat["reps"]),
        f"{number(speedup['value'])}x" if speedup else "-",
        *(number(lat[key]) for key in ("p10", "p50", "p90", "mean", "std", "min", "max", "iqr")),
        str(lat["outliers"]),
        number(baseline["lat_ms"]["p50"]) if baseline else "-",
        number(record["wall_ms"]["p50"]),
        number(record["compile_ms"]),
        _rate(record["bytes"], lat["p50"], unit=1e6),
        _rate(record["flops"], lat["p50"], unit=1e9),
        "yes" if tolerance is None else f"within {tolerance:g}",
    ]


def _rate(amount: float | None, ms: float, unit: float) -> str:
    return "-" if amount is None else number(amount / ms / unit)


def _result(record: Record) -> str:
    """Figures and no verdict: one from a single process could contradict the page's."""
    if not record["ok"]:
        first_line = record["err"]["msg"].strip().partition("\n")[0]
        return f"{'out of memory' if record['out_of_memory'] else record['status']}: {first_line}"
    speedup = record["speedup"]
    if speedup is None:
        return "no baseline to compare with"
    if any(warning["code"] == "few_samples" for warning in record["warnings"]):
        return f"speedup {speedup['value']:.3f}x, too few samples for an interval"
    low, high = speedup["ci95"]
    return f"speedup {speedup['value']:.3f}x, 95% CI {low:.3f}-{high:.3f} within this process"


def _warnings(records: Sequence[Record]) -> str:
    by_remedy: dict[str, list[str]] = {}
    for record in records:
        for warning in record["warnings"]:
            line = f"Warning, {_name(record)}: {warning['message']}"
            by_remedy.setdefault(warning["remedy"], []).append(line)
    lines = []
    for remedy, warnings in by_remedy.items():
        lines += [*warnings, f"  {remedy}"]
    return "\n".join(lines)


def _mismatch(record: Record) -> str:
    worst = [
        f"  {item['output']} at {item['index']}: "
        f"got {_element(item['got'])}, expected {_element(item['expected'])}"
        for item in record["corr"]["worst"]
    ]
    return "\n".join([record["err"]["msg"], *worst, *_where(record)])


def _where(record: Record) -> list[str]:
    found = record["corr"]["map"]
    if not found or not found["spans"]:
        return []
    spans = ", ".join(f"{first}:{last + 1}" for first, last in found["spans"])
    return [f"The wrong elements lie within [{spans}], of the shape {found['shape']}."]


def _element(value: object) -> str:
    """Nine digits tell any two float32 values apart."""
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def with_traceback(error: BaseException) -> str:
    """Without the harness's own frames, which say nothing about the fault."""
    ours = str(Path(__file__).parents[1]), str(contextlib.__file__)
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    lines = traceback.format_list([f for f in frames if not f.filename.startswith(ours)])
    message = f"{type(error).__name__}: {error}"
    return message + _TRACEBACK + "".join(lines).rstrip("\n") if lines else message
