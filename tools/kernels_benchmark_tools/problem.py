"""One workload: its inputs, and what the reference and the baseline make of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from .cautions import Caution, describe
from .compare import Expected
from .devices import flags
from .inputs import Arguments, Inputs, seed_generators
from .operation import Kernel, PerWorkload, Workload
from .request import Request, parse_dtype
from .sides import BaselineFailed, Settings, Side, raised
from .trees import leaves, map_leaves

Outputs = Mapping[str, Any]


class OperationFailed(Exception):
    """The fault lies in the operation's definition, not in the implementation."""


class Problem:
    def __init__(self, request: Request, wl: Workload) -> None:
        self.request, self.wl, self.device = request, wl, request.device
        self.dtype = parse_dtype(wl["dtype"])
        self.cautions: list[Caution] = []
        self.baseline: Side | None = None
        self.baseline_mutates = False
        self._reference: Kernel | None = None
        self._draws = 0
        narrow = self.dtype.is_floating_point and self.dtype.itemsize < 4
        self._precision: torch.dtype | None = torch.float32 if narrow else torch.float64

    def build(self, function: Kernel | PerWorkload, settings: Settings) -> Kernel:
        if not isinstance(function, PerWorkload):
            return function
        with settings.active():
            seed_generators(self.wl["seed"])
            return function.build(self.wl, self.dtype, self.device.torch_device)

    def build_baseline(self) -> None:
        settings = Settings(flags.for_baseline(self.request.flags))
        try:
            call = self.build(self.request.baseline, settings)
            self.baseline = Side(call, settings, is_baseline=True)
        except Exception as error:  # noqa: BLE001 - the implementation is measured without it
            self.drop_baseline(describe(error))

    def drop_baseline(self, why: str) -> None:
        self.baseline = None
        self.warn("baseline_failed", f"There is no speedup, because the baseline failed: {why}")

    def warn(self, code: str, message: str) -> None:
        if (caution := Caution(code, message)) not in self.cautions:
            self.cautions.append(caution)

    def draw(self) -> Arguments:
        """Inputs from a seed that this workload has not used."""
        seed = self.wl["seed"] + self._draws
        self._draws += 1
        make_inputs, in_force = self.request.operation.make_inputs, flags.read()
        flags.apply(self.request.flags)
        seed_generators(seed)
        try:
            values = make_inputs({**self.wl, "seed": seed}, self.dtype, self.device.torch_device)
        except Exception as error:
            raise OperationFailed(f"make_inputs raised {describe(error)}") from error
        finally:
            flags.apply(in_force)
        if not isinstance(values, (torch.Tensor, tuple, list)):
            kind = type(values).__name__
            raise OperationFailed(f"make_inputs must return a tuple of arguments, not {kind}")
        return (values,) if isinstance(values, torch.Tensor) else tuple(values)

    def expect(self, values: Arguments) -> dict[str, Any]:
        """The reference's outputs by name, each tensor as an `Expected`."""
        exact = self._run_reference(values)
        if not any(isinstance(value, torch.Tensor) for value in exact.values()):
            raise OperationFailed("the reference must return a tensor, or several")
        if (usual := self._run_baseline(values)) is not None:
            try:
                return self._limits_from(exact, usual)
            except BaselineFailed as failure:
                self.drop_baseline(str(failure))
        return {
            name: self._limits_alone(name, value, len(exact) > 1) if _is_tensor(value) else value
            for name, value in exact.items()
        }

    def _run_reference(self, values: Arguments) -> Outputs:
        try:
            return self._reference_at(self._precision, values)
        except Exception as error:
            if self._precision is None or isinstance(error, torch.OutOfMemoryError):
                raise OperationFailed(f"the reference raised {describe(error)}") from error
            precision, why = self._precision, describe(error)
        self._precision = self._reference = None
        outputs = self._run_reference(values)
        message = f"The reference ran at the workload's own precision. In {precision}: {why}"
        self.warn("reference_precision", message)
        return outputs

    def _reference_at(self, precision: torch.dtype | None, values: Arguments) -> Outputs:
        on_cpu = precision == torch.float64 and not self.device.has_float64()

        def lift(value: Any) -> Any:
            place = torch.device("cpu") if on_cpu else None
            return value if precision is None else raised(value, precision, place)

        settings = Settings(flags.for_reference(self.request.flags))
        if self._reference is None:
            self._reference = lift(self.build(self.request.operation.reference, settings))
        args = Inputs(values).args if precision is None else map_leaves(lift, values)
        with settings.active():
            return outputs_of(self._reference(*args))

    def _run_baseline(self, values: Arguments) -> Outputs | None:
        if self.baseline is None:
            return None
        inputs = Inputs(values)
        try:
            with self.baseline.turn() as call:
                outputs = outputs_of(call(*inputs.args))
                self.device.synchronize()
        except BaselineFailed as failure:
            self.drop_baseline(describe(failure.__cause__ or failure))
            return None
        self.baseline_mutates |= inputs.changed() is not None
        return outputs

    def _limits_from(self, exact: Outputs, usual: Outputs) -> dict[str, Any]:
        if problem := structure_problem(usual, exact):
            raise BaselineFailed(problem)
        limits = dict(exact)
        for name, theirs in usual.items():
            if not _is_tensor(theirs):
                continue
            bare = Expected(name, exact[name], (theirs.dtype,), theirs.device)
            if problem := bare.form_problem(theirs):
                raise BaselineFailed(problem)
            error = bare.error_of(theirs)
            limits[name] = bare.with_limits(error, self.dtype, self.request.tolerance)
            if self.request.operation.baseline is None:
                # The definition itself is never wrong, even where rounding swamps its result.
                limits[name] = limits[name].admitting(error)
            if problem := limits[name].value_problem(theirs, error):
                raise BaselineFailed(problem)
        return limits

    def _limits_alone(self, name: str, value: torch.Tensor, one_of_several: bool) -> Expected:
        expected = Expected(name, value, (value.dtype,), self.device.torch_device)
        if value.dtype == self._precision:
            # Only the baseline could have said which outputs stay in float32.
            dtypes = (self.dtype, torch.float32) if one_of_several else (self.dtype,)
            expected = replace(expected, dtypes=dtypes)
        return expected.with_limits(None, self.dtype, self.request.tolerance)


def outputs_of(result: Any) -> Outputs:
    """A result's parts by name. Tensors are copied, since a function may reuse its buffers."""
    return {f"output{path}": _detached(leaf) for path, leaf in leaves(result)}


def structure_problem(got: Outputs, expected: Outputs) -> str | None:
    if got.keys() != expected.keys():
        return f"it returned {_names(got)}, where the reference has {_names(expected)}"
    for name, theirs in expected.items():
        ours = got[name]
        if isinstance(theirs, (torch.Tensor, Expected)):
            if not _is_tensor(ours):
                return f"{name} is {'None' if ours is None else type(ours).__name__}, not a tensor"
        elif type(ours) is not type(theirs) or ours != theirs:
            return f"{name} is {ours!r:.60}, not {theirs!r:.60}"
    return None


def _names(outputs: Outputs) -> str:
    return "a single value" if list(outputs) == ["output"] else ", ".join(outputs) or "nothing"


def _is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def _detached(leaf: Any) -> Any:
    if isinstance(leaf, float):
        # A Python float does not say in which precision it was computed.
        return torch.tensor(leaf, dtype=torch.float32)
    if not _is_tensor(leaf):
        return leaf
    return leaf.detach().clone() if leaf.layout == torch.strided else leaf.detach().to_dense()
