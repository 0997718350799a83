"""Arguments and results as nests of tuples, lists and dicts.

Pytree knows a container by its exact type, and names a named tuple's parts by field. Here any
mapping may stand for a dict and any tuple for a list, so those are made plain on the way.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.utils._pytree import keystr, tree_leaves_with_path, tree_map


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each value in the nest, with a path such as `[0]['lse']`."""
    for keys, node in tree_leaves_with_path(tree, is_leaf=_is_not_plain):
        name = path + keystr(keys)
        if isinstance(node, Mapping):
            yield from leaves(dict(node), name)
        elif isinstance(node, (tuple, list)):
            yield from leaves(list(node), name)
        else:
            yield name, node


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    def visit(node: Any) -> Any:
        if isinstance(node, Mapping):
            return map_leaves(change, dict(node))
        if isinstance(node, (tuple, list)):
            rebuild = getattr(node, "_make", type(node))
            return rebuild(map_leaves(change, list(node)))
        return change(node)

    return tree_map(visit, tree, is_leaf=_is_not_plain)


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


def _is_not_plain(node: Any) -> bool:
    return type(node) not in (dict, list, tuple)
