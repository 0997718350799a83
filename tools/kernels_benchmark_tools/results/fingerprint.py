"""Fingerprints: digests in which the names of variables do not count, and captured values do."""

import array
import ast
import builtins
import copy
import ctypes
import enum
import functools
import hashlib
import inspect
import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence, Sized
from numbers import Number
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from .anonymous import anonymise, keyword_label
from .digest import Walk, package_of, scope_of, unwrapped
from .syntax import canonical, class_of, definition_of, mentions, strip

_KNOWN_BY_REPR = (Number, bytearray, array.array, torch.memory_format, torch.layout, torch.finfo)
_MOST_TYPED = 8
"""A floating-point tensor with more elements is taken for weights, as nobody typed them out."""


def fingerprint(*values: object) -> str:
    return _FingerprintWalk.hash_of(values)


class _FingerprintWalk(Walk):
    def __init__(self, packages: set[str]) -> None:
        super().__init__(packages)
        self._weights: set[int] = set()

    def describe(self, value: Any) -> Any:
        if package_of(value) == "numpy" and hasattr(type(value), "tobytes"):
            return self._numpy_array(value)
        if isinstance(value, enum.Enum):
            return [value.name, self.describe(value.value)]
        return super().describe(value)

    def _keywords(self, call: "functools.partial[Any]") -> Mapping[str, Any]:
        parameters = _parameters_of(call.func, self._is_own)
        return {keyword_label(name, parameters): value for name, value in call.keywords.items()}

    def _function(self, function: FunctionType) -> Any:
        definition = definition_of(function)
        if definition is None:
            return super()._function(function)
        node = copy.deepcopy(definition)
        # Defaults count by their values, since the variables that gave them may be gone.
        node.args.defaults = []
        node.args.kw_defaults = []
        outside = _OutsideNames(scope_of(function), self._is_own)
        anonymise(node, outside, class_of(function))
        used = list(outside.used.values())
        members = self._module_members(used, sorted(mentions(node)))
        parameters = _parameters_of(function, self._is_own)
        keyword_defaults = {
            keyword_label(name, parameters): value
            for name, value in (function.__kwdefaults__ or {}).items()
        }
        defaults = (function.__defaults__, keyword_defaults)
        return [canonical(node), self.describe((defaults, used, members))]

    def _code_or_object(self, value: Any) -> Any:
        if hasattr(type(value), "__syntax_tree__"):
            return self._whole_file(value.__syntax_tree__())
        if isinstance(value, torch.nn.Module):
            state = vars(value)
            held = [*state.values(), *state.get("_buffers", {}).values()]
            self._weights.update(map(id, held))
        usual = super()._code_or_object(value)
        if isinstance(value, torch.Tensor):
            return [usual, self._tensor_values(value)]
        if self._is_own(value):
            return usual
        return [usual, self._library_values(value)]

    def _whole_file(self, tree: ast.Module) -> Any:
        for node in ast.walk(tree):
            strip(node)
        anonymise(tree, _OutsideNames({}, self._is_own, keep_unknown=True))
        return canonical(tree)

    def _library_values(self, value: Any) -> Any:
        """What tells apart a library's objects of one type, once their variables' names do not."""
        if isinstance(value, _KNOWN_BY_REPR):
            return repr(value)
        if isinstance(value, re.Pattern):
            return self.describe((value.pattern, value.flags))
        if isinstance(value, PurePath):
            return self.describe(str(value))
        if isinstance(value, SimpleNamespace):
            return self.describe(sorted(vars(value).items()))
        if isinstance(value, deque):
            return self.describe(tuple(value))
        if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, Sized):
            # Such as `weight.matmul` or `table.get`.
            return self.describe(value.__self__)
        if package_of(value) == "numpy" and type(value).__name__.endswith(("ufunc", "DType")):
            return repr(value)
        if inspect.isroutine(value):
            return str(getattr(value, "__module__", "")).partition(".")[0]
        return None

    def _numpy_array(self, values: Any) -> Any:
        if values.dtype.hasobject:
            return self.describe(values.tolist())
        return [list(values.shape), str(values.dtype), hashlib.sha256(values.tobytes()).hexdigest()]

    def _tensor_values(self, tensor: torch.Tensor) -> Any:
        """None for weights, which are drawn at random, and differ by run and by processor."""
        is_weight = tensor.requires_grad or id(tensor) in self._weights
        # Parameters are a subclass, and other subclasses need not have memory of their own.
        if is_weight or type(tensor) is not torch.Tensor or tensor.is_meta:
            return None
        if "sparse" in str(tensor.layout):
            # Its dense form may not fit in memory.
            sparse = tensor.to_sparse().coalesce()
            return self.describe((sparse.indices(), sparse.values()))
        if tensor.is_floating_point() and tensor.numel() > _MOST_TYPED:
            return None
        dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
        dense = dense.cpu().resolve_conj().resolve_neg().contiguous()
        # Torch offers no buffer without NumPy, which a cell need not have.
        memory = (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())
        return hashlib.sha256(memory).hexdigest()


class _OutsideNames:
    """Numbers the globals and closure variables that a function uses, and gathers their values."""

    def __init__(
        self, scope: Mapping[str, Any], is_own: Callable[[Any], bool], *, keep_unknown: bool = False
    ) -> None:
        self.used: dict[str, Any] = {}
        self._scope = scope
        self._is_own = is_own
        self._keep_unknown = keep_unknown

    def label(self, path: Sequence[str]) -> str | None:
        scope, name = self._scope_of_last(path), path[-1]
        if scope is None or name.startswith("__"):
            return None
        if name not in scope and (self._keep_unknown or len(path) > 1 or name in vars(builtins)):
            return None
        key = ".".join(path)
        self.used[key] = scope.get(name)
        return f"@{list(self.used).index(key)}"

    def parameters(self, path: Sequence[str]) -> list[str]:
        scope = self._scope_of_last(path)
        return _parameters_of(scope.get(path[-1]), self._is_own) if scope else []

    def _scope_of_last(self, path: Sequence[str]) -> Mapping[str, Any] | None:
        """Where the path's last name lives, if the way there is through the user's own modules."""
        scope = self._scope
        for name in path[:-1]:
            module = scope.get(name)
            if not isinstance(module, ModuleType) or not self._is_own(module):
                return None
            scope = vars(module)
        return scope


def _parameters_of(callee: Any, is_own: Callable[[Any], bool]) -> list[str]:
    """Those of the user's own function. A library's parameters are not the user's to rename."""
    callee = unwrapped(callee)
    if isinstance(callee, functools.partial):
        return _parameters_of(callee.func, is_own)
    if isinstance(callee, type):
        callee = vars(callee).get("__init__")
    if not isinstance(callee, FunctionType) or not is_own(callee):
        return []
    code = callee.__code__
    if code.co_filename.startswith("<string"):
        # A dataclass wrote it, and its parameters are attributes.
        return []
    return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
