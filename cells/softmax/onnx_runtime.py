# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "numpy", "onnx>=1.18,<2", "onnxruntime>=1.23,<2", "torch==2.13.0", "kernels-benchmark-tools"
# ]
#
# [tool.uv.sources]
# kernels-benchmark-tools = { path = "../../tools", editable = true }
# ///
"""Softmax in ONNX Runtime

Its kernel library has a softmax in hand-written vector code, which keeps each row in cache. The
rest of a call is the session's own work on names, shapes and buffers.
"""

import numpy as np
import onnx.parser
import onnxruntime
import torch

from kernels_benchmark_tools import KernelTypeEnum, run_benchmark

GRAPH = """
<ir_version: 11, opset_import: ["": 23]>
softmax (float[R, C] x) => (float[R, C] y) {
    y = Softmax<axis = -1>(x)
}
"""

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = torch.get_num_threads()
model = onnx.parser.parse_model(GRAPH).SerializeToString()
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def softmax(x: np.ndarray) -> np.ndarray:
    return session.run(None, {"x": x})[0]


run_benchmark(
    kernel_type=KernelTypeEnum.SOFTMAX,
    impl_name="onnx_runtime",
    impl_tags={"family": "onnxruntime", "backend": "cpu"},
    impl_func=softmax,
    framework="numpy",
)
