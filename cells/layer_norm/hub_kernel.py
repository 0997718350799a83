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
"""LayerNorm from the Hugging Face Hub

[kernels-community/layer-norm](https://huggingface.co/kernels-community/layer-norm) fuses dropout
and scaling with the norm. Here they are turned off. It holds a row in registers, so it reads the
input once, and takes widths up to 8,192 that are multiples of 8.

It also writes each row's mean and scale, for a backward pass, as the baseline does.
"""

from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

kernel = get_kernel("kernels-community/layer-norm", version=1)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    out, *_ = kernel.dropout_add_ln_fwd(
        x.flatten(0, -2),
        gamma=weight,
        beta=bias,
        epsilon=1e-5,
        is_rms_norm=False,
        dropout_p=0.0,
        gen=None,
        rowscale=None,
        rowscale_const=1.0,
        colscale=None,
        x0_subset=None,
        z_subset=None,
        z_numrows=0,
        residual_in_fp32=False,
    )
    return out.view_as(x)


run_benchmark(
    kernel_type=KernelTypeEnum.LAYER_NORM,
    impl_name="hub_kernel",
    impl_tags={"family": "hf-kernels", "backend": "cuda"},
    impl_func=layer_norm,
    device="cuda",
)
