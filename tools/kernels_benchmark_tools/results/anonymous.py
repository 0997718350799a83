"""Rewrites a syntax tree so that the names of its variables and functions are gone.

Each becomes a number, in the order in which it first appears. Attributes keep their names, as do
the keywords of a call whose function cannot be told from the code.
"""

import ast
import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from .syntax import Definition

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_NamedDefinition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Capture = ast.ExceptHandler | ast.MatchAs | ast.MatchStar


class Surroundings:
    """Numbers the globals and closure variables that a function uses, and gathers their values.

    A path is a name and its attributes.
    """

    def __init__(
        self,
        scope: Mapping[str, Any],
        is_own: Callable[[Any], bool],
        parameters_of: Callable[[Any], list[str]],
        *,
        keep_unknown: bool = False,
    ) -> None:
        self.used: dict[str, Any] = {}
        self._scope = scope
        self._is_own = is_own
        self._parameters_of = parameters_of
        self._keep_unknown = keep_unknown

    def label(self, path: Sequence[str]) -> str | None:
        """What stands for the path. None if its last part is an ordinary attribute."""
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
        return self._parameters_of(scope.get(path[-1])) if scope else []

    def _scope_of_last(self, path: Sequence[str]) -> Mapping[str, Any] | None:
        """Where the path's last name lives, if the way there is through the user's own modules."""
        scope = self._scope
        for name in path[:-1]:
            module = scope.get(name)
            if not isinstance(module, ModuleType) or not self._is_own(module):
                return None
            scope = vars(module)
        return scope


@dataclass
class _Scope:
    parameters: dict[str, list[str]]
    """Each name bound here, with its parameters if it is a function or class."""
    is_class: bool = False
    globals: set[str] = field(default_factory=set)
    labels: dict[str, str] = field(default_factory=dict)


def anonymise(tree: ast.AST, surroundings: Surroundings, owner: ast.ClassDef | None = None) -> None:
    """Changes `tree`, which is a module, a function, or a method of `owner`."""
    if isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef):
        tree.name = "__function__"
    _Anonymiser(surroundings, owner).visit(tree)


def keyword_label(keyword: str, parameters: Sequence[str]) -> str:
    return f"#{parameters.index(keyword)}" if keyword in parameters else keyword


class _Anonymiser(ast.NodeTransformer):
    def __init__(self, surroundings: Surroundings, owner: ast.ClassDef | None) -> None:
        self._surroundings = surroundings
        self._scopes: list[_Scope] = []
        self._count = 0
        # The methods of the class being read, and what the method being read calls its instance.
        self._methods = _scope_of(owner.body).parameters if owner else {}
        self._instance: str | None = None

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, Definition):
            return self._function(node)
        if isinstance(node, _Comprehension):
            return self._comprehension(node)
        if isinstance(node, _Capture) and node.name:
            node.name = self._label(node.name)
        elif isinstance(node, ast.MatchMapping) and node.rest:
            node.rest = self._label(node.rest)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [self._label(name) for name in node.names]
        elif isinstance(node, ast.alias):
            node.asname = self._label(_imported_as(node))
        elif isinstance(node, ast.Name):
            node.id = self._label(node.id)
        return super().visit(node)

    def visit_Module(self, node: ast.Module) -> ast.AST:
        with self._inside(_scope_of(node.body)):
            return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.name = self._label(node.name)
        scope = _scope_of(node.body)
        scope.is_class = True
        outer_methods = self._methods
        self._methods = scope.parameters
        with self._inside(scope):
            self.generic_visit(node)
        self._methods = outer_methods
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        path = _path(node)
        is_outside = bool(path) and self._binder(path[0]) is None
        if is_outside and (label := self._surroundings.label(path)):
            return ast.Name(label, node.ctx)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = _path(node.func)
        if callee[-1:] == ["partial"] and node.args:
            callee = _path(node.args[0])
        parameters = self._parameters(callee)
        for keyword in node.keywords:
            if keyword.arg:
                keyword.arg = keyword_label(keyword.arg, parameters)
        return self.generic_visit(node)

    def _function(self, node: Definition) -> ast.AST:
        if not isinstance(node, ast.Lambda):
            node.name = self._label(node.name)
            node.decorator_list = [self.visit(decorator) for decorator in node.decorator_list]
        # Defaults belong to the scope outside.
        self.visit(node.args)
        arguments = _arguments(node)
        outer_instance = self._instance
        if arguments and (not self._scopes or self._scopes[-1].is_class):
            self._instance = arguments[0].arg
        body = [node.body] if isinstance(node, ast.Lambda) else node.body
        scope = _scope_of(body)
        scope.parameters |= {argument.arg: [] for argument in arguments}
        with self._inside(scope):
            for argument in arguments:
                argument.arg = self._label(argument.arg)
            if isinstance(node, ast.Lambda):
                node.body = self.visit(node.body)
            else:
                node.body = [self.visit(statement) for statement in node.body]
        self._instance = outer_instance
        return node

    def _comprehension(self, node: _Comprehension) -> ast.AST:
        # The first iterable belongs to the scope outside.
        first = node.generators[0]
        iterable = self.visit(first.iter)
        first.iter = ast.Constant(None)
        with self._inside(_scope_of(loop.target for loop in node.generators)):
            self.generic_visit(node)
        first.iter = iterable
        return node

    @contextmanager
    def _inside(self, scope: _Scope) -> Iterator[None]:
        self._scopes.append(scope)
        yield
        self._scopes.pop()

    def _binder(self, name: str) -> _Scope | None:
        for scope in reversed(self._scopes):
            # Python hides a class's names from the functions within it.
            if scope.is_class and scope is not self._scopes[-1]:
                continue
            if name in scope.parameters:
                return scope
            if name in scope.globals:
                outermost = self._scopes[0]
                return outermost if name in outermost.parameters else None
        return None

    def _label(self, name: str) -> str:
        scope = self._binder(name)
        if scope is None:
            return self._surroundings.label([name]) or name
        if scope.is_class:
            return name
        if name not in scope.labels:
            scope.labels[name] = f"${self._count}"
            self._count += 1
        return scope.labels[name]

    def _parameters(self, callee: list[str]) -> list[str]:
        if not callee:
            return []
        scope = self._binder(callee[0])
        if scope is None:
            return self._surroundings.parameters(callee)
        if len(callee) == 1:
            return scope.parameters[callee[0]]
        if len(callee) == 2 and callee[0] == self._instance:
            return self._methods.get(callee[1], [])
        return []


def _scope_of(body: Iterable[ast.AST]) -> _Scope:
    bound: dict[str, list[str]] = {}
    scope = _Scope({})
    nonlocals = set()
    for node in _in_one_scope(body):
        if isinstance(node, ast.Global):
            scope.globals.update(node.names)
        elif isinstance(node, ast.Nonlocal):
            nonlocals.update(node.names)
        elif name := _name_bound_by(node):
            bound[name] = _parameters_of(node)
    elsewhere = scope.globals | nonlocals
    scope.parameters = {name: each for name, each in bound.items() if name not in elsewhere}
    return scope


def _in_one_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their descendants, short of those that bind names in a scope of their own."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _in_one_scope(node.ifs)
        elif not isinstance(node, Definition | ast.ClassDef):
            yield from _in_one_scope(ast.iter_child_nodes(node))


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return node.id
    if isinstance(node, _NamedDefinition | _Capture):
        return node.name
    if isinstance(node, ast.MatchMapping):
        return node.rest
    return _imported_as(node) if isinstance(node, ast.alias) else None


def _imported_as(node: ast.alias) -> str:
    return node.asname or node.name.partition(".")[0]


def _parameters_of(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ClassDef):
        return _scope_of(node.body).parameters.get("__init__", [])
    if isinstance(node, Definition):
        return [argument.arg for argument in _arguments(node)]
    return []


def _arguments(node: Definition) -> list[ast.arg]:
    given = node.args
    starred = [argument for argument in (given.vararg, given.kwarg) if argument]
    return [*given.posonlyargs, *given.args, *given.kwonlyargs, *starred]


def _path(node: ast.AST) -> list[str]:
    """The parts of `a.b.c`, or nothing for any other expression."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and (start := _path(node.value)):
        return [*start, node.attr]
    return []
