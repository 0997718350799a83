"""`evaluate` and `assert_correct`: one call, and one answer."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, overload

import torch

from . import evaluation
from .adapters.given import operation_of
from .answers import Answers
from .errors import Skip, UsageError
from .frameworks.torch_state import untouched
from .operation import Kernel, Operation
from .request import Call, parse_call
from .results.record import spelled
from .results.result import Result, Results

Subject = Kernel | Operation | str

_SLOWED = (
    "The card's timer has profiled this process, which slows all its later launches by about a "
    "third. To avoid that, pass timer='wall', or use an Evaluator."
)
_ON_DERIVED = (
    "These inputs were derived from the given ones. If one must keep its values, "
    "give its position in constants=."
)


@overload
def evaluate(
    kernel: Mapping[str, Any], reference: Subject, /, *inputs: Any, **options: Any
) -> Results: ...
@overload
def evaluate(kernel: Any, reference: Subject, /, *inputs: Any, **options: Any) -> Result: ...
def evaluate(kernel: Any, reference: Subject, /, *inputs: Any, **options: Any) -> Result | Results:
    """Check a kernel against a reference, and time the two in turns.

    It prints and writes nothing, and leaves the inputs, the random state and torch's flags alone.

    Args:
        kernel: A function. A dict of them gives a dict of results, from one set of turns.
        reference: The plain definition, which is also the baseline. Or an `Operation`, or the name
            of a built-in one, which need no inputs.
        inputs: The arguments of both: torch's tensors, or NumPy's or JAX's arrays, and any other
            values. Further inputs are derived from them.
        options: Those of `run_benchmark`, and `Operation`'s `baseline`, `check`, `parameters`,
            `hard_values` and `constants`. The inputs that `constants` lists keep their values.

    Raises:
        ValueError: An argument is unusable, or the reference raises.
    """
    kernels = _by_name(kernel, options)
    with prepared(kernels, reference, inputs, options) as (operation, rest):
        calls = _calls(operation, kernels, rest)
        request, passes, workloads = calls[0]
        results = evaluation.evaluate([call.request for call in calls], passes, workloads)
        results = [_explained(each, bool(inputs)) for each in results]
    if request.has_two_times and request.device.has_profiled:
        results = [replace(each, warnings=[*each.warnings, _SLOWED]) for each in results]
    if isinstance(kernel, Mapping):
        return Results(zip(kernels, results, strict=True))
    return results[0]


def assert_correct(kernel: Any, reference: Subject, /, *inputs: Any, **options: Any) -> None:
    """The check of `evaluate` alone, on every configuration. A doubt about it is a warning.

    Raises:
        AssertionError: The kernel is wrong or raises, or a workload could not be checked.
        ValueError: An argument is unusable, or the reference raises.
    """
    __tracebackhide__ = True
    kernels = _by_name(kernel, options)
    with prepared(kernels, reference, inputs, options) as (operation, rest):
        calls = _calls(operation, kernels, rest)
        results = [_explained(evaluation.check(*call), bool(inputs)) for call in calls]
    if failures := [_failure(each) for each in results if not each.ok]:
        raise AssertionError("\n\n".join(failures))
    for result in results:
        for warning in result.warnings:
            warnings.warn(f"{result.name}: {warning}", stacklevel=2)


def _calls(operation: Operation, kernels: Mapping[str, Any], options: dict[str, Any]) -> list[Call]:
    answers = Answers() if len(kernels) > 1 else None
    calls = (parse_call(operation, name, each, **options) for name, each in kernels.items())
    return [call._replace(request=replace(call.request, answers=answers)) for call in calls]


def _failure(result: Result) -> str:
    what = {"wrong": "is wrong", "error": "failed", "skipped": "could not be checked"}
    config = result.rows[-1].config
    setting = "" if config is None else f" with {spelled(config)}"
    return f"{result.name} {what[result.status]}{setting}: {result.error}"


def _by_name(kernel: Any, options: dict[str, Any]) -> dict[str, Any]:
    name = options.pop("impl_name", None) or name_of(kernel)
    if not isinstance(kernel, Mapping):
        return {name: kernel}
    if not kernel:
        raise UsageError("The dict of kernels is empty. Give at least one, as in {'mine': f}.")
    return dict(kernel)


def name_of(kernel: object) -> str:
    name = getattr(kernel, "__name__", None)
    return name if isinstance(name, str) and name.isidentifier() else "kernel"


@contextmanager
def prepared(
    kernels: Mapping[str, Any], reference: Subject, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Iterator[tuple[Operation, dict[str, Any]]]:
    functions = [*kernels.values(), reference, options.get("baseline")]
    if isinstance(reference, Operation):
        functions += [reference.reference, reference.baseline]
    has_gradients = torch.is_grad_enabled()
    try:
        with untouched(functions), torch.set_grad_enabled(has_gradients):
            yield operation_of(reference, inputs, options)
    except Skip as skip:
        raise UsageError(skip.reason) from None
    except UsageError as error:
        # The traceback then ends at the user's call.
        raise error.with_traceback(None) from error.__cause__


def _explained(result: Result, has_given_inputs: bool) -> Result:
    require_sound_operation(result)
    # The check names the seed or the moment for every draw but the first, which is the given one.
    on_derived = result.cause == "wrong" and "on a second seed" in (result.error or "")
    if has_given_inputs and on_derived:
        return replace(result, error=f"{result.error}\n{_ON_DERIVED}")
    return result


def require_sound_operation(result: Result) -> None:
    if result.rows and all(row.cause == "operation" for row in result.rows):
        raise UsageError(f"The fault is in the operation or the options: {result.error}")
