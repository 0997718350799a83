import gc
import itertools
import json
import random
import re
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from kernels_benchmark_tools import Result, assert_correct, evaluate, run_benchmark, stats, together
from kernels_benchmark_tools.frameworks import torch_flags
from kernels_benchmark_tools.sampler import Retakes, Turn, play
from tests.harness.support import operation, softmax

pytestmark = pytest.mark.usefixtures("bench")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def fused(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


def arguments():
    return torch.randn(8, 64), torch.randn(64)


def test_it_gives_a_result_and_leaves_all_else_as_it_was(tmp_path, capfd):
    def lowers_a_flag(x, weight):
        torch.backends.mkldnn.enabled = False
        return fused(x.mul_(1), weight)

    def state():
        generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1]
        return *generators[:2], generators[2].tolist(), torch_flags.read(), x.tolist(), x._version

    x, weight = arguments()
    before = state()
    result = evaluate(lowers_a_flag, rms_norm, x, weight, reps=6, mutates_inputs=True)
    assert state() == before
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    assert result.ok and result.error is None and result.peak_bytes >= x.nbytes
    assert result.time_ms.low <= result.time_ms.value <= result.time_ms.high
    assert json.loads(json.dumps(result.to_dict()))["rows"][0]["workload"] == "8x64,64"
    assert "one process" in repr(result)


def test_the_profiler_says_nothing_of_what_a_backward_pass_frees():
    # Torch complains only once in a thousand times, and first in a new process.
    program = """
import os, torch
from kernels_benchmark_tools import evaluate
def call(layer, x): return layer(x)
result = evaluate(call, call, torch.nn.Linear(8, 4), torch.randn(8, 8), passes=["backward"], reps=2)
os.write(2, b"%r" % (result.peak_bytes > 0))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b"True"


def test_it_holds_none_of_the_inputs_afterwards():
    x, weight = arguments()
    held = weakref.ref(x.untyped_storage())
    result = evaluate(fused, rms_norm, x, weight, reps=6)
    del x
    gc.collect()
    assert result.ok and held() is None


def test_several_kernels_share_their_turns_and_fail_alone(clock):
    calls = iter(range(40))

    def fails_later(x):
        next(calls)
        return clock.taking(0.1)(x)

    kernels = {
        "quick": clock.taking(1),
        "copy": clock.taking(2),
        "slow": clock.taking(2.1),
        "wrong": lambda x: softmax(x) * 1.01,
        "later": fails_later,
    }
    results = evaluate(kernels, clock.taking(2), torch.randn(4, 64))
    assert {name: each.verdict or each.status for name, each in results.items()} == {
        "quick": "faster",
        "copy": "same",
        "slow": "slower",
        "wrong": "wrong",
        "later": "error",
    }
    assert results["quick"].speedup.value == pytest.approx(2, rel=0.01)
    assert results["wrong"].time_ms is results["wrong"].speedup is None
    assert repr(results).count("95% interval") == 1


def test_figures_over_all_rows_need_every_row_to_pass(clock):
    workloads = [{"name": f"r{rows}", "rows": rows, "cols": 8} for rows in (1, 4)]
    op = operation(workloads=workloads, baseline=clock.taking(4))
    result = evaluate(lambda x: clock.taking(len(x))(x), op)
    assert [row.verdict for row in result.rows] == ["faster", "same"]
    assert (result.time_ms.value, result.speedup.value) == pytest.approx((2, 2), rel=0.01)
    result = evaluate(lambda x: softmax(x) * len(x), op)
    assert [row.ok for row in result.rows] == [True, False]
    assert not result and result.time_ms is None and result.rows[0].time_ms
    assert result.error.startswith("r4: output is off by")


def test_lasting_disturbance_of_one_row_leaves_no_verdict_and_a_brief_one_is_waited_out(clock):
    workloads = [{"name": f"r{rows}", "rows": rows, "cols": 8} for rows in (1, 4)]
    op, sizes = operation(workloads=workloads, baseline=clock.taking(4)), []

    def kernel(x):
        sizes.append(len(x))
        return clock.taking(1)(x)

    clock.lost = lambda: 0.5 * (sizes[-1] == 4)
    result = evaluate(kernel, op)
    assert [row.verdict for row in result.rows] == ["faster", "inconclusive"]
    assert (result.verdict, result.disturbed) == ("inconclusive", True)
    assert str(result).count("inconclusive") == 2
    brief = iter([0.5] * 24)
    clock.lost = lambda: next(brief, 0.0)
    assert evaluate(kernel, op).verdict == "faster"


def test_a_warning_that_differs_only_in_its_figures_is_said_once():
    def make_inputs(wl, *_):
        return torch.randn(wl["rows"], 8), torch.ones(8)

    workloads = [{"name": f"r{rows}", "rows": rows, "cols": 8} for rows in (3, 4, 5)]
    op = operation(lambda x, w: x.sin() * w, make_inputs, workloads=workloads)
    with pytest.warns(UserWarning, match="seems to ignore") as caught:
        assert_correct(lambda x, w: x.sin(), op)
    assert [str(each.message).count("r3 (and likewise r4, r5)") for each in caught] == [1]


def test_run_benchmark_gives_a_result_too(clock):
    op = operation(baseline=clock.taking(2))
    result = run_benchmark(op, "mine", impl_func=clock.taking(1), reps=6, warmup=1)
    assert isinstance(result, Result) and (result.name, result.verdict) == ("mine", "faster")


def positive_definite():
    root = torch.randn(16, 16, dtype=torch.float64)
    return root @ root.T + 0.01 * torch.eye(16)


INPUTS = {
    "a norm": (rms_norm, arguments),
    "a sum": (torch.sum, lambda: [torch.rand(99)]),
    "a maximum": (torch.max, lambda: [torch.randn(99)]),
    "an order": (lambda x: x.argmax(-1), lambda: [torch.randn(9, 9)]),
    "a logarithm": (lambda x: torch.acosh(x), lambda: [1 + torch.rand(99)]),
    "ones": (torch.exp, lambda: [torch.ones(99)]),
    "a factor": (torch.linalg.cholesky, lambda: [positive_definite()]),
    "indices": (F.embedding, lambda: [torch.randint(7, (20,)), torch.randn(7, 8)]),
    "integers": (torch.add, lambda: [torch.arange(50), torch.arange(50)]),
    "a histogram": (lambda x: x.bincount(minlength=9), lambda: [torch.randint(9, (99,))]),
    "a mask": (
        lambda x, mask: softmax(x + mask),
        lambda: [torch.randn(9, 9), torch.full((9, 9), -torch.inf).triu(1)],
    ),
    "strides": (torch.mul, lambda: [torch.randn(9, 8).T[::2], torch.randn(9).expand(4, 9)]),
    "a nest": (lambda d, k: d["x"][0] * k, lambda: [{"x": [torch.randn(9).bfloat16()]}, 3]),
}


@pytest.mark.parametrize(("reference", "make"), INPUTS.values(), ids=INPUTS)
def test_derived_inputs_pass_a_right_kernel_and_catch_a_remembered_answer(reference, make):
    inputs = make()
    answer = reference(*inputs)
    assert_correct(reference, reference, *inputs)
    with pytest.raises(AssertionError, match="derived from the given ones"):
        assert_correct(lambda *_: answer.clone(), reference, *inputs)


def test_derived_inputs_keep_what_a_kernel_may_rely_on():
    def checks(square, mask, chances, halves, strided, fixed):
        assert torch.equal(square, square.T) and set(mask.tolist()) == {0, 1, 2}
        assert chances.min() >= 0 and torch.allclose(chances.sum(-1), torch.ones(4))
        assert torch.equal(*halves.chunk(2)) and strided.stride() == (2,) and not fixed.any()
        return reference(square, mask, chances, halves, strided, fixed)

    def reference(*inputs):
        return torch.cat([each.flatten() for each in inputs])

    root = torch.randn(4, 4)
    inputs = [root + root.T, (torch.arange(6) % 3).float(), softmax(root), root[0].repeat(2)]
    assert_correct(checks, reference, *inputs, torch.randn(8)[::2], torch.zeros(3), constants=[5])


def test_a_weight_of_ones_cannot_be_left_out():
    with pytest.raises(AssertionError):
        assert_correct(lambda x, w: fused(x, w**0), rms_norm, torch.randn(8, 64), torch.ones(64))


def test_assert_correct_says_what_is_off_by_how_much_and_where():
    def spoils_one(x, tile):
        result = softmax(x)
        result[1, 2] += tile == 8
        return result

    with pytest.raises(AssertionError) as raised:
        assert_correct(spoils_one, softmax, torch.randn(4, 8), configs=[{"tile": 4}, {"tile": 8}])
    assert re.match(r"spoils_one is wrong with tile=8: output is off by up to 1", str(raised.value))
    assert "output at [1, 2]: got 1." in str(raised.value)


def test_gradients_are_checked_and_a_module_stays_trainable():
    class Doubles(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, gradient: 2 * gradient)

    layer, x = torch.nn.BatchNorm1d(8), torch.randn(16, 8, requires_grad=True)
    kernels = {"right": layer, "wrong": lambda x: layer(Doubles.apply(x))}
    results = evaluate(kernels, layer, x, passes=("forward", "backward"), reps=6)
    assert results["right"].ok
    assert [row.status for row in results["wrong"].rows] == ["passed", "wrong"]
    assert x.grad is None and layer.weight.requires_grad and not layer.running_mean.any()


def test_the_quickest_right_configuration_wins(clock):
    def tiled(x, tile):
        return clock.taking(tile)(x) * (tile != 1)

    configs = [{"tile": tile} for tile in (4, 1, 2)]
    result = evaluate(tiled, clock.taking(4), torch.randn(4, 8), configs=configs)
    assert (result.config, result.verdict) == ({"tile": 2}, "faster")
    assert "tile=1" in result.warnings[0] and "tile=2" in repr(result)


def test_a_check_of_its_own_judges_a_random_operation():
    def is_dropout(inputs, output):
        return bool(((output == 0) | (output == 2 * inputs[0])).all()) and output.any()

    x = torch.randn(99)
    assert evaluate(F.dropout, F.dropout, x, check=is_dropout, reps=6).ok
    assert evaluate(torch.clone, F.dropout, x, check=is_dropout).status == "wrong"
    with pytest.raises(ValueError, match="check="):
        evaluate(F.dropout, F.dropout, x)


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_another_framework_s_arrays_serve_as_inputs(library):
    xp = pytest.importorskip(library)
    x = xp.asarray(np.random.default_rng(0).random((4, 64), np.float32))

    def reference(x):
        assert not isinstance(x, torch.Tensor)
        return xp.exp(x) / xp.exp(x).sum(-1, keepdims=True)

    results = evaluate({"right": reference, "wrong": lambda x: 1.01 * reference(x)}, reference, x)
    assert results["right"].speedup and results["wrong"].status == "wrong"
    framework = library.partition(".")[0]
    assert evaluate(reference, softmax, torch.rand(4, 64), framework=framework, reps=6).speedup


def test_a_built_in_operation_takes_its_name_and_any_tensors():
    assert evaluate(softmax, "softmax", workloads=["R128_C512"], reps=6).ok
    with torch.inference_mode():
        assert evaluate(softmax, "softmax", torch.randn(3, 5), reps=6).rows[0].workload == "3x5"


MISUSES = {
    "Pass the arguments after the reference": lambda x: evaluate(softmax, softmax),
    "Move them to one device": lambda x: evaluate(torch.add, torch.add, x, x.to("meta")),
    "The reference raised .*Mend it": lambda x: evaluate(softmax, lambda x: x @ x.T[1:], x),
    "before the tensors": lambda x: evaluate(softmax, softmax(x), x),
    "without calling it": lambda x: evaluate(softmax(x), softmax, x),
    "Have it return": lambda x: assert_correct(softmax, lambda x: None, x),
    "Did you mean tolerance=": lambda x: evaluate(softmax, softmax, x, tolerence=0.1),
    "Convert them to one kind": lambda x: evaluate(torch.add, torch.add, x, x.numpy()),
    "leave device= out": lambda x: evaluate(softmax, softmax, x, device="cuda"),
    "is not an operation": lambda x: evaluate(softmax, "softmux"),
}


@pytest.mark.parametrize(("remedy", "misuse"), MISUSES.items(), ids=range(len(MISUSES)))
def test_a_misuse_gets_its_remedy(remedy, misuse):
    with pytest.raises(ValueError, match=remedy):
        misuse(torch.randn(4, 8))


def test_providers_in_one_script_share_the_reference_s_answers_while_those_hold(bench):
    calls, weight = [], torch.randn(64)

    def reference(x):
        calls.append(x.dtype)
        return x * weight

    def provider():
        before = len(calls)
        return bench(op, lambda x: x * weight)["status"], len(calls) - before

    op = operation(reference, baseline=lambda x: x * weight)
    status, count = provider()
    assert status == "passed" and count > 1
    assert provider() == ("passed", 0)
    weight *= 2
    assert provider() == ("passed", count)


def test_on_a_simulated_card_it_says_when_it_has_slowed_later_launches(simulate):
    card = simulate()
    op = operation(baseline=card.kernel(0.02))
    kernels = {"quick": card.kernel(0.01), "slow": card.kernel(0.04)}
    assert not evaluate(kernels, op, timer="wall")["quick"].warnings
    results = evaluate(kernels, op)
    times = [each.time_ms.value for each in results.values()]
    assert times == pytest.approx([0.01, 0.04], rel=0.01)
    assert [each.verdict for each in results.values()] == ["faster", "slower"]
    assert "slows all its later launches" in results["quick"].warnings[-1]


@pytest.mark.parametrize(
    ("reference", "remember", "use"),
    [
        (torch.relu, lambda x: x > 0, torch.mul),
        (
            lambda x: x.amax(-1, keepdim=True),
            lambda x: x.argmax(-1, keepdim=True),
            lambda x, places: x.gather(-1, places),
        ),
    ],
)
def test_a_remembered_mask_or_place_is_wrong(reference, remember, use):
    x = torch.randn(16, 32, generator=torch.Generator().manual_seed(0))
    assert_correct(lambda x: use(x, remember(x)), reference, x)
    kept = remember(x)
    with pytest.raises(AssertionError, match="on a second seed"):
        assert_correct(lambda x: use(x, kept), reference, x)


def test_weights_that_a_closure_holds_keep_their_gradients():
    layer, before = torch.nn.Linear(32, 32), torch.ones(32, 32)
    layer.weight.grad = before

    def kernel(x):
        return x @ layer.weight.T + layer.bias

    assert evaluate(kernel, lambda x: layer(x), torch.randn(16, 32), passes=("full",), reps=6).ok
    assert layer.weight.grad is before
    assert before.eq(1).all()
    assert layer.bias.grad is None


@pytest.mark.parametrize(("ratio", "goes_on"), [(1.05, True), (1.0, False)])
def test_noisy_turns_go_on_only_where_a_difference_seems_to_count(clock, ratio, goes_on):
    times = itertools.cycle(ratio * noise for noise in (0.8, 1.0, 1.25))

    def turn(ms):
        clock.ms += 5
        return Turn(ms, 0.0)

    turns = {"kernel": lambda _: turn(next(times)), "baseline": lambda _: turn(1.0)}
    heat = together._UntilKnown(turns, together.SECONDS, together.ROUNDS)
    play([heat], Retakes())
    assert (len(heat.rounds) > together.ROUNDS) == goes_on


def test_looking_again_and_again_at_noisy_turns_seldom_finds_a_difference_between_equals(
    clock, monkeypatch
):
    noise = random.Random(0)
    # The order of turns decides who gets which draw.
    monkeypatch.setattr("kernels_benchmark_tools.sampler.chance", noise)

    def turn(_):
        clock.ms += 8
        return Turn(noise.lognormvariate(0, 0.2))

    found = 0
    for _ in range(400):
        heat = together._UntilKnown({"a": turn, "b": turn}, together.SECONDS, together.ROUNDS)
        play([heat], Retakes())
        found += stats.speedup(heat.times("a"), heat.times("b")).verdict in ("faster", "slower")
    assert found <= 0.07 * 400
