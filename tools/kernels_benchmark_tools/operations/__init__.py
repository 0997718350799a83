"""The built-in operations. Each is the `OPERATION` of the module named by its enum value."""

from enum import Enum
from importlib import import_module

from ..operation import Operation


class KernelTypeEnum(str, Enum):
    """Names a built-in operation."""

    ACTIVATION = "activation"


def built_in(kernel_type: KernelTypeEnum) -> Operation:
    operation: Operation = import_module(f"{__name__}.{kernel_type.value}").OPERATION
    return operation
