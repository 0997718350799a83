// Softmax over the rows of a float32 matrix.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>

#include "../../_csrc/simd.h"

namespace {

constexpr int kMaxima = 4;

float row_max(const float* x, int64_t width) {
  simd::Floats maxima[kMaxima];
  std::fill_n(maxima, kMaxima, simd::splat(x[0]));
  int64_t i = 0;
  for (; i + kMaxima * simd::kLanes <= width; i += kMaxima * simd::kLanes) {
    for (int j = 0; j < kMaxima; ++j) {
      maxima[j] = simd::max(maxima[j], simd::load(x + i + j * simd::kLanes));
    }
  }
  const auto lanes = simd::max(simd::max(maxima[0], maxima[1]), simd::max(maxima[2], maxima[3]));
  float largest = x[0];
  for (int lane = 0; lane < simd::kLanes; ++lane) largest = std::max(largest, lanes[lane]);
  for (; i < width; ++i) largest = std::max(largest, x[i]);
  return largest;
}

void softmax_row(const float* x, float* out, int64_t width) {
  const float largest = row_max(x, width);
  simd::Floats sums{};
  simd::for_each_vector(0, width, [&](int64_t at, int64_t count) {
    simd::Floats weights = simd::exp2((simd::load(x + at, count) - largest) * simd::kLog2E);
    for (int64_t lane = count; lane < simd::kLanes; ++lane) weights[lane] = 0;
    simd::store(out + at, weights, count);
    sums += weights;
  });
  const float scale = 1.0f / simd::sum(sums);
  simd::for_each_vector(0, width, [&](int64_t at, int64_t count) {
    simd::store(out + at, simd::load(out + at, count) * scale, count);
  });
}

at::Tensor forward(const at::Tensor& input) {
  TORCH_CHECK(input.scalar_type() == at::kFloat, "softmax takes float32");
  TORCH_CHECK(input.dim() == 2 && input.size(1) > 0, "softmax takes x[R, C]");
  const at::Tensor x = input.contiguous();
  const int64_t width = x.size(1);
  at::Tensor result = at::empty(x.sizes(), x.options());
  const float* in = x.const_data_ptr<float>();
  float* out = result.mutable_data_ptr<float>();
  at::parallel_for(0, x.size(0), simd::kGrain / width + 1, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      softmax_row(in + row * width, out + row * width, width);
    }
  });
  return result;
}

}  // namespace

TORCH_LIBRARY(softmax_cpu, m) { m.def("forward(Tensor x) -> Tensor"); }

TORCH_LIBRARY_IMPL(softmax_cpu, CPU, m) { m.impl("forward", &forward); }
