"""One implementation on one workload. Times are in milliseconds, and every number is finite."""

import builtins
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from site_builder.support.causes import innermost_error

RECORD_SCHEMA = "kernels-benchmark/1"
NOT_TIMED = "Not timed"
"""The `err.type` of a skip that stands for a result to which its source gave no time."""
MANY_SAMPLES = 30
"""From here on, the normal distribution stands in for Student's t."""

Status = Literal["passed", "wrong", "error", "skipped"]
Statistic = Literal["p50", "mean", "min", "time"]
"""`time` is a figure whose source does not say how it was summarised."""
Pass = Literal["forward", "backward", "full"]
PASSES: tuple[Pass, ...] = get_args(Pass)

_Rate = Annotated[float, msgspec.Meta(ge=1, le=1e24)]
_Bytes = Annotated[float, msgspec.Meta(ge=0, le=1e24)]
_MOST_BLOCKS = 64
_Band = Annotated[tuple[float, ...], msgspec.Meta(min_length=1, max_length=_MOST_BLOCKS)]


def with_pass(name: str, pass_: Pass, *, has_others: bool = False) -> str:
    """The forward pass goes without saying, unless it stands among others."""
    return name if pass_ == "forward" and not has_others else f"{name}, {pass_} pass"


def titles(shown: Iterable[tuple[str, Pass]]) -> dict[tuple[str, Pass], str]:
    """For operations and passes that are shown together."""
    found = set(shown)
    trained = {op for op, pass_ in found if pass_ != "forward"}
    return {(op, pass_): with_pass(op, pass_, has_others=op in trained) for op, pass_ in found}


class Workload(msgspec.Struct, frozen=True):
    name: str
    dtype: str = ""
    device: str = ""
    seed: int | None = None
    axes: dict[str, Any] = {}
    """Every other key of the record's `wl`."""


class Timing(msgspec.Struct, frozen=True):
    value: float
    """The figure to show and rank, above zero. Label it with `statistic`."""
    statistic: Statistic
    ci95: tuple[float, float] | None = None
    """Of `value`, within one process."""
    p10: float | None = None
    p50: float | None = None
    p90: float | None = None
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None
    iqr: float | None = None
    outliers: int | None = None
    reps: int | None = None
    warmup: int | None = None
    dropped: int = 0
    raw_times: tuple[float, ...] = ()
    has_warnings: bool = False


class Environment(msgspec.Struct, frozen=True):
    torch: str = ""
    framework: str = "torch"
    framework_version: str = ""
    cuda: str = ""
    gpu: str = ""
    sm: str = ""
    py: str = ""
    plat: str = ""
    backend: str = ""
    cpu: str = ""
    threads: int | None = None
    flags: dict[str, Any] = {}
    compilers: dict[str, str] = {}


class RecordedError(msgspec.Struct, frozen=True):
    type: str = ""
    msg: str = ""


class Power(msgspec.Struct, frozen=True):
    """The least faults that the check caught in copies of a right output."""

    output: str = ""
    scale: float | None = None
    shift: float | None = None
    zeroed: int | None = None


class ErrorMap(msgspec.Struct, frozen=True):
    """Where a wrong output's errors lie."""

    output: str
    shape: tuple[int, ...]
    wrong: int
    spans: tuple[tuple[int, int], ...]
    """For each axis, the first and last index of a wrong element."""
    shares: Annotated[tuple[_Band, ...], msgspec.Meta(min_length=1, max_length=_MOST_BLOCKS)]
    """Of each block that is wrong, with the last axis across."""


class Check(msgspec.Struct, frozen=True):
    """The error against the reference. From `rtol` on, the fields are kernels-benchmarks'."""

    ok: bool | None = None
    absmax: float | None = None
    allowed: float | None = None
    baseline_absmax: float | None = None
    tolerance: Any = None
    worst: tuple[dict[str, Any], ...] = ()
    map: ErrorMap | None = None
    power: Power | None = None
    calls: int | None = None
    """How many calls on the timed inputs were compared."""
    deterministic: bool | None = None
    hard_values: dict[str, bool] = {}
    """For each set that was tried, whether it passed."""
    rtol: float | None = None
    atol: float | None = None
    mae: float | None = None
    mse: float | None = None
    ref: str = ""


class BenchmarkWarning(msgspec.Struct, frozen=True):
    code: str = ""
    message: str = ""
    remedy: str = ""


class Baseline(msgspec.Struct, frozen=True):
    name: str = ""
    digest: str = ""
    fingerprint: str = ""
    lat_ms: Timing | None = None
    wall_ms: Timing | None = None

    def timing(self, *, wall: bool) -> Timing | None:
        return self.wall_ms if wall and self.wall_ms else self.lat_ms


class Speedup(msgspec.Struct, frozen=True):
    value: float
    ci95: tuple[float, float] | None = None
    verdict: Literal["faster", "slower", "same", "inconclusive"] = "inconclusive"


class ProfileEvent(msgspec.Struct, frozen=True):
    name: str
    kernel: bool = False
    """It ran on an accelerator. Its operator's row repeats its device time."""
    calls: int = 0
    self_cpu_us: float | None = None
    cpu_us: float | None = None
    self_device_us: float | None = None
    device_us: float | None = None


_Us = Annotated[float, msgspec.Meta(ge=0, le=3e15)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class CallStep(msgspec.Struct, frozen=True):
    """An operator or a kernel, with its own time in one call."""

    name: str
    kernel: bool = False
    calls: _Count = 0
    us: _Us = 0
    registers: _Count | None = None
    spilled_bytes: _Count | None = None
    """Both are for each thread."""
    shared_bytes: _Count | None = None
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    occupancy: float | None = None
    """In percent, as the profiler estimates it."""
    arch: str = ""


class Remark(msgspec.Struct, frozen=True):
    """What a compiler did at a line."""

    file: str
    line: int
    state: Literal["vectorised", "by hand", "scalar", "break"] = "break"
    cause: str = ""


class Call(msgspec.Struct, frozen=True):
    """One call under the profiler."""

    us: _Us
    steps: tuple[CallStep, ...]
    spans: tuple[tuple[int, float, float], ...]
    """A position in `steps`, a start and an end."""
    graphs: _Count = 0
    breaks: tuple[Remark, ...] = ()
    loops: tuple[Remark, ...] = ()
    generated: str = ""
    """The artifact that holds what `torch.compile` wrote."""


class ConfigTrial(msgspec.Struct, frozen=True):
    config: dict[str, Any]
    status: Status
    err: RecordedError | None = None
    trial_ms: float | None = None
    """Good only for choosing: the least of several noisy times is too low."""


class Ceilings(msgspec.Struct, frozen=True):
    """The most that a device was seen to do."""

    method: str
    bandwidth: Annotated[tuple[tuple[_Rate, _Rate], ...], msgspec.Meta(min_length=1, max_length=64)]
    """Pairs of a working set in bytes and its bytes a second."""
    arithmetic: dict[str, _Rate | None]
    """Operations a second, by dtype."""
    measured: str = ""
    torch: str = ""
    disturbed: bool = False


_Ms = Annotated[float, msgspec.Meta(ge=1e-9, le=3e12)]
_Change = Annotated[float, msgspec.Meta(ge=-3e12, le=3e12)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class LayerShare(msgspec.Struct, frozen=True):
    """Of a model's step, with and without the layers inside this kind."""

    layer: str
    calls: int
    share: _Share
    own_share: _Share


class ModelSteps(msgspec.Struct, frozen=True, kw_only=True):
    """Whole steps of a captured model's scenario, with the kernel and without, round by round."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    layer: str
    scenario: str
    calls: int
    workloads: tuple[str, ...]
    times: Annotated[tuple[_Ms, ...], msgspec.Meta(min_length=1)]
    baseline_times: tuple[_Ms, ...]
    predicted_ms: tuple[_Change, _Change, _Change]
    error: float | None = None
    baseline_error: float | None = None
    disturbed: bool = False
    layers: tuple[LayerShare, ...] = ()
    layers_disturbed: bool = False

    def __post_init__(self) -> None:
        if len(self.times) != len(self.baseline_times):
            raise ValueError("each round needs both times")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """`lat_ms` is set exactly when `status` is `passed`; no other record has any timing."""

    op: str
    """The file's stem, where the record names no operation."""
    impl: str
    wl: Workload
    status: Status
    line: int
    json: builtins.bytes
    """The line as strict JSON: see `original`."""
    pass_: Pass = msgspec.field(default="forward", name="pass")
    config: dict[str, Any] | None = None
    configs: tuple[ConfigTrial, ...] = ()
    ts: str = ""
    run: str = ""
    op_digest: str = ""
    op_fingerprint: str = ""
    impl_digest: str = ""
    tags: dict[str, Any] = {}
    env: Environment = Environment()
    protocol: dict[str, Any] = {}
    err: RecordedError | None = None
    out_of_memory: bool = False
    baseline_out_of_memory: bool = False
    absmax: float | None = None
    corr: Check = Check()
    warnings: tuple[BenchmarkWarning, ...] = ()
    lat_ms: Timing | None = None
    wall_ms: Timing | None = None
    baseline: Baseline | None = None
    speedup: Speedup | None = None
    compile_ms: float | None = None
    prepare_ms: float | None = None
    peak_bytes: _Bytes | None = None
    peak_outside_bytes: _Bytes | None = None
    """The part of `peak_bytes` that is not in tensors. None where that could not be seen."""
    baseline_peak_bytes: _Bytes | None = None
    allocated_bytes: _Bytes | None = None
    baseline_allocated_bytes: _Bytes | None = None
    threads_used: int | None = None
    """How many were seen to share a call's work. `env.threads` is how many torch may use."""
    baseline_threads_used: int | None = None
    counters: dict[str, float | str] = {}
    ceilings: Ceilings | None = None
    calls: Annotated[float, msgspec.Meta(gt=0, le=1e15)] | None = None
    """How often its workload occurs."""
    model: ModelSteps | None = None
    flops: float | None = None
    bytes: float | None = None
    profile: tuple[ProfileEvent, ...] = ()
    trace: str = ""
    call: Call | None = None
    baseline_call: Call | None = None
    exported_from: dict[str, Any] = {}
    """In an export, the run that it came from."""

    @property
    def ok(self) -> bool:
        return self.status == "passed"

    @property
    def failed(self) -> bool:
        """A skip is no failure."""
        return self.status in ("wrong", "error")

    @property
    def label(self) -> str:
        """Its workload's name, with its pass."""
        return with_pass(self.wl.name, self.pass_)

    @property
    def timer(self) -> str:
        """What `lat_ms` was read from. A record that does not say was timed on the host."""
        return str(self.protocol.get("timer") or "wall")

    @property
    def busy(self) -> BenchmarkWarning | None:
        """The harness's warning, if it was timed beside other work."""
        return next((each for each in self.warnings if each.code == "busy_device"), None)

    def timing(self, *, wall: bool) -> Timing | None:
        return self.wall_ms if wall and self.wall_ms else self.lat_ms

    @property
    def reason(self) -> str:
        """Why it did not pass."""
        if self.err:
            kind = "" if self.err.type == "WrongResult" and self.err.msg else self.err.type
            return innermost_error(": ".join(filter(None, (kind, self.err.msg))))
        if self.status == "wrong":
            size = f" by up to {self.absmax:.3g}" if self.absmax else ""
            return f"The output differs from the reference{size}."
        return "" if self.ok else "The record gives no reason."

    def original(self) -> dict[str, Any]:
        """The object as it was written, except that NaN and infinity are null."""
        found: dict[str, Any] = msgspec.json.decode(self.json)
        return found


T = TypeVar("T", Record, Baseline)


def without_samples(record: Record) -> Record:
    """A tenth of its size, for a history. One sample stays, to show that there were some."""

    def cut(timed: T) -> T:
        timings = {name: getattr(timed, name) for name in ("lat_ms", "wall_ms")}
        kept = {n: replace(t, raw_times=t.raw_times[:1]) for n, t in timings.items() if t}
        return replace(timed, **kept)

    return replace(cut(record), json=b"", baseline=record.baseline and cut(record.baseline))


class Subject(msgspec.Struct, frozen=True, array_like=True):
    """What a record measured, and against which code."""

    op: str
    impl: str
    operation: tuple[str, str]
    """The digest and the fingerprint of its definition."""
    baseline: tuple[str, str]


def subjects_of(records: Iterable[Record]) -> list[Subject]:
    """Each once, in the order in which they were measured."""
    found = []
    for record in records:
        baseline = (
            (record.baseline.digest, record.baseline.fingerprint) if record.baseline else None
        )
        operation = record.op_digest, record.op_fingerprint
        found.append(Subject(record.op, record.impl, operation, baseline or ("", "")))
    return list(dict.fromkeys(found))
