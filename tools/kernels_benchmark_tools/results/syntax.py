"""Finds a function's syntax tree, and writes it in a form that every Python agrees on."""

import ast
import linecache
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_IGNORED_FIELDS = {"ctx", "kind", "type_comment"}


def definition_of(function: FunctionType) -> Definition | None:
    """Without annotations or docstrings. None if the source is not to be had."""
    code = function.__code__
    definitions = [node for node in _nodes_around(function) if isinstance(node, Definition)]
    found = [node for node in definitions if _start(node) == code.co_firstlineno]
    found = [node for node in found if getattr(node, "name", "<lambda>") == code.co_name]
    if len(found) > 1:
        matches = _spans if hasattr(code, "co_positions") else _compiles_to
        found = sorted((n for n in found if matches(n, code)), key=lambda n: -n.col_offset)
    return found[0] if found else None


def class_of(function: FunctionType) -> ast.ClassDef | None:
    """The class in whose body the function is written."""
    definition = definition_of(function)
    classes = (node for node in _nodes_around(function) if isinstance(node, ast.ClassDef))
    return next((node for node in classes if definition in node.body), None)


def mentions(node: ast.AST) -> set[str]:
    """Every variable and attribute that the code names."""
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, (ast.Name, ast.Attribute))
    }


def canonical(node: Any) -> Any:
    """Leaves out empty fields, since newer versions of Python add fields that are empty."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, list):
        return [canonical(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = [
        (name, canonical(value))
        for name, value in sorted(ast.iter_fields(node))
        if name not in _IGNORED_FIELDS and value is not None and value != []
    ]
    return [type(node).__name__, fields]


def _nodes_around(function: FunctionType) -> list[ast.AST]:
    """The functions and classes of the function's file."""
    lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
    return _definitions("".join(lines))


@lru_cache(maxsize=32)
def _definitions(source: str) -> list[ast.AST]:
    try:
        nodes = list(ast.walk(ast.parse(source.removeprefix("\ufeff"))))
    except (SyntaxError, ValueError):
        return []
    for node in nodes:
        strip(node)
    return [node for node in nodes if isinstance(node, Definition | ast.ClassDef)]


def strip(node: ast.AST) -> None:
    """Removes the node's annotations and docstring."""
    if isinstance(node, ast.arg):
        node.annotation = None
    elif isinstance(node, ast.AnnAssign):
        node.annotation = ast.Constant(None)
    elif isinstance(node, ast.JoinedStr):
        # Some versions leave empty strings between the fields of an f-string.
        node.values = [part for part in node.values if getattr(part, "value", None) != ""]
    elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        if ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:]
        if not isinstance(node, ast.ClassDef):
            node.returns = None


def _start(node: Definition) -> int:
    return min([node.lineno, *(item.lineno for item in getattr(node, "decorator_list", []))])


def _spans(node: Definition, code: Any) -> bool:
    """Tells apart lambdas that start on one line."""
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return all(
        start <= (line, column) and (last_line, last_column) <= end
        for line, last_line, column, last_column in code.co_positions()
        if last_column
    )


def _compiles_to(node: Definition, code: CodeType) -> bool:
    """The same for Python 3.10, whose code knows no columns."""
    source = f"lambda {', '.join(code.co_freevars)}: {ast.unparse(node)}"
    ours = compile(source, "<lambda>", "eval")
    for _ in range(2):
        ours = [const for const in ours.co_consts if isinstance(const, CodeType)][-1]
    return _essence(ours) == _essence(code)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = [_essence(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    # The qualified names of inner functions are among the constants.
    constants = [c for c in constants if not (isinstance(c, str) and ".<" in c)]
    return code.co_code, code.co_names, code.co_varnames, constants
