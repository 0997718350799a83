"""Where timed calls get their arguments. Feeding happens outside the timed region."""

from collections.abc import Callable

from .inputs import Arguments, Inputs

MAX_BATCH = 1024
MAX_COPIES = 256
MAX_COPIED_BYTES = 256 * 2**20


class SameValues:
    """Both sides read the same buffers, so that where they lie in memory favours neither.

    Within a batch each call gets its own copy if the calls write to it, or must find it cold.
    """

    def __init__(self, inputs: Inputs, *, restore: bool, cold: bool) -> None:
        self.copies, self._restore, self._distinct = [inputs], restore, restore or cold
        affordable = max(1, min(MAX_COPIES, MAX_COPIED_BYTES // max(1, inputs.nbytes)))
        self.max_batch = affordable if self._distinct else MAX_BATCH

    def __call__(self, count: int) -> list[Arguments]:
        if not self._distinct:
            return [self.copies[0].args] * count
        while len(self.copies) < count:
            self.copies.append(Inputs(self.copies[0].values))
        for inputs in self.copies[:count]:
            if self._restore:
                inputs.restore()
            else:
                inputs.touch()
        return [inputs.args for inputs in self.copies[:count]]


class NewValues:
    """Every call gets values that no call has had."""

    max_batch = 1

    def __init__(self, draw: Callable[[], Arguments]) -> None:
        self._draw, self._inputs = draw, Inputs(draw())

    def __call__(self, count: int) -> list[Arguments]:
        self._inputs.load(self._draw())
        return [self._inputs.args]
