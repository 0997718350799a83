"""Honest ways to compute a built-in operation, and mutants of its exact result."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from kernels_benchmark_tools.frameworks.trees import leaves, map_leaves
from tests.catalogue.support import CELLS, baseline_of, benchmark_of, operation

# Int8 matmul and top-k round nothing, and have mutants of their own.
SIZES = {
    "activation": {"num_tokens": 24, "hidden_dim": 768},
    "relu": {"num_tokens": 24, "hidden_dim": 768},
    "rms_norm": {"batch": 1, "seq_len": 24, "hidden_dim": 1024},
    "layer_norm": {"batch": 1, "seq_len": 24, "hidden_dim": 1024},
    "rotary": {"batch": 1, "seqlen": 32, "num_heads": 4, "head_dim": 64},
    "causal_conv1d": {"batch": 2, "dim": 32, "seqlen": 256, "width": 4},
    "attention": {"batch": 1, "seq_len": 128, "heads": 2, "head_dim": 64},
    "attention_causal": {"batch": 1, "seq_len": 150, "heads": 2, "head_dim": 64},
    "attention_varlen": {"seqlens": [32, 1, 48, 64], "heads": 2, "head_dim": 64},
    "deformable_detr": {
        "batch_size": 1,
        "num_queries": 40,
        "num_heads": 4,
        "embed_dim": 128,
        "num_points": 4,
        "spatial_shapes": [[24, 40], [12, 20]],
    },
    "openai_moe": {
        "batch": 1,
        "seq_len": 48,
        "hidden_dim": 128,
        "expert_dim": 256,
        "num_experts": 4,
        "top_k": 2,
    },
    "gqa_paged_prefill": {"q_lens": [3, 1, 2], "kv_lens": [17, 40, 1]},
    "gemm_logsumexp": {"batch": 32, "features": 256},
    "softmax": {"rows": 24, "cols": 1024},
    "linear_cross_entropy": {"tokens": 160, "hidden_dim": 32, "vocab": 512},
}


def _one_by_one(x, dim):
    return sum(x.split(1, dim))


class OtherOrder(TorchFunctionMode):
    """Sums term by term, splits products along K, and takes exponentials in base 2."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, options = getattr(func, "__name__", ""), kwargs or {}
        if name in ("sum", "mean") and len(args) == 2:
            x, dim = args
            total = _one_by_one(x, dim) / (x.shape[dim] if name == "mean" else 1)
            return total if options.get("keepdim") else total.squeeze(dim)
        if name == "sum" and len(args) == 1 and not options and args[0].is_floating_point():
            return sum(args[0].flatten())
        if name in ("matmul", "__matmul__"):
            parts = zip(args[0].chunk(8, -1), args[1].chunk(8, -2), strict=True)
            return sum(a @ b for a, b in reversed(list(parts)))
        if name == "softmax":
            powers = ((args[0] - args[0].amax(args[1], keepdim=True)) * math.log2(math.e)).exp2()
            return powers * (1 / _one_by_one(powers, args[1]))
        if name == "sigmoid":
            return 1 / (1 + (args[0] * -math.log2(math.e)).exp2())
        return func(*args, **options)


def by_exp2(x):
    scaled = x * math.log2(math.e)
    weights = (scaled - scaled.amax(-1, keepdim=True)).exp2()
    return weights / weights.sum(-1, keepdim=True)


def by_logsumexp(x):
    return (x - x.logsumexp(-1, keepdim=True)).exp()


def exact(name, args, precision=torch.float64):
    def raised(x):
        return x.to(precision) if isinstance(x, Tensor) and x.is_floating_point() else x

    return operation(name).reference(*map(raised, args))


def rounded(name, result, dtype):
    if name == "gqa_paged_prefill":
        return result[0].to(dtype), result[1].float()
    if name == "linear_cross_entropy":
        return result.float()
    return map_leaves(lambda x: x.to(dtype), result)


@cache
def honest_variants(name, dtype):
    def reordered(*args):
        with OtherOrder():
            return rounded(name, exact(name, args, torch.float32), dtype)

    def from_float32(function):
        return lambda x: function(x.float()).to(dtype)

    others = {"softmax": [by_exp2, by_logsumexp]}.get(name, [])
    cells = sorted(CELLS.glob(f"{name}/torch_*.py"))
    return {
        "baseline": baseline_of(name, SIZES[name], dtype),
        "split": lambda *args: rounded(name, operation(name).reference(*args), dtype),
        "fused": lambda *args: rounded(name, exact(name, args, torch.float32), dtype),
        "float64": lambda *args: rounded(name, exact(name, args), dtype),
        "reordered": reordered,
        **{function.__name__: from_float32(function) for function in others},
        **{
            cell.stem: benchmark_of(f"{name}/{cell.name}")["impl_func"]
            for cell in cells
            if cell.stem != "torch_compile"
        },
    }


def rms(values):
    return float(values.detach().square().mean().sqrt())


def _first(result):
    return next(leaves(result))[1].double()


def honest_error(name, args, dtype):
    """That of the least exact variant, in the first output. It is at least one rounding's."""
    right = _first(exact(name, args))
    errors = [_first(each(*args)) - right for each in honest_variants(name, dtype).values()]
    rounding = right * torch.finfo(dtype).eps * (torch.rand_like(right) - 0.5)
    if right.numel() == 1:
        # One draw may be next to nothing, so take a typical one.
        rounding = right * torch.finfo(dtype).eps / 12**0.5
    return right, max([*errors, rounding], key=rms)


def _one_element(right, error):
    fault = torch.zeros(right.numel(), dtype=right.dtype)
    fault[torch.randint(right.numel(), ())] = error.abs().max()
    return fault.view(right.shape)


def _noise(right, error):
    noise = torch.randn_like(right)
    return noise * rms(error) / rms(noise)


# Each gives a fault of the size of the honest error.
FAULTS = {
    "amplified": lambda right, error: error,
    "noise": _noise,
    "scaled": lambda right, error: right * rms(error) / rms(right),
    "shifted": lambda right, error: torch.full_like(right, rms(error)),
    "one element": _one_element,
}


def mutant(name, dtype, fault, times):
    def kernel(*args):
        right, error = honest_error(name, args, dtype)
        wrong = right + times * FAULTS[fault](right, error)
        result = exact(name, args)
        return rounded(name, (wrong, *result[1:]) if isinstance(result, tuple) else wrong, dtype)

    return kernel
