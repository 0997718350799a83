"""Workloads from axes."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from .errors import UsageError

MOST_WORKLOADS = 1000
_EXAMPLE = "as in sweep(rows=[256, 1024, 4096], cols=4096)"


def sweep(*, name: str | None = None, **axes: Any) -> list[dict[str, Any]]:
    """A workload for each combination of the axes' values. The last axis varies fastest.

    Args:
        name: A template for each workload's name, such as "T{tokens}". By default the name has
            every axis and its value, as in "rows256_cols4096".
        axes: A list, tuple or range gives an axis its values. Anything else is its one value, so
            a shape that does not vary is written `shape=[(2, 3)]`.

    Raises:
        ValueError: An argument is unusable.
    """
    if not axes:
        raise UsageError(f"sweep() has no axis. Name at least one, {_EXAMPLE}.")
    values = {axis: _values(axis, given) for axis, given in axes.items()}
    workloads: dict[str, dict[str, Any]] = {}
    for combination in product(*values.values()):
        point = dict(zip(values, combination, strict=True))
        own = _usual_name(point) if name is None else _filled(name, point)
        if own in workloads:
            raise UsageError(
                f"sweep() gives two workloads the name {own!r}. "
                "List each value once, and put every axis that varies in name=."
            )
        if len(workloads) == MOST_WORKLOADS:
            raise UsageError(
                f"sweep() gives over {MOST_WORKLOADS:,} workloads. List fewer values, "
                "or add two sweeps that each vary one axis."
            )
        workloads[own] = {"name": own, **point}
    return list(workloads.values())


def _values(axis: str, given: Any) -> list[Any]:
    if isinstance(given, (set, frozenset)):
        raise UsageError(f"sweep({axis}=...) is a set, which has no order. Give a list.")
    # NumPy's and torch's numbers become Python's.
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
        return [given]
    if values := [each.tolist() if hasattr(each, "tolist") else each for each in given]:
        return values
    raise UsageError(f"sweep({axis}=...) has no values. Give at least one, {_EXAMPLE}.")


def _usual_name(point: Mapping[str, Any]) -> str:
    return "_".join(axis + _spelled(value) for axis, value in point.items())


def _spelled(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return "x".join(map(str, value))
    return str(value) if type(value) in (int, float) else f"-{str(value).removeprefix('torch.')}"


def _filled(template: Any, point: Mapping[str, Any]) -> str:
    try:
        return str.format_map(template, point)
    except (LookupError, ValueError, TypeError, AttributeError):
        axes = ", ".join(f"{{{axis}}}" for axis in point)
        raise UsageError(
            f"sweep(name={template!r}) cannot be filled in. Give a text that uses only {axes}."
        ) from None
