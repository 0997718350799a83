"""A contender whose call is captured once as a graph, and then replayed."""

from collections.abc import Callable
from functools import partial

from ..errors import Unsupported
from ..frameworks.base import Arguments, Inputs
from ..operation import Kernel
from .contender import Contender
from .timers import LOST, Timer

Call = Callable[[], object]
Capture = Callable[[Callable[[], Call]], Call]
"""Gives the replay. It is given a function that gets the inputs ready and gives a call on them."""


def not_captured(why: str) -> Unsupported:
    return Unsupported(f"It cannot be captured in a graph: {why}. Use timer='device'.")


class Replayed(Contender):
    def __init__(self, direct: Contender, capture: Capture) -> None:
        super().__init__(direct.role, direct.kernel, direct.flags)
        self._direct, self._capture = direct, capture
        self._captured: tuple[object, ...] = (None, None, None)
        self._replay: Call | None = None

    @property
    def timed(self) -> Kernel:
        return lambda replay: replay()

    def arguments(self, inputs: Inputs) -> Arguments:
        """A graph holds addresses and scalars, so other inputs need another graph."""
        wanted = (self._direct.kernel, inputs, inputs.values)
        if any(one is not other for one, other in zip(wanted, self._captured, strict=True)):
            self._replay = None
            self._replay = self._capture(partial(self._direct_call, inputs))
            self._captured = wanted
            inputs.restore()
        return (self._replay,)

    def require_whole(self, timer: Timer, inputs: Inputs) -> None:
        """A kernel on another stream than the capturing one runs at once, and is not replayed."""

        def kernels(contender: Contender) -> int | None:
            def arguments(_: int) -> list[Arguments]:
                inputs.restore()
                return [contender.arguments(inputs)]

            samples = timer.samples(contender.timed, arguments, 1, 2)
            return max((each.kernels for each in samples if each.flaw != LOST), default=None)

        launched, replayed = kernels(self._direct), kernels(self)
        if replayed is not None and launched is not None and replayed < launched:
            why = f"only {replayed} of its {launched} kernels are launched on the current stream"
            raise not_captured(why)

    def _direct_call(self, inputs: Inputs) -> Call:
        inputs.restore()
        return partial(self._direct.timed, *self._direct.arguments(inputs))
