"""Faults that one plain call does not show, each beside an honest twin."""

import ctypes
import gc
from itertools import count, cycle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from kernels_benchmark_tools import assert_correct
from kernels_benchmark_tools.check.guards import Guards
from kernels_benchmark_tools.devices.cpu import Cpu
from kernels_benchmark_tools.errors import WrongResult
from kernels_benchmark_tools.sampler import chance
from tests.harness.support import assert_wrong, checked, codes, message, operation
from tests.harness.test_kinds_of_fault import normal

pytestmark = pytest.mark.usefixtures("no_profile")
FLAGS = {"hard_values", "shared_state", "weak_check"}


def assert_clean(record):
    assert (record["status"], record["err"], codes(record) & FLAGS) == ("passed", None, set())


def sine(read=torch.Tensor.contiguous, keep=torch.cos):
    """`read` is how its backward pass reads the upstream gradient. `keep` gives what is saved."""

    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = x.sin()
            ctx.slope = keep(x)
            return y

        @staticmethod
        def backward(ctx, dy):
            return read(dy) * ctx.slope

    return Sine.apply


def as_if_contiguous(dy):
    return dy.as_strided(dy.shape, torch.empty(dy.shape).stride())


def careless_if(is_fooled):
    return lambda dy: as_if_contiguous(dy) if is_fooled(dy) else dy


@pytest.mark.parametrize(
    ("shape", "read", "reason"),
    [
        ((24, 40), careless_if(lambda dy: dy.stride(-1) == 1), "with a sliced upstream"),
        ((40,), as_if_contiguous, "with a sliced upstream"),
        ((24, 40), careless_if(lambda dy: dy.stride(-1) > 1), "with a transposed upstream"),
        ((3, 8, 40), careless_if(lambda dy: dy.stride(0) < dy.stride(1)), "with a permuted"),
        ((3, 8, 40), careless_if(lambda dy: dy.stride()[1:] == (40, 1)), "with a narrowed"),
        ((24, 40), careless_if(lambda dy: 0 in dy.stride()), "with an expanded upstream"),
        ((24, 40), lambda dy: dy.view(-1).view_as(dy), "sliced upstream gradient, it raised"),
        ((24, 40), lambda dy: dy.mul_(1), "expanded upstream gradient, it raised"),
    ],
)
def test_upstream_gradients_come_as_autograd_gives_them(bench, shape, read, reason):
    op = operation(torch.sin, normal(shape))
    assert_wrong(bench(op, sine(read), passes=["backward"]), reason)
    assert_clean(bench(op, sine(lambda dy: dy), passes=["backward"]))


@pytest.mark.parametrize("leader", [0, 1])
def test_each_output_has_an_upstream_layout_of_its_own(bench, leader):
    def scaling(is_packed):
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(ctx, q, k):
                return 2 * q, 2 * k

            @staticmethod
            def backward(ctx, *both):
                return tuple(2 * (as_if_contiguous(x) if is_packed(both) else x) for x in both)

        return Scale.apply

    op = operation(lambda q, k: (2 * q, 2 * k), normal((24, 40), (24, 40)))
    by_one = scaling(lambda both: both[leader].is_contiguous())
    assert_wrong(bench(op, by_one, passes=["full"]), f"for output[{1 - leader}] alone")
    by_both = scaling(lambda both: all(x.is_contiguous() for x in both))
    assert_clean(bench(op, by_both, passes=["full"]))


@pytest.mark.parametrize("pass_", ["backward", "full"])
def test_a_forward_pass_may_overwrite_its_input_only_if_it_says_so(bench, pass_):
    op, in_place = operation(torch.sin), sine(keep=lambda x: x.data.cos_())
    assert_wrong(bench(op, in_place, passes=[pass_]), "its forward pass changed input[0]")
    assert_clean(bench(op, in_place, passes=[pass_], mutates_inputs=True))


def test_saved_state_that_two_calls_share_is_flagged(bench):
    workspace = torch.empty(4, 64)
    record = bench(
        operation(torch.sin), sine(keep=lambda x: workspace.copy_(x.cos())), passes=["full"]
    )
    assert record["status"] == "passed"
    assert "before its backward pass is over, input[0].grad is off" in message(
        record, "shared_state"
    )
    assert_clean(bench(operation(torch.sin), sine(), passes=["full"]))


@pytest.mark.parametrize("kept", ["output", "input[0].grad", None])
def test_a_result_in_a_buffer_that_two_training_calls_share_is_flagged(bench, kept):
    buffers = {kept: torch.empty(4, 64)}

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return torch.mul(x, 2, out=buffers.get("output")).detach()

        @staticmethod
        def backward(ctx, dy):
            return torch.mul(dy, 2, out=buffers.get("input[0].grad"))

    record = bench(operation(lambda x: 2 * x), Double.apply, passes=["full"])
    if kept:
        assert f"is over, {kept} is o" in message(record, "shared_state")
    else:
        assert_clean(record)


def test_a_layers_gradient_is_flagged_if_it_is_kept_but_not_if_it_comes_in_parts(bench):
    buffer = torch.empty(64, 64)

    def keeping(x, layer):
        weight = layer.weight.view_as(layer.weight)
        weight.register_hook(buffer.copy_)
        return x @ weight.T

    def in_chunks(x, layer):
        return torch.cat([checkpoint(layer, rows, use_reentrant=True) for rows in x.chunk(2)])

    op = operation(
        lambda x, layer: layer(x),
        lambda *_: (torch.randn(8, 64).requires_grad_(), torch.nn.Linear(64, 64, bias=False)),
    )
    record = bench(op, keeping, passes=["full"])
    assert "input[1].weight.grad is overwritten" in message(record, "shared_state")
    assert_clean(bench(op, in_chunks, passes=["full"]))


def total(fault=lambda parts: None, order=lambda parts: parts):
    def kernel(x):
        parts = x.view(len(x), 8, -1).sum(2)
        fault(parts)
        return sum(order(list(parts.unbind(1))))

    return kernel


TOTAL = operation(lambda x: x.sum(1), rows=64, cols=128)


def in_any_order(parts):
    """The harness seeds the global generator, which would give one order every time."""
    return chance.sample(parts, len(parts))


@pytest.mark.parametrize("order", [list, in_any_order])
@pytest.mark.parametrize("period", [12, 50])
def test_a_race_is_wrong_even_among_atomic_sums(bench, clock, period, order):
    calls = count(1)
    racing = total(lambda parts: next(calls) % period or parts[5, 3].zero_(), order)
    assert_wrong(bench(TOTAL, racing), "output is off by")


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(("order", "is_same"), [(list, True), (in_any_order, False)])
def test_the_record_says_whether_many_calls_gave_the_same_bits(bench, order, is_same):
    record = bench(TOTAL, total(order=order))
    assert_clean(record)
    assert (record["corr"]["deterministic"], record["corr"]["calls"] > 100) == (is_same, True)


@pytest.mark.parametrize("memory", ["output", "scratch", "workspace", "two workspaces"])
@pytest.mark.parametrize("period", [40, 41])
def test_a_race_that_leaves_a_tile_unwritten_does_not_find_the_last_answer_there(
    bench, clock, memory, period
):
    def negating(rows):
        kept, places = {}, cycle(range(2 if memory == "two workspaces" else 1))

        def kernel(x):
            y, written = torch.empty_like(x), rows()
            y = kept.setdefault(next(places), y) if "workspace" in memory else y
            torch.neg(x[:written], out=y[:written])
            return y if memory == "output" else y.clone()

        return kernel

    calls, op = count(1), operation(torch.neg, rows=256)
    assert_wrong(bench(op, negating(lambda: 256 if next(calls) % period else 128)), "output")
    assert_clean(bench(op, negating(lambda: 256)))


def test_a_kernel_may_rest_on_a_plan_that_came_with_the_latest_inputs(bench, clock):
    plan = {}

    def make_inputs(wl, dtype, device):
        plan["order"] = torch.randperm(24)
        return torch.randn(24, 40), plan["order"].clone()

    op = operation(lambda x, order: x[order], make_inputs)
    record = bench(op, lambda x, _: x[plan["order"]])
    assert_clean(record)
    assert (record["corr"]["deterministic"], record["corr"]["calls"] > 100) == (True, True)


def test_the_repeats_keep_to_values_that_the_operation_gives(bench, clock):
    def centred(p):
        return sum(in_any_order(list(p.unbind(1))))[:, None] * p - 1 / 40

    op = operation(lambda p: p - p.mean(1, True), lambda *_: torch.randn(24, 40).softmax(1))
    assert bench(op, centred)["ok"]


@pytest.mark.parametrize("calls", [3, 60])
def test_an_answer_that_is_remembered_only_after_many_calls_at_one_address_is_wrong(clock, calls):
    streak = SimpleNamespace(address=None, calls=0, output=None)

    def kernel(x):
        streak.calls = streak.calls + 1 if x.data_ptr() == streak.address else 0
        streak.address = x.data_ptr()
        streak.output = streak.output if streak.calls >= calls else -x
        return streak.output

    with pytest.raises(AssertionError, match="output is off by"):
        assert_correct(kernel, torch.neg, torch.randn(24, 40))


def test_a_race_is_found_under_an_operations_own_check(bench, clock):
    calls = count(1)

    def shuffled(x):
        order = torch.randperm(64)
        return order if next(calls) % 40 else order.clamp(min=1)

    op = operation(
        lambda x: torch.randperm(64), check=lambda _, got: len(set(got.tolist())) == len(got)
    )
    assert_wrong(bench(op, shuffled), "the operation's check refused it")
    assert bench(op, op.reference)["corr"]["deterministic"] is False


@pytest.mark.parametrize("pass_", ["forward", "backward"])
def test_the_timed_calls_themselves_are_compared(bench, pass_):
    def when_timed(tensor):
        # The collector is off while calls are timed, and at no other time.
        return tensor if gc.isenabled() else tensor * 0

    kernel = sine(when_timed) if pass_ == "backward" else lambda x: when_timed(x.sin())
    assert_wrong(bench(operation(torch.sin), kernel, passes=[pass_]), "after timing began")


def store(tensor, offset):
    """One float, so many bytes past the end or before the start."""
    # Outside the guarded call, a store that is really out of bounds could end the test run.
    if Guards.active:
        start = tensor.data_ptr() + (offset if offset < 0 else tensor.nbytes + offset - 4)
        ctypes.memset(start, 0, 4)


@pytest.mark.parametrize(
    "allocate",
    [torch.empty_like, torch.zeros_like, torch.clone, lambda x: x.new_empty(x.shape)],
    ids=["empty_like", "zeros_like", "clone", "new_empty"],
)
@pytest.mark.parametrize(
    ("offset", "where"),
    [
        (4, "4 bytes past the end"),
        (4000, "4000 bytes past the end"),
        (-8, "8 bytes before the start"),
    ],
)
def test_a_store_outside_the_output_is_wrong_and_located(bench, allocate, offset, where):
    def kernel(x):
        y = torch.neg(x, out=allocate(x))
        store(y, offset)
        return y

    assert_wrong(bench(operation(torch.neg), kernel), f"it stored up to {where} of output")


@pytest.mark.parametrize(
    "begin",
    [
        lambda x: x + x,
        lambda x: 2 * x,
        lambda x: torch.cat([x, x], 1)[:, :64].mul_(2),
        lambda x: x @ (2 * torch.eye(64)),
    ],
    ids=["add", "mul", "cat", "mm"],
)
def test_a_result_that_a_kernel_goes_on_from_in_place_is_guarded(bench, begin):
    def kernel(x, offset):
        y = begin(x).neg_()
        if offset:
            store(y if y.is_contiguous() else y._base, offset)
        return y

    op = operation(lambda x: -2 * x)
    assert_wrong(bench(op, lambda x: kernel(x, 4)), "4 bytes past the end of output")
    assert_clean(bench(op, lambda x: kernel(x, 0)))


def test_an_output_is_guarded_after_a_long_loop_of_arithmetic(bench):
    def kernel(x):
        y = torch.neg(sum([0 * x] * 1100 * bool(Guards.active), x), out=torch.empty_like(x))
        store(y, 4)
        return y

    assert_wrong(bench(operation(torch.neg), kernel), "4 bytes past the end of output")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_scratch_memory_that_is_read_before_it_is_written_is_wrong(bench, dtype):
    def padding_with(make):
        def kernel(x):
            # Unless the harness chooses what it holds, it has the zeros of a fresh page.
            padded = (make if Guards.active else torch.zeros)(4, 70, dtype=x.dtype)
            padded[:, :64] = x
            return (padded * (torch.arange(70) < 64)).sum(1)

        return kernel

    op = operation(lambda x: x.sum(1))
    assert_wrong(bench(op, padding_with(torch.empty), dtype=dtype), "never wrote")
    assert bench(op, padding_with(torch.zeros), dtype=dtype)["status"] == "passed"
    assert bench(operation(torch.log), torch.log, dtype=dtype)["status"] == "passed"


def test_a_store_in_the_allocators_own_padding_is_wrong(bench):
    def tripling(lanes):
        def kernel(x):
            y, padded = torch.empty_like(x), torch.nn.functional.pad(3 * x.flatten(), (0, 1))
            ctypes.memmove(y.data_ptr(), padded.data_ptr(), 4 * lanes)
            return y

        return kernel

    op = operation(lambda x: 3 * x, rows=33, cols=103)
    assert_wrong(bench(op, tripling(3400)), "4 bytes past the end of output")
    assert_clean(bench(op, tripling(3399)))


def with_scratch(x: torch.Tensor) -> torch.Tensor:
    store(torch.empty(7, dtype=torch.int32), 4)
    return torch.sin(x, out=torch.empty_like(x))


@pytest.mark.parametrize(
    ("kernel", "pass_", "what"),
    [
        (lambda x: store(x, 4) or x.sin(), "forward", "input[0]"),
        (with_scratch, "forward", "a tensor of int32 and shape [7] that it allocated"),
        (torch.library.custom_op("tests::sine", with_scratch, mutates_args=()), "forward", "a"),
        (sine(lambda dy: store(dy, 4) or dy), "full", "input[1]['output']"),
        (sine(lambda dy: store(dy.clone(), 4) or dy), "full", "a tensor of float32"),
    ],
    ids=["input", "scratch", "custom operator", "upstream", "backward"],
)
def test_inputs_and_temporaries_are_guarded_too(bench, kernel, pass_, what):
    assert_wrong(bench(operation(torch.sin), kernel, passes=[pass_]), f"past the end of {what}")


@pytest.mark.parametrize("maker", ["empty_like", "zeros_like", "empty"])
def test_numpys_arrays_are_guarded_too(bench, maker):
    def negating(offset):
        def kernel(x):
            y = np.empty(x.shape, x.dtype, "F") if maker == "empty" else getattr(np, maker)(x)
            if offset:
                store(torch.from_numpy(y), offset)
            return np.negative(x, out=y)

        return kernel

    before, op = np.empty, operation(torch.neg)
    assert_wrong(bench(op, negating(8), framework="numpy"), "8 bytes past the end of output")
    assert_clean(bench(op, negating(0), framework="numpy"))
    assert np.empty is before


@pytest.mark.parametrize(
    ("is_too_much", "when"),
    [
        (lambda x: Guards.active, "With guards around its memory"),
        (lambda x: x.max() > 1, "On angles"),
    ],
)
def test_a_probe_that_runs_out_of_memory_is_said(bench, is_too_much, when):
    def kernel(x):
        if is_too_much(x):
            raise torch.OutOfMemoryError
        return x.sin()

    op = operation(torch.sin, hard_values={"angles": lambda x: 9 * x})
    record = bench(op, kernel)
    assert_clean(record)
    said = message(record, "partly_checked")
    assert said == f"{when}, it could not be checked: too little memory."
    assert "partly_checked" not in codes(bench(op, torch.sin))


def test_a_kernel_may_resize_what_it_allocates(bench):
    assert_clean(
        bench(operation(torch.sin), lambda x: torch.sin(x, out=torch.empty(1).resize_as_(x)))
    )


@pytest.mark.usefixtures("bench")
@pytest.mark.parametrize("waits_for_inputs", [True, False])
@pytest.mark.parametrize("is_joined", [True, False])
def test_another_stream_must_be_in_step_with_the_callers(monkeypatch, waits_for_inputs, is_joined):
    """Simulated. While the card is occupied, writes to the inputs and work on the side lag."""
    card = SimpleNamespace(is_occupied=False, pending=[], before=None, x=None)

    def occupy(device, ms):
        card.is_occupied, card.before = True, card.x.clone()

    def synchronize(device):
        card.is_occupied = False
        while card.pending:
            card.pending.pop()()

    def kernel(x):
        card.x, y = x, torch.full_like(x, torch.nan)
        seen = card.before if card.is_occupied and not waits_for_inputs else x
        card.pending.append(lambda: torch.sin(seen, out=y))
        if is_joined:
            card.pending.pop()()
        return y

    for name, value in {
        "has_own_timer": True,
        "occupy": occupy,
        "synchronize": synchronize,
    }.items():
        monkeypatch.setattr(Cpu, name, value)
    if waits_for_inputs and is_joined:
        assert checked(operation(torch.sin), kernel).corr["ok"]
    else:
        with pytest.raises(WrongResult, match="Work on another stream must wait"):
            checked(operation(torch.sin), kernel)


def test_a_compiled_kernel_keeps_its_one_static_graph_through_the_check(bench):
    graphs, runs = [], []

    def backend(graph, examples):
        graphs.append(any(isinstance(each, torch.SymInt) for each in examples))
        return lambda *args: runs.append(1) or graph(*args)

    compiled = torch.compile(lambda x: x.sin() * x, backend=backend)
    calls = []
    op = operation(lambda x: x.sin() * x, hard_values={"large values": lambda x: 100 * x})
    record = bench(op, lambda x: calls.append(1) or compiled(x), passes=["full"])
    assert_clean(record)
    assert "eager_fallback" not in codes(record)
    # Only the guarded call is eager.
    assert (graphs, len(runs)) == ([False], len(calls) - 1)


@pytest.mark.usefixtures("bench")
@pytest.mark.parametrize("is_joined", [True, False])
def test_an_output_is_read_before_its_backward_pass_lets_a_stream_catch_up(monkeypatch, is_joined):
    """Simulated. Work on the side lags while the card is occupied, until any further wait."""
    card = SimpleNamespace(is_occupied=False, pending=[])

    def wait(device, ms=0):
        card.is_occupied = bool(ms)
        while card.pending:
            card.pending.pop()()

    def kernel(x):
        y = x.sin()
        if card.is_occupied and not is_joined:
            card.pending.append(lambda: y.data.copy_(x.detach().sin()))
            y.data.zero_()
        return y

    for name, value in {"has_own_timer": True, "occupy": wait, "synchronize": wait}.items():
        monkeypatch.setattr(Cpu, name, value)
    if is_joined:
        assert checked(operation(torch.sin), kernel, pass_="full").corr["ok"]
    else:
        with pytest.raises(WrongResult, match="Work on another stream must wait"):
            checked(operation(torch.sin), kernel, pass_="full")
