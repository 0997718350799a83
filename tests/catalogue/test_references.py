"""Each reference against an independent statement: a loop over numbers, or torch's own operator."""

import math
from itertools import product

import pytest
import torch
from torch.nn import functional

from kernels_benchmark_tools import KernelTypeEnum
from tests.catalogue.support import TINY, inputs, operation

pytestmark = pytest.mark.torch


def indices(*sizes):
    return product(*map(range, sizes))


def activation(x):
    width = x.shape[1] // 2
    return functional.silu(x[:, :width]) * x[:, width:]


def relu(x):
    return x.new_tensor([[value if value > 0 else 0 for value in row] for row in x.tolist()])


def rms_norm(x, weight):
    return functional.rms_norm(x, [x.shape[-1]], weight, eps=1e-6)


def layer_norm(x, weight, bias):
    return functional.layer_norm(x, [x.shape[-1]], weight, bias, eps=1e-5)


def rotary(q, k, cos, sin):
    def turn(x):
        pairs = cos.shape[-1]
        z = torch.complex(x[..., :pairs], x[..., pairs : 2 * pairs]) * torch.complex(cos, sin)
        return torch.cat([z.real, z.imag, x[..., 2 * pairs :]], -1)

    return turn(q), turn(k)


def causal_conv1d(x, weight, bias):
    out = torch.empty_like(x)
    for b, d, t in indices(*x.shape):
        delays = range(min(t + 1, weight.shape[1]))
        out[b, d, t] = bias[d] + sum(weight[d, -1 - n] * x[b, d, t - n] for n in delays)
    return out


def one_query(query, keys, values, scale):
    """The output, and the log of the denominator in base 2."""
    weights = [math.exp(scale * float(query @ key)) for key in keys]
    total = sum(weights)
    return sum(w / total * value for w, value in zip(weights, values, strict=True)), math.log2(
        total
    )


def attention(q, k, v, causal=False):
    out = torch.empty_like(q)
    for b, i, h in indices(*q.shape[:3]):
        seen = slice(i + 1 if causal else None)
        out[b, i, h], _ = one_query(q[b, i, h], k[b, seen, h], v[b, seen, h], q.shape[3] ** -0.5)
    return out


def attention_causal(q, k, v):
    return attention(q, k, v, causal=True)


def attention_varlen(q, k, v, cu_seqlens, max_seqlen):
    lengths = cu_seqlens.diff()
    assert max_seqlen == lengths.max()
    mask = torch.block_diag(*(torch.ones(n, n) for n in lengths)).bool()
    heads_first = (x.transpose(0, 1) for x in (q, k, v))
    return functional.scaled_dot_product_attention(*heads_first, attn_mask=mask).transpose(0, 1)


def deformable_detr(value, shapes, starts, locations, weights):
    batch, queries, heads, levels, points = weights.shape
    out = value.new_zeros(batch, queries, heads, value.shape[-1])
    for b, q, h, level, p in indices(batch, queries, heads, levels, points):
        height, width = shapes[level].tolist()
        x, y = locations[b, q, h, level, p].tolist()
        for row, column in indices(height, width):
            tent = max(0, 1 - abs(y * height - row - 0.5)) * max(
                0, 1 - abs(x * width - column - 0.5)
            )
            if tent:
                pixel = value[b, starts[level] + row * width + column, h]
                out[b, q, h] += weights[b, q, h, level, p] * tent * pixel
    return out.flatten(2)


def openai_moe(hidden, chosen, routing, w_in, b_in, w_out, b_out):
    out = torch.zeros_like(hidden)
    for b, s in indices(*hidden.shape[:2]):
        for e in chosen[b * hidden.shape[1] + s]:
            wide, result = (hidden[b, s] @ w_in[e] + b_in[e]).tolist(), b_out[e]
            for i in range(w_out.shape[1]):
                gate, up = min(wide[2 * i], 7), max(-7, min(wide[2 * i + 1], 7))
                result = result + (up + 1) * gate / (1 + math.exp(-1.702 * gate)) * w_out[e, i]
            out[b, s] += routing[b, s, e] * result
    return out


def gqa_paged_prefill(q, k_cache, v_cache, qo_indptr, kv_indptr, kv_indices, sm_scale):
    out, lse = torch.zeros_like(q), q.new_full(q.shape[:2], -math.inf)
    for sequence, h in indices(len(qo_indptr) - 1, 32):
        pages = kv_indices[kv_indptr[sequence] : kv_indptr[sequence + 1]].tolist()
        for i in reversed(range(qo_indptr[sequence], qo_indptr[sequence + 1])):
            if pages:
                keys, values = k_cache[pages, 0, h // 4], v_cache[pages, 0, h // 4]
                out[i, h], lse[i, h] = one_query(q[i, h], keys, values, sm_scale)
                pages.pop()
    return out, lse


def gemm_logsumexp(x, weight, bias, subtract):
    out = x.clone()
    for b, row in enumerate(x):
        mean = sum(float(row @ weight[f] + bias[f] - subtract[f]) for f in range(len(row))) / len(
            row
        )
        out[b] += mean * (1 + math.erf(mean / math.sqrt(2))) / 2
    return out


def softmax(x):
    return torch.softmax(x, -1)


def linear_cross_entropy(x, weight, target):
    return functional.cross_entropy(functional.linear(x, weight), target)


def int8_matmul(x, weight):
    rows = [
        [sum(a * b for a, b in zip(row, column, strict=True)) for column in weight.tolist()]
        for row in x.tolist()
    ]
    return torch.tensor(rows, dtype=torch.int32)


def topk(x, k):
    return tuple(x.topk(k))


@pytest.mark.parametrize("name", [member.value for member in KernelTypeEnum])
def test_reference_agrees_with_an_independent_statement(name):
    arguments = inputs(name)
    expected = globals()[name](*arguments)
    torch.testing.assert_close(operation(name).reference(*arguments), expected)


def test_rotary_copies_what_lies_beyond_the_rotary_dim():
    arguments = inputs("rotary", {**TINY["rotary"], "rotary_dim": 3})
    torch.testing.assert_close(operation("rotary").reference(*arguments), rotary(*arguments))


def test_a_query_without_keys_gives_zero_and_minus_infinity():
    name = "gqa_paged_prefill"
    output, lse = operation(name).reference(*inputs(name, dtype=torch.bfloat16))
    blind = [False] * 3 + [True, True, False, False] + [True, True] + [False]
    assert (output.dtype, lse.dtype) == (torch.bfloat16, torch.float32)
    assert (lse == -math.inf).all(1).tolist() == blind
    assert (output == 0).flatten(1).all(1).tolist() == blind


def test_the_term_added_by_gemm_logsumexp_does_not_average_out():
    name = "gemm_logsumexp"
    arguments = inputs(name, {"batch": 64, "features": 2048}, torch.float32)
    added = (operation(name).reference(*arguments) - arguments[0])[:, 0]
    assert 0.3 < added.mean() < 3
    assert added.std() > 0.3
