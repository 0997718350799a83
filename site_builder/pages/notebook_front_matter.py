"""A notebook's YAML front matter."""

import difflib
import re
import warnings
from typing import TYPE_CHECKING, Any

from site_builder.errors import Diagnostic, SourceError, suggest
from site_builder.model.page import CellSettings
from site_builder.pages.header import check_settings

if TYPE_CHECKING:
    from ruamel.yaml.nodes import Node

_BLOCK = re.compile(r"\A\s*?^---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL | re.M)
_TEXTS = ("title", "on_github", "on_huggingface", "theme", "syntax_theme", "custom_css")
_LISTS = ("author", "platforms", "platform")
_SWITCHES = ("collapse_code", "show_line_numbers")
_KEYS = (*_TEXTS, *_LISTS, *_SWITCHES)
_THEMES = ("auto", "light", "dark")
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_UNCLOSED = re.compile(rf"\s*^---[ \t]*\n\s*(?:{'|'.join(_KEYS)}):", re.M)
_STARTS_WITH_KEY = re.compile(r"""(?:\s*#.*\n)*\s*[{"']*[\w-]+["']?\s*[:=]""")


def switch(key: str, value: str, shown: str, line: int) -> bool:
    if value.lower() not in _TRUE + _FALSE:
        raise SourceError(shown, f"`{key}` is `{value}`.", "Write `true` or `false`.", line)
    return value.lower() in _TRUE


def is_near(key: str, known: tuple[str, ...]) -> bool:
    return bool(difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.75))


def unknown(kind: str, key: str, known: tuple[str, ...], shown: str, line: int) -> Diagnostic:
    """A warning, since it may be meant for another tool, as uvnote allows."""
    if is_near(key, known):
        remedy = suggest(key.lower(), known)
        return Diagnostic(shown, f"Unknown {kind} `{key}`.", remedy, line, error=False)
    remedy = f"The known ones are {', '.join(known)}."
    return Diagnostic(shown, f"The {kind} `{key}` is ignored.", remedy, line, error=False)


def read_front_matter(text: str, shown: str) -> tuple[int, dict[str, Any], list[Diagnostic]]:
    """How many lines of the page it takes, its values, and its faults."""
    block = _BLOCK.match(text)
    if not block and _UNCLOSED.match(text):
        remedy = "End it with a line of `---`."
        return 0, {}, [Diagnostic(shown, "The front matter is never closed.", remedy, 1)]
    # Prose may stand between two rules.
    if not block or (block[1].strip() and not _STARTS_WITH_KEY.match(block[1])):
        return 0, {}, []
    lines = block[0].removesuffix("\n").count("\n") + 1
    first_line = text.count("\n", 0, block.start(1)) + 1
    try:
        entries = _entries(block[1], shown, first_line)
    except SourceError as error:
        return lines, {}, [error.problem]
    values: dict[str, Any] = {}
    problems = []
    for name, node in entries:
        key, line = str(name.value), first_line + name.start_mark.line
        if key not in _KEYS:
            problems.append(unknown("front matter key", key, _KEYS, shown, line))
        elif key in values:
            problems.append(Diagnostic(shown, f"`{key}` is set twice.", "Remove one.", line))
        elif not str(node.tag).endswith(":null"):
            try:
                values[key] = _value(key, node, shown, line)
            except SourceError as error:
                problems.append(error.problem)
    return lines, values, problems


def _entries(source: str, shown: str, first_line: int) -> "list[tuple[Node, Node]]":
    """Nodes keep their lines and their text, so the title `1.10` does not become a number."""
    from ruamel.yaml.error import MarkedYAMLError, ReusedAnchorWarning, YAMLError
    from ruamel.yaml.nodes import MappingNode

    from site_builder.support.yaml_parser import yaml_parser

    remedy = "Write `key: value`, indent with spaces, and quote a value that holds a colon."
    try:
        with warnings.catch_warnings(action="ignore", category=ReusedAnchorWarning):
            root = yaml_parser().compose(source)
    except MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        line = first_line + (mark.line if mark else 0)
        raise SourceError(shown, f"Bad YAML: {error.problem}.", remedy, line) from None
    except (YAMLError, RecursionError):
        message = "Bad YAML: it holds a control character, or is nested too deeply."
        raise SourceError(shown, message, remedy, first_line) from None
    if root is None:
        return []
    if not isinstance(root, MappingNode) or any(key.id != "scalar" for key, _ in root.value):
        raise SourceError(shown, "The front matter is not a list of keys.", remedy, first_line)
    return list(root.value)


def _value(key: str, node: "Node", shown: str, line: int) -> object:
    from pygments.styles import STYLE_MAP

    listed = key in _LISTS and str(node.tag).endswith(":seq") and isinstance(node.value, list)
    items = [item.value for item in node.value] if listed else [node.value]
    if not all(isinstance(item, str) for item in items):
        wanted = "a name, or a list of names" if key in _LISTS else "one value, in quotes"
        raise SourceError(shown, f"Bad value for `{key}`.", f"Write {wanted}.", line)
    if key == "author":
        return tuple(filter(None, items))
    if key in _LISTS:
        names = tuple(name for item in items for name in item.replace(",", " ").split())
        return check_settings(CellSettings(platforms=names), shown, line).platforms
    if key in _SWITCHES:
        return switch(key, node.value, shown, line)
    if key in ("theme", "syntax_theme"):
        name, known = node.value.lower(), _THEMES if key == "theme" else STYLE_MAP
        if name not in known:
            raise SourceError(shown, f"Unknown `{key}` `{name}`.", suggest(name, known), line)
        return name
    return node.value.strip()
