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
"""SwiGLU from the Hugging Face Hub

`silu_and_mul` from [kernels-community/activation](https://huggingface.co/kernels-community/activation).
`get_kernel` downloads a library that was built for this torch and CUDA version, so nothing is
compiled here. The first run needs the network.

The kernel writes into a buffer that its caller provides. The buffer is allocated inside the timed
function, because the baseline pays for its output too.

`version=1` follows a branch of the repository, and each run records the commit that it loaded.
To hold the kernel still, pass a commit as `revision=`.
"""

import torch
from kernels import get_kernel
from torch import Tensor

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

activation = get_kernel("kernels-community/activation", version=1)


def swiglu(x: Tensor) -> Tensor:
    out = torch.empty(x.shape[0], x.shape[1] // 2, dtype=x.dtype, device=x.device)
    activation.silu_and_mul(out, x)
    return out


run_benchmark(
    kernel_type=KernelTypeEnum.ACTIVATION,
    impl_name="hub_kernel",
    impl_tags={"family": "hf-kernels", "backend": "cuda"},
    impl_func=swiglu,
    device="cuda",
)
