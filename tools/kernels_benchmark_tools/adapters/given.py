"""A reference and a user's own tensors, as an operation with one workload."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..check.derived import Derived
from ..errors import UsageError, describe
from ..frameworks.base import TORCH, Arguments, Framework
from ..frameworks.trees import leaves, map_leaves
from ..operation import Check, Kernel, Operation, PerWorkload, Workload
from ..request import parse_dtype, parse_framework, parse_operation

Options = dict[str, Any]

_DEFINING = ("baseline", "check", "parameters", "constants", "hard_values")
_EXAMPLE = "as in evaluate(kernel, reference, x, weight)"
_LONGEST_NAME = 60


def operation_of(subject: Any, inputs: Arguments, options: Options) -> tuple[Operation, Options]:
    """What to measure, and the options that are left for `run_benchmark`'s parser."""
    defining = {name: options[name] for name in _DEFINING if options.get(name) is not None}
    options = {name: value for name, value in options.items() if name not in _DEFINING}
    if callable(subject):
        definition = Operation("given", (), lambda *_: (), subject, **defining)
        return _on_given(definition, inputs, options, _framework_of(inputs))
    if not isinstance(subject, (str, Operation)):
        raise UsageError(
            f"The reference must be a function, not {type(subject).__name__}. "
            f"Pass it uncalled, before the tensors, {_EXAMPLE}. "
            "For a captured model, pass one of its layers, as in trace.operation('LayerNorm')."
        )
    operation = parse_operation(subject)
    operation = replace(operation, **defining) if defining else operation
    return _on_given(operation, inputs, options, TORCH) if inputs else (operation, options)


def _on_given(
    definition: Operation, inputs: Arguments, options: Options, theirs: Framework
) -> tuple[Operation, Options]:
    """`theirs` is the framework in which the definition is written."""
    reference, baseline, check = definition.reference, definition.baseline, definition.check
    answer = definition.effective_baseline
    if isinstance(reference, PerWorkload) or isinstance(answer, PerWorkload):
        raise UsageError(f"{definition.name} makes its own inputs. Leave the tensors out.")
    arrays = _framework_of(inputs)
    dtype = options.get("dtype") and parse_dtype(options["dtype"])
    values: Arguments = map_leaves(partial(_as_tensor, dtype, {}), inputs)
    tensors = [leaf for _, leaf in leaves(values) if isinstance(leaf, Tensor)]
    device = _device_of(tensors, options.get("device"))
    if theirs is not TORCH:
        baseline, answer = answer, partial(_in_torch, theirs, answer, False)
        reference = partial(_in_torch, theirs, reference, True)
        check = check and partial(_check_arrays, theirs, check)
    derived = Derived(values, answer, definition.constants)
    _require_answer(derived, theirs)
    operation = Operation(
        name=definition.name,
        workloads=[{"name": _name(tensors), "dtype": _main_dtype(tensors)}],
        make_inputs=partial(_draw, derived),
        reference=reference,
        baseline=baseline,
        tolerance=definition.tolerance,
        check=check,
        parameters=definition.parameters,
        constants=definition.constants,
        hard_values=definition.hard_values,
    )
    usual = {"framework": arrays.name, "baseline_framework": theirs.name}
    return operation, usual | options | {"device": device, "dtype": None}


def _draw(derived: Derived, wl: Workload, dtype: torch.dtype, device: torch.device) -> Arguments:
    return derived.draw(wl["seed"])


def _library_of(leaf: object) -> str | None:
    for name, kind in (("torch", "Tensor"), ("numpy", "ndarray"), ("jax", "Array")):
        if name in sys.modules and isinstance(leaf, getattr(sys.modules[name], kind)):
            return name
    return None


def _framework_of(inputs: Arguments) -> Framework:
    found = sorted(set(filter(None, (_library_of(leaf) for _, leaf in leaves(inputs)))))
    if not found:
        raise UsageError(
            f"No tensors were given. Pass the arguments after the reference, {_EXAMPLE}. "
            "The kernel must take them as arguments, so that it can be tried on other values."
        )
    if len(found) > 1:
        raise UsageError(
            f"The inputs are arrays of {' and '.join(found)}. Convert them to one kind. "
            "With torch's, framework= says which kind the kernel gets."
        )
    return parse_framework(found[0])


def _as_tensor(dtype: torch.dtype | None, seen: dict[int, Any], leaf: Any) -> Any:
    """An array that is given twice stays one."""
    library = _library_of(leaf)
    if library and id(leaf) not in seen:
        if library == "numpy":
            tensor = torch.from_numpy(leaf.copy(order="K"))
        else:
            tensor = torch.from_dlpack(leaf) if library == "jax" else leaf  # type: ignore[attr-defined]
        needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
        tensor = tensor.detach()
        if dtype and tensor.is_floating_point():
            tensor = tensor.to(dtype)
        seen[id(leaf)] = tensor.requires_grad_() if needs_gradient else tensor
    return seen[id(leaf)] if library else leaf


def _device_of(tensors: list[Tensor], wanted: Any) -> str:
    # Torch lets a single number on the host join the tensors of any device.
    placed = [each for each in tensors if each.ndim or not each.is_cpu] or tensors
    found = sorted({str(each.device) for each in placed})
    if len(found) > 1:
        raise UsageError(
            f"The inputs lie on {' and '.join(found)}. Move them to one device, with .to()."
        )
    (device,) = found
    if device == "meta":
        raise UsageError("The inputs lie on the meta device, and have no values. Pass real ones.")
    if wanted and str(wanted) not in (device, device.partition(":")[0]):
        raise UsageError(
            f"device={wanted!r}, but the inputs lie on {device}. Move them, and leave device= out."
        )
    return device


def _in_torch(framework: Framework, function: Kernel, is_exact: bool, *args: Any) -> Any:
    # JAX would otherwise round the reference's float64 inputs.
    with _jax_x64() if is_exact and framework.name == "jax" else nullcontext():
        return map_leaves(framework.to_host, function(*framework.convert(args)))


def _jax_x64() -> Any:
    jax = sys.modules["jax"]
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True)


def _check_arrays(framework: Framework, check: Check, inputs: Arguments, output: Any) -> object:
    return check(framework.convert(inputs), framework.convert((output,))[0])


def _require_answer(derived: Derived, framework: Framework) -> None:
    try:
        outputs = derived.given_outputs
    except Exception as error:
        raise UsageError(
            f"The reference raised {describe(error)}. It is called as reference(*inputs), with "
            f"{framework.name}'s arrays. Mend it, or the inputs, so that this call works."
        ) from error
    if not outputs:
        raise UsageError("The reference returned no tensor. Have it return its result.")


def _name(tensors: list[Tensor]) -> str:
    shapes = dict.fromkeys("x".join(map(str, each.shape)) or "()" for each in tensors)
    return ",".join(shapes)[:_LONGEST_NAME]


def _main_dtype(tensors: list[Tensor]) -> torch.dtype:
    floats = [each for each in tensors if each.is_floating_point() and each.itemsize > 1]
    return max(floats, key=Tensor.numel).dtype if floats else torch.float32
