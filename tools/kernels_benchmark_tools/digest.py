"""Digests of code: the same on every machine and Python, and blind to comments and layout.

A function counts by its syntax tree, and by whatever it names in its module or closure. Libraries
count by name only, since a record gives their versions.
"""

import ast
import enum
import functools
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .operation import PerWorkload
from .syntax import canonical, definition_of

_PACKAGE = __name__.partition(".")[0]
_DEFINITIONS = (f"{_PACKAGE}.operations", f"{_PACKAGE}.adapters")
_CALLED_METHODS = ("__init__", "__post_init__", "__call__", "__getitem__")
_MODULE_PARTS = ("_modules", "_parameters", "_buffers")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice)


def digest(*values: object) -> str:
    walk = _Walk({_module_name(_unwrapped(value)).partition(".")[0] for value in values})
    text = repr([walk.describe(value) for value in values])
    return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def name_of(baseline: object) -> str:
    name = getattr(baseline, "__name__", "")
    return name if name.isidentifier() else "baseline"


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        self._own_packages = packages - {"torch", _PACKAGE, *sys.stdlib_module_names}
        self._folders = tuple(str(p) for p in (Path.cwd(), Path.cwd().parent) if p.name)
        self._seen: dict[int, tuple[int, object]] = {}

    def describe(self, value: Any) -> Any:
        value = _unwrapped(value)
        if isinstance(value, enum.Enum):
            return value.name
        if isinstance(value, str) and value.startswith(self._folders):
            # A cell's folder differs from run to run.
            return repr(PurePath(value).name if value not in self._folders else ".")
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
            return self.describe((value.func, value.args, value.keywords))
        if inspect.ismethod(value):
            return self.describe((value.__func__, value.__self__))
        return self._code_or_object(value)

    def _contents(self, value: Any) -> Any:
        if isinstance(value, (set, frozenset)):
            return sorted(repr(_Walk(self._own_packages).describe(item)) for item in value)
        items = list(value.items() if isinstance(value, Mapping) else value)
        return [self.describe(item) for item in items]

    def _code_or_object(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and self._is_own(value):
            return self._function(value)
        if isinstance(value, type) and self._is_own(value):
            members = {k: v for k, v in vars(value).items() if _is_definition(k, v)}
            return self.describe((value.__bases__, sorted(members.items())))
        if isinstance(value, ModuleType) and self._is_own(value):
            return "module"
        if isinstance(value, (type, ModuleType)) or inspect.isroutine(value):
            return value.__name__
        if _module_name(value).partition(".")[0] == "torch":
            return self._torch_object(value)
        state = getattr(value, "__dict__", {}) if self._is_own(value) else {}
        if hasattr(type(value), "named_children") or _module_name(value).startswith(_PACKAGE):
            # Torch's hooks and our own bookkeeping are no part of a definition.
            state = {k: v for k, v in state.items() if k in _MODULE_PARTS or k[0] != "_"}
        return self.describe((type(value), sorted(state.items())))

    def _torch_object(self, value: Any) -> Any:
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            # Not its values: random weights differ in their last bits between processors.
            return [list(value.shape), str(value.dtype)]
        if hasattr(value, "named_children"):
            children = dict(value.named_children())
            return [type(value).__name__, value.extra_repr(), self.describe(children)]
        kind = type(value).__name__
        return str(value) if kind in ("dtype", "OpOverload", "OpOverloadPacket") else kind

    def _function(self, function: FunctionType) -> Any:
        node = definition_of(function)
        scope = function.__globals__ | _closure(function)
        names = sorted(_names(function.__code__) if node is None else _mentions(node))
        used = [(name, scope[name]) for name in names if name in scope and name[:2] != "__"]
        local = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        used = [(name, value) for name, value in used if name not in local]
        for _, module in list(used):
            if isinstance(module, ModuleType) and self._is_own(module):
                used += [(n, vars(module)[n]) for n in names if n in vars(module) and n[:2] != "__"]
        body = _bytecode(function.__code__) if node is None else canonical(node)
        return [body, self.describe((function.__defaults__, function.__kwdefaults__, used))]

    def _is_own(self, value: Any) -> bool:
        name = _module_name(value)
        package = name.partition(".")[0]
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
    return in_environment or file.startswith(sysconfig.get_path("stdlib"))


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


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


def _mentions(node: ast.AST) -> set[str]:
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, (ast.Name, ast.Attribute))
    }


def _names(code: CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return {*code.co_names, *code.co_freevars}.union(*inner)


def _bytecode(code: CodeType) -> Any:
    """For code without a source file. This alone depends on the version of Python."""
    constants = [
        _bytecode(const) if isinstance(const, CodeType) else _Walk(set()).describe(const)
        for const in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]
