"""`prepare=` and `parameters=`: untimed work on the weights, and on nothing else."""

import pytest
import torch

from tests.harness.support import assert_wrong, codes, operation


def make_inputs(wl, dtype, device):
    return torch.randn(8, 16), torch.randn(24, 16), torch.randn(24)


def linear(x, weight, bias):
    return x @ weight.T + bias


def layer(parameters=(1,), **more):
    return operation(linear, make_inputs, parameters=parameters, **more)


def test_it_is_timed_apart_and_redone_for_each_new_weight(bench, clock):
    seen = []

    def pack(weight):
        seen.append(weight.clone())
        return weight.mul_(2).T.contiguous()

    kernel = clock.taking(1, lambda x, packed, bias: x @ packed / 2 + bias)
    record = bench(layer(), kernel, prepare=clock.taking(30, pack))
    assert (record["status"], codes(record) & {"remembers_inputs"}) == ("passed", set())
    assert (record["lat_ms"]["p50"], record["prepare_ms"]) == pytest.approx((1, 30), rel=1e-3)
    assert {weight.shape for weight in seen} == {(24, 16)}
    assert len({float(weight.sum()) for weight in seen}) >= 5


@pytest.mark.parametrize(
    ("parameters", "prepare", "kernel"),
    [
        ([1], lambda w: (w.T,), lambda x, w, b: x @ w + b),
        ([1], lambda w: (w / 2, 2), lambda x, both, b: linear(x, both[0] * both[1], b)),
        ([1], lambda w: (w / 2, 2), lambda x, w, scale, b: linear(x, w * scale, b)),
        ([1], lambda w: {"w": w}, lambda x, packed, b: linear(x, packed["w"], b)),
        ([2, 1], lambda b, w: (-b, w.T), lambda x, w, b: x @ w - b),
        ([1, 2], lambda w, b: torch.cat([w.T, b[None]]), lambda x, m: x @ m[:-1] + m[-1]),
    ],
)
def test_what_it_returns_replaces_the_parameters(bench, parameters, prepare, kernel):
    record = bench(layer(parameters), kernel, prepare=prepare)
    assert (record["status"], record["err"]) == ("passed", None)


def test_weights_that_are_remembered_or_badly_packed_are_refused(bench):
    kept = {}
    stale = bench(layer(), linear, prepare=lambda weight: kept.setdefault("first", weight))
    assert_wrong(stale, "on a second seed")
    assert_wrong(bench(layer(), linear, prepare=lambda w: w.half().float()), "output is off by")


def test_frozen_weights_may_be_packed_for_a_backward_pass(bench):
    def run(op):
        return bench(op, lambda x, w, b: x @ w + b, prepare=torch.t, passes=["backward"])

    assert run(layer(constants=[1]))["ok"]
    assert "needs a gradient in the backward pass" in run(layer())["err"]["msg"]


@pytest.mark.parametrize(
    ("parameters", "prepare", "text"),
    [
        ([0, 1, 2], lambda *inputs: inputs, "could compute the answer. List only the weights"),
        ([3], torch.clone, "parameters=[3] goes beyond the 3 inputs"),
        ([1], lambda weight: None, "prepare= returned None"),
    ],
)
def test_a_mistake_that_shows_with_the_inputs_is_the_rows_error(bench, parameters, prepare, text):
    record = bench(layer(parameters), linear, prepare=prepare)
    assert (record["status"], text in record["err"]["msg"]) == ("error", True)


@pytest.mark.parametrize(
    ("parameters", "prepare", "text"),
    [
        ((), torch.clone, r"op names none.*parameters=\[1\]"),
        ([1], "pack", "prepare must be a function"),
        ([1, 2], lambda weight: weight, "Give it one argument for each"),
        *((bad, None, "parameters=.* must list positions") for bad in (1, [-1], ["w"], [1, 1])),
    ],
)
def test_unusable_arguments_are_named(bench, parameters, prepare, text):
    with pytest.raises(ValueError, match=text):
        bench(layer(parameters), linear, prepare=prepare)
