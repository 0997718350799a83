"""What the protocol needs from the library in which an implementation is written.

Operations are defined in torch, and outputs are compared in torch. A framework carries values
between those tensors and its own arrays.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ..operation import Kernel

Arguments = tuple[Any, ...]
Flags = Mapping[str, Any]
"""Global settings that change speed or precision, by name."""


class Inputs(Protocol):
    """A copy of a call's arguments, which can be refilled in place and checked for changes."""

    values: Arguments
    """The originals, which no contender is given."""
    args: Arguments
    """The copies."""

    @property
    def nbytes(self) -> int: ...

    def load(self, values: Arguments, *, unnoticed: bool = False) -> None:
        """Take values, in the same buffers if they fit. `unnoticed` is as for `restore`."""

    def redraw(self, draw: Callable[[], Arguments], *, new_buffers: bool = False) -> None:
        """As `load`, but the old values are freed before the new ones are made."""

    def restore(self, *, unnoticed: bool = False) -> None:
        """Undo any change. With `unnoticed`, the buffers are not marked as written to."""

    def move(self, place: Callable[[int], Any]) -> None:
        """Refill the buffers in other memory. `place` gives a tensor of so many bytes."""

    def touch(self) -> None:
        """Mark the buffers as written to."""

    def changed(self) -> str | None:
        """The name of an argument that no longer holds its values."""


class Framework(Protocol):
    name: str
    version: str
    consumes_inputs: bool = False
    """A call uses up the arrays that it is given, so no two calls can share them."""

    def require_device(self, device: Any) -> None:
        """Ends the cell as a skip if it cannot work on this torch device."""

    def require_dtypes(self, values: Any) -> None:
        """Raises `Unsupported` if it has no array for one of the tensors among the values."""

    def copy(self, values: Arguments) -> Inputs:
        """New buffers that hold these values."""

    def convert(self, args: Arguments) -> Arguments:
        """The framework's own arrays, over the same memory if it can. This is never timed."""

    def suited_to(self, args: Arguments) -> "Framework":
        """The framework for later calls of a kernel, whose last call had these arguments."""

    def wait(self, kernel: Kernel) -> Kernel:
        """The kernel, made so that its work is done once the device has synchronised."""

    def to_host(self, output: Any) -> Any:
        """One part of a result as the check reads it: an array becomes a plain tensor."""

    def gradients(self, values: Arguments) -> AbstractContextManager[Any]:
        """A context in which gradients are on only if one of the values asks for them."""

    def read_flags(self) -> Flags: ...

    def apply_flags(self, flags: Flags) -> None: ...
