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
"""RMSNorm in SmolLM2

Does a faster norm make the model faster? Each kernel takes the place of all 61 `LlamaRMSNorm`
layers of [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct), and whole
steps take turns with the unchanged model. The first run downloads 270 MB.

`cpp_fused` is [the catalogue's C++ kernel](../rms_norm/cpp_fused.py), and `torch_builtin` is
torch's own function.
"""

import torch
from _model import trace
from torch import Tensor, nn

from kernels_benchmark_tools import load_native, run_benchmark

ops = load_native("rms_norm_cpu", ["../rms_norm/csrc/rms_norm_cpu.cpp"], cflags=["-march=native"])


def cpp_fused(layer: nn.Module, x: Tensor) -> Tensor:
    return ops.forward.default(x, layer.weight, layer.variance_epsilon)


def torch_builtin(layer: nn.Module, x: Tensor) -> Tensor:
    return torch.rms_norm(x, layer.weight.shape, layer.weight, layer.variance_epsilon)


norm = trace.operation("LlamaRMSNorm")
run_benchmark(norm, "cpp_fused", impl_func=cpp_fused)
run_benchmark(norm, "torch_builtin", impl_func=torch_builtin)
