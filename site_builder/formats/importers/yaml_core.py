"""YAML 1.2's core schema, which KernelIndex uses.

PyYAML follows 1.1, where `no` is false, `1e-6` is text and a date is an object: each would change
a manifest's digest.
"""

import re
from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

import yaml

from site_builder.errors import SourceError

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?((\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF|nan|NaN|NAN))",
}
_KEPT = (None, *(_TAG + name for name in ("null", "bool", "float", "str", "seq", "map")))


def _integer(_: object, node: yaml.ScalarNode) -> int:
    """A leading zero does not mean octal."""
    return int(node.value, 0 if node.value[1:2].isalpha() else 10)


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(_TAG + name, re.compile(rf"(?:{form})\Z")) for name, form in _SCALARS.items()]
    }
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        **{tag: yaml.SafeLoader.yaml_constructors[tag] for tag in _KEPT},
        _TAG + "int": _integer,
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def yaml_values(text: str, shown: str) -> Iterator[tuple[int, Any]]:
    """Each document of the text, with the line on which it starts."""
    remedy = "Correct it, and import the file again."
    try:
        loader = _Loader(text.rstrip("\x1a"))
        while loader.check_node():
            node: Any = loader.get_node()
            value = loader.construct_document(node)
            if value is not None:
                yield node.start_mark.line + 1, value
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise SourceError(shown, f"Bad YAML: {error.problem}.", remedy, line) from None
    # PyYAML lets these out when a value does not fit its explicit tag, as in `!!bool x`.
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SourceError(shown, f"Bad YAML: {str(error).splitlines()[0]}.", remedy) from None
