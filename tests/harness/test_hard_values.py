"""Values that the usual inputs lack, inputs that do not matter, and kernels that are right."""

import math
from functools import partial

import pytest
import torch
from torch.nn import functional as nn

from kernels_benchmark_tools import KernelTypeEnum
from kernels_benchmark_tools.errors import UsageError, WrongResult
from kernels_benchmark_tools.operation import PerWorkload
from kernels_benchmark_tools.operations._attention import attend, sdpa
from kernels_benchmark_tools.operations.softmax import OPERATION as SOFTMAX
from tests.catalogue.support import baseline_of
from tests.catalogue.variants import SIZES, by_exp2, by_logsumexp
from tests.harness.support import assert_wrong, codes, message, operation, set_up
from tests.harness.test_as_a_model_calls import assert_clean
from tests.harness.test_kinds_of_fault import normal

pytestmark = pytest.mark.usefixtures("no_profile")
WORKLOADS = SIZES | {
    "topk": {"rows": 6, "cols": 128, "k": 5},
    "int8_matmul": {"m": 32, "n": 8, "k": 2048},
}


def built_in(bench, name, kernel, wl=None, **options):
    return bench(
        name, kernel, workloads=[{"name": "w", **(wl or WORKLOADS[name])}], reps=1, **options
    )


def blockwise_softmax(x):
    blocks = x.view(len(x), -1, 64)
    tops = blocks.amax(2, keepdim=True)
    weights = (blocks - tops).exp() * (tops - tops.amax(1, keepdim=True)).exp()
    return (weights / weights.sum((1, 2), keepdim=True)).view_as(x)


def softmax_from_zero(x):
    weights = (x - x.amax(1, keepdim=True).clamp(min=0)).exp()
    return weights / weights.sum(1, keepdim=True)


def attention_with(top, keys=None):
    def kernel(*qkv):
        q, k, v = (each.transpose(1, 2) for each in qkv)
        scores = q @ k.mT / 8
        weights = (scores - top(scores[..., :keys].amax(-1, keepdim=True))).exp()
        return (weights @ v / weights.sum(-1, keepdim=True)).transpose(1, 2)

    return kernel


def one_pass_norm(x, weight, bias):
    mean = x.mean(-1, keepdim=True)
    variance = x.square().mean(-1, keepdim=True) - mean * mean
    return (x - mean) * (variance.clamp(min=0) + 1e-5).rsqrt() * weight + bias


def unraised_norm(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


def swiglu_by_exp(x):
    gate, up = x.chunk(2, -1)
    return gate * gate.exp() / (1 + gate.exp()) * up


def mean_of_chunks(x, weight, target):
    chunks = zip((x @ weight.T).chunk(4), target.chunk(4), strict=True)
    return sum(nn.cross_entropy(a, b) * (b >= 0).sum() for a, b in chunks) / (target >= 0).sum()


def masking_topk(x, k):
    left, indices = x.clone(), []
    for _ in range(k):
        indices.append(left.argmax(1, keepdim=True))
        left.scatter_(1, indices[-1], -math.inf)
    return x.gather(1, torch.cat(indices, 1)), torch.cat(indices, 1)


@pytest.mark.parametrize(
    ("name", "dtype", "kernel", "values"),
    [
        ("softmax", "float32", blockwise_softmax, "blocks of −inf"),
        ("softmax", "float32", softmax_from_zero, "large scores"),
        ("attention", "float32", attention_with(torch.zeros_like), "large scores"),
        ("attention", "bfloat16", attention_with(torch.zeros_like), "large scores"),
        ("attention", "float32", attention_with(torch.relu), "large scores"),
        ("attention", "float32", attention_with(torch.clone, keys=8), "large scores"),
        ("layer_norm", "float32", one_pass_norm, "large means"),
        ("layer_norm", "bfloat16", one_pass_norm, "large means"),
        ("rms_norm", "float16", unraised_norm, "outliers"),
        ("activation", "float32", swiglu_by_exp, "outliers"),
        ("relu", "float32", nn.relu6, "outliers"),
        ("linear_cross_entropy", "float32", mean_of_chunks, "long padding"),
        (
            "int8_matmul",
            "int8",
            lambda x, w: (x.float() @ w.float().T).int(),
            "the ends of the range",
        ),
        ("topk", "float32", masking_topk, "blocks of −inf"),
    ],
)
def test_a_kernel_that_fails_on_hard_values_is_flagged_with_their_name(
    bench, name, dtype, kernel, values
):
    record = built_in(bench, name, kernel, dtype=dtype)
    assert (record["status"], record["err"]) == ("passed", None)
    assert [key for key, ok in record["corr"]["hard_values"].items() if not ok] == [values]
    assert message(record, "hard_values").startswith(f"On {values}, ")


@pytest.mark.parametrize("name", [each.value for each in KernelTypeEnum])
def test_each_built_in_operation_has_hard_values_that_its_baseline_passes(bench, name):
    dtype = torch.int8 if name == "int8_matmul" else torch.float32
    record = built_in(bench, name, baseline_of(name, WORKLOADS[name], dtype))
    assert_clean(record)
    assert set(record["corr"]["hard_values"].values()) == {True}


def test_attention_that_rounds_its_scores_is_not_flagged(bench):
    assert_clean(built_in(bench, "attention", attention_with(lambda top: top), dtype="bfloat16"))


@pytest.mark.parametrize("harden", [lambda x: 200 * x, lambda x: (x.mul_(200), None)[1]])
@pytest.mark.parametrize("pass_", ["forward", "full"])
def test_an_operation_supplies_its_own_hard_values(bench, harden, pass_):
    op = operation(nn.softplus, hard_values={"large inputs": harden})
    record = bench(op, lambda x: x.exp().log1p(), passes=[pass_])
    assert record["corr"]["hard_values"] == {"large inputs": False}
    assert_clean(bench(op, lambda x: x.logaddexp(x.new_zeros(())), passes=[pass_]))


def test_a_kernel_that_raises_on_hard_values_is_flagged(bench):
    def kernel(x):
        assert x.max() < 2, "out of range"
        return x.sin()

    record = bench(operation(torch.sin, hard_values={"angles": lambda x: 9 * x}), kernel)
    assert "On angles, it raised AssertionError: out of range" in message(record, "hard_values")


@pytest.mark.parametrize(
    ("harden", "reason"),
    [
        (lambda x, y: x, "raised TypeError"),
        (lambda x: x[1:], "with the shapes, dtypes and devices"),
    ],
)
def test_a_mistake_in_hard_values_is_the_operations(bench, harden, reason):
    record = bench(operation(torch.sin, hard_values={"odd ones": harden}), torch.sin)
    assert (record["status"], record["err"]["type"]) == ("error", "OperationFailed")
    assert record["err"]["msg"].startswith("on odd ones, its function in hard_values")
    assert reason in record["err"]["msg"]
    with pytest.raises(UsageError, match="hard_values must be a dict"):
        operation(hard_values=[harden])


def mse(a, b, rows=None):
    return (a[:rows].float() - b[:rows].float()).square().mean().to(a.dtype)


def test_a_loss_that_half_of_its_input_would_give_is_weakly_checked(bench):
    op = operation(lambda a, b: (a - b).square().mean(), normal((512, 512), (512, 512)))
    record = bench(op, lambda a, b: mse(a, b, 256), dtype="bfloat16")
    assert "half of input[0] or input[1] would" in message(record, "weak_check")
    assert_wrong(bench(op, lambda a, b: mse(a, b, 256)), "is off by")
    assert_clean(bench(op, mse))


def test_an_input_is_reported_if_it_is_too_slight_but_not_if_it_is_unused(bench):
    slight = operation(lambda x, y: x.sin() + 1e-9 * y, normal((32, 32), (32, 32)))
    assert "half of input[1] would" in message(bench(slight, lambda x, y: x.sin()), "weak_check")
    unused = operation(lambda x, y: x.sin() + y[:8].sum(0), normal((32, 32), (32, 32)))
    assert_clean(bench(unused, unused.reference))


def layers(*makers):
    return PerWorkload(lambda *_: torch.nn.Sequential(*(make() for make in makers)))


def test_a_weight_is_reported_if_it_is_too_slight_but_not_if_it_cancels(bench):
    def linear():
        return torch.nn.Linear(64, 64)

    model = layers(linear)
    op = operation(model, lambda *_: 1e9 * torch.randn(32, 64))
    assert "half of 0.bias would" in message(bench(op, model), "weak_check")
    model = layers(linear, lambda: torch.nn.BatchNorm1d(64))
    assert_clean(bench(operation(model, normal((32, 64))), model))


class Unweighted(torch.nn.LayerNorm):
    def forward(self, x):
        return nn.layer_norm(x, self.normalized_shape)


class Renamed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.beta = torch.nn.Parameter(torch.zeros(64))
        self.gamma = torch.nn.Parameter(torch.ones(64))

    def forward(self, x):
        return nn.layer_norm(x, [64]) * self.gamma + self.beta


def test_weights_of_one_and_zero_do_not_hide_a_kernel_that_skips_them(bench):
    op = operation(layers(lambda: torch.nn.LayerNorm(64)), normal((32, 64)))
    for skipping in (layers(lambda: Unweighted(64)), lambda x: nn.layer_norm(x, [64])):
        assert "one value throughout 0.weight, 0.bias" in message(bench(op, skipping), "weak_check")
    assert_clean(bench(op, layers(Renamed)))


@pytest.mark.parametrize("hold", [lambda m: m, lambda m: m.forward, lambda m: lambda x: m(x)])
def test_a_users_own_module_has_its_weights_varied_and_put_back(bench, hold):
    norm = torch.nn.LayerNorm(64)
    op = operation(hold(norm), normal((32, 64)))
    assert_clean(bench(op, lambda x: nn.layer_norm(x, [64]) * norm.weight + norm.bias))
    assert "weak_check" in codes(bench(op, lambda x: nn.layer_norm(x, [64])))
    assert norm.weight.eq(1).all() and norm.bias.eq(0).all()


def test_a_kernel_that_ignores_the_fresh_weights_of_a_layer_it_is_given_is_wrong(bench):
    op = operation(
        lambda x, n: x.sin() * n.weight, lambda *_: (torch.randn(8, 64), torch.nn.RMSNorm(64))
    )
    assert "ignore the layer's weight" in bench(op, lambda x, n: x.sin())["err"]["msg"]
    assert_clean(bench(op, op.reference))


def test_a_weight_of_ones_among_the_inputs_is_varied_too(bench):
    op = operation(lambda x, w: x.sin() * w, lambda *_: (torch.randn(32, 64), torch.ones(64)))
    assert "one value throughout input[1]" in message(bench(op, lambda x, w: x.sin()), "weak_check")
    assert_clean(bench(op, op.reference))


@pytest.mark.parametrize("rows", [1, 24])
@pytest.mark.parametrize("softmax", [by_exp2, by_logsumexp])
def test_a_softmax_may_round_its_exponent_but_not_be_scaled(bench, softmax, rows):
    wl = {"rows": rows, "cols": 512}
    assert built_in(bench, "softmax", softmax, wl)["corr"]["hard_values"]["large scores"]
    assert_wrong(built_in(bench, "softmax", lambda x: softmax(x) * 1.0002, wl), "is off by")


def flash(leak=0.0):
    class Flash(torch.autograd.Function):
        @staticmethod
        def forward(ctx, q, k, v):
            future = torch.ones(q.shape[-2], q.shape[-2], dtype=torch.bool).triu(1)
            scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
            p = scores.masked_fill(future, -math.inf).softmax(-1)
            out = (p.to(q.dtype).float() @ v.float()).to(q.dtype)
            ctx.save_for_backward(q, k, v, out, p)
            return out

        @staticmethod
        def backward(ctx, upstream):
            q, k, v, out, p, dout = (each.float() for each in (*ctx.saved_tensors, upstream))
            # For the first query these two terms are equal, but are summed in different orders.
            ds = p * (dout @ v.mT - (dout * out).flip(-1).sum(-1, keepdim=True))
            ds = ds.to(upstream.dtype).float() * q.shape[-1] ** -0.5
            dq = ds @ k
            dq[..., 0, :] += leak
            return dq, ds.mT @ q, p.to(upstream.dtype).float().mT @ dout

    return lambda *qkv: Flash.apply(*(each.transpose(1, 2) for each in qkv)).transpose(1, 2)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_terms_that_cancel_in_the_reference_may_round_in_a_kernel(bench, dtype):
    wl = {"batch": 1, "seq_len": 64, "heads": 2, "head_dim": 128}
    options = {"dtype": dtype, "passes": ["full"]}
    assert_clean(built_in(bench, "attention_causal", flash(), wl, **options))
    assert_wrong(built_in(bench, "attention_causal", flash(1e-4), wl, **options), "input[0].grad")


def plain_attention(*qkv):
    return attend(*qkv, causal=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize(("length", "scale"), [(1, 1), (2, 1), (96, 2)])
def test_flash_attention_passes_beside_the_plain_formula_alone(bench, dtype, length, scale):
    """One key takes nearly all of a query's weight. The formula's terms then round together."""

    def make_inputs(wl, dtype, device):
        return tuple(n * torch.randn(2, length, 2, 64, dtype=dtype) for n in (scale, scale, 1))

    op, options = operation(plain_attention, make_inputs), {"dtype": dtype, "passes": ["full"]}
    for kernel in (flash(), partial(sdpa, causal=True)):
        assert bench(op, kernel, **options)["status"] == "passed"
    assert_wrong(bench(op, flash(1e-3), **options), "input[0].grad")


def with_slope(function, slope):
    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return function(x)

        @staticmethod
        def backward(ctx, dy):
            return slope(ctx.saved_tensors[0].float()) * dy

    return Kernel.apply


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_value_at_a_threshold_excuses_no_wrong_gradient(bench, dtype):
    def clamped(x):
        return x.clamp(0.5, 1)

    op = operation(clamped, lambda wl, dtype, device: (torch.randint(12, (64, 64)) / 8).to(dtype))
    options = {"dtype": dtype, "passes": ["full"]}
    right = with_slope(clamped, lambda x: x == clamped(x))
    assert bench(op, right, **options)["status"] == "passed"
    scaled = with_slope(clamped, lambda x: 1.05 * (x == clamped(x)))
    assert_wrong(bench(op, scaled, **options), "input[0].grad")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_a_gradient_that_fails_on_hard_values_is_flagged_in_16_bits_too(bench, dtype):
    op = operation(nn.silu, normal((64, 64)), hard_values={"outliers": lambda x: 30 * x})

    def kernel(limit):
        return with_slope(nn.silu, lambda x: x.sigmoid() * (1 + x * (-x).sigmoid()) * (x < limit))

    options = {"dtype": dtype, "passes": ["full"]}
    assert bench(op, kernel(20), **options)["corr"]["hard_values"] == {"outliers": False}
    assert_clean(bench(op, kernel(math.inf), **options))


def test_a_failure_on_hard_values_is_told_as_the_operations_own_baseline_shows_it(bench):
    def in_float32(x, weight, target):
        return mean_of_chunks(x.float(), weight.float(), target)

    record = built_in(bench, "linear_cross_entropy", in_float32, dtype="bfloat16")
    assert "disagree on NaN or infinity" in message(record, "hard_values")


@pytest.mark.usefixtures("bench")
def test_a_softmax_may_sum_its_gradient_in_bfloat16_as_ligers_does():
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.y = x.float().softmax(-1).to(x.dtype)
            return ctx.y.clone()

        @staticmethod
        def backward(ctx, dy):
            dot = dy * ctx.y
            while dot.shape[-1] > 1:
                dot = dot[:, 0::2] + dot[:, 1::2]
            return ctx.y * (dy - dot)

    op = operation(SOFTMAX.reference, SOFTMAX.make_inputs, 256, 8192, baseline=SOFTMAX.baseline)
    benchmark = set_up(op, Softmax.apply, dtype="bfloat16", pass_="full")
    benchmark.check_once()
    assert benchmark.corr["ok"]


@pytest.mark.parametrize("end", [lambda h: h, torch.Tensor.float], ids=["as it is", "in float32"])
def test_weights_in_a_closure_are_raised_in_precision_too(bench, end):
    torch.manual_seed(0)
    table = torch.nn.Embedding(100, 64).bfloat16()
    linears = [torch.nn.Linear(64, 64).bfloat16() for _ in range(6)]

    def model(norm):
        def forward(ids):
            h = table(ids)
            for linear in linears:
                h = h + linear(4 * norm(h)).sin()
            return end(h)

        return forward

    def fused(h):
        return unraised_norm(h.double(), 1).to(h.dtype)

    op = operation(model(lambda h: unraised_norm(h, 1)), lambda *_: torch.randint(100, (4, 32)))
    record = bench(op, model(fused), dtype="bfloat16")
    assert (record["status"], record["corr"]["baseline_absmax"] > 0) == ("passed", True)
    assert "reference_precision" not in codes(record)
    assert_wrong(bench(op, model(lambda h: 1.05 * fused(h)), dtype="bfloat16"), "is off by")
    assert table.weight.dtype == torch.bfloat16


def test_a_reference_may_return_a_buffer_that_it_holds(bench):
    buffer = torch.zeros(4, 64)

    def reference(x):
        buffer.copy_(x.sin())
        return buffer

    assert_clean(bench(operation(reference, baseline=torch.sin), torch.sin))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_a_reference_that_casts_down_does_not_refuse_a_more_exact_kernel(bench, dtype):
    low = getattr(torch, dtype)

    def gaps(x, w, to=low):
        return ((x.to(to) @ w.to(to)).diff() / 4).softmax(-1).to(low)

    op = operation(gaps, normal((64, 256), (256, 64)))
    assert bench(op, lambda x, w: gaps(x, w, torch.float64), dtype=dtype)["ok"]
    assert_wrong(bench(op, lambda x, w: gaps(x, w).roll(1, 0), dtype=dtype), "is off by")


@pytest.mark.parametrize("holds_weight", [True, False])
def test_a_convolution_may_add_its_products_one_by_one(bench, holds_weight):
    """No one axis of its inputs is as long as its sums."""
    torch.manual_seed(0)
    held, options = torch.randn(16, 64, 9, 9), {"padding": (4, 4), "dilation": (2, 2)}

    def by_loop(x, weight=held, scale=1):
        windows = nn.unfold(x, (9, 9), **options)
        terms = zip(windows.unbind(1), weight.flatten(1).unbind(1), strict=True)
        return scale * sum(a[:, None] * w[:, None] for a, w in terms).view(1, 16, 8, 8)

    shapes = [(1, 64, 16, 16), held.shape][: 2 - holds_weight]

    def convolve(x, weight=held):
        """In float64, since the error of torch's own sum differs between processors."""
        return nn.conv2d(x.double(), weight.double(), **options).to(x.dtype)

    op = operation(convolve, normal(*shapes))
    set_up(op, by_loop).check()
    with pytest.raises(WrongResult, match="is off by"):
        set_up(op, partial(by_loop, scale=1.00002)).check()


def test_a_reference_that_asks_for_float32_may_be_read_in_float64(bench):
    def rotary(frequencies):
        def kernel(x):
            angles = torch.arange(512).float()[:, None] * frequencies(torch.arange(32) / 32)
            return x * angles.cos().to(x.dtype)

        return kernel

    op = operation(rotary(lambda i: 1 / 10000**i), normal((512, 32)))
    assert_clean(bench(op, rotary(lambda i: 10000**-i)))
    assert_wrong(bench(op, rotary(lambda i: 10001**-i)), "is off by")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_relu_that_flips_in_the_baseline_excuses_no_wrong_row_of_a_gradient(bench, dtype):
    def kernel(fault):
        def call(x, y, bias):
            x = x.view_as(x)
            x.register_hook(fault)
            return (x.float() + y + bias).relu().to(x.dtype)

        return call

    op = operation(lambda x, y, b: (x + y + b).relu(), normal((512, 256), (512, 256), (256,)))
    options = {"dtype": dtype, "passes": ["full"]}
    assert bench(op, kernel(lambda dx: dx), **options)["status"] == "passed"
    without_last = kernel(lambda dx: dx.index_fill(0, torch.tensor(511), 0))
    assert_wrong(bench(op, without_last, **options), "input[0].grad")


def test_a_gradient_that_is_the_upstream_one_makes_no_check_weak(bench):
    op = operation(lambda x, bias: x + bias, normal((64, 48), (48,)))
    assert_clean(bench(op, torch.add, passes=["full"]))


def test_the_upstream_gradient_is_not_drawn_as_a_users_input_was(bench):
    given, are_equal = torch.randn(4, 64, generator=torch.Generator().manual_seed(0)), []

    def kernel(x):
        y = x.sin()
        y.register_hook(lambda dy: are_equal.append(torch.equal(dy, given)))
        return y

    set_up(operation(torch.sin, lambda *_: given.clone()), kernel, pass_="full").check_once()
    assert are_equal == [False]
