"""Benchmark classes of Hugging Face's `kernels`, run under this harness's protocol."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from .. import devices
from ..errors import Unsupported, UsageError
from ..frameworks.trees import leaves
from ..operation import Operation, PerWorkload, Workload
from ..results.result import Result
from ..runner import run_benchmark

_TIMED = "benchmark_"
State = dict[str, Any]


def run_benchmark_class(
    benchmark: type,
    kernel: Any,
    impl_name: str,
    impl_tags: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
    reps: int | None = None,
    warmup: int | None = None,
    device: str | torch.device | None = None,
    workloads: Iterable[str] | None = None,
    mutates_inputs: bool = False,
    tolerance: float | None = None,
) -> Result:
    """Run each `benchmark_X` of a class as the workload X, as `run_benchmark` would.

    `setup_X`, or else `setup`, makes the inputs. `verify_X` is the reference and the baseline, and
    `self.out` is compared with it. The remaining arguments are those of `run_benchmark`.

    Args:
        benchmark: The class itself. It need not derive from `kernels.benchmark.Benchmark`.
        kernel: What the methods find in `self.kernel`, such as the result of `get_kernel`.
        name: The operation's name. By default `SiluAndMulBenchmark` gives `silu_and_mul`.
        mutates_inputs: Needed when a method writes to any attribute but `self.out`, or reads what
            setup left in `self.out`.
    """
    if not isinstance(benchmark, type):
        raise UsageError(f"Pass the benchmark class itself, not a {type(benchmark).__name__}.")
    suite = _Suite(benchmark, kernel, restores_out=mutates_inputs)
    names = _workload_names(benchmark)
    place = devices.resolve(device)
    place.activate()
    operation = Operation(
        name=name or _operation_name(benchmark),
        workloads=[suite.workload(one, place.torch_device) for one in names],
        make_inputs=suite.make_inputs,
        reference=PerWorkload(suite.reference),
    )
    return run_benchmark(
        operation,
        impl_name,
        impl_tags,
        PerWorkload(_Implementation(suite, benchmark, kernel).build),
        reps=reps,
        warmup=warmup,
        device=device,
        workloads=workloads,
        mutates_inputs=mutates_inputs,
        tolerance=tolerance,
    )


def _members(benchmark: type) -> dict[str, Any]:
    """In the order written, with inherited ones first."""
    members = (item for base in reversed(benchmark.__mro__) for item in vars(base).items())
    return {key: value for key, value in members if not key.startswith("__")}


def _workload_names(benchmark: type) -> list[str]:
    timed = [key for key in _members(benchmark) if key.startswith(_TIMED)]
    names = [key.removeprefix(_TIMED) for key in timed if callable(getattr(benchmark, key))]
    if not names:
        raise UsageError(
            f"{benchmark.__name__} has no method named benchmark_X. Add one that leaves its "
            "result in self.out, and a verify_X that returns what the result should be."
        )
    return names


def _operation_name(benchmark: type) -> str:
    stem = benchmark.__name__.removesuffix("Benchmark") or benchmark.__name__
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", stem).lower()


class _Suite:
    """The operation's side of a class.

    Digests see only the public attribute, so that kernels which share a class, or a class's setup
    and verify methods, are ranked together.
    """

    def __init__(self, benchmark: type, kernel: Any, *, restores_out: bool) -> None:
        self._benchmark, self._kernel = benchmark, kernel
        self._not_inputs = {"kernel", "device"} if restores_out else {"kernel", "device", "out"}
        members = _members(benchmark).items()
        self.definition = {key: value for key, value in members if not key.startswith(_TIMED)}

    def set_up(self, name: str, device: torch.device) -> Any:
        instance = self._benchmark()
        instance.kernel, instance.device, instance.out = self._kernel, device.type, None
        setup = getattr(instance, f"setup_{name}", None) or getattr(instance, "setup", None)
        if setup is not None:
            setup()
        return instance

    def workload(self, name: str, device: torch.device) -> Workload:
        """A class chooses its own dtype and sizes, so they are read from what setup makes."""
        wl: State = {"name": name, "seed": getattr(self._benchmark, "seed", None) or 0}
        try:
            state = vars(self.set_up(name, device))
        except Exception:  # noqa: BLE001 - it raises again in the run, which records it for this row
            return wl
        tensors = [leaf for _, leaf in leaves(state) if isinstance(leaf, torch.Tensor)]
        floats = [t for t in tensors if t.is_floating_point() and t.dtype.itemsize > 1] or tensors
        if floats:
            wl["dtype"] = max(floats, key=torch.Tensor.numel).dtype
        inputs = {k: v for k, v in state.items() if k != "out" and isinstance(v, torch.Tensor)}
        return wl | {f"{key}_shape": list(value.shape) for key, value in inputs.items()}

    def make_inputs(self, wl: Workload, dtype: torch.dtype, device: torch.device) -> tuple[State]:
        state = vars(self.set_up(wl["name"], device))
        return ({key: value for key, value in state.items() if key not in self._not_inputs},)

    def reference(
        self, wl: Workload, dtype: torch.dtype, device: torch.device
    ) -> Callable[[State], Any]:
        instance = self.set_up(wl["name"], device)
        verify = getattr(instance, f"verify_{wl['name']}")

        def call(state: State) -> Any:
            vars(instance).update(state)
            return verify()

        return call


class _Implementation:
    def __init__(self, suite: _Suite, benchmark: type, kernel: Any) -> None:
        self._suite, self.benchmark, self.kernel = suite, benchmark, kernel

    def build(
        self, wl: Workload, dtype: torch.dtype, device: torch.device
    ) -> Callable[[State], Any]:
        if not hasattr(self.benchmark, f"verify_{wl['name']}"):
            raise Unsupported(f"Only a checked result is timed. Add a method verify_{wl['name']}.")
        instance = self._suite.set_up(wl["name"], device)
        timed = getattr(instance, _TIMED + wl["name"])

        def call(state: State) -> Any:
            vars(instance).update(state)
            timed()
            return instance.out

        return call
