// RMSNorm over the last axis of a float32 tensor.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>

#include "../../_csrc/simd.h"

namespace {

constexpr int kSums = 4;

void rms_norm_row(const float* x, const float* weight, float* out, int64_t width, float eps) {
  simd::Floats sums[kSums] = {};
  int64_t i = 0;
  for (; i + kSums * simd::kLanes <= width; i += kSums * simd::kLanes) {
    for (int j = 0; j < kSums; ++j) {
      const simd::Floats values = simd::load(x + i + j * simd::kLanes);
      sums[j] += values * values;
    }
  }
  simd::for_each_vector(i, width, [&](int64_t at, int64_t count) {
    const simd::Floats values = simd::load(x + at, count);
    sums[0] += values * values;
  });
  const float squares = simd::sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  const float scale = 1.0f / std::sqrt(squares / width + eps);
  simd::for_each_vector(0, width, [&](int64_t at, int64_t count) {
    simd::store(out + at, simd::load(x + at, count) * scale * simd::load(weight + at, count), count);
  });
}

at::Tensor forward(const at::Tensor& input, const at::Tensor& gain, double eps) {
  TORCH_CHECK(input.scalar_type() == at::kFloat, "rms_norm takes float32");
  TORCH_CHECK(gain.numel() > 0 && input.size(-1) == gain.numel(), "rms_norm takes x[..., D], weight[D]");
  const at::Tensor x = input.contiguous(), weight = gain.contiguous();
  const int64_t width = x.size(-1);
  at::Tensor result = at::empty(x.sizes(), x.options());
  const float *in = x.const_data_ptr<float>(), *gains = weight.const_data_ptr<float>();
  float* out = result.mutable_data_ptr<float>();
  at::parallel_for(0, x.numel() / width, simd::kGrain / width + 1, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      rms_norm_row(in + row * width, gains, out + row * width, width, eps);
    }
  });
  return result;
}

}  // namespace

TORCH_LIBRARY(rms_norm_cpu, m) {
  m.def("forward(Tensor x, Tensor weight, float eps=1e-6) -> Tensor");
}

TORCH_LIBRARY_IMPL(rms_norm_cpu, CPU, m) { m.impl("forward", &forward); }
