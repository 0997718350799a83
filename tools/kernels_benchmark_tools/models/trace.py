"""`capture`: where a model's time goes, and the way to an operation for each of its layers."""

import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, NamedTuple

from torch.jit import ScriptModule
from torch.nn import Module

from ..check.weights import held_by
from ..devices import resolve
from ..errors import UsageError
from ..operation import Operation
from ..results.report import number, table
from ..sampler import OpenHeat, Turn, patience, play
from .operation import Recording, captured_operation
from .scenario import Scenario
from .stopwatch import LayerTime, Stopwatch
from .targets import assign, find_target

_LEAST_STEPS, _SECONDS, _WAIT_SECONDS = 3, 0.15, 1.0
_COLUMNS = ("scenario", "layer", "calls", "ms", "share", "own ms", "own share")
_KEY = (
    "A layer's ms include the layers inside it, and are the most that a perfect kernel could save."
)
_DISTURBED = "Other work disturbed these steps, so the shares may be far off. Stop it and retry."


class _Profile(NamedTuple):
    step_ms: float
    layers: dict[str, LayerTime]
    disturbed: bool


def capture(
    model: Module, scenarios: Mapping[str, Callable[[], object]], *, name: str | None = None
) -> "Trace":
    """Run a model's scenarios, and leave it as it was. Print the result to see where time goes.

    Args:
        model: A torch module on one device, which is not compiled.
        scenarios: By name, functions without arguments that each run one step of the model, and
            return its output. One that makes no backward pass runs without gradients.
        name: Of the model's page, and the start of its operations' names. By default, its class's.

    Raises:
        ValueError: An argument is unusable, or a scenario raises or cannot be repeated.
    """
    if not isinstance(model, Module):
        raise UsageError(f"capture takes a torch.nn.Module first, not a {type(model).__name__}.")
    steps = scenarios.items() if isinstance(scenarios, Mapping) else ()
    if not steps or not all(_is_name(key) and callable(step) for key, step in steps):
        raise UsageError(
            "The scenarios must be a dict of names and functions, such as "
            "{'prefill': lambda: model(ids)}. A name has letters, digits, spaces, '_', '-' or '.'."
        )
    name = type(model).__name__ if name is None else name
    if not _is_name(name) or " " in name:
        raise UsageError(
            f"name={name!r} cannot name a file. Use letters, digits, '_', '-' and '.'."
        )
    _require_uncompiled(model, [step for _, step in steps])
    places = {str(each.device) for each in chain(model.parameters(), model.buffers())} or {"cpu"}
    if len(places) > 1 or "meta" in places:
        raise UsageError(
            f"The model lies on {' and '.join(sorted(places))}. Load it onto one device."
        )
    device = resolve(places.pop())
    return Trace(name, model, {key: Scenario(key, step, model, device) for key, step in steps})


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w .+-]*", name))


def _require_uncompiled(model: Module, steps: list[Callable[[], object]]) -> None:
    used = [*model.modules(), *steps, *(each for step in steps for each in held_by(step).values())]
    compiled = ("_orig_mod", "_compiled_call_impl", "_torchdynamo_orig_callable")
    for each in filter(callable, used):
        if isinstance(each, ScriptModule) or any(
            callable(getattr(each, mark, None)) for mark in compiled
        ):
            raise UsageError(
                "The model or a scenario is compiled, so its layers cannot be timed or replaced. "
                "Capture the model as it was before torch.compile or torch.jit, and call that "
                "in the scenarios. A kernel may still be compiled."
            )


class Trace:
    """A captured model. It holds the model and the scenarios, and none of their values."""

    def __init__(self, name: str, model: Module, scenarios: Mapping[str, Scenario]) -> None:
        self.name, self._model, self._scenarios = name, model, scenarios
        self._profiles: dict[str, _Profile] = {}

    def operation(self, target: str | type[Module] | Callable[..., Any]) -> Operation:
        """An operation whose workloads are the distinct calls of a layer or a function.

        An implementation replaces the layer's `forward`, and so takes the layer first.

        Args:
            target: A module's class or its name, or a function or its dotted path.

        Raises:
            ValueError: No scenario calls it, or its calls cannot be repeated.
        """
        recording = Recording(self._scenarios, find_target(self._model, target))
        return captured_operation(self.name, recording, self._shares)

    def __repr__(self) -> str:
        rows, notes = [], [_KEY]
        for name in self._scenarios:
            step_ms, layers, disturbed = self._profile(name)
            rows.append([name, "(the whole step)", "", number(step_ms), "100.0%", "", ""])
            for kind, (calls, ms, own) in layers.items():
                times = [number(ms), f"{ms / step_ms:.1%}", number(own), f"{own / step_ms:.1%}"]
                rows.append([name, kind, str(calls), *times])
            rest = max(step_ms - sum(each.own_ms for each in layers.values()), 0.0)
            rows.append([name, "(in no layer)", "", "", "", number(rest), f"{rest / step_ms:.1%}"])
            if disturbed:
                notes.append(f"Warning: {name}: {_DISTURBED}")
        return "\n".join([table(_COLUMNS, rows), *notes])

    def _shares(self, scenario: str) -> dict[str, Any]:
        step_ms, layers, disturbed = self._profile(scenario)
        shares = [
            {"layer": kind, "calls": calls, "share": ms / step_ms, "own_share": own / step_ms}
            for kind, (calls, ms, own) in layers.items()
        ]
        return {"layers": shares, "layers_disturbed": disturbed}

    def _profile(self, name: str) -> _Profile:
        """It is taken when it is asked for, which a match never does, until one is undisturbed."""
        if name not in self._profiles or self._profiles[name].disturbed:
            self._profiles[name] = _profile(self._scenarios[name])
        return self._profiles[name]


def _profile(scenario: Scenario) -> _Profile:
    """Timing each layer slows a step, so the layers' shares are applied to an untimed one."""
    totals: dict[Turn, dict[str, LayerTime]] = {}

    def watched(_core: int) -> Turn:
        watch = Stopwatch(scenario.device, backward=scenario.trains)
        turn = scenario.turn(_timing_all(scenario.model, watch))
        totals[turn] = watch.totals()
        return turn

    heat = OpenHeat(
        {"watched": watched, "plain": lambda _: scenario.turn()}, _SECONDS, _LEAST_STEPS
    )
    play([heat], patience(_WAIT_SECONDS))
    # Sums add up to the step, which medians do not. The quicker half has the fewest stalls.
    turns = sorted((each["watched"] for each in heat.rounds), key=lambda turn: turn.ms)
    turns = turns[: len(turns) // 2 + 1]
    step_ms, layers = statistics.median(heat.times("plain")), {}
    scale = step_ms / sum(turn.ms for turn in turns)
    for kind, first in totals[turns[0]].items():
        found = [totals[turn][kind] for turn in turns if kind in totals[turn]]
        whole, own = sum(each.ms for each in found), sum(each.own_ms for each in found)
        layers[kind] = LayerTime(first.calls, scale * whole, max(scale * own, 0.0))
    ordered = dict(sorted(layers.items(), key=lambda pair: -pair[1].ms))
    return _Profile(step_ms, ordered, heat.disturbed)


@contextmanager
def _timing_all(model: Module, watch: Stopwatch) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in model.modules():
            assign(stack, layer, "forward", watch.timed(type(layer).__name__, layer.forward))
        yield
