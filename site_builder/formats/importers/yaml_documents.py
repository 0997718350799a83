"""YAML by the core schema of version 1.2, which KernelIndex uses.

ruamel.yaml adds dates, merge keys and numbers such as `2024_01` to that schema. They must stay
text, or a manifest's digest would change.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, ReusedAnchorWarning, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from site_builder.errors import SourceError
from site_builder.support.yaml_parser import yaml_parser

_TAG = "tag:yaml.org,2002:"
_CORE_TAGS = [_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map")]
_NOT_A_CORE_NUMBER = re.compile(r"_|^[-+]?0b|^[-+]0[ox]")
# ruamel.yaml takes `.5e3` for text.
_BARE_FRACTION = re.compile(r"[-+]?\.[0-9]+[eE][0-9]+")


class _CoreResolver(VersionedResolver):
    @property
    def processing_version(self) -> tuple[int, int]:
        """Whatever a `%YAML` line says."""
        return 1, 2

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        if kind is not ScalarNode or not implicit[0]:
            return tag
        if str(tag) not in _CORE_TAGS or _NOT_A_CORE_NUMBER.search(value):
            return self.DEFAULT_SCALAR_TAG
        return Tag(suffix=_TAG + "float") if _BARE_FRACTION.fullmatch(value) else tag


class _JsonConstructor(SafeConstructor):
    yaml_constructors: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        tag: SafeConstructor.yaml_constructors[tag] for tag in (None, *_CORE_TAGS)
    }

    def construct_mapping(self, node: MappingNode, deep: bool = False) -> dict[str, Any]:
        """The library's message for a repeated key prints its values, which may be vast."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, ScalarNode):
                raise MarkedYAMLError(problem="found unhashable key", problem_mark=key.start_mark)
            if key.value in seen:
                problem = f"the key {key.value!r} appears twice"
                raise MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def yaml_documents(text: str, shown: str) -> Iterator[tuple[int, Any]]:
    """Each document of the text, after the line on which it starts."""
    yaml = yaml_parser()
    yaml.Resolver, yaml.Constructor = _CoreResolver, _JsonConstructor
    yaml.allow_duplicate_keys = True
    remedy = "Correct it, and import the file again."
    try:
        with warnings.catch_warnings(action="ignore", category=ReusedAnchorWarning):
            nodes = list(yaml.compose_all(text.rstrip("\x1a")))
        for node in nodes:
            value = yaml.constructor.construct_document(node)
            if value is not None:
                yield node.start_mark.line + 1, value
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise SourceError(shown, f"Bad YAML: {error.problem}.", remedy, line) from None
    # The library lets these out for such text as `%YAML 1.9` and `!!bool x`.
    except (YAMLError, ValueError, LookupError, TypeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise SourceError(shown, f"Bad YAML: {cause}.", remedy) from None
