"""A whole step of a model with one kernel swapped in, as something that takes turns."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..errors import UsageError, WrongResult
from ..frameworks.trees import map_leaves
from ..operation import Kernel, configured
from ..request import Request
from ..sampler import OpenHeat, Retakes, TakeTurn, Turn, play
from ..timing.contender import Role
from .calls import with_tensors
from .operation import CapturedOperation, Replacement, precise
from .scenario import error_of, rounding_of
from .stopwatch import Stopwatch

_TIMES_THE_USUAL_ERROR = 100


class Step:
    """The unchanged model's layers are replaced too, by themselves, so that the swap is free."""

    def __init__(self, request: Request, scenario: str, configs: Mapping[str, int]) -> None:
        """`configs` has, for each workload, a position in the request's."""
        operation, impl = request.operation, request.impl
        assert isinstance(operation, CapturedOperation) and isinstance(impl, Replacement)
        self._request, self._recording = request, operation.recording
        self.scenario, self._target = self._recording.scenarios[scenario], self._recording.target
        self._order = self._recording.order[scenario]
        chosen = {name: request.configs[position] for name, position in configs.items()}
        self._kernels = {
            Role.IMPLEMENTATION: [configured(impl.kernel, chosen.get(n)) for n in self._order],
            Role.BASELINE: [self._target.function] * len(self._order),
        }
        self.calls = len(self._order)
        self.error: float | None = None
        self.baseline_error: float | None = None
        """Both are of the model's output, against that with the layer in a higher precision."""

    def check(self) -> None:
        """Raises `WrongResult` if the model's output is far off with the kernel in it."""
        output = self.scenario.output
        usual = output(self._swapped(self._kernels[Role.BASELINE]))
        try:
            exact = output(self._swapped([partial(self._precisely, name) for name in self._order]))
            self.baseline_error = error_of(usual, exact)
        except (RuntimeError, TypeError):
            # The layer or its device has no higher precision.
            exact = usual
        self.error = error_of(output(self._swapped(self._kernels[Role.IMPLEMENTATION])), exact)
        dtypes = (self._recording.calls[name].dtype for name in self._order)
        allowed = max(
            _TIMES_THE_USUAL_ERROR * (self.baseline_error or 0),
            rounding_of(self.scenario.model),
            *(math.sqrt(torch.finfo(each).eps) for each in dtypes),
        )
        # Nothing says how far a model spreads an error that was allowed in one of its layers.
        if self.error == math.inf or ((self.error or 0) > allowed and not self._request.tolerance):
            raise WrongResult(
                f"in the whole model, the output of {self.scenario.name!r} is off by "
                f"{self.error:.2g} of its size, where {allowed:.2g} is allowed. It is right on "
                f"the calls that were checked, but not in all {self.calls}"
            )

    def take_turn(self, role: Role, watch: Stopwatch | None = None) -> Turn:
        """`watch` gets the time that is spent in the layer."""
        return self.scenario.turn(self._swapped(self._kernels[role], watch))

    def play(self, seconds: float, retakes: Retakes) -> OpenHeat[Role]:
        """Against the unchanged model, in a new process. Steps follow each other as in real use."""
        contenders: dict[Role, TakeTurn] = {
            role: partial(lambda role, _core: self.take_turn(role), role) for role in Role
        }
        self.take_turn(Role.IMPLEMENTATION)
        play([heat := OpenHeat(contenders, seconds)], retakes)
        return heat

    @contextmanager
    def _swapped(self, kernels: Sequence[Kernel], watch: Stopwatch | None = None) -> Iterator[None]:
        """Gives each call of one step to its kernel, and counts them."""
        numbers = itertools.count()

        def call(*args: Any, **kwargs: Any) -> Any:
            return kernels[next(numbers) % len(kernels)](*args, **kwargs)

        with self._target.replaced_by(watch.timed(self._target.name, call) if watch else call):
            yield
        if (made := next(numbers)) != len(kernels):
            raise UsageError(
                f"A step called the kernel {made} times, and {len(kernels)} were expected. "
                "Capture the model again after any change to it or to its scenarios."
            )

    def _precisely(self, workload: str, /, *args: Any, **kwargs: Any) -> Any:
        call = self._recording.calls[workload]
        precision = torch.float32 if call.dtype.itemsize < 4 else torch.float64
        dtypes = iter(call.output_dtypes)

        def raised(leaf: Any) -> Any:
            if isinstance(leaf, torch.nn.Module):
                return with_tensors(leaf, raised)
            is_real = isinstance(leaf, Tensor) and leaf.is_floating_point()
            return leaf.to(precision) if is_real else leaf

        with torch.autocast(self.scenario.device.torch_type, enabled=False):
            function = precise(self._target.function, call.dtype)
            result = function(*map_leaves(raised, args), **map_leaves(raised, kwargs))
        return map_leaves(lambda x: x.to(next(dtypes)) if isinstance(x, Tensor) else x, result)
