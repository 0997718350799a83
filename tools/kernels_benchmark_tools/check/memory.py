"""How much memory it takes to check a workload whole, and what to say when there is too little."""

import torch

from ..errors import Unsupported, says_out_of_memory
from ..frameworks.base import Arguments
from .outputs import Outputs, input_tensors, returned, tensors_of

LARGE_BYTES = 32 * 2**20
"""From this size of inputs or outputs, a workload is checked in slices."""
_INPUT_COPIES, _OUTPUT_COPIES = 3, 8


def is_large(values: Arguments, got: Outputs) -> bool:
    sides = (input_tensors(values), tensors_of(returned(got)))
    return any(sum(each.nbytes for each in side.values()) >= LARGE_BYTES for side in sides)


def needed_bytes(values: Arguments, got: Outputs, itemsize: int) -> int:
    """An estimate: the reference's inputs and temporaries, then the comparison's."""
    inputs = sum(each.numel() for each in input_tensors(values).values())
    outputs = sum(each.numel() for each in tensors_of(returned(got)).values())
    return itemsize * (_INPUT_COPIES * inputs + _OUTPUT_COPIES * outputs)


def is_out_of_memory(error: BaseException | str) -> bool:
    """Of an exception, or of its description."""
    # On the host and on MPS, torch raises a plain RuntimeError.
    is_typed = isinstance(error, (torch.OutOfMemoryError, MemoryError))
    return is_typed or says_out_of_memory(str(error))


def too_large(needed: int, free: int | None) -> Unsupported:
    if free is None:
        amount = f"at least {_size(needed)} more memory, and ran out"
    else:
        amount = f"about {_size(needed)} more memory, and {_size(free)} is free"
    return Unsupported(
        f"Checking this workload needs {amount}. Only a checked result is timed. "
        "Use a smaller workload, or a reference that works on any slice of one axis."
    )


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.3g} MiB"
