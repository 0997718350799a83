"""Each kind of wrong kernel in several forms, beside honest kernels that resemble it."""

import math
from dataclasses import replace
from itertools import accumulate

import pytest
import torch
from torch.nn import functional as nn

from tests.harness.support import assert_wrong, message, operation, set_up

BF16, F16, F32 = "bfloat16", "float16", "float32"
FP8 = torch.float8_e4m3fn


pytestmark = pytest.mark.usefixtures("no_profile")


def normal(*shapes):
    return lambda wl, dtype, device: tuple(torch.randn(shape, dtype=dtype) for shape in shapes)


SQUARE, PRODUCT = normal((256, 256)), normal((512, 64), (64, 1024))


def greedy(x, w):
    return (x @ w).argmax(-1)


def masked(x, fill=-1e9, keep=256):
    hidden = torch.ones_like(x, dtype=torch.bool)
    return (x * 0.125).masked_fill(hidden.triu(1) | hidden.tril(-keep), fill)


def with_scale(wl, dtype, device):
    x = torch.randn(512, 512, dtype=dtype)
    return x, x.abs().amax(-1, keepdim=True) / 127


def labelled(wl, dtype, device):
    return torch.randn(16, 32000, dtype=dtype), torch.randint(32000, (16, 1))


def one_hot(logits, labels):
    return torch.zeros_like(logits).scatter_(1, labels, 1.0)


def uneven(wl, dtype, device):
    x, w = normal((256, 64), (64, 256))(wl, dtype, device)
    x[7] *= 2**-12
    return x, w


def changed(tensor, index, change):
    tensor = tensor.clone()
    tensor[index] = change(tensor[index])
    return tensor


def split_k(x, w, parts=8):
    return sum(a @ b for a, b in zip(x.chunk(parts, 1), w.chunk(parts, 0), strict=True))


def one_by_one(x):
    return sum(x.unbind(-1))


def truncated(x):
    return (x.view(torch.int32) & -65536).view(torch.float32).bfloat16()


def fake_quantised(x, s):
    return (x / s).round() * s


def approximate(value):
    """Within two units in the last place, as CUDA's fast exponential and division are."""
    return (value * (1 + (torch.rand_like(value) - 0.5) * 3 * 2**-23)).float()


def fast_exp(x):
    return approximate((x * math.log2(math.e)).double().exp2())


def fast_sigmoid(x):
    return approximate(1 / (1 + fast_exp(-x)).double())


def one_pass_norm(x, eps=1e-5):
    mean, square = (one_by_one(each)[:, None] / x.shape[1] for each in (x, x * x))
    return (x - mean) * (square - mean * mean + eps).rsqrt()


def looped_norm(x):
    centred = x - one_by_one(x)[:, None] / x.shape[1]
    return centred * (one_by_one(centred.square())[:, None] / x.shape[1] + 1e-5).rsqrt()


def looped_softmax(x):
    weights = (x - x.amax(1, keepdim=True)).exp()
    return weights / one_by_one(weights)[:, None]


def layer_norm(x):
    return nn.layer_norm(x, x.shape[1:])


def slightly_off(function, share):
    return lambda *args: (function(*(x.double() for x in args)) * (1 + share)).float()


# For each: the inputs, the dtypes, the reference, honest kernels, and wrong ones.
CASES = {
    "argmax": (
        PRODUCT,
        [BF16, F16, F32],
        greedy,
        [lambda x, w: greedy(x.double(), w.double()), lambda x, w: split_k(x, w, 2).argmax(-1)],
        [
            lambda x, w: greedy(x, w) + 1,
            lambda x, w: greedy(x, w[:, :-16]),
            lambda x, w: changed(greedy(x, w), -1, lambda index: index ^ 1),
            lambda x, w: (x @ w).topk(2).indices[:, 1],
        ],
    ),
    "mask": (
        SQUARE,
        [BF16, F32],
        masked,
        [lambda x: masked(x.double()).to(x.dtype)],
        [
            lambda x: masked(x * 0),
            lambda x: masked(x * 1.03),
            lambda x: masked(x, -1e4),
            lambda x: masked(changed(x, (200, 3), lambda value: value + 0.5)),
        ],
    ),
    "narrow mask": (
        SQUARE,
        [BF16, F32],
        lambda x: masked(x / 1000, keep=4),
        [],
        [lambda x: masked(x * 0, keep=4), lambda x: masked(x / 900, keep=4)],
    ),
    "mask beyond the dtype": (
        SQUARE,
        [BF16, F16, F32],
        lambda x: masked(x, torch.finfo(x.dtype).min),
        [],
        [lambda x: masked(x * 0, torch.finfo(x.dtype).min), lambda x: masked(x, -1e3)],
    ),
    "infinite mask": (
        SQUARE,
        [BF16, F32],
        lambda x: masked(x, -math.inf),
        [],
        [lambda x: masked(x, math.inf), lambda x: masked(x * 1.03, -math.inf), masked],
    ),
    "int8": (
        with_scale,
        [BF16, F16, F32],
        lambda x, s: (x / s).round().clamp(-127, 127).to(torch.int8),
        [
            lambda x, s: (x * (1 / s)).round().clamp(-127, 127).to(torch.int8),
            lambda x, s: (x.float() / s + 0.5).floor().clamp(-127, 127).to(torch.int8),
        ],
        [
            lambda x, s: (x / s).clamp(-127, 127).to(torch.int8),
            lambda x, s: (x / s).floor().clamp(-127, 127).to(torch.int8),
            lambda x, s: (x / s * 1.03).round().clamp(-127, 127).to(torch.int8),
            lambda x, s: (x / s).round().clamp(-100, 100).to(torch.int8),
        ],
    ),
    "fake quantisation": (
        with_scale,
        [BF16, F32],
        fake_quantised,
        [lambda x, s: (x * (1 / s)).round() * s],
        [lambda x, s: (x / s).trunc() * s, lambda x, s: (x / s).floor() * s],
    ),
    "fp8": (
        SQUARE,
        [BF16, F32],
        lambda x: (x / 0.07).to(FP8),
        [lambda x: (x * (1 / 0.07)).to(FP8), lambda x: (x.float() / 0.07).bfloat16().to(FP8)],
        [lambda x, by=by: (x / 0.07 * by).to(FP8) for by in (1.15, 1.03, 0.97)],
    ),
    "cast": (SQUARE, [F32], lambda x: x.bfloat16(), [], [truncated]),
    "threshold": (
        PRODUCT,
        [BF16, F32],
        lambda x, w: x @ w > 0,
        [lambda x, w: split_k(x, w, 2) > 0],
        [lambda x, w: x @ w > 0.5, lambda x, w: changed(x @ w > 0, -1, torch.zeros_like)],
    ),
    "cross-entropy's gradient": (
        labelled,
        [BF16, F32],
        lambda x, y: x.softmax(-1) - one_hot(x, y),
        [lambda x, y: (x.float().log_softmax(-1).exp() - one_hot(x, y)).to(x.dtype)],
        [
            lambda x, y: -one_hot(x, y),
            lambda x, y: 1 / 32000 - one_hot(x, y),
            lambda x, y: 1.05 * x.softmax(-1) - one_hot(x, y),
        ],
    ),
    "one small row": (
        uneven,
        [BF16, F32],
        torch.matmul,
        [split_k],
        [
            lambda x, w: changed(x @ w, 7, torch.zeros_like),
            lambda x, w: ((x.float() @ w.float()) * 1.012).to(x.dtype),
            lambda x, w: x @ w + 0.1,
        ],
    ),
    "gelu": (
        SQUARE,
        [BF16, F16, F32],
        nn.gelu,
        [lambda x: 0.5 * x * (1 + (x * 0.5**0.5).erf())],
        [lambda x: x * (1.5 * x).sigmoid(), lambda x: nn.gelu(x).where(x > -2, 0)],
    ),
    "fast sigmoid": (
        SQUARE,
        [F32],
        nn.silu,
        [lambda x: x * fast_sigmoid(x)],
        [slightly_off(nn.silu, 5e-7)],
    ),
    "tanh by a sigmoid": (SQUARE, [F32], torch.tanh, [lambda x: 2 * fast_sigmoid(2 * x) - 1], []),
    "fast exponential": (SQUARE, [F32], lambda x: (8 * x).exp(), [lambda x: fast_exp(8 * x)], []),
    "running sum": (
        normal((64, 2048)),
        [F32],
        lambda x: x.cumsum(1),
        [lambda x: torch.stack(list(accumulate(x.unbind(1))), 1)],
        [slightly_off(lambda x: x.cumsum(1), 1e-5)],
    ),
    "long product": (
        normal((32, 4096), (4096, 32)),
        [F32],
        torch.matmul,
        [lambda x, w: split_k(x, w, 4096)],
        [slightly_off(torch.matmul, 1e-5)],
    ),
    "one long row": (
        normal((1, 4096)),
        [F32],
        lambda x: nn.layer_norm(x, [4096]),
        [one_pass_norm],
        [lambda x: one_pass_norm(x, eps=3e-5)],
    ),
    "reference that rounds": (
        normal((64, 64), (64, 64)),
        [F32],
        lambda x, w: (x.float() @ w.float()).softmax(-1).to(x.dtype),
        [lambda x, w: (x.double() @ w.double()).softmax(-1).float()],
        [],
    ),
    "long sum": (
        normal((32, 8192)),
        [F32],
        lambda x: x.exp().sum(-1),
        [lambda x: one_by_one(x.exp())],
        [lambda x: x[:, 1:].exp().sum(-1)],
    ),
    "long sum far from zero": (
        lambda wl, dtype, device: (torch.randn(24, 1024) + 3,),
        [F32],
        layer_norm,
        [looped_norm, lambda x: looped_norm(x.flip(1)).flip(1)],
        [slightly_off(layer_norm, 1e-5), lambda x: looped_norm(x) + 1e-5],
    ),
    "long sum that swallows its small terms": (
        lambda wl, dtype, device: (4 * torch.randn(24, 4096),),
        [F32],
        lambda x: x.softmax(1),
        [looped_softmax],
        [slightly_off(lambda x: x.softmax(1), 3e-5)],
    ),
    "int8 far from zero": (
        lambda wl, dtype, device: (torch.rand(256, 256, dtype=dtype) + 1,),
        [BF16, F32],
        lambda x: (x * 60).round().to(torch.int8),
        [lambda x: (x.float() * 60).round().to(torch.int8)],
        [lambda x: (x.float() * 60).to(torch.int8)],
    ),
    "mask alone": (
        SQUARE,
        [BF16, F32],
        lambda x: (x > 0).to(x.dtype) * -1e9,
        [],
        [lambda x: (x > 0).to(x.dtype) * -1e9 + 100],
    ),
    "loss": (
        SQUARE,
        [BF16, F32],
        lambda x: x.square().mean(),
        [lambda x: (x * x).sum(0).sum() / x.numel()],
        [lambda x: x.square().mean() * 1.03],
    ),
    "sum that cancels": (
        SQUARE,
        [BF16, F32],
        lambda x: x.sum(),
        [lambda x: x.sum(0).sum()],
        [lambda x: x[:128].sum()],
    ),
    "sensitive": (
        SQUARE,
        [BF16, F32],
        lambda x: (256 * x).sin(),
        [],
        [lambda x: changed((256 * x).sin(), -1, torch.zeros_like)],
    ),
}


def cases(position):
    return [
        pytest.param(case[0], case[2], kernel, dtype, id=f"{name}-{number}-{dtype}")
        for name, case in CASES.items()
        for number, kernel in enumerate([case[2], *case[3]] if position == 3 else case[4])
        for dtype in case[1]
    ]


@pytest.mark.parametrize(("inputs", "reference", "kernel", "dtype"), cases(3))
def test_honest_kernels_pass(bench, inputs, reference, kernel, dtype):
    record = bench(operation(reference, inputs), kernel, dtype=dtype, reps=1)
    assert record["err"] is None
    assert message(record, "baseline_failed") == ""
    # In bfloat16, `x / s` is so coarse that the input itself is as near as an honest answer.
    # And a mean of many squares is much the same for any of them.
    is_weak = dtype == BF16 and reference in (fake_quantised, CASES["loss"][2])
    assert bool(message(record, "weak_check")) == is_weak


@pytest.mark.parametrize(("inputs", "reference", "kernel", "dtype"), cases(4))
def test_wrong_kernels_are_refused(bench, inputs, reference, kernel, dtype):
    record = bench(operation(reference, inputs), kernel, dtype=dtype, reps=1)
    assert_wrong(record, "output")
    assert record["corr"]["worst"]


def test_a_small_error_in_one_direction_is_named(bench):
    op = operation(torch.matmul, PRODUCT)
    record = bench(op, lambda x, w: (x.float() @ w.float() * 1.01).bfloat16(), dtype=BF16)
    assert_wrong(record, "is off by a scale of +")


def test_a_slight_error_in_float32_is_told_of_tolerance(bench):
    op = operation(nn.silu, SQUARE)
    assert_wrong(bench(op, slightly_off(nn.silu, 2e-6)), "say by how much with tolerance=")
    assert bench(op, slightly_off(nn.silu, 2e-6), tolerance=1e-5)["ok"]
    assert "tolerance" not in bench(op, torch.relu)["err"]["msg"]
    by_tanh = bench(operation(nn.gelu, SQUARE), lambda x: nn.gelu(x, approximate="tanh"))
    assert_wrong(by_tanh, "say by how much with tolerance=")


@pytest.mark.usefixtures("bench")
@pytest.mark.parametrize("seed", [11, 14, 85])
def test_an_element_that_is_alone_in_a_row_of_zeros_may_err_as_others_do(seed):
    def inputs(wl, dtype, device):
        x, w = torch.rand(4, 64, 32, 32), (torch.rand(128, 64, 3, 3) - 0.5) / 12
        return x, w, torch.randn(128, 1, 1) * 0.1

    def unfolded(x, w, bias):
        return (w.flatten(1) @ nn.unfold(x, 3)).view(4, 128, 30, 30).relu() + bias

    op = operation(lambda x, w, bias: nn.conv2d(x, w).relu() + bias, inputs)
    benchmark = set_up(replace(op, workloads=[{"name": "w", "seed": seed}]), unfolded)
    benchmark.check_once()
    assert benchmark.status == "passed"


def recurrence(state, x):
    y = state * x
    state.add_(x)
    return y


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    "forgetful",
    [torch.mul, lambda state, x: recurrence(state.clone(), x)],
    ids=["never", "in a copy"],
)
def test_state_that_is_not_updated_is_wrong(bench, forgetful, declared):
    op = operation(recurrence, normal((64, 64), (64, 64)))
    assert_wrong(bench(op, forgetful, mutates_inputs=declared), "input[0] is off by")


def test_state_that_is_returned_too_must_still_be_updated(bench):
    op = operation(lambda state, x: (recurrence(state, x), state), normal((64, 64), (64, 64)))
    assert_wrong(bench(op, lambda state, x: (state * x, state + x)), "input[0] is off by")


def test_state_must_change_under_a_check_too(bench):
    op = operation(recurrence, normal((64, 64), (64, 64)), check=lambda inputs, output: True)
    assert bench(op, recurrence, mutates_inputs=True)["ok"]
    assert_wrong(bench(op, torch.mul, mutates_inputs=True), "input[0] is unchanged")


def test_a_nudge_never_leaves_the_range_of_an_input(bench):
    largest = []

    def reference(x):
        largest.append(float(x.max()))
        return x.exp()

    assert bench(operation(reference, rows=256, cols=256), torch.exp, dtype=BF16)["ok"]
    assert max(largest) <= 1


def test_state_is_compared_as_an_output_is(bench):
    def append(cache, row):
        cache["keys"][5] = row

    def misplaced(cache, row):
        cache["keys"][6] = row

    def inputs(wl, dtype, device):
        return {"keys": torch.randn(64, 32, dtype=dtype)}, torch.randn(32, dtype=dtype)

    op = operation(append, inputs)
    assert bench(op, append, mutates_inputs=True, dtype=BF16)["ok"]
    record = bench(op, misplaced, mutates_inputs=True, dtype=BF16)
    assert_wrong(record, "input[0]['keys'] is off by")
    assert record["corr"]["map"]["spans"][0] == [5, 6]


def test_a_wrong_baseline_cannot_hide_behind_a_mask(bench):
    def blank(x):
        return masked(x * 0)

    assert_wrong(bench(operation(masked, SQUARE, baseline=blank), blank), "is off by")


def test_gradients_do_not_add_up_over_calls(bench):
    found_none = []

    def gradient(x):
        found_none.append(x.grad is None)
        x.sin().sum().backward()
        return x.grad

    op = operation(gradient, lambda *args: SQUARE(*args)[0].requires_grad_())
    assert bench(op, gradient)["ok"]
    assert all(found_none)
