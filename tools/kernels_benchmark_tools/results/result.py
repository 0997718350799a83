"""`Result`: what a caller gets back, for one row or over all of them."""

import re
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from .. import stats
from ..operation import Config
from .record import Record, spelled, strict
from .report import number, own_pass, table

_WORST_FIRST = ("wrong", "error", "skipped", "passed")
_CAUSES = {"Crash": "crash", "Exited": "crash", "OperationFailed": "operation"}
_COLUMNS = ("kernel", "workload", "ms", "speedup", "95% interval", "verdict", "peak MB", "config")
_MODEL_COLUMNS = (
    *("kernel", "scenario", "calls", "step ms", "saved ms", "share", "95% interval", "verdict"),
    *("predicted ms", "output error", "unchanged"),
)
_FIGURES = re.compile(r"(?<!\w)(?<!input\[)(?<!output\[)[-+]?\d[\d.,e+ -]*")
_ONE_PROCESS = "These figures are from one process. Another may differ; a match allows for that."


@dataclass(frozen=True)
class Estimate:
    """A figure, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class InModel:
    """What a kernel does to one scenario of a captured model.

    Attributes:
        step_ms: A step of the unchanged model.
        saved_ms: How much shorter a step is with the kernel. It is negative if the step is longer.
        predicted_ms: How much less time the step spends inside the layer.
        calls: How often each step ran the kernel.
        verdict: Of the step with the kernel, beside that without.
        error: The relative error of the model's output, against the model with this layer in a
            higher precision. None if the scenario gives no output.
        baseline_error: The same, of the unchanged model.
    """

    step_ms: Estimate
    saved_ms: Estimate
    predicted_ms: Estimate
    calls: int
    verdict: stats.Verdict
    error: float | None
    baseline_error: float | None


@dataclass(frozen=True, repr=False)
class Result:
    """Whether a kernel is right, and how fast it is in this process. It is true if `ok`.

    Attributes:
        status: "passed", "wrong", "error" or "skipped": the worst of the rows'.
        error: The first failure of that kind, in words.
        cause: That failure in one word, for a program.
        time_ms: The p50 of one call; over several rows, their geometric mean, or with `calls`
            the total time. None unless `ok`.
        speedup: The baseline's time over the kernel's. None too if the baseline failed.
        verdict: "faster", "slower", "same" or "inconclusive", beside the baseline.
        peak_bytes: The most memory that a call holds, beyond its inputs.
        config: The configuration that won, if it was the same in every row.
        rows: A result for each workload and pass. Only those have a `workload` and a `pass_`.
        calls: How often a row's workload occurs, if the operation says.
        model: For a captured operation, what the kernel saves in each scenario. Empty unless `ok`.
        disturbed: Other work got into the rounds of a row, so the verdict is "inconclusive".
    """

    name: str
    workload: str | None
    pass_: str | None
    status: str
    error: str | None
    cause: str | None
    time_ms: Estimate | None
    speedup: Estimate | None
    verdict: stats.Verdict | None
    peak_bytes: int | None
    config: Config | None
    warnings: list[str]
    rows: list["Result"]
    calls: float | None
    model: dict[str, InModel]
    disturbed: bool = False

    @property
    def ok(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return {
            "name": self.name,
            **({"workload": self.workload, "pass": self.pass_} if self.workload else {}),
            "ok": self.ok,
            "status": self.status,
            "error": self.error,
            "cause": self.cause,
            "time_ms": self.time_ms and asdict(self.time_ms),
            "speedup": self.speedup and asdict(self.speedup),
            "verdict": self.verdict,
            "peak_bytes": self.peak_bytes,
            "config": strict(self.config),
            "warnings": list(self.warnings),
            **({"disturbed": True} if self.disturbed else {}),
            **({"calls": self.calls} if self.calls else {}),
            **({"model": {k: asdict(v) for k, v in self.model.items()}} if self.model else {}),
            **({} if self.workload else {"rows": [row.to_dict() for row in self.rows]}),
        }

    def __repr__(self) -> str:
        return tabulate([self])

    def _ipython_display_(self) -> None:
        """A notebook's cell that ends in `run_benchmark` has printed its table already."""
        if vars(self).get("_printed_in") != _notebook_cell():
            sys.modules["IPython.display"].display({"text/plain": repr(self)}, raw=True)


class Results(dict[str, Result]):
    """The result of each kernel by its name. They print as one table."""

    def __repr__(self) -> str:
        return tabulate(list(self.values()))


class Deferred(Result):
    """A result that is measured only if it is read."""

    def __init__(self, measure: Callable[[], Result]) -> None:
        vars(self)["_measure"] = measure

    @cached_property
    def _result(self) -> Result:
        result: Result = vars(self)["_measure"]()
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._result, name)


def as_printed(result: Result) -> Result:
    vars(result)["_printed_in"] = _notebook_cell()
    return result


def _notebook_cell() -> int:
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    return int(shell.execution_count) if shell else 0


def failed(name: str, cause: str, error: str, status: str = "error") -> Result:
    """Of a kernel that gave no rows."""
    figures = None, None, None, None, None
    return Result(name, None, None, status, error, cause, *figures, [], [], None, {})


def of_record(record: Record, error: str) -> Result:
    """`error` is its failure in words, if it has one."""
    time, speedup = record["lat_ms"], record["speedup"]
    return Result(
        name=record["impl"],
        workload=record["wl"]["name"],
        pass_=record["pass"],
        status=record["status"],
        error=error or None,
        cause=_cause(record),
        time_ms=time and Estimate(time["p50"], *time["ci95"]),
        speedup=speedup and Estimate(speedup["value"], *speedup["ci95"]),
        verdict=speedup and speedup["verdict"],
        peak_bytes=record["peak_bytes"],
        config=record["config"],
        warnings=[
            f"{each['message'].rstrip('.')}. {each['remedy']}" for each in record["warnings"]
        ],
        rows=[],
        calls=record["calls"],
        model={step["scenario"]: _in_model(step)} if (step := record["model"]) else {},
        disturbed=record["protocol"].get("disturbed", False),
    )


def _in_model(step: Record) -> InModel:
    usual = step["baseline_times"]
    step_ms, speedup = statistics.median(usual), stats.speedup(step["times"], usual)
    saving = stats.saving(speedup.value, *speedup.ci95)
    is_sure = len(usual) >= stats.MIN_FOR_INTERVAL and not step["disturbed"]
    return InModel(
        step_ms=Estimate(step_ms, *stats.median_interval(usual)),
        saved_ms=Estimate(step_ms * saving.value, step_ms * saving.low, step_ms * saving.high),
        predicted_ms=Estimate(*step["predicted_ms"]),
        calls=step["calls"],
        verdict=saving.verdict if is_sure else "inconclusive",
        error=step["error"],
        baseline_error=step["baseline_error"],
    )


def _cause(record: Record) -> str | None:
    if record["out_of_memory"]:
        return "memory"
    if record["status"] == "error":
        return _CAUSES.get(record["err"]["type"], "exception")
    return None if record["ok"] else str(record["status"])


def over_all(rows: Sequence[Result]) -> Result:
    worst = min(rows, key=lambda row: _WORST_FIRST.index(row.status))
    model = {name: each for row in rows for name, each in row.model.items() if worst.ok}
    whole = replace(worst, workload=None, pass_=None, rows=list(rows), calls=None, model=model)
    time, speedup = _totals(rows) if all(row.calls for row in rows) else _geometric_means(rows)
    if len(rows) == 1:
        return replace(whole, time_ms=time) if worst.calls else whole
    peaks = [row.peak_bytes for row in rows if row.peak_bytes is not None]
    return replace(
        whole,
        error=worst.error and f"{_label(worst)}: {worst.error}",
        time_ms=time,
        speedup=speedup,
        verdict=_verdict(speedup, rows) if speedup else None,
        peak_bytes=max(peaks, default=None) if worst.ok else None,
        config=worst.config if all(row.config == worst.config for row in rows) else None,
        warnings=list(_each_once(rows)),
        disturbed=any(row.disturbed for row in rows),
    )


def _each_once(rows: Sequence[Result]) -> Iterator[str]:
    """Warnings that differ only in their figures are one, which has the first row's figures."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for row in rows:
        for warning in row.warnings:
            kinds.setdefault(_FIGURES.sub("", warning), []).append((_label(row), warning))
    for found in kinds.values():
        first = found[0][1]
        same = ", ".join(label for label, warning in found if warning == first)
        alike = ", ".join(label for label, warning in found if warning != first)
        yield f"{same} (and likewise {alike}): {first}" if alike else f"{same}: {first}"


def _totals(rows: Sequence[Result]) -> tuple[Estimate | None, Estimate | None]:
    """Each row's speedup counts by its share of the time."""
    spent = [(row.calls or 0) * (row.time_ms.value if row.time_ms else 0) for row in rows]

    def weighted(weights: Sequence[float]) -> Callable[[Sequence[float]], float]:
        return lambda values: sum(w * value for w, value in zip(weights, values, strict=True))

    time = _combined(weighted([row.calls or 0 for row in rows]), [row.time_ms for row in rows])
    if time is None:
        return None, None
    shares = [each / time.value for each in spent]
    return time, _combined(weighted(shares), [row.speedup for row in rows])


def _geometric_means(rows: Sequence[Result]) -> tuple[Estimate | None, Estimate | None]:
    mean = statistics.geometric_mean
    return _combined(mean, [r.time_ms for r in rows]), _combined(mean, [r.speedup for r in rows])


def _combined(
    combine: Callable[[Sequence[float]], float], estimates: Sequence[Estimate | None]
) -> Estimate | None:
    """The rows share one process, so their errors are not taken to cancel."""
    known = [(each.value, each.low, each.high) for each in estimates if each]
    if len(known) < len(estimates):
        return None
    return Estimate(*map(combine, zip(*known, strict=True)))


def _verdict(speedup: Estimate, rows: Sequence[Result]) -> stats.Verdict:
    # Rows with too few samples for an interval have no verdict, and cannot add up to one.
    if all(row.verdict == "inconclusive" for row in rows) or any(row.disturbed for row in rows):
        return "inconclusive"
    return stats.verdict(1 / speedup.value, 1 / speedup.high, 1 / speedup.low)


def _label(row: Result) -> str:
    return "/".join([row.workload, *own_pass(row.pass_)]) if row.workload else _whole(row)


def _whole(result: Result) -> str:
    return "total" if result.rows and all(row.calls for row in result.rows) else "all"


def tabulate(results: Sequence[Result], *, errors: bool = True) -> str:
    lines, notes = [], []
    for result in results:
        whole = [result] if len(result.rows) != 1 else []
        lines += [_cells(each) for each in (*result.rows, *whole)]
        prefix = f"{result.name}: " if len(results) > 1 else ""
        if result.error and errors:
            notes.append(f"{prefix}{result.error}")
        notes += [f"Warning: {prefix}{warning}" for warning in result.warnings]
    if any(each.time_ms for result in results for each in (result, *result.rows)):
        notes.append(_ONE_PROCESS)
    used = [n for n in range(len(_COLUMNS)) if any(line[n] for line in lines)]
    columns, *lines = ([line[n] for n in used] for line in (_COLUMNS, *lines))
    savings = ["", tabulate_savings(results)] if any(each.model for each in results) else []
    return "\n".join([table(columns, lines), *savings, *notes])


def tabulate_savings(results: Sequence[Result]) -> str:
    lines = [
        [
            *(result.name, scenario, str(each.calls), number(each.step_ms.value)),
            *(number(each.saved_ms.value), f"{each.saved_ms.value / each.step_ms.value:.1%}"),
            f"{number(each.saved_ms.low)} to {number(each.saved_ms.high)}",
            *(each.verdict, number(each.predicted_ms.value)),
            *("-" if x is None else f"{x:.1e}" for x in (each.error, each.baseline_error)),
        ]
        for result in results
        for scenario, each in result.model.items()
    ]
    return table(_MODEL_COLUMNS, lines)


def _cells(row: Result) -> list[str]:
    time, speedup = row.time_ms, row.speedup
    return [
        row.name,
        _label(row),
        number(time.value) if time else "",
        f"{number(speedup.value)}x" if speedup else "",
        f"{number(speedup.low)}-{number(speedup.high)}" if speedup else "",
        row.verdict or ("out of memory" if row.cause == "memory" else row.status),
        "" if row.peak_bytes is None else number(row.peak_bytes / 1e6),
        spelled(row.config) if row.config is not None and row.ok else "",
    ]
