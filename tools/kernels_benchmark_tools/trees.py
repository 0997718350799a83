"""Arguments and results as nests of tuples, lists and dicts."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in the nest, with a path such as `[0]['lse']`."""
    if isinstance(tree, Mapping):
        for key, value in tree.items():
            yield from leaves(value, f"{path}[{key!r}]")
    elif isinstance(tree, (tuple, list)):
        for index, value in enumerate(tree):
            yield from leaves(value, f"{path}[{index}]")
    else:
        yield path, tree


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: map_leaves(change, value) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(change, value) for value in tree]
        kind: Any = type(tree)
        return kind._make(items) if hasattr(kind, "_make") else kind(items)
    return change(tree)
