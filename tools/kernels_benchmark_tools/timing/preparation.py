"""An implementation's untimed work on the operation's weights, such as packing them."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from ..clock import perf_counter
from ..errors import UsageError
from ..frameworks.base import Arguments, Framework
from ..operation import Kernel, refusal_to_bind


class Preparation:
    """`prepare` gets copies of the parameters alone, once for each set of values."""

    def __init__(
        self,
        prepare: Kernel,
        positions: Sequence[int],
        framework: Framework,
        synchronize: Callable[[], None],
    ) -> None:
        self._prepare, self._positions = prepare, positions
        self._framework, self._synchronize = framework, synchronize
        self._values: Arguments | None = None
        self._replacements: list[Arguments] = []
        self._times: list[float] = []

    @property
    def usual_ms(self) -> float | None:
        return statistics.median(self._times) if self._times else None

    def applied(self, values: Arguments, args: Arguments, kernel: Kernel) -> Arguments:
        """`args`, which hold `values`, with what replaces the parameters."""
        if values is not self._values:
            self._values, self._replacements = None, []
            self._replacements = self._laid_out(self._run(values), args, kernel)
            self._values = values
        return self._spliced(args, self._replacements)

    def _run(self, values: Arguments) -> Any:
        own = self._framework.copy(tuple(values[position] for position in self._positions))
        parameters = self._framework.convert(own.args)
        self._synchronize()
        start = perf_counter()
        prepared = self._framework.wait(self._prepare)(*parameters)
        self._synchronize()
        self._times.append((perf_counter() - start) * 1e3)
        if prepared is None:
            raise UsageError("prepare= returned None. Return what replaces the parameters.")
        return prepared

    def _laid_out(self, prepared: Any, args: Arguments, kernel: Kernel) -> list[Arguments]:
        """The arguments that stand in each parameter's place."""
        is_plain = type(prepared) in (tuple, list)
        if is_plain and len(prepared) == len(self._positions):
            return [(each,) for each in prepared]
        dropped: list[Arguments] = [()] * (len(self._positions) - 1)
        whole = [(prepared,), *dropped]
        if is_plain and refusal_to_bind(kernel, self._spliced(args, whole), {}):
            return [tuple(prepared), *dropped]
        return whole

    def _spliced(self, args: Arguments, replacements: list[Arguments]) -> Arguments:
        replaced = dict(zip(self._positions, replacements, strict=True))
        return tuple(each for place, arg in enumerate(args) for each in replaced.get(place, (arg,)))
