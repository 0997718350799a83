"""Small workloads for every operation, and a way into the shipped cells."""

import runpy
import sys
from pathlib import Path
from unittest import mock

import torch

import kernels_benchmark_tools
from kernels_benchmark_tools import KernelTypeEnum
from kernels_benchmark_tools.operation import PerWorkload
from kernels_benchmark_tools.operations import built_in

CELLS = Path(__file__).parents[2] / "cells"
QUICK = {"reps": 1, "warmup": 0}

# No two axes of a workload are equal, so that mixing them up shows.
TINY = {
    "activation": {"num_tokens": 5, "hidden_dim": 11},
    "relu": {"num_tokens": 5, "hidden_dim": 11},
    "rms_norm": {"batch": 2, "seq_len": 5, "hidden_dim": 12},
    "layer_norm": {"batch": 2, "seq_len": 5, "hidden_dim": 12},
    "rotary": {"batch": 2, "seqlen": 5, "num_heads": 3, "head_dim": 8},
    "causal_conv1d": {"batch": 2, "dim": 3, "seqlen": 9, "width": 4},
    "attention": {"batch": 2, "seq_len": 5, "heads": 3, "head_dim": 4},
    "attention_causal": {"batch": 2, "seq_len": 5, "heads": 3, "head_dim": 4},
    "attention_varlen": {"seqlens": [3, 1, 0, 5], "heads": 2, "head_dim": 4},
    "deformable_detr": {
        "batch_size": 2,
        "num_queries": 7,
        "num_heads": 3,
        "embed_dim": 12,
        "num_points": 5,
        "spatial_shapes": [[4, 6], [3, 2]],
    },
    "openai_moe": {
        "batch": 3,
        "seq_len": 5,
        "hidden_dim": 6,
        "expert_dim": 16,
        "num_experts": 4,
        "top_k": 2,
    },
    "gqa_paged_prefill": {"q_lens": [3, 4, 2, 0, 1], "kv_lens": [5, 2, 0, 3, 1], "sm_scale": 0.2},
    "gemm_logsumexp": {"batch": 5, "features": 12},
    "softmax": {"rows": 5, "cols": 11},
    "linear_cross_entropy": {"tokens": 10, "hidden_dim": 6, "vocab": 13},
    "int8_matmul": {"m": 3, "n": 5, "k": 11},
    "topk": {"rows": 3, "cols": 44, "k": 5},
}


def operation(name):
    return built_in(KernelTypeEnum(name))


def inputs(name, wl=None, dtype=torch.float64, device="cpu"):
    torch.manual_seed(0)
    return operation(name).make_inputs(wl or TINY[name], dtype, torch.device(device))


def baseline_of(name, wl, dtype, device="cpu"):
    """The function, built for the workload if it has to be."""
    baseline = operation(name).effective_baseline
    if not isinstance(baseline, PerWorkload):
        return baseline
    return baseline.build({**wl, "device": device}, dtype, torch.device(device))


def benchmark_of(cell):
    """Runs a cell up to its call of `run_benchmark`, and gives that call's arguments."""
    path = CELLS / cell
    with (
        mock.patch.object(kernels_benchmark_tools, "run_benchmark") as call,
        mock.patch.object(sys, "path", [str(path.parent), *sys.path]),
    ):
        runpy.run_path(str(path))
    return call.call_args.kwargs


def outcome(record):
    return record["status"], record["err"]
