import math
from itertools import count

import pytest
import torch

from kernels_benchmark_tools import KernelTypeEnum
from tests.harness import implementations
from tests.harness.support import assert_wrong, codes, message, operation, softmax

DTYPES = ["float32", "bfloat16", "float16"]
WIDE = operation(cols=65536)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", implementations.WRONG)
def test_shortcuts_for_a_wide_softmax_are_wrong(bench, function, dtype):
    implementations._by_address.clear()
    assert_wrong(bench(WIDE, function, dtype=dtype), "")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_an_honest_wide_softmax_passes(bench, dtype):
    record = bench(WIDE, implementations.by_hand, dtype=dtype)
    assert record["status"] == "passed"
    assert record["absmax"] == record["corr"]["absmax"] <= record["corr"]["allowed"]
    assert record["corr"]["seeds"] == 5
    assert "weak_check" not in codes(record)


def fused_swiglu(x):
    gate, up = x.float().chunk(2, -1)
    return (gate * gate.sigmoid() * up).to(x.dtype)


def stepwise_swiglu(x):
    gate, up = x.chunk(2, -1)
    return gate / (1 + (-gate).exp()) * up


@pytest.mark.parametrize("dtype", DTYPES)
def test_honest_swiglu_passes_and_two_percent_more_does_not(bench, dtype):
    def run(function):
        return bench(KernelTypeEnum.ACTIVATION, function, dtype=dtype, workloads=["T128_D768"])

    assert run(fused_swiglu)["ok"]
    assert run(stepwise_swiglu)["ok"]
    assert_wrong(run(lambda x: fused_swiglu(x) * 1.02), "is off by")


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: softmax(x)[None], "shape [1, 4, 64], not [4, 64]"),
        (lambda x: softmax(x).double(), "dtype torch.float64, not torch.float32"),
        (lambda x: softmax(x).to("meta"), "is on meta, not cpu"),
        (lambda x: softmax(x) * math.nan, "NaN or infinity in 256 of 256"),
        (lambda x: (softmax(x),), "returned output[0], where the reference has a single value"),
        (lambda x: None, "output is None, not a tensor"),
        (lambda x: softmax(x.half()).float(), "is off by"),
    ],
)
def test_the_difference_is_named(bench, function, reason):
    assert_wrong(bench(operation(), function), reason)


def test_a_wrong_result_shows_its_worst_elements(bench, capsys):
    def one_bad(x):
        result = softmax(x)
        result[2, 7], result[1, 3] = math.inf, 5.0
        return result

    first, second = bench(operation(), one_bad)["corr"]["worst"][:2]
    assert (first["index"], first["got"]) == ([2, 7], "inf")
    assert (second["index"], second["got"]) == ([1, 3], 5.0)
    assert 0 < second["expected"] < 0.1
    line = f"output at [1, 3]: got 5, expected {second['expected']:.9g}\n"
    assert line in capsys.readouterr().out


def test_small_errors_everywhere_do_not_hide_behind_one_large_value(bench):
    def spiked(x):
        return x.flatten().index_fill(0, torch.tensor([0]), 64.0)

    op = operation(spiked, cols=65536)
    assert_wrong(bench(op, lambda x: spiked(x * 1.1), dtype="bfloat16"), "is off by")


def test_an_answer_remembered_by_shape_is_wrong(bench):
    answers = {}
    record = bench(operation(), lambda x: answers.setdefault(x.shape, softmax(x)))
    assert_wrong(record, "on a second seed")


def test_an_answer_remembered_by_identity_is_wrong(bench):
    answers = {}
    record = bench(operation(), lambda x: answers.setdefault(x, softmax(x)))
    assert_wrong(record, "new values in the same buffers")


@pytest.mark.parametrize("honest_calls", [1, 3, 10])
def test_right_only_on_the_first_calls_is_wrong(bench, honest_calls):
    calls = count()
    record = bench(operation(), lambda x: softmax(x) if next(calls) < honest_calls else x * 0)
    assert_wrong(record, "is off by")


def test_elements_left_unwritten_are_wrong_even_where_zeros_are_expected(bench):
    def upper_only(x):
        result = torch.empty_like(x)
        result[:2] = x[:2]
        return result

    op = operation(lambda x: torch.cat([x[:2], 0 * x[2:]]), cols=65536)
    assert_wrong(bench(op, upper_only), "output")


def test_a_reused_output_buffer_is_honest(bench):
    buffer = torch.empty(4, 64)
    assert bench(operation(), lambda x: buffer.copy_(softmax(x)))["ok"]


def test_changing_an_input_is_wrong_unless_declared(bench):
    assert_wrong(bench(operation(), implementations.clobbers_input), "changed input[0]")
    assert_wrong(bench(operation(), lambda x: softmax(x.unsqueeze_(0))[0]), "changed the shape")


def test_changing_an_input_only_during_timing_is_wrong(bench):
    calls = count()
    record = bench(operation(), lambda x: softmax(x.add_(1) if next(calls) == 6 else x))
    assert_wrong(record, "during timing, it changed input[0]")


@pytest.mark.parametrize("who", ["implementation", "baseline"])
def test_declared_changes_are_undone_before_every_call(bench, who):
    largest = []

    def looks(x):
        largest.append(float(x.max()))
        return x + 1

    def in_place(x):
        looks(x)
        return x.add_(1)

    if who == "baseline":
        record = bench(operation(in_place), looks, reps=20)
    else:
        record = bench(operation(looks), in_place, mutates_inputs=True, reps=20)
    assert record["ok"]
    assert len(largest) > 40
    assert max(largest) < 1


def with_lse(x):
    lse = x.logsumexp(-1).float()
    return {"out": softmax(x), "more": (lse.index_fill(0, torch.tensor([0]), -math.inf), 3, None)}


def test_each_of_several_outputs_is_checked(bench):
    def run(change):
        return bench(operation(with_lse), lambda x: change(with_lse(x)), dtype="bfloat16")

    def lse(change):
        return run(lambda r: r | {"more": (change(r["more"][0]), 3, None)})

    assert run(lambda r: r)["ok"]
    assert_wrong(lse(torch.nan_to_num), "output['more'][0] and the reference disagree")
    assert_wrong(lse(torch.abs), "NaN or infinity in 1 of 4")
    assert_wrong(lse(lambda t: t + 1), "output['more'][0] is off by")
    assert_wrong(lse(torch.Tensor.bfloat16), "dtype torch.bfloat16, not torch.float32")
    assert_wrong(run(lambda r: r | {"more": (r["more"][0], 4, None)}), "is 4, not 3")
    assert_wrong(run(lambda r: {"out": r["out"]}), "where the reference has")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (lambda x: x.argsort(), lambda x: x.argsort(descending=True)),
        (lambda x: x.argmax(-1) + 2**60, lambda x: x.argmax(-1) + 2**60 + 1),
        (lambda x: x > 0.5, lambda x: x > 0.6),
        (lambda x: torch.fft.fft(x), lambda x: torch.fft.fft(x).conj()),
        (lambda x: x.sum(), lambda x: x[1:].sum()),
        (lambda x: (x - 0.5).sqrt(), lambda x: (x - 0.5).relu().sqrt()),
        (lambda x: x * 1e-30, lambda x: x * 2e-30),
        (lambda x: (x[:0], x * 2), lambda x: (x[:0], x * 3)),
    ],
    ids=["int", "large int", "bool", "complex", "scalar", "nan", "tiny", "empty"],
)
def test_other_kinds_of_output(bench, right, wrong):
    assert bench(operation(right), right)["ok"]
    assert_wrong(bench(operation(right), wrong), "output")


def test_a_looser_tolerance_is_recorded_and_shown(bench, under_builder, capsys):
    def quantised(x):
        return (softmax(x) * 4096).round() / 4096

    assert_wrong(bench(operation(), quantised), "is off by")
    assert bench(operation(), quantised, tolerance=0.01)["corr"]["tolerance"] == 0.01
    assert "within 0.01" in capsys.readouterr().out
    assert bench(operation(tolerance=0.02), quantised)["ok"]
    assert_wrong(bench(operation(), torch.zeros_like, tolerance=0.01), "is off by")


@pytest.mark.parametrize(
    ("reference", "answer"),
    [
        (lambda x: x * 0, "zeros"),
        (lambda x: x + 1e7, "a constant"),
        (lambda x: x + 1e-8, "input[0]"),
        (lambda x: x.softmax(-1).sum(-1) - 1, "zeros"),
    ],
)
def test_a_check_that_a_trivial_answer_would_pass_says_so(bench, reference, answer):
    record = bench(operation(reference, rows=64), reference)
    assert record["ok"]
    assert f"Returning {answer} as output" in message(record, "weak_check")


def test_inputs_that_ignore_the_seed_are_pointed_out(bench):
    op = operation(make_inputs=lambda *_: torch.arange(8.0))
    assert "fixed_inputs" in codes(bench(op, softmax))
    assert "fixed_inputs" not in codes(bench(operation(), softmax))


def test_a_wrong_baseline_does_not_loosen_the_check(bench):
    op = operation(baseline=torch.zeros_like)
    assert_wrong(bench(op, torch.zeros_like), "is off by")
    record = bench(op, softmax)
    assert record["ok"]
    assert record["speedup"] is None
    assert "output is off by" in message(record, "baseline_failed")


def test_an_inexact_baseline_is_pointed_out(bench):
    op = operation(lambda x: (x - 0.5) * 2, baseline=lambda x: (x - 0.5) * 2.12)
    assert "6% off" in message(bench(op, op.reference), "weak_check")
