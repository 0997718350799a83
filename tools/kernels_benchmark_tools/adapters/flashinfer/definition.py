"""A definition: its axes, the forms of its inputs and outputs, and its reference."""

import ast
import linecache
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from ...errors import describe
from ...operation import Kernel, Workload
from ...results.syntax import canonical
from .files import JsonValue

_WIDEST_INTEGER = 1024
_WIDEST_FLOAT8 = 2
_FLOAT4_VALUES = (0, 0.5, 1, 1.5, 2)
"""The magnitudes that the lowest codes stand for. A code's fourth bit is its sign."""


class TensorSpec(NamedTuple):
    axes: tuple[str, ...] | None
    """None for a Python scalar."""
    dtype: torch.dtype
    """As a kernel sees it."""

    @property
    def is_packed(self) -> bool:
        """Each byte holds two values. Torch computes nothing on those, so the check gets bytes."""
        return str(self.dtype) == "torch.float4_e2m1fn_x2"

    def shape(self, wl: Workload) -> list[int]:
        return [wl[axis] for axis in self.axes or ()]

    def random(self, wl: Workload, device: torch.device) -> torch.Tensor:
        """From the distributions that FlashInfer-Bench draws from."""
        shape, dtype = self.shape(wl), self.dtype
        if self.is_packed:
            return _random_float4(shape, device)
        if dtype.is_floating_point:
            values = torch.randn(shape, device=device)
            if dtype.itemsize == 1:
                values.clamp_(-_WIDEST_FLOAT8, _WIDEST_FLOAT8)
            return values.to(dtype)
        low, high = 0, 2
        if dtype != torch.bool:
            limits = torch.iinfo(dtype)
            low, high = max(limits.min, -_WIDEST_INTEGER), min(limits.max + 1, _WIDEST_INTEGER)
        return torch.randint(low, high, shape, dtype=dtype, device=device)


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Any other tensor than a packed one stays as it is."""
    return tensor.view(torch.uint8) if TensorSpec((), tensor.dtype).is_packed else tensor


def _random_float4(shape: list[int], device: torch.device) -> torch.Tensor:
    values = torch.randn([2, *shape], device=device)
    magnitudes = torch.tensor(_FLOAT4_VALUES, device=device)
    codes = torch.bucketize(values.abs(), (magnitudes[1:] + magnitudes[:-1]) / 2) + 8 * (values < 0)
    return (codes[0] + 16 * codes[1]).to(torch.uint8)


class Definition:
    def __init__(self, document: JsonValue) -> None:
        self.name: str = document["name"].of(str)
        self.is_sampling = document.get("op_type", str, "") == "sampling"
        axes = document["axes"].fields()
        self.constants: dict[str, int] = {
            name: axis["value"].of(int)
            for name, axis in axes.items()
            if axis["type"].one_of("const", "var") == "const"
        }
        self.variables = [name for name in axes if name not in self.constants]
        self.inputs = _specs(document["inputs"], axes)
        self.outputs = _specs(document["outputs"], axes)
        self._source = document["reference"]
        self.code = repr(canonical(self._parsed_reference()))
        """The reference, without its comments and layout."""

    @property
    def dtype(self) -> torch.dtype:
        """That of its first floating-point output, or else input."""
        specs = (*self.outputs.values(), *self.inputs.values())
        dtypes = [torch.uint8 if spec.is_packed else spec.dtype for spec in specs]
        return next((dtype for dtype in dtypes if dtype.is_floating_point), dtypes[0])

    def load_reference(self) -> Kernel:
        file, source = f"<reference of {self.name}>", self._source.value
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        names: dict[str, Any] = {"__name__": "flashinfer_reference"}
        try:
            exec(compile(source, file, "exec", dont_inherit=True), names)
        except Exception as error:
            remedy = "Correct it, or add what it imports to the cell's dependencies."
            raise self._source.error(f"raised {describe(error)}", remedy) from error
        if not callable(names.get("run")):
            raise self._source.error("does not define a function named run")
        return self.on_bytes(self.returning(names["run"]))

    def returning(self, function: Kernel) -> Kernel:
        """The function, made to give its one output, or a tuple of several."""
        names = list(self.outputs)

        def call(*args: Any, **config: Any) -> Any:
            result = function(*args, **config)
            if type(result) is dict and result.keys() == set(names):
                result = [result[name] for name in names]
            return result[0] if type(result) in (list, tuple) and len(result) == 1 else result

        return call

    def on_bytes(self, function: Kernel) -> Kernel:
        """The function, made to take and give its packed tensors as bytes."""
        inputs, outputs = list(self.inputs.values()), list(self.outputs.values())
        if not any(spec.is_packed for spec in (*inputs, *outputs)):
            return function

        def call(*args: Any, **config: Any) -> Any:
            pairs = zip(args, inputs, strict=True)
            result = function(*(x.view(s.dtype) if s.is_packed else x for x, s in pairs), **config)
            return tree_map_only(torch.Tensor, as_bytes, result)

        return call

    def _parsed_reference(self) -> ast.Module:
        try:
            return ast.parse(str(self._source.of(str)))
        except SyntaxError as error:
            cause = f"is not Python, on its line {error.lineno}: {error.msg}"
            raise self._source.error(cause) from None


def _specs(listed: JsonValue, axes: Mapping[str, JsonValue]) -> dict[str, TensorSpec]:
    if not listed.fields():
        raise listed.error("is empty")
    return {name: _spec(node, axes) for name, node in listed.fields().items()}


def _spec(node: JsonValue, axes: Mapping[str, JsonValue]) -> TensorSpec:
    name = node["dtype"].of(str)
    dtype = vars(torch).get("float4_e2m1fn_x2" if name == "float4_e2m1" else name)
    if not isinstance(dtype, torch.dtype):
        raise node["dtype"].error(f"is {node['dtype'].value!r}, which this torch lacks")
    if node["shape"].value is None:
        return TensorSpec(None, dtype)
    for axis in node["shape"].items():
        if axis.of(str) not in axes:
            raise axis.error(f"is {axis.value!r}, which is not among `axes`")
    return TensorSpec(tuple(node["shape"].value), dtype)
