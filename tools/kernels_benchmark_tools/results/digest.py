"""Digests of code: the same on every machine and Python, and blind to comments and layout.

A function counts by its syntax tree, and by whatever it names in its module or closure. Libraries
count by name only, since a record gives their versions.

Stored records hold these digests, so what `Walk` gives for a value must never change. Even the
order in which it meets lists counts, since it numbers them.
"""

import enum
import functools
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..operation import PerWorkload
from .syntax import canonical, definition_of, mentions

_PACKAGE = __name__.partition(".")[0]
_DEFINITIONS = (f"{_PACKAGE}.operations", f"{_PACKAGE}.adapters")
_FRAMEWORKS = ("torch", "jax", "jaxlib")
_CALLED_METHODS = ("__init__", "__post_init__", "__call__", "__getitem__")
_MODULE_PARTS = ("_modules", "_parameters", "_buffers")
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice)


def digest(*values: object) -> str:
    return Walk.hash_of(values)


class Walk:
    """Describes a value, and all that it uses, as nested lists of text."""

    def __init__(self, packages: set[str]) -> None:
        self._own_packages = packages - {*_FRAMEWORKS, _PACKAGE, *sys.stdlib_module_names}
        self._folders = tuple(str(p) for p in (Path.cwd(), Path.cwd().parent) if p.name)
        self._seen: dict[int, tuple[int, object]] = {}

    @classmethod
    def hash_of(cls, values: Sequence[object]) -> str:
        walk = cls({package_of(unwrapped(value)) for value in values})
        text = repr([walk.describe(value) for value in values])
        return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()

    def describe(self, value: Any) -> Any:
        value = unwrapped(value)
        if isinstance(value, enum.Enum):
            return value.name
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
            return self.describe((value.func, value.args, self._keywords(value)))
        if inspect.ismethod(value):
            return self.describe((value.__func__, value.__self__))
        return self._code_or_object(value)

    def _keywords(self, call: "functools.partial[Any]") -> Mapping[str, Any]:
        return call.keywords

    def _contents(self, value: Any) -> Any:
        if isinstance(value, (set, frozenset)):
            return sorted(repr(type(self)(self._own_packages).describe(item)) for item in value)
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
            return getattr(value, "__name__", type(value).__name__)
        if package_of(value) == "torch":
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
        code = function.__code__
        names = sorted(_names(code) if node is None else mentions(node))
        local = {*code.co_varnames, *code.co_cellvars}
        used = _look_up([name for name in names if name not in local], scope_of(function))
        used += self._module_members([value for _, value in used], names)
        body = _bytecode(code) if node is None else canonical(node)
        return [body, self.describe((function.__defaults__, function.__kwdefaults__, used))]

    def _module_members(self, values: list[Any], names: list[str]) -> list[tuple[str, Any]]:
        """What the names might mean as attributes of the user's own modules among `values`."""
        members = []
        for value in values:
            if isinstance(value, ModuleType) and self._is_own(value):
                members += _look_up(names, vars(value))
        return members

    def _is_own(self, value: Any) -> bool:
        name = _module_name(value)
        package = package_of(value)
        if package == _PACKAGE:
            return name.startswith(_DEFINITIONS)
        if package in self._own_packages:
            return True
        installed = _is_installed(str(getattr(sys.modules.get(name), "__file__", "")))
        return not (installed or package == "torch" or package in sys.builtin_module_names)


def unwrapped(value: Any) -> Any:
    """Through the wrappers of torch.compile, Triton and other libraries, to the user's function."""
    if isinstance(value, PerWorkload):
        return unwrapped(value.build)
    if isinstance(value, property):
        return value.fget
    if isinstance(value, functools.cached_property):
        return value.func
    if isinstance(value, (staticmethod, classmethod)):
        return unwrapped(value.__func__)
    if isinstance(value, (type, ModuleType)) or not callable(value):
        return value
    if isinstance(value, FunctionType) and not _is_installed(value.__code__.co_filename):
        return value
    state = getattr(value, "__dict__", {})
    inner = state.get("__wrapped__") or state.get("_modules", {}).get("_orig_mod")
    if inner is None and _module_name(value).startswith("triton."):
        inner = state.get("fn")
    return value if inner is None else unwrapped(inner)


def _is_installed(file: str) -> bool:
    in_environment = not {"site-packages", "dist-packages"}.isdisjoint(PurePath(file).parts)
    return in_environment or file.startswith(sysconfig.get_path("stdlib"))


def package_of(value: Any) -> str:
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


def scope_of(function: FunctionType) -> dict[str, Any]:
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


def _bytecode(code: CodeType) -> Any:
    """For code without a source file. This alone depends on the version of Python."""
    constants = [
        _bytecode(const) if isinstance(const, CodeType) else Walk(set()).describe(const)
        for const in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]
