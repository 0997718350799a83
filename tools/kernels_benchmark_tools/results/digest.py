"""Digests of code: the same on every machine and Python, and blind to comments and layout.

A function counts by its syntax tree without the names of its variables, and by the values that it
takes from its module or closure. Libraries count by name only, since a record gives their versions.

Stored records hold these digests, so what `_Walk` gives for a value must never change. Even the
order in which it meets lists counts, since it numbers them.
"""

import array
import ast
import ctypes
import enum
import functools
import hashlib
import inspect
import pickle
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Mapping, Sized
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinMethodType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import torch

from ..operation import PerWorkload
from .anonymous import Surroundings, anonymise, keyword_label
from .syntax import canonical, class_of, definition_of, mentions, strip

_PACKAGE = __name__.partition(".")[0]
_DEFINITIONS = (f"{_PACKAGE}.operations", f"{_PACKAGE}.adapters")
_FRAMEWORKS = ("torch", "jax", "jaxlib")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_CALLED_METHODS = ("__init__", "__post_init__", "__call__", "__getitem__")
_MODULE_PARTS = ("_modules", "_parameters", "_buffers")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice)
_KNOWN_BY_REPR = (Number, bytearray, array.array, torch.memory_format, torch.layout, torch.finfo)
_MOST_TYPED = 8
"""A floating-point tensor with more elements is taken for weights, as nobody typed them out."""


def digest(*values: object) -> str:
    walk = _Walk({_package_of(_unwrapped(value)) for value in values})
    text = repr([walk.describe(value) for value in values])
    return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


class _Walk:
    """Describes a value, and all that it uses, as nested lists of text."""

    def __init__(self, packages: set[str]) -> None:
        self._own_packages = packages - {*_FRAMEWORKS, _PACKAGE, *sys.stdlib_module_names}
        self._folders = tuple(str(p) for p in (Path.cwd(), Path.cwd().parent) if p.name)
        self._seen: dict[int, tuple[int, object]] = {}
        self._weights: set[int] = set()

    def describe(self, value: Any) -> Any:
        value = _unwrapped(value)
        if _package_of(value) == "numpy" and hasattr(type(value), "tobytes"):
            return self._numpy_array(value)
        if isinstance(value, enum.Enum):
            return [value.name, self.describe(value.value)]
        if isinstance(value, str) and value.startswith(self._folders):
            # A cell's folder differs from run to run.
            return repr("." if value in self._folders else PurePath(value).name)
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, (tuple, frozenset)):
            return self._contents(value)
        if id(value) in self._seen:
            return ("again", self._seen[id(value)][0])
        # Holding the value keeps its id from being used again.
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, (list, set, Mapping)):
            return self._contents(value)
        if isinstance(value, functools.partial):
            keywords = self._by_position(value.func, value.keywords)
            return self.describe((value.func, value.args, keywords))
        if inspect.ismethod(value):
            return self.describe((value.__func__, value.__self__))
        return self._code_or_object(value)

    def _contents(self, value: Any) -> Any:
        if isinstance(value, (set, frozenset)):
            return sorted(repr(_Walk(self._own_packages).describe(item)) for item in value)
        items = list(value.items() if isinstance(value, Mapping) else value)
        return [self.describe(item) for item in items]

    def _code_or_object(self, value: Any) -> Any:
        if hasattr(type(value), "__syntax_tree__"):
            return self._whole_file(value.__syntax_tree__())
        if isinstance(value, torch.nn.Module):
            state = vars(value)
            held = [*state.values(), *state.get("_buffers", {}).values()]
            self._weights.update(map(id, held))
        structure = self._structure(value)
        if isinstance(value, torch.Tensor):
            return [structure, self._tensor_values(value)]
        return structure if self._is_own(value) else [structure, self._library_values(value)]

    def _structure(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and self._is_own(value):
            return self._function(value)
        if isinstance(value, type) and self._is_own(value):
            members = {k: v for k, v in vars(value).items() if _is_definition(k, v)}
            return self.describe((value.__bases__, sorted(members.items())))
        if isinstance(value, ModuleType) and self._is_own(value):
            return "module"
        if isinstance(value, (type, ModuleType)) or inspect.isroutine(value):
            return getattr(value, "__name__", type(value).__name__)
        if _package_of(value) == "torch":
            return self._torch_object(value)
        state = getattr(value, "__dict__", {}) if self._is_own(value) else {}
        if hasattr(type(value), "named_children") or _module_name(value).startswith(_PACKAGE):
            # Torch's hooks and our own bookkeeping are no part of a definition.
            state = {k: v for k, v in state.items() if k in _MODULE_PARTS or k[0] != "_"}
        return self.describe((type(value), sorted(state.items())))

    def _torch_object(self, value: Any) -> Any:
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            return [list(value.shape), str(value.dtype)]
        if hasattr(value, "named_children"):
            children = dict(value.named_children())
            return [type(value).__name__, value.extra_repr(), self.describe(children)]
        kind = type(value).__name__
        return str(value) if kind in ("dtype", "OpOverload", "OpOverloadPacket") else kind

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
        if _package_of(value) == "numpy" and type(value).__name__.endswith(("ufunc", "DType")):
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

    def _whole_file(self, tree: ast.Module) -> Any:
        for node in ast.walk(tree):
            strip(node)
        anonymise(tree, Surroundings({}, self._is_own, self._parameters_of, keep_unknown=True))
        return canonical(tree)

    def _function(self, function: FunctionType) -> Any:
        definition = definition_of(function)
        if definition is None:
            return self._without_source(function)
        node = pickle.loads(pickle.dumps(definition))  # Several times as quick as deepcopy.
        # Defaults count by their values, since the variables that gave them may be gone.
        node.args.defaults = []
        node.args.kw_defaults = []
        outside = Surroundings(_scope_of(function), self._is_own, self._parameters_of)
        anonymise(node, outside, class_of(function))
        used = list(outside.used.values())
        members = self._module_members(used, sorted(mentions(node)))
        defaults = function.__defaults__, self._by_position(function, function.__kwdefaults__ or {})
        return [canonical(node), self.describe((defaults, used, members))]

    def _without_source(self, function: FunctionType) -> Any:
        """This alone depends on the version of Python."""
        code = function.__code__
        names = sorted(_names(code))
        local = {*code.co_varnames, *code.co_cellvars}
        used = _look_up([name for name in names if name not in local], _scope_of(function))
        used += self._module_members([value for _, value in used], names)
        defaults = function.__defaults__, function.__kwdefaults__
        return [_bytecode(code), self.describe((*defaults, used))]

    def _by_position(self, callee: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
        parameters = self._parameters_of(callee)
        return {keyword_label(name, parameters): value for name, value in keywords.items()}

    def _parameters_of(self, callee: Any) -> list[str]:
        """Those of the user's own function. A library's parameters are not the user's to rename."""
        callee = _unwrapped(callee)
        if isinstance(callee, functools.partial):
            return self._parameters_of(callee.func)
        if isinstance(callee, type):
            callee = vars(callee).get("__init__")
        if not isinstance(callee, FunctionType) or not self._is_own(callee):
            return []
        code = callee.__code__
        if code.co_filename.startswith("<string"):
            # A dataclass wrote it, and its parameters are attributes.
            return []
        return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])

    def _module_members(self, values: list[Any], names: list[str]) -> list[tuple[str, Any]]:
        """What the names might mean as attributes of the user's own modules among `values`."""
        members = []
        for value in values:
            if isinstance(value, ModuleType) and self._is_own(value):
                members += _look_up(names, vars(value))
        return members

    def _is_own(self, value: Any) -> bool:
        name = _module_name(value)
        package = _package_of(value)
        if package == _PACKAGE:
            return name.startswith(_DEFINITIONS)
        if package in self._own_packages:
            return True
        installed = _is_installed(str(getattr(sys.modules.get(name), "__file__", "")))
        return not (installed or package == "torch" or package in sys.builtin_module_names)


def _unwrapped(value: Any) -> Any:
    """Through the wrappers of torch.compile, Triton and other libraries, to the user's function."""
    if isinstance(value, PerWorkload):
        return _unwrapped(value.build)
    if isinstance(value, property):
        return value.fget
    if isinstance(value, functools.cached_property):
        return value.func
    if isinstance(value, (staticmethod, classmethod)):
        return _unwrapped(value.__func__)
    if isinstance(value, (type, ModuleType)) or not callable(value):
        return value
    if isinstance(value, FunctionType) and not _is_installed(value.__code__.co_filename):
        return value
    state = getattr(value, "__dict__", {})
    inner = state.get("__wrapped__") or state.get("_modules", {}).get("_orig_mod")
    if inner is None and _module_name(value).startswith("triton."):
        inner = state.get("fn")
    return value if inner is None else _unwrapped(inner)


def _is_installed(file: str) -> bool:
    in_environment = not {"site-packages", "dist-packages"}.isdisjoint(PurePath(file).parts)
    return in_environment or file.startswith(_STANDARD_LIBRARY)


def _package_of(value: Any) -> str:
    return _module_name(value).partition(".")[0]


def _module_name(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    owner = value if isinstance(value, (type, FunctionType)) else type(value)
    return str(owner.__module__)


def _is_definition(name: str, member: Any) -> bool:
    """Leaves out what Python and dataclasses add to a class, which differs between versions."""
    if isinstance(member, FunctionType) and name.startswith("__"):
        return name in _CALLED_METHODS and not member.__code__.co_filename.startswith("<string")
    return not name.startswith(("__", "_abc_"))


def _look_up(names: Iterable[str], scope: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, scope[name]) for name in names if name in scope and not name.startswith("__")]


def _scope_of(function: FunctionType) -> dict[str, Any]:
    """The function's globals, and over them its closure."""
    values = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


def _names(code: CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*inner)


def _bytecode(value: Any) -> Any:
    """A code object, or one of its constants."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _bytecode(value.co_consts)]
    if isinstance(value, tuple):
        return [_bytecode(item) for item in value]
    return ["ellipsis", []] if value is ... else _Walk(set()).describe(value)
