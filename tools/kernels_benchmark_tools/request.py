"""The arguments of `run_benchmark`, checked and with their defaults filled in."""

import difflib
import inspect
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NamedTuple, get_args

import torch

from .answers import Answers
from .devices import Device, resolve
from .errors import UsageError
from .frameworks.base import TORCH, Flags, Framework
from .operation import (
    Config,
    Kernel,
    Operation,
    Pass,
    PerWorkload,
    Workload,
    Workloads,
    call_with_dtype_if_wanted,
    refusal_to_bind,
    require_callable,
)
from .operations import KernelTypeEnum, built_in

DTypeName = str | torch.dtype
DeviceName = str | torch.device
FrameworkName = Literal["torch", "jax", "numpy"]
TimerName = Literal["device", "graph", "wall"]


@dataclass(frozen=True)
class Request:
    operation: Operation
    impl_name: str
    tags: Mapping[str, Any]
    impl: Kernel | PerWorkload
    reps: int | None
    warmup: int | None
    device: Device
    framework: Framework
    mutates_inputs: bool
    tolerance: float | None
    flags: Flags
    """As the cell had them when it called."""
    pass_: Pass = "forward"
    configs: tuple[Config, ...] = ()
    prepare: Kernel | None = None
    timer: TimerName = "device"
    baseline_framework: Framework = TORCH
    """Another only where the user gave `evaluate` that framework's arrays."""
    answers: Answers | None = None
    """The reference's, where several implementations share them."""

    @property
    def has_two_times(self) -> bool:
        """The device's own time is taken as well as the wall time."""
        return self.device.has_own_timer and self.timer != "wall"


class Call(NamedTuple):
    request: Request
    passes: list[Pass]
    workloads: list[Workload]


def parse_call(operation: Operation, impl_name: Any, impl_func: Any, /, **options: Any) -> Call:
    """The options are `run_benchmark`'s."""
    known = inspect.getfullargspec(_parse_call).kwonlyargs
    for name in options.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]}=? " if close else ""
        raise UsageError(
            f"There is no option {name}=. {hint}"
            "To give the kernel a keyword argument, use functools.partial or configs=."
        )
    return _parse_call(operation, impl_name, impl_func, **operation._with_defaults(options))


def _parse_call(
    operation: Operation,
    impl_name: Any,
    impl_func: Any,
    *,
    impl_tags: Any = None,
    reps: Any = None,
    warmup: Any = None,
    dtype: Any = None,
    device: Any = None,
    workloads: Any = None,
    mutates_inputs: Any = False,
    tolerance: Any = None,
    passes: Any = None,
    configs: Any = None,
    prepare: Any = None,
    framework: Any = "torch",
    timer: Any = "device",
    baseline_framework: Any = "torch",
) -> Call:
    tags = parse_tags(impl_tags)
    impl = operation._adopt(impl_func)
    require_callable("impl_func", impl)
    library = parse_framework(framework)
    chosen_passes = parse_passes(("forward",) if passes is None else passes, operation, library)
    request = Request(
        operation=operation,
        impl_name=parse_name(impl_name),
        tags=tags,
        impl=impl,
        reps=parse_count("reps", reps, 1),
        warmup=parse_count("warmup", warmup, 0),
        mutates_inputs=bool(mutates_inputs),
        tolerance=parse_tolerance(tolerance, operation.tolerance),
        device=parse_device(device, library),
        framework=library,
        flags=library.read_flags(),
        pass_=chosen_passes[0],
        configs=parse_configs(configs, impl),
        prepare=parse_prepare(prepare, operation),
        timer=parse_timer(timer),
        baseline_framework=parse_framework(baseline_framework),
    )
    return Call(
        request, chosen_passes, select_workloads(operation, workloads, dtype, request.device)
    )


def parse_operation(kernel_type: Any) -> Operation:
    if isinstance(kernel_type, Operation):
        return kernel_type
    names = [member.value for member in KernelTypeEnum]
    if isinstance(kernel_type, str) and kernel_type.lower() in names:
        return built_in(KernelTypeEnum(kernel_type.lower()))
    raise UsageError(
        f"{kernel_type!r} is not an operation. "
        f"Pass an Operation, or the name of a built-in one: {', '.join(names)}. "
        "For a layer of a captured model, pass trace.operation(name)."
    )


def parse_dtype(dtype: Any) -> torch.dtype:
    found = dtype
    if isinstance(dtype, str):
        found = vars(torch).get(dtype.removeprefix("torch."))
    if not isinstance(found, torch.dtype):
        raise UsageError(
            f"dtype={dtype!r} is not a torch dtype. Use a name such as 'float32' or 'bfloat16'."
        )
    return found


def parse_count(argument: str, value: Any, least: int) -> int | None:
    if value is not None and (type(value) is not int or value < least):
        raise UsageError(f"{argument}={value!r} must be a whole number, {least} or more.")
    return value


def parse_tolerance(*values: Any) -> float | None:
    """The loosest of those given."""
    given = [value for value in values if value is not None]
    for value in given:
        is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
        if not is_number or not 0 <= value < math.inf:
            raise UsageError(
                f"tolerance={value!r} must be a number, 0 or more: the error allowed, "
                "as a share of the reference's largest value, such as 0.02."
            )
    return float(max(given)) if given else None


def parse_name(impl_name: Any) -> str:
    if not isinstance(impl_name, str) or not impl_name.strip():
        raise UsageError(f"impl_name={impl_name!r} must be a name, such as 'my_kernel'.")
    return impl_name


def parse_tags(tags: Any) -> Mapping[str, Any]:
    if tags is not None and not isinstance(tags, Mapping):
        raise UsageError(
            f"impl_tags must be a dict, not {type(tags).__name__}. "
            "If this is your function, pass it as impl_func=."
        )
    return dict(tags or {})


def parse_framework(name: Any) -> Framework:
    if name not in get_args(FrameworkName):
        raise UsageError(
            f"framework={name!r} must be 'torch', 'jax' or 'numpy'. "
            "Numba and ONNX Runtime take 'numpy'."
        )
    if name == "torch":
        return TORCH
    if name == "jax":
        # It would take most of a card, which it has to share with the baseline and its rivals.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        framework: Framework = import_module(f"{__package__}.frameworks.{name}").FRAMEWORK
    except ModuleNotFoundError as error:
        raise UsageError(
            f"framework={name!r} needs the package {error.name}. Add it to the cell's dependencies."
        ) from None
    return framework


def parse_timer(name: Any) -> TimerName:
    known: tuple[TimerName, ...] = get_args(TimerName)
    if name not in known:
        raise UsageError(f"timer={name!r} must be 'device', 'graph' or 'wall'.")
    return known[known.index(name)]


def parse_device(requested: DeviceName | None, framework: Framework) -> Device:
    if framework.name == "numpy" and not str(requested or "cpu").lower().startswith("cpu"):
        raise UsageError(
            f"device={requested!r} cannot hold NumPy's arrays. Leave it out, to use the CPU."
        )
    device = resolve("cpu" if framework.name == "numpy" else requested)
    framework.require_device(device.torch_device)
    return device


def parse_passes(passes: Any, operation: Operation, framework: Framework) -> list[Pass]:
    """In the usual order, whatever the order given."""
    known = get_args(Pass)
    given = (
        list(passes) if isinstance(passes, Iterable) and not isinstance(passes, str) else [passes]
    )
    if not given or any(each not in known for each in given):
        raise UsageError(
            f"passes={passes!r} must list one or more of 'forward', 'backward' and 'full', "
            "such as ('forward', 'backward')."
        )
    if framework is not TORCH and set(given) != {"forward"}:
        raise UsageError(
            f"passes={passes!r} needs torch's autograd, which framework={framework.name!r} lacks. "
            "To time gradients, define an Operation whose outputs they are."
        )
    if operation.check and "forward" not in given:
        raise UsageError(
            f"passes={passes!r} leaves the output of {operation.name} unchecked, since its check= "
            "is applied in the forward pass. Add 'forward'."
        )
    return [each for each in known if each in given]


def parse_configs(configs: Any, impl: Kernel | PerWorkload) -> tuple[Config, ...]:
    if configs is None:
        return ()
    is_list = isinstance(configs, Iterable) and not isinstance(configs, (str, Mapping))
    given = list(configs) if is_list else []
    if not given or not all(map(_is_config, given)):
        raise UsageError(
            f"configs={configs!r:.200} must be a list of dicts of keyword arguments for impl_func, "
            "such as [{'block': 64}, {'block': 128}]."
        )
    spelled = [repr(sorted(config.items(), key=lambda item: item[0])) for config in given]
    for config, spelling in zip(given, spelled, strict=True):
        if spelled.count(spelling) > 1:
            raise UsageError(f"configs has {config!r} twice. List each configuration once.")
        if refusal := refusal_to_bind(impl, (), config, partial=True):
            raise UsageError(
                f"configs has {config!r}, which impl_func does not take: {refusal}. "
                "Use the names of its keyword arguments."
            )
    return tuple(map(dict, given))


def _is_config(config: Any) -> bool:
    return isinstance(config, Mapping) and all(isinstance(key, str) for key in config)


def parse_prepare(prepare: Any, operation: Operation) -> Kernel | None:
    if prepare is None:
        return None
    require_callable("prepare", prepare)
    if not operation.parameters:
        raise UsageError(
            f"prepare= works on an operation's weights, and {operation.name} names none. "
            "Give their positions among the inputs, as in Operation(..., parameters=[1])."
        )
    if refusal := refusal_to_bind(prepare, operation.parameters, {}):
        raise UsageError(
            f"prepare= cannot take the inputs at parameters={list(operation.parameters)}: "
            f"{refusal}. Give it one argument for each."
        )
    return prepare  # type: ignore[no-any-return]


def select_workloads(
    operation: Operation, chosen: Any, dtype: Any, device: Device
) -> list[Workload]:
    """The workloads to run, each with its dtype, device and seed."""
    kind = device.torch_type
    usual = parse_dtype(dtype or operation._dtype or device.default_dtype)
    selected = _listed(operation.workloads, kind, usual)
    if chosen is not None:
        offered = selected + _listed(operation.optional_workloads, kind, usual)
        if isinstance(chosen, (str, Mapping)) or not isinstance(chosen, Iterable):
            chosen = [chosen]
        selected = [
            _named(item, offered, kind) if isinstance(item, str) else _checked(item)
            for item in chosen
        ]
    if not selected:
        raise UsageError(f"{operation.name} has no workloads to run on {kind}. Give at least one.")
    names = [wl["name"] for wl in selected]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two workloads are named {name!r}. Give each its own name.")
    return [_completed(wl, dtype, usual, device) for wl in selected]


def _listed(workloads: Workloads, kind: str, dtype: torch.dtype) -> list[Workload]:
    given = call_with_dtype_if_wanted(workloads, kind, dtype) if callable(workloads) else workloads
    return [_checked(wl) for wl in given]


def _checked(wl: Any) -> Workload:
    if not isinstance(wl, Mapping) or not isinstance(wl.get("name"), str) or not wl["name"]:
        raise UsageError(
            f"The workload {wl!r} must be a dict with a name, such as {{'name': 'small', 'n': 8}}."
        )
    return wl


def _named(name: str, offered: list[Workload], kind: str) -> Workload:
    by_name = {wl["name"]: wl for wl in offered}
    if found := by_name.get(name) or by_name.get(f"{kind}_{name}"):
        return found
    close = difflib.get_close_matches(name, by_name, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise UsageError(f"No workload is named {name!r}.{hint} On {kind}: {', '.join(by_name)}.")


def _completed(wl: Workload, dtype: Any, usual: torch.dtype, device: Device) -> Workload:
    parsed = parse_dtype(dtype or wl.get("dtype") or usual)
    return {
        **wl,
        "dtype": str(parsed).removeprefix("torch."),
        "device": device.torch_type,
        "seed": parse_count("seed", wl.get("seed"), 0) or 0,
    }
