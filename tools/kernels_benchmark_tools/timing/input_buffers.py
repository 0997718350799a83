"""Where timed calls get their arguments. The buffers are filled outside the timed region."""

from collections.abc import Callable

from ..frameworks.base import Arguments, Framework, Inputs

MAX_BATCH = 1024
MAX_COPIES = 256
MAX_COPIED_BYTES = 256 * 2**20


class SameValues:
    """Contenders read the same buffers, so that where they lie in memory favours neither.

    Within a batch each call gets its own copy if the calls write to it, or must find it cold.
    """

    def __init__(self, framework: Framework, inputs: Inputs, *, restore: bool, cold: bool) -> None:
        self.copies = [inputs]
        self._framework = framework
        self._restore = restore
        self._copy_per_call = restore or cold
        self.is_constant = not self._copy_per_call
        self.max_batch = MAX_BATCH
        if self._copy_per_call:
            affordable = MAX_COPIED_BYTES // max(1, inputs.nbytes)
            self.max_batch = max(1, min(MAX_COPIES, affordable))

    def take(self, count: int) -> list[Inputs]:
        """The inputs of so many calls."""
        if not self._copy_per_call:
            return [self.copies[0]] * count
        while len(self.copies) < count:
            self.copies.append(self._framework.copy(self.copies[0].values))
        for inputs in self.copies[:count]:
            if self._restore:
                inputs.restore()
            else:
                inputs.touch()
        return self.copies[:count]


class NewValues:
    """Every call gets values that no call has had."""

    max_batch = 1
    is_constant = False

    def __init__(self, framework: Framework, draw: Callable[[], Arguments]) -> None:
        self._draw = draw
        self._inputs = framework.copy(draw())

    def take(self, count: int) -> list[Inputs]:
        self._inputs.load(self._draw())
        return [self._inputs]


InputBuffers = SameValues | NewValues
