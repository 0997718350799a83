// Registers the kernel as torch.ops.rms_norm_cuda.forward.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include <limits>

#include "rms_norm.h"

namespace {

Dtype dtype_of(const at::Tensor& x) {
  if (x.scalar_type() == at::kFloat) return Dtype::kFloat32;
  if (x.scalar_type() == at::kHalf) return Dtype::kFloat16;
  TORCH_CHECK(x.scalar_type() == at::kBFloat16, "rms_norm takes float32, float16 or bfloat16");
  return Dtype::kBFloat16;
}

at::Tensor forward(const at::Tensor& input, const at::Tensor& gain, double eps) {
  TORCH_CHECK(gain.dim() == 1 && gain.size(0) == input.size(-1), "weight must be [D]");
  TORCH_CHECK(gain.scalar_type() == input.scalar_type() && gain.device() == input.device(),
              "weight must have the dtype and the device of x");
  const c10::cuda::CUDAGuard guard(input.device());
  const at::Tensor x = input.contiguous(), weight = gain.contiguous();
  at::Tensor out = at::empty(x.sizes(), x.options());
  if (x.numel() == 0) return out;

  const int64_t width = x.size(-1), rows = x.numel() / width;
  constexpr int64_t kLimit = std::numeric_limits<int>::max() / 2;
  TORCH_CHECK(rows <= kLimit && width <= kLimit, "x is too large for this kernel");
  C10_CUDA_CHECK(launch_rms_norm(dtype_of(x), x.const_data_ptr(), weight.const_data_ptr(),
                                 out.mutable_data_ptr(), rows, width, eps,
                                 c10::cuda::getCurrentCUDAStream()));
  return out;
}

}  // namespace

TORCH_LIBRARY(rms_norm_cuda, m) { m.def("forward(Tensor x, Tensor weight, float eps) -> Tensor"); }

TORCH_LIBRARY_IMPL(rms_norm_cuda, CUDA, m) { m.impl("forward", &forward); }
