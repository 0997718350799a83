"""Mistakes that kernels really have are caught, on the operations' own workloads and inputs."""

import math

import pytest
import torch
from torch.nn import functional as nn

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark
from kernels_benchmark_tools.operation import PerWorkload
from tests.catalogue.support import QUICK, operation

pytestmark = pytest.mark.torch

WORKLOADS = {
    "activation": "T128_D768",
    "relu": "T128_D768",
    "rms_norm": "S128_D768",
    "layer_norm": "LN_B1_S128_D1024",
    "rotary": "B1_S128_H8_D64_R32",
    "causal_conv1d": "B2_D64_S512_W2",
    "attention": "small",
    "attention_causal": "small",
    "attention_varlen": "small",
    "deformable_detr": "B2_Q100_H8_E256_L4_P4_oblong",
    "openai_moe": "B1_S16_E4_H256",
    "gqa_paged_prefill": "N64_ragged",
    "gemm_logsumexp": "B128_F512",
    "softmax": "R128_C512",
    "linear_cross_entropy": "T256",
    "int8_matmul": "M32",
    "topk": "R32_C2048",
}


def argument(position, change):
    """The right function, but with one argument misread."""
    return lambda f, *args: f(*args[:position], change(args[position]), *args[position + 1 :])


def lse(change):
    def bug(f, *args):
        output, right = f(*args)
        return output, change(right)

    return bug


def masked(diagonal):
    def bug(f, q, k, v):
        mask = torch.ones(q.shape[1], q.shape[1], dtype=torch.bool).tril(diagonal)
        heads_first = (x.transpose(1, 2) for x in (q, k, v))
        return nn.scaled_dot_product_attention(*heads_first, attn_mask=mask).transpose(1, 2)

    return bug


def interleaved(x):
    return torch.cat([x[..., 0::2], x[..., 1::2]], -1)


def unclamped(f, hidden, chosen, routing, w_in, b_in, w_out, b_out):
    wide = hidden[0] @ w_in + b_in[:, None]
    gate, up = wide[..., 0::2], wide[..., 1::2]
    results = ((up + 1) * gate * (1.702 * gate).sigmoid()) @ w_out + b_out[:, None]
    shares = torch.zeros_like(routing[0]).scatter(1, chosen, routing[0].gather(1, chosen))
    return (results * shares.T[..., None]).sum(0)[None]


BUGS = {
    "activation": {
        "halves swapped": argument(0, lambda x: x.roll(x.shape[1] // 2, 1)),
        "gelu for silu": lambda f, x: nn.gelu(x.chunk(2, 1)[0]) * x.chunk(2, 1)[1],
    },
    "relu": {
        "leaky": lambda f, x: nn.leaky_relu(x),
        "last column unwritten": lambda f, x: nn.pad(f(x)[:, :-1], (0, 1)),
    },
    "rms_norm": {
        "weight ignored": argument(1, torch.ones_like),
        "mean removed": argument(0, lambda x: x - x.mean(-1, keepdim=True)),
        "eps of layer norm": lambda f, x, w: nn.rms_norm(x, w.shape, w, 1e-5),
    },
    "layer_norm": {
        "weight ignored": argument(1, torch.ones_like),
        "bias ignored": argument(2, torch.zeros_like),
        "mean kept": lambda f, x, w, b: nn.rms_norm(x, w.shape, w, 1e-5) + b,
        "eps of rms norm": lambda f, x, w, b: nn.layer_norm(x, w.shape, w, b, 1e-6),
    },
    "rotary": {
        "turned backwards": argument(3, torch.neg),
        "neighbours paired": argument(0, interleaved),
        "k left alone": lambda f, q, k, cos, sin: (f(q, k, cos, sin)[0], k.clone()),
    },
    "causal_conv1d": {
        "taps reversed": argument(1, lambda w: w.flip(1)),
        "bias ignored": argument(2, torch.zeros_like),
        "reads the previous row": lambda f, x, w, b: f(
            torch.cat([x.roll(1, 1)[..., -1:], x], -1), w, b
        )[..., 1:],
    },
    "attention": {
        "scale left out": argument(0, lambda q: q * q.shape[-1] ** 0.5),
        "last key dropped": lambda f, q, k, v: f(q, k[:, :-1], v[:, :-1]),
        "causal": masked(0),
    },
    "attention_causal": {"sees one key ahead": masked(1), "no mask": masked(1000)},
    "attention_varlen": {
        "one long sequence": argument(3, lambda bounds: bounds[[0, -1]]),
        "boundary off by one": argument(3, lambda b: b + torch.tensor([0, 1, 0, 0])),
    },
    "deformable_detr": {
        "height and width swapped": argument(1, lambda shapes: shapes.flip(1)),
        "x and y swapped": argument(3, lambda xy: xy.flip(-1)),
        "locations clamped": argument(3, lambda xy: xy.clamp(0, 1)),
    },
    "openai_moe": {
        "all experts used": argument(1, lambda chosen: torch.arange(4).expand(len(chosen), 4)),
        "gate and up not interleaved": argument(3, interleaved),
        "first bias ignored": argument(4, torch.zeros_like),
        "second bias ignored": argument(6, torch.zeros_like),
        "no clamp": unclamped,
    },
    "gqa_paged_prefill": {
        "pages taken in order": argument(5, lambda pages: pages.sort().values),
        "scale hard-coded": argument(6, lambda scale: 128**-0.5),
        "natural log": lse(lambda x: x * math.log(2)),
        "zero for no keys": lse(lambda x: x.nan_to_num(neginf=0.0)),
        "lse in half precision": lse(torch.Tensor.half),
    },
    "gemm_logsumexp": {
        "returns x": lambda f, x, *rest: x.clone(),
        "weight transposed": argument(1, torch.t),
        "bias ignored": argument(2, torch.zeros_like),
        "subtract ignored": argument(3, torch.zeros_like),
    },
    "softmax": {
        "maximum not taken off": lambda f, x: x.exp() / x.exp().sum(-1, keepdim=True),
        "one maximum for all rows": lambda f, x: nn.normalize((x - x.max()).exp(), 1, -1, 1e-30),
        "two halves never joined": lambda f, x: torch.cat([*map(f, x.chunk(2, -1))], -1) / 2,
    },
    "linear_cross_entropy": {
        "padding counted in the mean": lambda f, x, w, t: f(x, w, t) * (t >= 0).float().mean(),
        "padding taken for class 0": argument(2, lambda target: target.clamp(min=0)),
        "targets shifted": argument(2, lambda target: target.roll(1)),
    },
    "int8_matmul": {
        "-128 clamped": argument(1, lambda weight: weight.clamp(min=-127)),
        "summed in 16 bits": lambda f, x, w: f(x, w).short().int(),
        "last term left out": lambda f, x, w: f(x[:, :-1].contiguous(), w[:, :-1].contiguous()),
    },
    "topk": {
        "by magnitude": lambda f, x, k: (x.gather(1, at := f(x.abs(), k)[1]), at),
        "ascending": lambda f, x, k: tuple(each.flip(-1) for each in f(x, k)),
        "starts from zero": argument(0, torch.relu),
        "tail left out": argument(0, lambda x: x[:, :-1]),
        "indices off by one": lambda f, x, k: (f(x, k)[0], f(x, k)[1] + 1),
    },
}


def test_every_operation_has_bugs_to_catch():
    assert BUGS.keys() == {member.value for member in KernelTypeEnum}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("name", "bug"), [(name, bug) for name in BUGS for bug in BUGS[name]])
def test_bug_is_caught(records, name, bug, dtype):
    baseline = operation(name).effective_baseline
    # One that knows the workload's sizes would not see an argument misread.
    right = operation(name).reference if isinstance(baseline, PerWorkload) else baseline
    run_benchmark(
        KernelTypeEnum(name),
        bug,
        impl_func=lambda *args: BUGS[name][bug](right, *args),
        dtype=dtype,
        workloads=[WORKLOADS[name]],
        **QUICK,
    )
    [record] = records()
    assert record["status"] == "wrong", record["err"]
    # A shape that the bug got wrong by accident would say nothing about the inputs.
    assert "shape" not in record["corr"]["reason"]
    assert not {"weak_check", "baseline_failed"} & {w["code"] for w in record["warnings"]}
