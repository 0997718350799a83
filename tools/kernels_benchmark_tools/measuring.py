"""Takes implementations through the protocol, on each pass and workload in turn."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from . import script, together, tuning
from .errors import TimerFailed, WrongResult
from .inspection import Inspection
from .operation import Config, Pass, Workload
from .protocol import Benchmark
from .request import Request
from .results import report, result
from .results.record import Record, Recorder, add_warning
from .timing.contender import OwnFlags, Role
from .tuning import ConfigTrial
from .warnings import BenchmarkWarning


@dataclass(eq=False)
class Row:
    """One implementation on one workload and pass. It holds none of their tensors."""

    request: Request
    wl: Workload
    flags: OwnFlags
    recorder: Recorder
    config: int | None = None
    """A position in the request's `configs`."""
    trials: list[ConfigTrial] = field(default_factory=list)
    record: Record = field(default_factory=dict)
    error: str = ""
    """Its failure, in words."""
    inspection: Inspection | None = None

    def benchmark(self) -> Benchmark:
        config: Config | None = None if self.config is None else self.request.configs[self.config]
        return Benchmark(self.request, self.wl, self.flags, config)

    def attempt(self, benchmark: Benchmark, *steps: Callable[[], object]) -> None:
        """Unless the benchmark has failed. What a step raises fails it."""
        if benchmark.error:
            return
        try:
            with tuning.attempt(self.request, self.wl, self.config):
                for step in steps:
                    step()
        except Exception as error:  # noqa: BLE001 - one row's failure must not stop the others
            benchmark.fail(error)

    def end_as(self, benchmark: Benchmark) -> None:
        tried = {"configs": self.record["configs"]} if self.record and not self.trials else {}
        self.record = self.recorder.record(benchmark, self.trials) | tried
        self.error = report.explanation(self.record, benchmark.error) if benchmark.error else ""
        self.inspection = Inspection(self.request, benchmark) if benchmark.timing else None

    def result(self) -> result.Result:
        return result.of_record(self.record, self.error)


def tables(
    recorders: Sequence[Recorder], passes: Sequence[Pass], workloads: Sequence[Workload]
) -> Iterator[list[Row]]:
    """For each pass and workload, a row of each implementation, yet to be measured."""
    flags = [OwnFlags(each.request.framework, each.request.flags) for each in recorders]
    for pass_ in passes:
        for wl in (wl for wl in workloads if recorders[0].request.operation._has_pass(wl, pass_)):
            yield [
                Row(replace(each.request, pass_=pass_), wl, own, each)
                for each, own in zip(recorders, flags, strict=True)
            ]


def measure(rivals: Sequence[Row], *, quick: bool) -> None:
    """On the wall clock. Each gets the quickest of its configurations that passes it all.

    With `quick` they take turns together, and only until the verdict is known.
    """
    with rivals[0].request.device.within_memory():
        left = [row for row in rivals if _tune(row)]
        while left:
            left = _measure_once(left, quick)


def _tune(row: Row) -> bool:
    """False if the row has failed already."""
    if not row.request.configs:
        return True
    benchmark = row.benchmark()
    row.attempt(
        benchmark, lambda: row.trials.extend(tuning.try_configs(row.request, row.wl, row.flags))
    )
    if benchmark.error:
        row.end_as(benchmark)
    return not benchmark.error


def _measure_once(rows: Sequence[Row], quick: bool) -> list[Row]:
    """Gives those that must play again, because a configuration failed and another is left."""
    played = []
    for row in rows:
        row.config = tuning.best(row.trials)
        benchmark = row.benchmark()
        # As in a match, turns have untimed calls of their own. A first row wakes the machine.
        is_warm = quick or (script.is_under_builder() and row.flags.has_been_timed)
        calls = (row.request.warmup or 1) if is_warm else None
        warm_up = partial(benchmark.warm_up, wall_time=True, calls=calls)
        row.attempt(benchmark, benchmark.set_up, benchmark.check, warm_up)
        played.append((row, benchmark))
    _sample(played, quick)
    again = []
    for row, benchmark in played:
        row.attempt(benchmark, partial(_check_again, benchmark, row.request, len(rows)))
        if _has_next_config(row, benchmark):
            again.append(row)
        else:
            row.end_as(benchmark)
        _let_go(benchmark)
    return [row for row in rows if row in again or row.record["ok"]] if again else []


def _sample(played: Sequence[tuple[Row, Benchmark]], quick: bool) -> None:
    if quick:
        together.sample([benchmark for _, benchmark in played], played[0][0].request)
        return
    for row, benchmark in played:
        row.attempt(benchmark, partial(benchmark.sample, row.request.reps))


def _check_again(benchmark: Benchmark, request: Request, rivals: int) -> None:
    if rivals > 1:
        # Another's turn may have put its inputs where this one's were.
        benchmark.take_turn(Role.IMPLEMENTATION)
    benchmark.check_after_timing()
    if benchmark.remembers_inputs():
        benchmark.resample_on_new_values(request.reps)


def _has_next_config(row: Row, benchmark: Benchmark) -> bool:
    if row.config is None:
        return False
    trial = row.trials[row.config]
    if trial.failure:
        # All have failed. This one ran again for its traceback, which a trial does not keep.
        if not benchmark.error:
            kind = WrongResult if trial.failure.status == "wrong" else RuntimeError
            benchmark.fail(kind(f"in its trial, {trial.failure.message}"))
        return False
    trial.failure = benchmark.failure
    if not trial.failure:
        # Whatever it had to compile, it compiled in its trial.
        benchmark.compile_ms = trial.first_call_ms
    return trial.failure is not None


def _let_go(benchmark: Benchmark) -> None:
    """Each of these leads back to it, and would keep its tensors until the next collection."""
    benchmark.error = benchmark.heat = None


def revive(row: Row) -> None:
    """Give a row that passed in an earlier run of the script what it takes to be inspected."""
    benchmark = _warm_again(row, wall_time=True)
    if benchmark.error:
        row.end_as(benchmark)
    else:
        row.inspection = Inspection(row.request, benchmark)


def _warm_again(row: Row, *, wall_time: bool) -> Benchmark:
    benchmark = row.benchmark()
    warm_up = partial(
        benchmark.warm_up,
        list(Role) if row.record["baseline"] else [Role.IMPLEMENTATION],
        new_values=row.record["protocol"]["new_values"],
        wall_time=wall_time,
    )
    row.attempt(benchmark, benchmark.set_up, benchmark.check_once, warm_up)
    return benchmark


def add_device_times(rivals: Sequence[Row], *, quick: bool) -> None:
    """A card's own timer slows the process's later launches, so this follows all wall times."""
    passed = [row for row in rivals if row.record["ok"] and row.request.has_two_times]
    played = [(row, _warm_again(row, wall_time=False)) for row in passed]
    timers = {benchmark.timing.name for _, benchmark in played if benchmark.timing}
    # Rivals are compared on one timer, so if one needs the wall clock, all keep its times.
    if len(timers) == 1 and timers != {"wall"}:
        _sample(played, quick)
    for row, benchmark in played:
        if benchmark.heat:
            row.attempt(benchmark, benchmark.check_timed_inputs)
        if isinstance(benchmark.error, TimerFailed):
            message = f"The wall timer was used, because {benchmark.error}."
            add_warning(row.record, BenchmarkWarning("timer_failed", message))
        elif benchmark.error:
            row.end_as(benchmark)
        else:
            row.recorder.add_device_times(row.record, benchmark)
        _let_go(benchmark)


def inspect(row: Row, work: Callable[[Inspection], None]) -> None:
    """A failure of the profiler is a warning, but a kernel that ends the process fails its row."""
    assert row.inspection
    benchmark = row.benchmark()
    row.attempt(benchmark, partial(work, row.inspection))
    if benchmark.error:
        row.end_as(benchmark)


def require_some_size(rows: Sequence[Row]) -> None:
    """To run out of memory is a limit only in a kernel that works at some size."""
    working = {row.request.pass_ for row in rows if row.record["ok"]}
    for row in rows:
        if row.record["out_of_memory"] and row.request.pass_ not in working:
            row.record["status"] = "error"


def release(rivals: Sequence[Row]) -> None:
    if any(row.error or row.trials for row in rivals):
        # A traceback's frames hold the workload's tensors, in a cycle.
        gc.collect()
    # After a fault on a card every call raises, and the remaining rows will say so.
    with suppress(RuntimeError):
        rivals[0].request.device.release()
