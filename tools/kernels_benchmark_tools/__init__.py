"""Checks, times and profiles a kernel against a reference and a baseline."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .operation import Operation
from .operations import KernelTypeEnum
from .sweeps import sweep

if TYPE_CHECKING:
    from .adapters.flashinfer.operation import flashinfer_operation
    from .adapters.flashinfer.solution import flashinfer_solution
    from .adapters.kernelbench import kernelbench_operation
    from .adapters.kernels_class import run_benchmark_class
    from .api import assert_correct, evaluate
    from .evaluator import Evaluator
    from .models.trace import capture
    from .native import load_native
    from .results.result import Result
    from .runner import run_benchmark

__all__ = [
    "Evaluator",
    "KernelTypeEnum",
    "Operation",
    "Result",
    "assert_correct",
    "capture",
    "evaluate",
    "flashinfer_operation",
    "flashinfer_solution",
    "kernelbench_operation",
    "load_native",
    "run_benchmark",
    "run_benchmark_class",
    "sweep",
]

# Each name's module imports torch, which takes seconds.
_LAZY = {
    "Evaluator": "evaluator",
    "Result": "results.result",
    "assert_correct": "api",
    "capture": "models.trace",
    "evaluate": "api",
    "flashinfer_operation": "adapters.flashinfer.operation",
    "flashinfer_solution": "adapters.flashinfer.solution",
    "kernelbench_operation": "adapters.kernelbench",
    "load_native": "native",
    "run_benchmark": "runner",
    "run_benchmark_class": "adapters.kernels_class",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if find_spec("torch") is None:
        raise ModuleNotFoundError(
            f"No module named 'torch', which `{name}` needs. Add torch to the script's "
            "`dependencies`, or install it in this Python with `pip install torch`.",
            name="torch",
        )
    if name.startswith("run_benchmark"):
        import_module(f"{__name__}.script").watch()
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
