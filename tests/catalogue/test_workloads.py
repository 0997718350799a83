"""The workloads' names, which other people's cells and results rely on, and their counts."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from kernels_benchmark_tools import KernelTypeEnum
from kernels_benchmark_tools.frameworks.trees import leaves
from kernels_benchmark_tools.operation import call_with_dtype_if_wanted
from tests.catalogue.support import TINY, baseline_of, inputs, operation

pytestmark = pytest.mark.torch

ACCELERATOR = {
    "activation": (9, "cuda_T128_D768", "cuda_T512_D2048"),
    "relu": (16, "cuda_T128_D768", "cuda_T2048_D4096"),
    "rms_norm": (9, "cuda_S512_D2048", "cuda_S2048_D8192"),
    "layer_norm": (4, "LN_B16_S2048_D4096", "LN_B16_S4096_D8192"),
    "rotary": (24, "cuda_B1_S128_H8_D64_R32", "cuda_B2_S2048_H32_D128_R64"),
    "causal_conv1d": (24, "cuda_B2_D64_S128_W2", "cuda_B4_D2048_S2048_W4"),
    "attention": (6, "cuda_attn_L128_bfloat16", "cuda_attn_L512_bfloat16"),
    "deformable_detr": (4, "cuda_B1_Q100_H8_E256_L4_P4", "cuda_B2_Q300_H8_E256_L4_P4"),
    "openai_moe": (8, "cuda_B1_S512_E2", "cuda_B4_S1024_E4"),
    "attention_causal": (3, "small", "large"),
    "attention_varlen": (3, "small", "large"),
    "gqa_paged_prefill": (7, "N1_KV64", "N4096_KV4096"),
    "gemm_logsumexp": (1, "cuda_B2048_F8192", "cuda_B2048_F8192"),
    "softmax": (3, "llama3_8b_R64", "llama3_8b_R4096"),
    "linear_cross_entropy": (4, "llama3_8b_T1024", "llama3_8b_T8192"),
    "int8_matmul": (3, "llama3_8b_M32", "llama3_8b_M4096"),
    "topk": (3, "llama3_8b_R1", "llama3_8b_R256"),
}
NAMES = [member.value for member in KernelTypeEnum]


def workloads(name):
    return list(call_with_dtype_if_wanted(operation(name).workloads, "cuda", torch.bfloat16))


def count(name, what, wl):
    return call_with_dtype_if_wanted(getattr(operation(name), what), wl, torch.bfloat16)


@pytest.mark.parametrize("name", NAMES)
def test_accelerator_workloads_keep_their_names(name):
    names = [wl["name"] for wl in workloads(name)]
    assert (len(set(names)), names[0], names[-1]) == ACCELERATOR[name]
    assert operation(name).name == name


@pytest.mark.parametrize("name", NAMES)
def test_inputs_are_made_on_the_device_asked_for(name):
    """The meta device stands in for an accelerator, at the accelerator's sizes."""
    arguments = inputs(name, workloads(name)[-1], torch.bfloat16, "meta")
    assert {a.device.type for a in arguments if isinstance(a, torch.Tensor)} == {"meta"}
    assert arguments[0].dtype == (torch.int8 if name == "int8_matmul" else torch.bfloat16)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "gqa_paged_prefill"])
def test_bytes_are_those_of_the_arguments_and_the_result(name):
    arguments = inputs(name, dtype=torch.bfloat16)
    result = baseline_of(name, TINY[name], torch.bfloat16)(*arguments)
    tensors = [leaf for _, leaf in leaves((arguments, result)) if isinstance(leaf, torch.Tensor)]
    assert count(name, "bytes", TINY[name]) == sum(tensor.nbytes for tensor in tensors)


def test_paged_prefill_counts_only_the_pages_and_pairs_that_are_used():
    wl = {"q_lens": [2, 3, 0], "kv_lens": [5, 1, 9]}
    queries, keys, pairs = 5, 6, (4 + 5) + (0 + 0 + 1)
    floats, indptrs = 2 * 128 * (32 * queries + 8 * keys), 2 * 4
    assert count("gqa_paged_prefill", "bytes", wl) == 2 * floats + 4 * (
        32 * queries + keys + indptrs
    )
    assert count("gqa_paged_prefill", "flops", wl) == pairs * 32 * 128 * 4


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("attention", 1),
        ("attention_causal", 15 / 25),
        ("attention_varlen", 1),
        ("openai_moe", 1),
        ("linear_cross_entropy", 1),
        ("int8_matmul", 1),
        ("gemm_logsumexp", (2 * 12 + 4) / (2 * 12)),
    ],
)
def test_flops_agree_with_torchs_count_of_the_matrix_products(name, share):
    arguments = inputs(name)
    with FlopCounterMode(display=False) as counter:
        operation(name).reference(*arguments)
    assert count(name, "flops", TINY[name]) == pytest.approx(share * counter.get_total_flops())


@pytest.mark.parametrize(
    ("name", "each"),
    [
        ("activation", 5),
        ("relu", 1),
        ("softmax", 5),
        ("rms_norm", 4),
        ("layer_norm", 7),
        ("rotary", 3),
        ("causal_conv1d", 2 * 4),
        ("deformable_detr", 2 * 4 * 2 * 5),
    ],
)
def test_flops_are_a_fixed_number_for_each_output(name, each):
    outputs = sum(leaf.numel() for _, leaf in leaves(operation(name).reference(*inputs(name))))
    assert count(name, "flops", TINY[name]) == each * outputs


@pytest.mark.parametrize("name", NAMES)
def test_no_baseline_waits_for_a_card(name):
    """The meta device stands in for one: its tensors have no values to read back."""
    wl = workloads(name)[0]
    arguments = inputs(name, wl, torch.bfloat16, "meta")
    result = baseline_of(name, wl, torch.bfloat16, "meta")(*arguments)
    assert {leaf.device.type for _, leaf in leaves(result)} == {"meta"}


def test_the_expert_layers_baseline_for_a_card_computes_the_same():
    arguments = inputs("openai_moe")
    dense = baseline_of("openai_moe", TINY["openai_moe"], torch.float64, "meta")
    torch.testing.assert_close(dense(*arguments), operation("openai_moe").reference(*arguments))
