"""How deeply a parsed value is nested."""

from collections.abc import Iterator
from typing import Any

Container = dict[Any, Any] | list[Any]


def containers(value: object) -> Iterator[tuple[int, Container]]:
    """Each mapping and list in a value, after its depth. The outermost has depth 0.

    It is lazy, so a caller can stop in a value that holds itself.
    """
    waiting: list[tuple[int, Container]] = [(0, value)] if isinstance(value, dict | list) else []
    while waiting:
        depth, container = waiting.pop()
        yield depth, container
        children = container.values() if isinstance(container, dict) else container
        # Most values are in long lists of samples, which this passes over at once.
        if not set(map(type, children)) <= {float, int}:
            waiting += [(depth + 1, child) for child in children if isinstance(child, (dict, list))]


def too_deep(value: object, levels: int) -> bool:
    """Level by level, which is quick enough to ask of every record."""
    values = [value]
    for _ in range(levels + 1):
        inner: list[object] = []
        found = [each for each in values if isinstance(each, (dict, list))]
        if not found:
            return False
        for container in found:
            inner += container.values() if isinstance(container, dict) else container
        values = inner
    return True
