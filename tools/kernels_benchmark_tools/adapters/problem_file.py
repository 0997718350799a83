"""Runs a KernelBench file with some of its module-level sizes replaced."""

import ast
import copy
import difflib
import itertools
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import UsageError

# A workload's own keys, which are never sizes.
RESERVED = frozenset({"name", "dtype", "device", "seed"})
_OVERRIDES = "__size_overrides__"
_numbers = itertools.count()


class ProblemFile:
    """A problem, or with `defines="ModelNew"` a solution."""

    def __init__(self, path: Path, defines: str = "Model, get_inputs, get_init_inputs") -> None:
        self._path, self._tree, self._defines = path, _parse(path), defines

    def __syntax_tree__(self) -> ast.Module:
        """What a digest reads, so that a file counts by its code and not by its place."""
        tree = _without_prose(copy.deepcopy(self._tree))
        if self._defines != "ModelNew":
            # A problem's file may hold a solution too, which is no part of the problem.
            tree.body = [node for node in tree.body if getattr(node, "name", None) != "ModelNew"]
        # The entry points are found by name, so the digest must see which is which.
        tree.body += ast.parse(self._defines).body
        return tree

    def load(self, sizes: Mapping[str, Any]) -> ModuleType:
        """Each size is replaced as soon as it is assigned, so that those made from it follow."""
        body = []
        for statement in self._tree.body:
            body.append(statement)
            for name in sorted(_assigned(statement) & sizes.keys()):
                body += ast.parse(f"{name} = {_OVERRIDES}[{name!r}]").body
        module = ModuleType(f"_kernelbench_{next(_numbers)}")
        vars(module).update({"__file__": str(self._path), _OVERRIDES: sizes})
        # Dataclasses, Triton and torch.compile look a function's module up by name.
        sys.modules[module.__name__] = module
        exec(compile(ast.Module(body, []), self._path, "exec", dont_inherit=True), vars(module))
        return module

    def require(self, module: ModuleType, *names: str) -> None:
        if missing := [name for name in names if not callable(getattr(module, name, None))]:
            raise UsageError(
                f"{self._path.name} does not define {' or '.join(missing)}. A KernelBench problem "
                "has Model, get_inputs and get_init_inputs, and a solution has ModelNew."
            )

    def require_sizes(self, sizes: Mapping[str, Any]) -> None:
        known = self._names()
        for name in sizes:
            if name not in known:
                close = difflib.get_close_matches(str(name), known, n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise UsageError(
                    f"{self._path.name} sets no size named {name!r}.{hint} "
                    f"At module level it sets: {', '.join(known) or 'nothing'}."
                )

    def sizes_of(self, module: ModuleType) -> dict[str, Any]:
        values = {name: vars(module).get(name) for name in self._names()}
        return {name: value for name, value in values.items() if _is_size(value)}

    def _names(self) -> list[str]:
        names = (name for statement in self._tree.body for name in sorted(_assigned(statement)))
        return [name for name in dict.fromkeys(names) if name not in RESERVED]


def _parse(path: Path) -> ast.Module:
    try:
        # From bytes, Python itself deals with a byte-order mark or a coding line.
        return ast.parse(path.read_bytes(), path.name)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Paths start at the folder of the script that "
            "calls kernelbench_operation."
        ) from None
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path.name} is not valid Python in UTF-8: {error}.") from None


def _assigned(statement: ast.stmt) -> set[str]:
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, (ast.AnnAssign, ast.AugAssign)):
        targets = [statement.target]
    names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _is_size(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_size, value))
    return isinstance(value, (int, float))


def _without_prose(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
            node.body = [part for part in node.body if not _is_prose(part)]
    return tree


def _is_prose(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
