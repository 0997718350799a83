# /// script
# requires-python = ">=3.10"
# dependencies = [
#   "huggingface-hub", "ninja", "numpy", "tokenizers", "torch==2.13.0", "transformers>=5.27,<5.40",
#   "kernels-benchmark-tools",
# ]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""The MLP in SmolLM2

The 30 `LlamaMLP` layers take about half of a step of
[SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct), but nearly all of that
is in matrix products, which neither kernel here makes any smaller.

`cpp_packed` joins the gate and up projections into one product, and then runs
[the catalogue's SwiGLU](../activation/cpp_fused.py). `torch_in_place` only avoids two temporaries.
"""

import torch
from _model import trace
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from kernels_benchmark_tools import load_native, run_benchmark

swiglu = load_native("swiglu", ["../activation/csrc/swiglu.cpp"], cflags=["-march=native"])


def cpp_packed(layer: nn.Module, x: Tensor) -> Tensor:
    if not hasattr(layer, "gate_up"):
        layer.gate_up = torch.cat([layer.gate_proj.weight, layer.up_proj.weight])
    hidden = swiglu.forward.default(linear(x.flatten(0, -2), layer.gate_up))
    return linear(hidden, layer.down_proj.weight).view(x.shape)


def torch_in_place(layer: nn.Module, x: Tensor) -> Tensor:
    hidden = silu(linear(x, layer.gate_proj.weight), inplace=True)
    return linear(hidden.mul_(linear(x, layer.up_proj.weight)), layer.down_proj.weight)


mlp = trace.operation("LlamaMLP")
run_benchmark(mlp, "cpp_packed", impl_func=cpp_packed)
run_benchmark(mlp, "torch_in_place", impl_func=torch_in_place)
