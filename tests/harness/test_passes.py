"""Backward and full passes: what is checked, and what is timed."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from kernels_benchmark_tools import KernelTypeEnum
from tests.catalogue.variants import SIZES, exact, rounded
from tests.harness.support import assert_wrong, codes, operation

ALL = ("forward", "backward", "full")


def two_inputs(wl, dtype, device):
    x = torch.randn(wl["rows"], wl["cols"], dtype=dtype, device=device)
    return x, torch.randn(wl["cols"], dtype=dtype, device=device)


def scaled(x, weight):
    return x.tanh() * weight


def scaling(**more):
    return operation(scaled, more.pop("make_inputs", two_inputs), rows=32, **more)


def by_hand(change=lambda *gradients: gradients, before=lambda: None, after=lambda ctx: None):
    class ByHand(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            before()
            ctx.save_for_backward(x, weight)
            return scaled(x, weight)

        @staticmethod
        def backward(ctx, upstream):
            x, weight = (each.float() for each in ctx.saved_tensors)
            inner = x.tanh()
            gradients = upstream * weight * (1 - inner * inner), (upstream * inner).sum(0)
            after(ctx)
            return change(*gradients)

    return ByHand.apply


def test_each_pass_has_its_records_in_the_usual_order(bench):
    counts = {"flops": 10, "backward_flops": 30, "bytes": 7}
    records = bench(scaling(**counts), by_hand(), passes=ALL[::-1], every=True)
    assert [(r["pass"], r["status"], r["flops"], r["bytes"]) for r in records] == [
        ("forward", "passed", 10, 7),
        ("backward", "passed", 30, None),
        ("full", "passed", 40, None),
    ]
    assert len({r["op_digest"] for r in records}) == 1
    assert len({r["trace"] for r in records}) == 3
    assert all(r["speedup"] and "weak_check" not in codes(r) for r in records)
    outputs = [part["name"] for part in records[1]["signature"]["outputs"]]
    assert outputs == ["output", "input[0].grad", "input[1].grad"]


@pytest.mark.parametrize(("dtype", "slight"), [("float32", 1.001), ("bfloat16", 1.05)])
@pytest.mark.parametrize("pass_", ALL[1:])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda by, dx, dw: (dx, None), "input[1].grad is missing"),
        (lambda by, dx, dw: (None, dw), "input[0].grad is missing"),
        (lambda by, dx, dw: (dx * by, dw * by), ".grad is off by"),
        (lambda by, dx, dw: (dx, dw * by), "input[1].grad is off by"),
        (lambda by, dx, dw: (dx * by, dw), "input[0].grad is off by"),
        (lambda by, dx, dw: (dx.index_fill(0, torch.tensor(31), 0), dw), "input[0].grad is off"),
    ],
)
def test_a_wrong_gradient_is_refused(bench, change, reason, pass_, dtype, slight):
    kernel = by_hand(lambda *gradients: change(slight, *gradients))
    assert_wrong(bench(scaling(), kernel, passes=[pass_], dtype=dtype), reason)
    assert bench(scaling(), by_hand(), passes=[pass_], dtype=dtype)["ok"]


def test_a_backward_that_ignores_its_upstream_gradient_is_refused(bench):
    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.square().sum()

        @staticmethod
        def backward(ctx, upstream):
            return 2 * ctx.saved_tensors[0]

    forward, full = bench(
        operation(lambda x: x.square().sum()), Loss.apply, passes=ALL[::2], every=True
    )
    assert forward["ok"]
    assert_wrong(full, "input[0].grad is off by")


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (lambda x, w: scaled(x, w) + 1, "output is off by"),
        (lambda x, w: scaled(x, w).detach(), ".grad is missing"),
        (lambda x, w: scaled(x, w)[1:], "output has shape"),
    ],
)
def test_the_output_is_checked_in_the_backward_pass_too(bench, kernel, reason):
    assert_wrong(bench(scaling(), kernel, passes=["backward"]), reason)


def test_the_backward_time_leaves_out_the_forward(bench, clock):
    kernel = by_hand(before=clock.taking(7, int), after=clock.taking(2, id))
    times = [r["lat_ms"]["p50"] for r in bench(scaling(), kernel, passes=ALL, every=True)]
    assert times == pytest.approx([7, 2, 9], rel=1e-3)


def test_a_kernel_may_overwrite_and_free_what_it_saved(bench):
    class Thrifty(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.kept = [x.detach(), x.exp()]
            return ctx.kept[1].view_as(x)

        @staticmethod
        def backward(ctx, upstream):
            (x, result), ctx.kept = ctx.kept, None
            x.data.fill_(torch.nan)
            gradient = result.data.mul_(upstream)
            upstream.zero_()
            return gradient

    records = bench(operation(torch.exp), Thrifty.apply, passes=ALL[1:], every=True)
    assert [(r["status"], r["err"]) for r in records] == [("passed", None)] * 2


def test_a_forward_pass_may_work_in_place_if_it_says_so(bench):
    op = operation(lambda x: x.exp())
    assert bench(op, torch.Tensor.exp_, passes=["full"], mutates_inputs=True)["ok"]


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpointed_kernel_passes(bench, reentrant):
    def kernel(*args):
        return checkpoint(scaled, *args, use_reentrant=reentrant)

    assert bench(scaling(), kernel, passes=["backward"])["ok"]


def test_only_the_inputs_that_need_a_gradient_are_held_to_one(bench):
    def marked(*setting):
        x, weight = two_inputs(*setting)
        return x.requires_grad_(), weight

    frozen = by_hand(lambda dx, dw: (dx, None))
    assert bench(scaling(make_inputs=marked), frozen, passes=["full"])["ok"]
    assert bench(scaling(constants=[1]), frozen, passes=["full"])["ok"]


def test_a_module_among_the_inputs_has_its_weights_gradients_checked(bench):
    def make_inputs(wl, dtype, device):
        return torch.randn(8, 16), torch.nn.Linear(16, 24)

    def without_bias(x, layer):
        return torch.nn.functional.linear(x, layer.weight, layer.bias.detach())

    op = operation(lambda x, layer: layer(x), make_inputs)
    assert bench(op, lambda x, layer: layer(x), passes=["backward"])["ok"]
    assert_wrong(bench(op, without_bias, passes=["backward"]), "input[1].bias.grad is missing")


def test_each_of_several_outputs_gets_an_upstream_gradient(bench):
    op = operation(lambda x: {"sin": x.sin(), "cos": x.cos(), "at": x.argmax(-1)})

    def half(x):
        return {"sin": x.sin(), "cos": x.cos().detach(), "at": x.argmax(-1)}

    assert bench(op, op.reference, passes=["backward"])["ok"]
    assert_wrong(bench(op, half, passes=["backward"]), "input[0].grad is off by")


def test_an_operation_without_a_gradient_says_so(bench):
    record = bench(operation(lambda x: x.argmax(-1)), lambda x: x.argmax(-1), passes=["full"])
    assert record["status"] == "error"
    assert "passes= has 'full', but no output of op has a gradient" in record["err"]["msg"]


def test_with_its_own_check_the_gradients_are_still_compared(bench):
    op = scaling(check=lambda inputs, output: torch.allclose(output, scaled(*inputs)))
    assert bench(op, by_hand(), passes=ALL)["ok"]
    assert_wrong(bench(op, by_hand(lambda dx, dw: (dx, -dw)), passes=ALL), "input[1].grad")
    with pytest.raises(ValueError, match="Add 'forward'"):
        bench(op, by_hand(), passes=["full"])


@pytest.mark.parametrize("passes", [(), ["back"], "both", 3, [["forward"]]], ids=repr)
def test_unusable_passes_are_named(bench, passes):
    with pytest.raises(ValueError, match=r"passes=.* must list one or more of 'forward'"):
        bench(scaling(), scaled, passes=passes)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", SIZES)
def test_autograd_through_each_built_in_definition_passes(bench, name, dtype):
    """In float32, which is another rounding than the baseline's in either dtype."""

    def kernel(*args):
        return rounded(name, exact(name, args, torch.float32), getattr(torch, dtype))

    wl = {"name": "w", **SIZES[name]}
    record = bench(KernelTypeEnum(name), kernel, passes=["full"], workloads=[wl], dtype=dtype)
    assert (record["status"], record["err"]) == ("passed", None)
    # Torch's grid_sample is coarse.
    is_coarse = (name, dtype) == ("deformable_detr", "bfloat16")
    expected = {"weak_check", "baseline_failed"} if is_coarse else set()
    assert {"weak_check", "baseline_failed"} & codes(record) == expected


@pytest.mark.parametrize("cols", [200, 8192])
def test_the_gradient_of_a_maximum_is_excused_and_no_other_error_there(bench, cols):
    def naive(x, leak=0.0):
        top = x.max(-1, keepdim=True).values
        weights = (x - top).exp()
        return weights / weights.sum(-1, keepdim=True) + leak * (top - top.detach())

    options = {"passes": ["backward"], "workloads": [{"name": "w", "rows": 64, "cols": cols}]}
    assert bench(KernelTypeEnum.SOFTMAX, naive, **options)["status"] == "passed"
    assert_wrong(bench(KernelTypeEnum.SOFTMAX, lambda x: naive(x, 1e-6), **options), ".grad")
