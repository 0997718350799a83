"""`capture`: a model's real calls, and what a kernel saves in it."""

import copy
import itertools
import json
from collections import OrderedDict

import pytest
import torch
from torch import nn
from torch.nn.functional import gelu

from kernels_benchmark_tools import (
    Operation,
    assert_correct,
    capture,
    evaluate,
    run_benchmark,
    sampler,
)
from kernels_benchmark_tools.models.scenario import Scenario

pytestmark = pytest.mark.torch

QUICK = {"reps": 6, "warmup": 1}


class Norm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x, *, eps=1e-6):
        wide = x.float()
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True, dtype=torch.float32) + eps)
        return wide.to(x.dtype) * self.weight


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.linear, self.drop = Norm(width), nn.Linear(width, width), nn.Dropout(0.1)

    def forward(self, x):
        return x + self.drop(gelu(self.linear(self.norm(x, eps=1e-5))))


class Model(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.blocks = nn.Sequential(*(Block(width) for _ in range(5)))
        self.last, self.spare = Norm(width), nn.Tanh()

    def forward(self, x):
        return self.last(self.blocks(x)[:, ::2])


def fused(layer, x, eps=1e-6):
    return torch.rms_norm(x, x.shape[-1:], layer.weight, eps)


@pytest.fixture(autouse=True)
def clock(clock):
    clock.tick_ms = 0.2
    return clock


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Model().eval()


@pytest.fixture
def trace(model):
    x = torch.randn(2, 8, 16)
    return capture(model, {"prefill": lambda: model(x)}, name="tiny")


def failure(result):
    assert not result.ok and result.model == {}
    return result.error


def test_it_says_where_the_time_goes(model, clock):
    model.blocks[2].linear.register_forward_pre_hook(lambda *_: clock.sleep(0.05))
    x = torch.randn(2, 8, 16)
    lines = str(capture(model, {"prefill": lambda: model(x)})).splitlines()
    rows = {line.split()[1]: line.split() for line in lines[2:] if line.startswith("prefill")}
    assert {kind: row[2] for kind, row in rows.items() if kind in ("Norm", "Block")} == {
        "Norm": "6",
        "Block": "5",
    }
    own = {kind: float(row[-1].rstrip("%")) for kind, row in rows.items()}
    assert max(own, key=own.get) == "Block" and "Tanh" not in rows


@pytest.fixture
def disturb(monkeypatch):
    """Gives each step the share of its time that it is said to have lost to other work."""
    turn, allows = Scenario.turn, sampler.Retakes.allows
    monkeypatch.setattr(sampler.Retakes, "allows", lambda self, _: allows(self, 1.0))
    return lambda lost: monkeypatch.setattr(
        Scenario, "turn", lambda *args: sampler.Turn(turn(*args).ms, lost)
    )


def test_shares_add_up_and_a_disturbed_profile_says_so_and_is_not_kept(model, disturb, clock):
    x, layers = torch.randn(2, 8, 16), itertools.cycle([model.last, model.blocks[0].linear, None])

    def step():
        # A stall in another place each time, as on a busy machine.
        hook = (next(layers) or model.blocks).register_forward_hook(lambda *_: clock.sleep(0.01))
        with hook:
            return model(x)

    trace = capture(model, {"prefill": step})
    disturb(0.5)
    assert "Warning: prefill: Other work disturbed" in str(trace)
    disturb(0.0)
    _, _, *rows, rest, _ = str(trace).splitlines()
    own = [float(row.split()[-1].rstrip("%")) for row in rows]
    assert "(in no layer)" in rest and sum(own) + float(rest.split()[-1][:-1]) == pytest.approx(
        100, abs=0.5
    )
    assert sum(own) == pytest.approx(float(rows[0].split()[4].rstrip("%")), abs=0.5)


@pytest.mark.parametrize(("lost", "verdict"), [(0.0, "slower"), (0.5, "inconclusive")])
def test_disturbed_steps_have_no_verdict(model, trace, disturb, clock, lost, verdict):
    def late(layer, x, eps=1e-6):
        clock.sleep(0.1 * (layer is model.last))
        return fused(layer, x, eps)

    disturb(lost)
    result = evaluate(late, trace.operation("Norm"), **QUICK)
    assert result.model["prefill"].verdict == verdict


def test_a_kernel_that_drops_a_fresh_bias_is_wrong_and_workloads_name_their_layers():
    model = nn.Sequential(
        OrderedDict(up=nn.Linear(8, 16), down=nn.Linear(16, 8), out=nn.Linear(8, 4))
    )
    for layer in model:
        nn.init.zeros_(layer.bias)
    x = torch.randn(4, 8)
    linear = capture(model, {"eval": lambda: model(x)}).operation("Linear")
    assert [wl["name"] for wl in linear.workloads] == ["eval_4x8_up", "eval_4x16", "eval_4x8_out"]
    with pytest.raises(AssertionError, match="ignore the layer's bias"):
        assert_correct(lambda layer, x: x @ layer.weight.T, linear)

    def packing(layer, x):
        return x @ layer.weight.T + vars(layer).setdefault("packed", layer.bias.clone())

    assert_correct(packing, linear)


@pytest.mark.parametrize("kernel", [lambda x: x, lambda layer, x: x, lambda layer, x, y, eps: x])
def test_a_kernel_with_the_wrong_signature_is_told_how_it_is_called(trace, kernel):
    with pytest.raises(AssertionError, match=r"called with \(layer, x, eps=...\): the layer first"):
        assert_correct(kernel, trace.operation("Norm"))


def test_workloads_are_the_distinct_real_calls(trace):
    norm = trace.operation(Norm)
    found = [(wl["name"], wl["x"], wl.get("eps"), norm.calls(wl)) for wl in norm.workloads]
    assert norm.name == "tiny.Norm"
    assert found == [
        ("prefill_2x8x16", "float32 2x8x16", 1e-5, 5),
        ("prefill_2x4x16", "float32 2x4x16 strides 128x32x1", None, 1),
    ]


def test_the_reference_keeps_its_precision_through_a_cast_to_float32(trace):
    norm, setting = trace.operation(Norm), (torch.float32, torch.device("cpu"))
    wl = norm.workloads[1] | {"seed": 0, "device": "cpu"}
    layer, x = norm.make_inputs(wl, *setting)
    layer, x = layer.double(), x.double()
    exact = norm.reference.build(wl, *setting)(layer, x)
    torch.testing.assert_close(exact, fused(layer, x), rtol=1e-12, atol=0)


def test_a_saving_is_measured_for_each_rival(trace, clock):
    def slow(layer, x, **options):
        clock.sleep(0.01)
        return layer.forward(x, **options)

    results = evaluate({"fused": fused, "slow": slow}, trace.operation("Norm"), **QUICK)
    right, late = (results[name].model["prefill"] for name in ("fused", "slow"))
    assert (right.calls, late.calls) == (6, 6)
    assert late.saved_ms.value < -30 and late.predicted_ms.value < -30
    assert right.step_ms == late.step_ms
    assert 0 < right.baseline_error < 1e-5 and right.error < 1e-5
    assert late.error == late.baseline_error
    rows = results["fused"].rows
    total = sum(row.calls * row.time_ms.value for row in rows)
    assert results["fused"].time_ms.value == pytest.approx(total)
    assert json.loads(json.dumps(results["slow"].to_dict()))["model"]["prefill"]["calls"] == 6
    assert "saved ms" in str(results)


def test_the_check_uses_the_weights_of_several_layers(trace, model):
    first = model.blocks[0].norm
    norm = trace.operation("Norm")
    result = evaluate(lambda _, x, eps=1e-6: fused(first, x, eps), norm, **QUICK)
    assert "on a second seed" in failure(result)


def test_a_kernel_that_is_wrong_in_an_unchecked_layer_has_no_saving(trace, model):
    odd = model.blocks[1].norm.weight.detach().clone()

    def kernel(layer, x, eps=1e-6):
        return fused(layer, x, eps) * (2 if torch.equal(layer.weight, odd) else 1)

    assert "in the whole model" in failure(evaluate(kernel, trace.operation("Norm"), **QUICK))


def test_a_kernel_must_run_as_often_as_expected(trace, model):
    norm = trace.operation("Norm")

    def kernel(layer, x, eps=1e-6):
        if layer is model.blocks[0].norm:
            model.blocks[4].drop = model.last
        return fused(layer, x, eps)

    assert "7 times, and 6 were expected" in failure(evaluate(kernel, norm, **QUICK))


def test_a_function_is_replaced_where_it_was_imported_by_name(trace):
    operation = trace.operation("torch.nn.functional.gelu")
    original = gelu
    result = evaluate(lambda x: nn.functional.gelu(x), operation, **QUICK)
    assert result.model["prefill"].calls == 5
    assert gelu is original is nn.functional.gelu


def test_a_training_step_brings_the_backward_pass_and_changes_nothing(model):
    model = nn.Sequential(model, nn.BatchNorm1d(4)).train()
    optimizer, x = torch.optim.Adam(model.parameters(), 0.1), torch.randn(2, 8, 16)

    def train():
        optimizer.zero_grad()
        loss = (model(x) * x[:, :4]).sum()
        loss.backward()
        optimizer.step()
        return loss

    train()
    before = copy.deepcopy([model.state_dict(), optimizer.state_dict()["state"]])
    gradients, random = [each.grad for each in model.parameters()], torch.get_rng_state()
    attributes = [set(vars(each)) for each in model.modules()]
    trace = capture(model, {"train": train})
    norm = trace.operation("Norm")
    result = evaluate(fused, norm, **QUICK)
    assert [row.pass_ for row in result.rows] == ["forward"] * 3 + ["backward"] * 3
    assert result.model["train"].error < 1e-4
    frozen = evaluate(lambda n, x, eps=1e-6: torch.rms_norm(x, (16,), n.weight.data, eps), norm)
    assert "weight.grad is missing" in failure(frozen)
    with pytest.raises(ValueError, match="Dropout draws random numbers"):
        trace.operation("Dropout")
    after = [model.state_dict(), optimizer.state_dict()["state"]]
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert all(each.grad is old for each, old in zip(model.parameters(), gradients, strict=True))
    assert torch.equal(random, torch.get_rng_state())
    assert attributes == [set(vars(each)) for each in model.modules()]


def test_a_layer_that_works_in_place_under_autocast():
    model, x = nn.Sequential(nn.Linear(16, 16), nn.ReLU(inplace=True)), torch.randn(8, 16)
    step = torch.autocast("cpu", torch.bfloat16)(lambda: model(x))
    trace = capture(model, {"eval": step})
    for name, kernel in {"ReLU": lambda _, x: x.clamp_(min=0), "Linear": nn.Linear.forward}.items():
        result = evaluate(kernel, trace.operation(name), **QUICK)
        assert (result.error, result.model["eval"].calls) == (None, 1)


def test_what_cannot_be_captured_gets_a_remedy(model, trace):
    x, cache = torch.randn(2, 8, 16), []

    def growing():
        cache.append(x)
        return model(torch.cat(cache, 1))[:, 0]

    batches = iter(torch.randn(9, 2, 8, 16))
    compiled = torch.compile(model, backend="eager")
    for attempt, words in [
        (lambda: capture(model, {"decode": growing}), "other shapes.*cache.crop"),
        (lambda: capture(model, {"eval": lambda: model(next(batches))}), "one fixed batch"),
        (lambda: capture(compiled, {"eval": lambda: model(x)}), "before torch.compile"),
        (lambda: capture(model, {"eval": lambda: compiled(x)}), "before torch.compile"),
        (lambda: capture(model, {"eval": model(x)}), "dict of names and functions"),
        (lambda: capture(model, {"eval": model}), "'eval' raised TypeError"),
        (lambda: trace.operation("Tanh"), "never called in 'prefill'"),
        (lambda: trace.operation("Nrom"), "Did you mean 'Norm'"),
        (lambda: trace.operation("torch.nn.functional.gleu"), "no function"),
        (lambda: trace.operation("gelu"), "For a function, give its whole path"),
        (lambda: trace.operation("blocks.0.norm"), "is one layer.*Pass 'Norm'"),
        (lambda: trace.operation("last"), "is one layer.*Pass 'Norm'"),
        (lambda: evaluate(fused, trace), "pass one of its layers"),
        (lambda: evaluate(fused, trace.operation("Norm"), prepare=abs), "attribute of the layer"),
        (lambda: evaluate(fused, trace.operation("Norm"), dtype="float16"), r"\.to\(\)"),
    ]:
        with pytest.raises(ValueError, match=words):
            attempt()


def test_records_hold_the_steps_and_none_of_the_models_values(bench, trace, tmp_path, no_profile):
    norm = trace.operation("Norm")
    run_benchmark(norm, "fused", impl_func=fused, **QUICK)
    run_benchmark(norm, "wrong", impl_func=lambda layer, x, eps=0: x * layer.weight, **QUICK)
    lines = (tmp_path / "tiny.Norm.jsonl").read_text().splitlines()
    first, second, *wrong = map(json.loads, lines)
    assert (first["calls"], second["calls"], second["model"]) == (5, 1, None)
    assert len(first["model"]["times"]) == len(first["model"]["baseline_times"]) == 6
    assert {each["layer"] for each in first["model"]["layers"]} >= {"Norm", "Linear"}
    assert [(each["status"], each["corr"]["worst"], each["model"]) for each in wrong] == [
        ("wrong", [], None)
    ] * 2


@pytest.mark.parametrize("calls", [0, -1, "many", lambda wl: wl["absent"]])
def test_calls_must_be_a_count(calls):
    operation = Operation("neg", [{"name": "a"}], lambda *_: torch.randn(8), torch.neg, calls=calls)
    with pytest.raises(ValueError, match=r"calls (gave|raised)"):
        evaluate(torch.neg, operation, **QUICK)
