# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "numpy", "onnx>=1.18,<2", "onnxruntime>=1.23,<2", "torch==2.13.0", "kernels-benchmark-tools"
# ]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""RMSNorm in ONNX Runtime

One operator, which writes no temporary. Its sum of squares is a loop over single elements, each of
which waits for the one before, so it is far from the speed of memory.
"""

import numpy as np
import onnx.parser
import onnxruntime
import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

GRAPH = """
<ir_version: 11, opset_import: ["": 23]>
rms_norm (float[B, S, D] x, float[D] weight) => (float[B, S, D] y) {
    y = RMSNormalization<epsilon = 0.000001>(x, weight)
}
"""

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = torch.get_num_threads()
model = onnx.parser.parse_model(GRAPH).SerializeToString()
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def rms_norm(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return session.run(None, {"x": x, "weight": weight})[0]


run_benchmark(
    kernel_type=KernelTypeEnum.RMS_NORM,
    impl_name="onnx_runtime",
    impl_tags={"family": "onnxruntime", "backend": "cpu"},
    impl_func=rms_norm,
    framework="numpy",
)
