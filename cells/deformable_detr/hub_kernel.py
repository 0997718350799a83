# /// script
# requires-python = ">=3.10"
# dependencies = ["kernels>=0.19,<1", "numpy", "torch==2.13.0", "kernels-benchmark-tools"]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
#
# [tool.site-builder]
# devices = ["cuda"]
# ///
"""Deformable attention from the Hugging Face Hub

[kernels-community/deformable-detr](https://huggingface.co/kernels-community/deformable-detr)
gives a thread to each element of the output. It visits every level and point, and stores no sample.

The kernel computes its coordinates and its sum in the type of its inputs. In bfloat16 a coordinate
on a level of 32 pixels moves in steps of an eighth of a pixel, so the cell measures float32.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

kernel = get_kernel("kernels-community/deformable-detr", version=1)


def deformable_attention(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    # One launch takes `im2col_step` items of the batch.
    return kernel.ms_deform_attn_forward(
        value, shapes, starts, locations, weights, im2col_step=len(value)
    )


run_benchmark(
    kernel_type=KernelTypeEnum.DEFORMABLE_DETR,
    impl_name="hub_kernel",
    impl_tags={"family": "hf-kernels", "backend": "cuda"},
    impl_func=deformable_attention,
    device="cuda",
    dtype="float32",
)
