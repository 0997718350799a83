"""What a source file mentions: the modules that it imports, and strings that may be paths."""

import ast
import re
import warnings
from collections.abc import Iterator

import msgspec

_LONGEST_PATH = 255
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]+)")
_QUOTED = re.compile(r"""["']([^"'\n]{1,255})["']""")


class Mentions(msgspec.Struct, frozen=True):
    modules: tuple[str, ...] = ()
    """Dotted names; those of a relative import start with its dots."""
    literals: tuple[str, ...] = ()
    moves_path: bool = False
    """It touches `sys.path`, so its imports may come from a folder above."""


def python_mentions(code: str) -> Mentions:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # It may be written for a newer Python than ours. If it is broken, running it will say so.
        modules = []
        for origin, listed in _IMPORT.findall(code):
            names = [item.split()[0] for item in listed.split(",") if item.strip()]
            modules += _imported(origin, names)
        literals = _QUOTED.findall(code)
    else:
        modules = [module for node in nodes for module in _modules(node)]
        literals = [_text(node) for node in nodes]
    paths = set(filter(_may_be_path, literals))
    return Mentions(tuple(sorted(set(modules))), tuple(sorted(paths)), "sys.path" in code)


def _may_be_path(text: str) -> bool:
    return len(text) <= _LONGEST_PATH and text.isprintable() and bool(text.strip())


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _imported(origin: str, names: list[str]) -> list[str]:
    """`from a import b` may name the module `a.b`."""
    joint = "." if origin.strip(".") else ""
    return [f"{origin}{joint}{name}" for name in names]


def _modules(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = "." * node.level + (node.module or "")
        yield from _imported(origin, [alias.name for alias in node.names])
    elif isinstance(node, ast.Call) and node.args:
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        name = _text(node.args[0])
        if called in ("import_module", "__import__") and re.fullmatch(r"[\w.]+", name):
            yield name
