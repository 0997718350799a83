"""Results that could put off their work until they are read. The reading is then timed too."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from ..frameworks.base import Framework
from ..frameworks.pytorch import is_wrapper
from ..frameworks.trees import map_leaves
from ..operation import Kernel


def is_lazy(result: Any) -> bool:
    """Whether reading it would run code of the implementation's."""
    if type(result) in (dict, OrderedDict):
        return any(map(is_lazy, result.values()))
    if isinstance(result, (tuple, list)):
        is_plain = type(result).__iter__ in (tuple.__iter__, list.__iter__)
        return not is_plain or any(map(is_lazy, result))
    return isinstance(result, Mapping) or is_wrapper(result)


def reading_its_result(kernel: Kernel, framework: Framework) -> Kernel:
    def read(result: Any) -> Any:
        if isinstance(result, (tuple, list)) and is_lazy(result):
            return tuple(map(read, result))
        return map_leaves(lambda leaf: framework.to_host(leaf) if is_lazy(leaf) else leaf, result)

    return lambda *args: read(kernel(*args))
