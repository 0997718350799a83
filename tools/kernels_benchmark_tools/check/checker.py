"""The order of the check: which calls are made, on which inputs, and what is recorded of them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..clock import perf_counter
from ..errors import WrongResult
from ..frameworks.base import Arguments, Inputs, first_difference
from ..timing.contender import Contender
from .answer import Answer, Parts, returned
from .calling import Caller
from .case import WorkloadCase
from .description import signature
from .distance import Repeats, are_near
from .judge import Mismatch, OwnCheck, judge_of
from .probes import Probes
from .slices import is_large

_SIZES = ("absmax", "allowed", "baseline_absmax", "rms", "allowed_rms")
_ENOUGH_REPEATS, _MOST_REPEATS = 100, 400
_BRIEF_SECONDS = 0.008
"""How long the repeats may go on once there are enough."""
_BUSY_MULTIPLE = 10
"""How many times their budget they may take on a busy machine."""
_TIMED_SHARE = 0.05
"""Of the time since the first turn, how much may go on comparing timed calls' answers."""
_AGAIN = "called again on inputs that it has had, "
_OTHER_STREAM = (
    "it is right only on an idle device. Work on another stream must wait for the caller's "
    "stream, and the caller's stream must wait for it. Queued behind other work, "
)


class Checker:
    """Gathers the `corr` of a record over all checks of a workload. They raise `WrongResult`."""

    def __init__(self, case: WorkloadCase, impl: Contender) -> None:
        self._case = case
        self.caller = Caller(case, impl)
        self._judge = judge_of(case)
        self._repeats = Repeats()
        self._accepted: Parts = {}
        """The latest answer that was judged. It is let go early, as the judge needs memory."""
        self._earlier: tuple[Arguments, Parts] | None = None
        """Values from before the timed ones, and their answer."""
        self._structure: object = None
        self._largest_share = -1.0
        self._next_timed = 0.0
        self.signature: dict[str, Any] | None = None
        self.corr: dict[str, Any] = {
            "ok": False,
            **dict.fromkeys(_SIZES),
            "tolerance": case.request.tolerance,
            "seeds": 0,
            "reason": None,
            "worst": [],
            "map": None,
            "power": None,
            **({"ref": "the operation's check"} if isinstance(self._judge, OwnCheck) else {}),
        }

    def before_timing(self, inputs: Inputs) -> None:
        """Leaves in `inputs` the values on which to time."""
        self._check_new(inputs, "", with_power=True)
        self._note_power()
        self.signature = signature(self._case.request, inputs.values, self._accepted)
        self._accepted = {}
        # Early, since a store out of bounds may crash any later call. MPS has no raw addresses.
        if self._case.device.backend != "mps":
            with self._when(""):
                self.caller.require_within_bounds(inputs)
        inputs.restore()
        first = inputs.args
        inputs.redraw(self._case.draw, new_buffers=True)
        if first_difference(first, inputs.values) is None:
            message = "The inputs are the same for every seed, so a remembered answer would pass."
            self._case.warn("fixed_inputs", message)
        del first
        self._check_new(inputs, "on a second seed, ")
        # Going back to them would prepare the weights anew each time.
        if not (is_large(inputs.values, self._accepted) or self._case.request.prepare):
            self._earlier = inputs.values, self._accepted
        self._redraw(inputs)
        is_on_card = (
            self._case.device.has_own_timer and self._case.request.framework.name == "torch"
        )
        check = self._check_queued if is_on_card else self._check_new
        check(inputs, "with new values in the same buffers, ")

    def once(self, inputs: Inputs) -> None:
        self._check_new(inputs, "")

    def see_timed(self, inputs: Inputs, result: Any) -> None:
        """Note what a timed call on the accepted values gave. `on_timed_inputs` judges it."""
        start = perf_counter()
        if start >= self._next_timed:
            self.caller.has_been_timed = True
            got = {**self._accepted, **self.caller.timed_answer(inputs, result)}
            self._repeats.see(inputs.values, got, self._accepted)
            self._next_timed = start + (perf_counter() - start) / _TIMED_SHARE

    def on_timed_inputs(self, inputs: Inputs) -> None:
        self.caller.has_been_timed = True
        with self._when("after timing, on the timed inputs, "):
            self._repeats.see(inputs.values, self.caller.answer(inputs).parts, self._accepted)
        self._judge_repeats(inputs)

    def after_timing(self, inputs: Inputs, seconds: float) -> None:
        """`seconds` is how long it may take to make enough calls on the timed inputs."""
        self.caller.has_been_timed = True
        self._repeat(inputs, seconds)
        self._judge_repeats(inputs)
        self.corr.update(calls=self._repeats.count + 1, deterministic=self._repeats.are_same)
        self._redraw(inputs)
        self._check_new(inputs, "after timing, with new values in the same buffers, ")
        # These come after timing, which nothing that they leave behind can then change.
        probes = Probes(self._case, self.caller, self._judge, inputs)
        with self._when(""):
            probes.with_same_values(self._accepted)
            self._accepted = {}
            self.corr["hard_values"] = probes.with_other_values()
        self._redraw(inputs, new_buffers=True)
        self._check_new(inputs, "after timing, in new buffers, ")
        self._accepted = {}

    def require_unchanged(self, inputs: Inputs, when: str) -> None:
        with self._when(when):
            self.caller.require_unchanged(inputs)

    def _redraw(self, inputs: Inputs, *, new_buffers: bool = False) -> None:
        self._accepted = {}
        inputs.redraw(self._case.draw, new_buffers=new_buffers)

    def _check_new(self, inputs: Inputs, when: str, *, with_power: bool = False) -> None:
        self._accepted = {}
        with self._when(when):
            # The implementation goes first, so that no freed block can hold the right answer.
            self._accept(inputs, self.caller.answer(inputs), with_power=with_power)

    def _check_queued(self, inputs: Inputs, when: str) -> None:
        try:
            self._accept(inputs, self.caller.queued_answer(inputs))
        except WrongResult as wrong:
            self._check_new(inputs, when)
            with self._when(_OTHER_STREAM):
                raise wrong from None

    def _accept(self, inputs: Inputs, answer: Answer, *, with_power: bool = False) -> None:
        self.corr["seeds"] += 1
        self._require_right(inputs, answer, with_power=with_power)
        self._structure, self._accepted = answer.structure, answer.parts

    def _repeat(self, inputs: Inputs, seconds: float) -> None:
        """The budget is counted in the quickest call's time, which other work does not lengthen."""
        sets = self._sets_to_repeat(inputs)
        firsts = {id(values): answer for values, answer in sets}
        calls, quickest, start = 0, math.inf, perf_counter()
        deadline = start + _BUSY_MULTIPLE * seconds
        with self._when(_AGAIN):
            for got in self.caller.repeated_answers(inputs, [values for values, _ in sets]):
                calls += 1
                differs = self._repeats.see(inputs.values, got, firsts[id(inputs.values)])
                # Among several right answers, the farthest is no likelier to be the wrong one.
                if differs and isinstance(self._judge, OwnCheck):
                    self._require_right(inputs, Answer(got, self._structure))
                del got
                now = perf_counter()
                quickest, start = min(quickest, now - start), now
                count = self._repeats.count
                limit = min(seconds, _BRIEF_SECONDS) if count >= _ENOUGH_REPEATS else seconds
                if count >= _MOST_REPEATS or calls * quickest > limit or now > deadline:
                    break
            self.caller.require_unchanged(inputs)

    def _sets_to_repeat(self, inputs: Inputs) -> list[tuple[Arguments, Parts]]:
        """On one set alone, a race would find right values in whatever the last call left."""
        timed, earlier, self._earlier = (inputs.values, self._accepted), self._earlier, None
        if not earlier:
            return [timed]
        inputs.load(earlier[0])
        with self._when(_AGAIN):
            again = inputs.values, self.caller.answer(inputs).parts
        inputs.load(timed[0])
        # `make_inputs` may have set up something, such as a plan, that suits only its latest set.
        is_usable = are_near(returned(again[1]), returned(earlier[1]))
        # Strict alternation would keep each of two buffers to one set.
        return [timed, again, again] if is_usable else [timed]

    def _judge_repeats(self, inputs: Inputs) -> None:
        when = f"after timing began, in one of {self._repeats.count} calls, "
        for values, got in self._repeats.take_farthest():
            if values is not inputs.values:
                inputs.load(values)
            self._accepted = got
            with self._when(when):
                self._require_right(inputs, Answer(got, self._structure))

    @contextmanager
    def _when(self, when: str) -> Iterator[None]:
        """Records a wrong result, with these words before its reason."""
        try:
            yield
        except WrongResult as wrong:
            if isinstance(wrong, Mismatch):
                self.corr.update({**dict.fromkeys(_SIZES), **wrong.figures})
            self.corr.update(ok=False, reason=f"{when}{wrong}")
            raise WrongResult(self.corr["reason"]) from wrong.__cause__

    def _require_right(self, inputs: Inputs, answer: Answer, *, with_power: bool = False) -> None:
        deviation = self._judge.judge(inputs, answer, with_power=with_power)
        if deviation.mismatch:
            raise Mismatch(deviation)
        self.corr["ok"] = True
        # The record shows the output and seed that came nearest to the limit.
        if deviation.figures and deviation.share > self._largest_share:
            self._largest_share = deviation.share
            self.corr.update(deviation.figures)

    def _note_power(self) -> None:
        """The record shows the output that is checked least well."""
        found = self._judge.sensitivities
        for weakness in filter(None, (each.weakness for each in found)):
            self._case.warn("weak_check", weakness)
        if found:
            weakest = max(found, key=lambda each: (bool(each.weakness), each.scale or 0))
            self.corr["power"] = {k: v for k, v in weakest._asdict().items() if k != "weakness"}
