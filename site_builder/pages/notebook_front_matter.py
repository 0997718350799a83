"""A notebook's YAML front matter."""

import difflib
import re
import warnings
from typing import TYPE_CHECKING, Any

import msgspec

from site_builder.errors import Diagnostic, SourceError, suggest
from site_builder.model.page import CellSettings, Look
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


class FrontMatter(msgspec.Struct, frozen=True, kw_only=True):
    lines: int = 0
    """How many lines of the page it takes."""
    title: str = ""
    authors: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    collapse_code: bool = False
    look: Look = Look()
    problems: tuple[Diagnostic, ...] = ()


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


def read_front_matter(text: str, shown: str) -> FrontMatter:
    block = _BLOCK.match(text)
    if not block:
        if _UNCLOSED.match(text):
            remedy = "End it with a line of `---`."
            return FrontMatter(
                problems=(Diagnostic(shown, "The front matter is never closed.", remedy, 1),)
            )
        return FrontMatter()
    if block[1].strip() and not _STARTS_WITH_KEY.match(block[1]):
        return FrontMatter()  # Prose between two rules.
    lines = block[0].removesuffix("\n").count("\n") + 1
    values, problems = _values(block[1], shown, text.count("\n", 0, block.start(1)) + 1)
    look = {key: value for key, value in values.items() if key in Look.__struct_fields__}
    look["author"] = ", ".join(values.get("author", ()))
    return FrontMatter(
        lines=lines,
        title=" ".join(values.get("title", "").split()),
        authors=values.get("author", ()),
        platforms=values.get("platforms", values.get("platform", ())),
        collapse_code=values.get("collapse_code", False),
        look=Look(**look),
        problems=tuple(problems),
    )


def _values(source: str, shown: str, first_line: int) -> tuple[dict[str, Any], list[Diagnostic]]:
    values: dict[str, Any] = {}
    problems = []
    try:
        entries = _entries(source, shown, first_line)
    except SourceError as error:
        return {}, [error.problem]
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
    return values, problems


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
        return _theme(key, node.value.lower(), shown, line)
    return node.value.strip()


def _theme(key: str, name: str, shown: str, line: int) -> str:
    from pygments.styles import STYLE_MAP

    known = _THEMES if key == "theme" else STYLE_MAP
    if name not in known:
        raise SourceError(shown, f"Unknown `{key}` `{name}`.", suggest(name, known), line)
    return name
