"""The attributes on a Python fence."""

import re
import shlex

import msgspec
from msgspec.structs import replace

from site_builder.errors import Diagnostic, SourceError
from site_builder.model.page import Seconds
from site_builder.pages.header import is_requirement
from site_builder.pages.notebook_front_matter import is_near, switch, unknown

_SWITCHES = ("collapse-code", "collapse-output", "collapsed", "run")
_NAMES = ("id", "deps", "outputs", "needs", "depends", "timeout", "script", *_SWITCHES)
_ID = re.compile(r"\w[\w.+-]{0,59}")
# Not the commas of `numpy>=1,<3`, nor those of `ray[data,train]`.
_BETWEEN_REQUIREMENTS = re.compile(r",(?!\s*[<>=!~])(?![^\[]*\])")


class FenceAttributes(msgspec.Struct, kw_only=True):
    given: bool = False
    """One of them is ours. `title=` and `linenums=` are for other tools, and make no cell."""
    id: str = ""
    script: str = ""
    deps: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    timeout: float | None = None
    switches: dict[str, bool] = {}
    problems: list[Diagnostic] = []


def read_attributes(text: str, shown: str, line: int) -> FenceAttributes:
    """`text` is what follows the fence's language."""
    if "=" not in text and not set(text.split()) & set(_SWITCHES):
        return FenceAttributes()
    attributes = FenceAttributes()
    seen = set()
    try:
        words = _split(text)
    except ValueError:
        words, attributes.given = [], True
        attributes.problems.append(Diagnostic(shown, "A quote is never closed.", "Close it.", line))
    for word in words:
        name, equals, value = word.partition("=")
        attributes.given |= is_near(name, _NAMES)
        try:
            if name in seen:
                raise SourceError(shown, f"`{name}` is given twice.", "Remove one.", line)
            if not name or (not equals and name not in _SWITCHES):
                remedy = 'Write `name=value`, and quote a value that holds spaces: `deps="a, b"`.'
                raise SourceError(shown, f"`{word}` is not an attribute.", remedy, line)
            seen.add(name)
            _set(attributes, name, value if equals else "true", shown, line)
        except SourceError as error:
            attributes.problems.append(error.problem)
    return attributes


def _split(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""
    lexer.whitespace += "\N{NO-BREAK SPACE}"
    return list(lexer)


def _set(attributes: FenceAttributes, name: str, value: str, shown: str, line: int) -> None:
    if name in _SWITCHES:
        attributes.switches[name] = switch(name, value, shown, line)
    elif name == "id":
        if not is_id(value):
            remedy = "Use up to 60 letters, digits, `_`, `-`, `+` and `.`, starting with a letter."
            raise SourceError(shown, f"The id `{value}` cannot name a folder.", remedy, line)
        attributes.id = value
    elif name == "script":
        attributes.script = value
    elif name == "deps":
        listed = _items(_BETWEEN_REQUIREMENTS.split(value))
        if bad := next((item for item in listed if not is_requirement(item)), None):
            remedy = "Write it as pip would take it, such as `numpy>=2`."
            raise SourceError(shown, f"`{bad}` in `deps` is no requirement.", remedy, line)
        attributes.deps = listed
    elif name == "outputs":
        attributes.outputs = _items(value.split(","))
    elif name in ("needs", "depends"):
        attributes.needs += _items(value.split(","))
    elif name == "timeout":
        attributes.timeout = _seconds(value, shown, line)
    else:
        # A misspelt attribute would change how the cell runs.
        problem = unknown("attribute", name, _NAMES, shown, line)
        attributes.problems.append(replace(problem, error=is_near(name, _NAMES)))


def _items(parts: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, parts)))


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def _seconds(value: str, shown: str, line: int) -> float:
    try:
        return float(msgspec.convert(float(value), Seconds))
    except ValueError:
        remedy = "Give a positive number of seconds, such as `timeout=600`."
        raise SourceError(shown, f"`timeout` is `{value}`.", remedy, line) from None
