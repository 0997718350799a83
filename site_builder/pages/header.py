"""The PEP 723 header of a cell."""

import re
from typing import Any

import msgspec

from site_builder.errors import SourceError, suggest
from site_builder.model.page import DEVICES, PLATFORMS, CellSettings, Header
from site_builder.settings import tool_table
from site_builder.support.toml_tables import line_of, parse_toml, read_table

_OPEN, _CLOSE = "# /// script", "# ///"
_NEARLY_OPEN = re.compile(r"\s*#+\s*/{2,4}\s*s[cript]{4,6}s?\s*", re.IGNORECASE)
_INSIDE = re.compile(r"# |#\s*$")
_KEYS = ("requires-python", "dependencies", "tool")
_PLATFORM_NAMES = {"macos": "darwin", "mac": "darwin", "osx": "darwin", "win32": "windows"}


def is_code(line: str) -> bool:
    """Neither blank nor a comment."""
    return line.lstrip()[:1] not in ("", "#")


def find_header(lines: list[str], shown: str, first_line: int = 1) -> range | None:
    """The indexes of the header's lines, markers included."""
    found = None
    in_preamble = True
    for number, line in enumerate(lines):
        if found and number in found:
            continue
        if line.rstrip() == _OPEN:
            if found:
                remedy = "Merge the two into one."
                raise SourceError(shown, "This is a second header.", remedy, first_line + number)
            found = range(number, _find_close(lines, number, shown, first_line) + 1)
        elif not found and (in_preamble or line.startswith("#")) and _NEARLY_OPEN.fullmatch(line):
            message = f"`{line.rstrip()}` is nearly a header, and uv would ignore it."
            raise SourceError(shown, message, f"Write `{_OPEN}`.", first_line + number)
        in_preamble = in_preamble and not is_code(line)
    return found


def _find_close(lines: list[str], start: int, shown: str, first_line: int) -> int:
    """PEP 723 closes at the last marker of the comment block, since a TOML string may hold one."""
    close, number = None, start + 1
    while number < len(lines) and _INSIDE.match(lines[number]):
        if lines[number].rstrip() == _OPEN and close:
            break
        if lines[number].rstrip() == _CLOSE:
            close = number
        number += 1
    if close:
        return close
    if number < len(lines) and lines[number].lstrip().startswith("#"):
        message = "The header is never closed, because this line does not start with `# `."
        remedy = f"Start each line with `#` and a space, and end with `{_CLOSE}`."
        raise SourceError(shown, message, remedy, first_line + number)
    remedy = f"End it with `{_CLOSE}`, and start each line inside it with `#`, blank ones too."
    raise SourceError(shown, "The header is never closed.", remedy, first_line + start)


def read_header(code: str, shown: str, first_line: int = 1) -> Header | None:
    lines = code.split("\n")
    span = find_header(lines, shown, first_line)
    if span is None:
        return None
    text = "".join(f"{lines[number][2:]}\n" for number in span[1:-1])
    start = first_line + span.start + 1
    document = parse_toml(text, shown, start)

    def fault(word: str, message: str, remedy: str) -> SourceError:
        return SourceError(shown, message, remedy, line_of(word, text, start))

    for key in document:
        if key not in _KEYS:
            ours = key in CellSettings.__struct_fields__
            remedy = "Put it under `[tool.site-builder]`." if ours else suggest(key, _KEYS)
            raise fault(key, f"Unknown key `{key}`.", remedy)
    settings = read_table(
        tool_table(document, text, shown, start), CellSettings, text, shown, start
    )
    python, listed = str(document.get("requires-python", "")), document.get("dependencies", [])
    if python and not _is_range(python):
        message = f"`requires-python` is `{python}`, which is not a version range."
        raise fault("requires-python", message, 'Write it like ">=3.10".')
    example = 'Write it like ["numpy", "torch==2.13.0"].'
    if not isinstance(listed, list) or not all(isinstance(item, str) for item in listed):
        raise fault("dependencies", "`dependencies` is not a list of strings.", example)
    for item in listed:
        if not is_requirement(item):
            raise fault(item, f"`{item}` is not a requirement.", example)
    uv = document.get("tool", {}).get("uv", {})
    return Header(
        requires_python=python,
        dependencies=tuple(item.strip() for item in listed),
        uv=check_uv_table(uv, shown, line_of("tool.uv", text, start)),
        settings=check_settings(settings, shown, start, text),
    )


def _is_range(text: str) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        return False
    return True


def is_requirement(text: str) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        Requirement(text.strip())
    except (InvalidRequirement, RecursionError):
        return False
    return True


class _UvShape(msgspec.Struct, rename="kebab"):
    """The part of uv's settings that the builder reads. uv checks the rest."""

    sources: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}
    index: list[dict[str, Any]] = []
    index_url: str = ""
    extra_index_url: list[str] = []
    find_links: list[str] = []
    override_dependencies: list[str] = []


def check_uv_table(table: object, shown: str, line: int | None) -> dict[str, Any]:
    try:
        msgspec.convert(table, _UvShape)
    except msgspec.ValidationError as error:
        message = f"Bad uv settings: {str(error).replace('$', 'tool.uv')}."
        raise SourceError(shown, message, "See uv's settings reference.", line) from None
    plain: dict[str, Any] = msgspec.to_builtins(table)
    return plain


def check_settings(settings: CellSettings, shown: str, line: int, text: str = "") -> CellSettings:
    """Spell devices and platforms one way. A typo in one would skip the cell for ever."""
    devices = tuple(name.strip().lower() for name in settings.devices)
    lowered = (name.strip().lower() for name in settings.platforms)
    platforms = tuple(_PLATFORM_NAMES.get(name, name) for name in lowered)
    for kind, names, known in (("device", devices, DEVICES), ("platform", platforms, PLATFORMS)):
        for name in names:
            if name not in known:
                place = line_of(f"{kind}s", text, line)
                raise SourceError(shown, f"Unknown {kind} `{name}`.", suggest(name, known), place)
    for key in ("inputs", "private", "outputs"):
        for name in getattr(settings, key):
            if not name or name.startswith(("/", "~")) or "\0" in name:
                message = f"`{name}` in `{key}` is not a relative path."
                remedy = "Write it from the script's folder."
                raise SourceError(shown, message, remedy, line_of(key, text, line))
    return msgspec.structs.replace(settings, devices=devices, platforms=platforms)
