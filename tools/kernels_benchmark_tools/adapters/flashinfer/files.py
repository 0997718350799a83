"""FlashInfer-Bench's JSON, read so that a fault is named with its file and its place."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import UsageError

_KINDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


@dataclass(frozen=True)
class JsonValue:
    """A value, and where it stands."""

    value: Any
    file: str
    place: str = ""

    def __getitem__(self, key: str) -> "JsonValue":
        child = JsonValue(self.of(dict).get(key), self.file, f"{self.place}.{key}".lstrip("."))
        if key not in self.value:
            raise child.error("is missing")
        return child

    def get(self, key: str, kind: type, default: Any) -> Any:
        return default if self.of(dict).get(key) is None else self[key].of(kind)

    def of(self, *kinds: type) -> Any:
        if type(self.value) not in kinds:
            wanted = " or ".join(_KINDS[kind] for kind in kinds)
            raise self.error(f"must be {wanted}, not {json.dumps(self.value):.40}")
        return self.value

    def one_of(self, *choices: str) -> str:
        choice: str = self.of(str).lower()
        if choice not in choices:
            raise self.error(f"must be one of {', '.join(choices)}, not {self.value!r}")
        return choice

    def fields(self) -> dict[str, "JsonValue"]:
        return {key: self[key] for key in self.of(dict)}

    def items(self) -> list["JsonValue"]:
        return [JsonValue(v, self.file, f"{self.place}[{n}]") for n, v in enumerate(self.of(list))]

    def error(self, cause: str, remedy: str = "Correct the file.") -> UsageError:
        subject = f"`{self.place}`" if self.place else "its content"
        return UsageError(f"{self.file}: {subject} {cause}. {remedy}")


def read_json(path: Path) -> JsonValue:
    return JsonValue(_parse(_text(path), path, 1), path.name)


def read_json_lines(path: Path) -> list[JsonValue]:
    lines = enumerate(re.split(r"\r\n?|\n", _text(path)), 1)
    return [
        JsonValue(_parse(line, path, n), f"{path.name}:{n}") for n, line in lines if line.strip()
    ]


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        remedy = "Write its path from the script's folder."
        raise UsageError(f"{path} cannot be read: {error.strerror}. {remedy}") from None
    except UnicodeError:
        raise UsageError(f"{path.name} is not valid UTF-8. Save it as UTF-8.") from None


def _parse(text: str, path: Path, first_line: int) -> Any:
    if text.startswith("version https://git-lfs"):
        raise UsageError(f"{path.name} is a Git LFS pointer. Run `git lfs pull`.")
    try:
        # Files that were joined keep a byte-order mark at the start of each.
        return json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path.name}:{first_line + error.lineno - 1}: it is cut short, or is not JSON "
            f"({error.msg}). Correct the file."
        ) from None
