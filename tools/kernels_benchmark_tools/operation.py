"""What is benchmarked: an operation's workloads, inputs and definition."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from .errors import UsageError

if TYPE_CHECKING:
    import torch

Workload = Mapping[str, Any]
Workloads = Iterable[Workload] | Callable[..., Iterable[Workload]]
Kernel = Callable[..., Any]
Check = Callable[[tuple[Any, ...], Any], object]
Harden = Callable[..., Any]
Count = float | Callable[..., float]
Pass = Literal["forward", "backward", "full"]
Config = Mapping[str, Any]
"""Keyword arguments of an implementation."""


@dataclass(frozen=True)
class PerWorkload:
    """A reference, baseline or implementation that has state, and is built for each workload.

    `build(wl, dtype, device)` returns the callable. It runs outside the timing, with the workload's
    dtype, and torch is seeded alike before each build, so that all draw the same weights.
    A `torch.nn.Module` built as the reference is then raised to the higher precision.
    """

    build: Callable[[Workload, torch.dtype, torch.device], Kernel]


@dataclass(frozen=True, eq=False)
class Operation:
    """An operation to benchmark. Pass it to `run_benchmark` as `kernel_type`.

    Attributes:
        name: Names the records' file, `<name>.jsonl`, and the operation's page.
        workloads: Dicts with a `name` and any axes; or a function that gives them for a torch
            device type, such as "cpu", or for a device type and a dtype. A workload may set its
            own `dtype` and `seed`.
        make_inputs: `(wl, dtype, device)` to the tuple of arguments. Torch is seeded before each
            call. Arguments may be tensors of any dtype, plain values, or lists and dicts of these.
        reference: The plain definition. It gets every floating-point tensor in a higher
            precision, and returns a tensor, or a tuple, list or dict of them.
        baseline: What a torch user would write, run on the arguments as they are. Speedups are
            measured against it, and its outputs set the dtypes. By default, the reference.
        tolerance: Error allowed beyond the usual, as for `run_benchmark`.
        flops: Floating-point operations in one call: a number, or a function of `wl` or of
            `(wl, dtype)`.
        bytes: Bytes that one call must read and write, given in the same way.
        optional_workloads: Like `workloads`, but run only when asked for by name.
        check: `(inputs, output)` to whether the output is right, for an operation that has several
            right answers or is random. It replaces the comparison of values; structure, shape
            and dtype are still held to the baseline's.
        parameters: The positions of the inputs that are weights, which `prepare=` may pack.
        constants: The positions of floating-point inputs that get no gradient, such as a mask.
            Where `make_inputs` sets `requires_grad` on any tensor, that decides instead.
        backward_flops: As `flops`, for the backward pass alone.
        backward_bytes: As `bytes`, for the backward pass alone.
        hard_values: Values that real models produce, and that kernels often get wrong. Each name,
            such as "large means", has a function that takes the usual inputs, and changes them in
            place or returns new ones. They are never timed. A kernel that fails on them is flagged.
        calls: How often a workload occurs, given as `flops` is. The overall figure and rank then
            go by the total time, and not by the geometric mean.
    """

    name: str
    workloads: Workloads
    make_inputs: Callable[[Workload, torch.dtype, torch.device], Sequence[Any] | torch.Tensor]
    reference: Kernel | PerWorkload
    _: KW_ONLY
    baseline: Kernel | PerWorkload | None = None
    tolerance: float | None = None
    flops: Count | None = None
    bytes: Count | None = None
    optional_workloads: Workloads = ()
    check: Check | None = None
    parameters: Sequence[int] = ()
    constants: Sequence[int] = ()
    backward_flops: Count | None = None
    backward_bytes: Count | None = None
    hard_values: Mapping[str, Harden] = field(default_factory=dict)
    calls: Count | None = None

    _is_private: ClassVar[bool] = False
    """Its values are the user's data, of which no record may hold any."""
    _dtype: ClassVar[str | None] = None
    """A kind of operation may have its own default, in place of the device's."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"\w[\w.+-]*", self.name):
            raise UsageError(
                f"Operation name {self.name!r} cannot name a file. "
                "Use letters, digits, '_', '-', '+' and '.', as in 'my_softmax'."
            )
        require_callable("make_inputs", self.make_inputs)
        require_callable("reference", self.reference)
        if self.baseline is not None:
            require_callable("baseline", self.baseline)
        if self.check is not None:
            require_callable("check", self.check)
        for name in ("workloads", "optional_workloads"):
            object.__setattr__(self, name, _reusable(name, getattr(self, name)))
        for name in ("parameters", "constants"):
            object.__setattr__(self, name, _positions(name, getattr(self, name)))
        _require_named_functions(self.hard_values)

    @property
    def effective_baseline(self) -> Kernel | PerWorkload:
        return self.reference if self.baseline is None else self.baseline

    @property
    def _baseline_is_definition(self) -> bool:
        return self.baseline is None

    def _adopt(self, impl_func: Any) -> Any:
        """Lets a kind of operation take its implementations in a form of its own."""
        return impl_func

    def _with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        """Lets a kind of operation settle some of `run_benchmark`'s options."""
        return options

    def _how_it_calls(self, wl: Workload) -> str:
        """For a kernel that cannot take its arguments, if its author never chose them."""
        return ""

    def _has_pass(self, wl: Workload, pass_: Pass) -> bool:
        return True

    def _settle(
        self, kernel: Kernel, wl: Workload, dtype: torch.dtype, device: torch.device
    ) -> Kernel:
        """Lets a kind of operation adjust what was built for a workload. No digest sees this."""
        return kernel


def require_callable(argument: str, value: object) -> None:
    if not callable(value) and not isinstance(value, PerWorkload):
        raise UsageError(
            f"{argument} must be a function, not {type(value).__name__}. "
            "Pass the function itself, without calling it."
        )


def _require_named_functions(hard_values: object) -> None:
    pairs = hard_values.items() if isinstance(hard_values, Mapping) else [(None, None)]
    if not all(isinstance(name, str) and name and callable(each) for name, each in pairs):
        raise UsageError(
            "hard_values must be a dict of names and functions of the inputs, such as "
            "{'large means': lambda x, weight: (x + 1000, weight)}."
        )


def configured(kernel: Kernel, config: Config | None) -> Kernel:
    return functools.partial(kernel, **config) if config else kernel


def refusal_to_bind(
    function: Any, args: Sequence[Any], keywords: Config, *, partial: bool = False
) -> str | None:
    """Why the function cannot take these arguments, if its signature shows that."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    try:
        (signature.bind_partial if partial else signature.bind)(*args, **keywords)
    except TypeError as error:
        return str(error)
    return None


def call_with_dtype_if_wanted(function: Callable[..., Any], first: Any, dtype: torch.dtype) -> Any:
    """`function(first, dtype)`, or with as many of those as it asks for."""
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        return function()
    if len(parameters) > 1:
        second = parameters[1]
        if second.default is second.empty or second.name == "dtype":
            return function(first, dtype)
    return function(first)


def _reusable(field: str, workloads: Any) -> Workloads:
    """A generator would be empty for the second benchmark of the operation."""
    if callable(workloads):
        return workloads  # type: ignore[no-any-return]
    if isinstance(workloads, (str, Mapping)) or not isinstance(workloads, Iterable):
        raise UsageError(f"{field} must be a list of dicts, such as [{{'name': 'small', 'n': 8}}].")
    return tuple(workloads)


def _positions(field: str, given: Any) -> tuple[int, ...]:
    positions = tuple(given) if isinstance(given, Iterable) else (None,)
    are_whole = all(type(each) is int and each >= 0 for each in positions)
    if not are_whole or len(set(positions)) < len(positions):
        raise UsageError(
            f"{field}={given!r} must list positions among the inputs, counted from 0 and each "
            "once, such as [1]."
        )
    return positions
