"""Arguments and results as nests of tuples, lists and dicts.

Unlike in pytree, any mapping may stand for a dict and any tuple for a list. The check walks
nests for every call, which pytree also does ten times more slowly.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in the nest, with a path such as `[0]['lse']`."""
    if not isinstance(tree, (tuple, list, Mapping)):
        yield path, tree
        return
    for key, node in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
        yield from leaves(node, f"{path}[{key!r}]")


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: map_leaves(change, node) for key, node in tree.items()}
    if isinstance(tree, (tuple, list)):
        rebuild = getattr(tree, "_make", type(tree))
        return rebuild([map_leaves(change, node) for node in tree])
    return change(tree)


def structure_of(tree: Any) -> Any:
    """The nest without its values, so that it holds no memory."""
    if isinstance(tree, Mapping):
        return {key: structure_of(value) for key, value in tree.items()}
    if isinstance(tree, (tuple, list)):
        parts = [structure_of(part) for part in tree]
        is_named = hasattr(tree, "_fields") or hasattr(tree, "n_fields")
        if is_named:
            return getattr(tree, "_make", type(tree))(parts)
        return tuple(parts) if isinstance(tree, tuple) else parts
    return None
