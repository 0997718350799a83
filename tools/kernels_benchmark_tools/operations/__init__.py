"""The built-in operations. Each is the `OPERATION` of the module named by its enum value."""

from enum import Enum
from importlib import import_module

from ..operation import Operation


class KernelTypeEnum(str, Enum):
    """Names a built-in operation."""

    ACTIVATION = "activation"
    RELU = "relu"
    RMS_NORM = "rms_norm"
    LAYER_NORM = "layer_norm"
    ROTARY = "rotary"
    CAUSAL_CONV1D = "causal_conv1d"
    ATTENTION = "attention"
    DEFORMABLE_DETR = "deformable_detr"
    OPENAI_MOE = "openai_moe"
    ATTENTION_CAUSAL = "attention_causal"
    ATTENTION_VARLEN = "attention_varlen"
    GQA_PAGED_PREFILL = "gqa_paged_prefill"
    GEMM_LOGSUMEXP = "gemm_logsumexp"
    SOFTMAX = "softmax"
    LINEAR_CROSS_ENTROPY = "linear_cross_entropy"
    INT8_MATMUL = "int8_matmul"
    TOPK = "topk"


def built_in(kernel_type: KernelTypeEnum) -> Operation:
    operation: Operation = import_module(f"{__name__}.{kernel_type.value}").OPERATION
    return operation
