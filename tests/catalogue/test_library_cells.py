"""The shipped cells that call another library's kernels, as far as a CPU can check them."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from kernels_benchmark_tools import run_benchmark
from tests.catalogue.support import CELLS, QUICK, TINY, benchmark_of, inputs, operation, outcome

pytestmark = pytest.mark.torch

IN_THE_INTERPRETER = """
import triton.language as tl
from liger_kernel.ops import rms_norm

from kernels_benchmark_tools import run_benchmark
from kernels_benchmark_tools.inspection import Inspection
from tests.catalogue.support import QUICK, TINY, benchmark_of

# A profile of the interpreter is slow, and says nothing of the kernel.
Inspection.run = lambda *_: None
# The interpreter has no libdevice.
rms_norm.rsqrt = lambda x: tl.rsqrt(x)
for name in ("activation", "rms_norm", "linear_cross_entropy"):
    call = benchmark_of(f"{name}/liger.py") | {"device": "cpu"}
    run_benchmark(**call, dtype="float16", workloads=[{"name": "odd", **TINY[name]}], **QUICK)
"""


@pytest.mark.skipif(not find_spec("liger_kernel"), reason="Liger is not installed")
def test_ligers_kernels_are_right_in_the_interpreter(records):
    path = os.pathsep.join([str(CELLS.parent), *sys.path])
    environment = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": path}
    subprocess.run([sys.executable, "-c", IN_THE_INTERPRETER], env=environment, check=True)
    assert [outcome(record) for record in records()] == [("passed", None)] * 7


@pytest.mark.skipif(not find_spec("xformers"), reason="xFormers is not installed")
def test_xformers_takes_the_call_as_far_as_choosing_a_kernel():
    attention = benchmark_of("attention/xformers_attention.py")["impl_func"]
    with pytest.raises(NotImplementedError, match=r"(?s)shape=\(2, 5, 3, 4\).*device=cpu"):
        attention(*inputs("attention", dtype=torch.bfloat16))


def test_efficient_sdpa_allows_that_back_end_alone(monkeypatch):
    def sdpa(*arguments):
        cuda = torch.backends.cuda
        assert cuda.mem_efficient_sdp_enabled()
        assert not (cuda.flash_sdp_enabled() or cuda.cudnn_sdp_enabled() or cuda.math_sdp_enabled())
        return attend(*(x.transpose(1, 2) for x in arguments)).transpose(1, 2)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", sdpa)
    attention = benchmark_of("attention/sdpa_efficient.py")["impl_func"]
    torch.testing.assert_close(attention(*inputs("attention")), attend(*inputs("attention")))


def attend(q, k, v, *, causal=False):
    return operation("attention_causal" if causal else "attention").reference(q, k, v)


def sageattn(q, k, v, tensor_layout="HND", is_causal=False):
    tokens = tensor_layout.index("N") + 1
    q, k, v = (x.transpose(1, tokens) for x in (q, k, v))
    return attend(q, k, v, causal=is_causal).transpose(1, tokens)


def dropout_add_ln_fwd(
    x, gamma, beta, rowscale, colscale, x0_subset, z_subset, dropout_p, epsilon, rowscale_const,
    z_numrows, gen, residual_in_fp32, is_rms_norm,
):  # fmt: skip
    assert (x.ndim, dropout_p, rowscale_const, is_rms_norm) == (2, 0, 1, False)
    out, mean, scale = torch.native_layer_norm(x, gamma.shape, gamma, beta, epsilon)
    return [out, None, None, mean, scale]


def apply_rotary(x1, x2, cos, sin, out1, out2, conj):
    rotated = torch.complex(x1, x2) * torch.complex(cos, -sin if conj else sin)
    out1.copy_(rotated.real)
    out2.copy_(rotated.imag)


def causal_conv1d_fn(x, weight, bias=None, *, activation=None):
    assert activation is None
    return operation("causal_conv1d").reference(x, weight, bias)


def ms_deform_attn_forward(value, shapes, starts, locations, weights, im2col_step):
    assert len(value) % min(len(value), im2col_step) == 0
    return operation("deformable_detr").reference(value, shapes, starts, locations, weights)


def experts(tokens, chosen, routing, w_in, b_in, w_out, b_out, capacity, count, top_k):
    assert (routing.shape, chosen.shape) == ((len(tokens), count), (len(tokens), top_k))
    assert chosen.flatten().bincount().max() <= capacity
    reference = operation("openai_moe").reference
    return reference(tokens[None], chosen, routing[None], w_in, b_in, w_out, b_out)[0]


HUB = {
    ("kernels-community/activation", 1): {
        "silu_and_mul": lambda out, x: out.copy_(operation("activation").baseline(x))
    },
    ("kernels-community/flash-attn2", 3): {"flash_attn_func": attend},
    ("kernels-community/flash-attn3", 1): {"flash_attn_func": attend},
    ("kernels-community/flash-attn4", 0): {
        "flash_attn_func": lambda *qkv, causal=False: (attend(*qkv, causal=causal), None)
    },
    ("kernels-community/sage-attention", 2): {"sageattn": sageattn},
    ("kernels-community/layer-norm", 1): {"dropout_add_ln_fwd": dropout_add_ln_fwd},
    ("kernels-community/rotary", 2): {"apply_rotary": apply_rotary},
    ("kernels-community/causal-conv1d", 1): {"causal_conv1d_fn": causal_conv1d_fn},
    ("kernels-community/deformable-detr", 1): {"ms_deform_attn_forward": ms_deform_attn_forward},
    ("drbh/yamoe", "v0.2.0"): {"experts": experts},
}


@pytest.mark.parametrize("cell", sorted(CELLS.glob("*/hub_*.py")), ids=lambda p: p.parent.name)
def test_hub_cell_calls_its_kernel_as_the_hub_defines_it(records, monkeypatch, cell):
    """The Hub is simulated, by functions with its kernels' arguments, layouts and results."""

    def get_kernel(repo_id, *, version=None, revision=None):
        return SimpleNamespace(**HUB[repo_id, revision or version])

    monkeypatch.setitem(sys.modules, "kernels", SimpleNamespace(get_kernel=get_kernel))
    call = benchmark_of(cell) | {"device": "cpu"}
    run_benchmark(**call, workloads=[{"name": "odd", **TINY[cell.parent.name]}], **QUICK)
    assert [outcome(record) for record in records()] == [("passed", None)]
