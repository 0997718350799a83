"""A whole step of a captured model as a measurement, so that it is judged as a workload is."""

import statistics

from msgspec.structs import replace

from kernels_benchmark_tools import stats
from site_builder.analysis.measurements import Measurement
from site_builder.analysis.workloads import key_of
from site_builder.model.record import Baseline, ModelSteps, Record, Speedup, Timing, Workload


def step_of(call: Measurement) -> Measurement | None:
    """The first workload of each scenario carries its steps."""
    if not call.ok or not call.record.model:
        return None
    records = tuple(_as_record(each, each.model) for each in call.records if each.model)
    wl = records[0].wl
    return replace(call, key=key_of(wl), workload=wl.name, records=records).reported(wall=False)


def _as_record(call: Record, steps: ModelSteps) -> Record:
    speedup = stats.speedup(steps.times, steps.baseline_times)
    return Record(
        op=call.op,
        impl=call.impl,
        wl=Workload(f"{steps.scenario} step", call.wl.dtype, call.wl.device),
        status="passed",
        line=call.line,
        json=b"",
        pass_=call.pass_,
        env=call.env,
        corr=call.corr,
        lat_ms=_timing(steps.times),
        baseline=Baseline(lat_ms=_timing(steps.baseline_times)),
        speedup=Speedup(speedup.value, speedup.ci95),
        model=steps,
    )


def _timing(times: tuple[float, ...]) -> Timing:
    return Timing(statistics.median(times), "p50", raw_times=times)
