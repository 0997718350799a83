"""The project files that a cell reads, found by what its sources mention."""

import ast
import glob
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import msgspec

from site_builder.errors import SourceError, suggest
from site_builder.model.job import HARNESS_MODULE, File
from site_builder.model.page import Cell
from site_builder.plan.project_files import ProjectFiles
from site_builder.support.secrets import is_env_file

_LONGEST_PATH = 255
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]+)")
_QUOTED = re.compile(r"""["']([^"'\n]{1,255})["']""")
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]')
NATIVE = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hip", ".inl", ".mm"}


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


def joined(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))


class InputFinder:
    """Follows a cell's imports, string literals and C includes, then adds what it declares."""

    def __init__(self, project_files: ProjectFiles, cell: Cell, mentions: Mentions) -> None:
        self._files, self._cell = project_files, cell
        self._root = project_files.project.root
        self._script = self._root / cell.script
        self._folder = self._script.parent
        self._import_roots = [self._folder]
        self._outputs = {joined(self._folder, name) for name in cell.header.settings.outputs}
        declared = self._declared("inputs")
        self.declared = set(declared)
        self.private = set(self._declared("private"))
        self.withheld = {path for path in declared if not declared[path]}
        """Those that are private although the cell does not say so."""
        self._found = self.declared | self.private
        self._pending = sorted(self._found)
        self.imports_harness = False
        self._follow(self._folder, mentions)
        while self._pending:
            self._scan(self._pending.pop())
        self.withheld -= self.private
        self.private |= self.withheld

    def files(self) -> dict[str, File]:
        relative = self._files.project.relative
        return {
            relative(path): self.describe(path) for path in sorted(self._found - {self._script})
        }

    def describe(self, path: Path) -> File:
        file = self._files.describe(path)
        hidden = path in self.private or is_env_file(path.name)
        return msgspec.structs.replace(file, private=True) if hidden else file

    def _add(self, path: Path) -> None:
        if path not in self._found:
            self._found.add(path)
            self._pending.append(path)

    def _scan(self, path: Path) -> None:
        if path.suffix == ".py":
            question = ["mentions", self._files.describe(path).digest]
            mentions = self._files.index.recall(
                question, Mentions, lambda: python_mentions(self._files.text(path))
            )
            self._follow(path.parent, mentions)
        elif path.suffix in NATIVE:
            for name in _INCLUDE.findall(self._files.text(path)):
                for header in {joined(path.parent, name), joined(self._folder, name)}:
                    if os.path.isfile(header) and self._is_publishable(header):  # noqa: PTH113
                        self._add(header)

    def _follow(self, folder: Path, mentions: Mentions) -> None:
        if mentions.moves_path:
            above = [parent for parent in folder.parents if parent.is_relative_to(self._root)]
            self._import_roots = list(dict.fromkeys([*self._import_roots, folder, *above]))
        for module in mentions.modules:
            paths = list(self._module_files(folder, module))
            self.imports_harness |= not paths and module.partition(".")[0] == HARNESS_MODULE
            for path in paths:
                self._add(path)
                if self._files.gitignore.ignores(path) or self._links_to_private(path):
                    self.withheld.add(path)
        for literal in mentions.literals:
            for base in {self._folder, folder}:
                for path in self._named_files(base, literal):
                    self._add(path)

    def _links_to_private(self, path: Path) -> bool:
        is_link = Path(os.path.realpath(path)) != path
        return is_link and path not in self.declared and not self._is_publishable(path)

    def _module_files(self, importer: Path, module: str) -> Iterator[Path]:
        level = len(module) - len(module.lstrip("."))
        roots = [joined(importer, "../" * (level - 1))] if level else self._import_roots
        for folder in roots:
            for part in module[level:].split("."):
                if not folder.is_relative_to(self._root) or self._files.belongs_to_builder(folder):
                    break
                names = self._files.names(folder)
                yield from (folder / name for name in names if _is_module_file(name, part))
                if part not in names:
                    break
                folder = folder / part
                if "__init__.py" in self._files.names(folder):
                    yield folder / "__init__.py"

    def _named_files(self, base: Path, literal: str) -> Iterator[Path]:
        first = literal.split("/")[0]
        if _is_file_pattern(literal):
            paths = [] if literal.startswith("/") else _matches(base, literal)
        elif first in (".", "..") or first in self._files.names(base):
            paths = [joined(base, literal)]
        else:
            return
        for path in paths:
            is_above = self._folder.is_relative_to(path) or base.is_relative_to(path)
            if is_above or not os.path.exists(path) or not self._is_publishable(path):  # noqa: PTH110
                continue
            if path.is_dir():
                yield from self._files.walk(path, self._is_publishable)
            elif path.is_file():
                yield path

    def _is_publishable(self, path: Path) -> bool:
        """Inputs get published, so a mere mention brings in nothing that looks private."""
        if path == self._files.project.cells or any(map(path.is_relative_to, self._outputs)):
            return False
        return not self._is_hidden(path)

    def _is_hidden(self, path: Path) -> bool:
        return any(
            not spelling.is_relative_to(self._root)
            or self._files.belongs_to_builder(spelling)
            or any(part.startswith(".") for part in spelling.relative_to(self._root).parts)
            or self._files.gitignore.ignores(spelling)
            for spelling in {path, Path(os.path.realpath(path))}
        )

    def _declared(self, key: str) -> dict[Path, bool]:
        """Each file, with whether it is meant to be public. A folder may hold one that is not."""
        found: dict[Path, bool] = {}
        for pattern in getattr(self._cell.header.settings, key):
            if not joined(self._folder, pattern).is_relative_to(self._root):
                message = f"`{pattern}` in `{key}` is outside the project."
                raise cell_error(self._cell, message, "Move it in.")
            files = set(self._expand(pattern))
            if not files:
                names = self._files.names(self._folder)
                remedy = suggest(pattern, names, "Write it from the script's folder.")
                raise cell_error(self._cell, f"`{pattern}` in `{key}` matches no file.", remedy)
            named = joined(self._folder, re.sub(r"[^/]*[*?[].*", "", pattern))
            is_meant = self._is_hidden(named) or joined(self._folder, pattern) in files
            for path in files - self._outputs:
                found[path] = found.get(path) or is_meant or not self._is_hidden(path)
        return found

    def _expand(self, pattern: str) -> Iterator[Path]:
        exact = joined(self._folder, pattern.removesuffix("/**"))
        paths = [exact] if os.path.exists(exact) else _matches(self._folder, pattern)  # noqa: PTH110
        for path in paths:
            if self._files.belongs_to_builder(path) or "__pycache__" in path.parts:
                continue
            if path.is_dir():
                yield from self._files.walk(path)
            elif path.is_file():
                yield path


def _is_module_file(name: str, module: str) -> bool:
    """Its source, or an extension such as `module.cpython-312-x86_64-linux-gnu.so`."""
    return name == f"{module}.py" or (name.endswith(".so") and name.split(".")[0] == module)


def _is_file_pattern(literal: str) -> bool:
    """Such as `kernels/*.cu`: a star alone is too common in strings to mean files."""
    return "*" in literal and "**" not in literal and Path(literal).suffix[1:].isalnum()


def cell_error(cell: Cell, message: str, remedy: str) -> SourceError:
    """At the line of the cell that holds the first thing which the message quotes."""
    line = cell.fence_line or cell.first_line
    if (offset := cell.code.find(message.split("`")[1])) >= 0:
        line = cell.first_line + cell.code.count("\n", 0, offset)
    return SourceError(cell.script, message, remedy, line)


def _matches(folder: Path, pattern: str) -> list[Path]:
    # Unlike Path.glob, this leaves dotfiles out unless the pattern spells the dot.
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return [joined(folder, name) for name in sorted(names)]
