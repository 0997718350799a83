// SwiGLU in one pass over float32 rows: out = gate * up / (1 + exp(-gate)).
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>

#include "../../_csrc/simd.h"

namespace {

inline simd::Floats gated(simd::Floats gate, simd::Floats up) {
  return gate / (1.0f + simd::exp2(gate * -simd::kLog2E)) * up;
}

void swiglu_row(const float* gate, const float* up, float* out, int64_t width) {
  int64_t i = 0;
  for (; i + simd::kLanes <= width; i += simd::kLanes) {
    simd::store(out + i, gated(simd::load(gate + i), simd::load(up + i)));
  }
  if (const int64_t rest = width - i) {
    simd::store(out + i, gated(simd::load(gate + i, rest), simd::load(up + i, rest)), rest);
  }
}

at::Tensor forward(const at::Tensor& input) {
  TORCH_CHECK(input.scalar_type() == at::kFloat, "swiglu takes float32");
  TORCH_CHECK(input.dim() == 2 && input.size(1) % 2 == 0, "swiglu takes x[T, 2D]");
  const at::Tensor x = input.contiguous();
  const int64_t rows = x.size(0), width = x.size(1) / 2;
  at::Tensor result = at::empty({rows, width}, x.options());
  const float* in = x.const_data_ptr<float>();
  float* out = result.mutable_data_ptr<float>();

  const int64_t rows_per_task = simd::kGrain / std::max<int64_t>(width, 1) + 1;
  at::parallel_for(0, rows, rows_per_task, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* gate = in + 2 * row * width;
      swiglu_row(gate, gate + width, out + row * width, width);
    }
  });
  return result;
}

}  // namespace

TORCH_LIBRARY(swiglu, m) { m.def("forward(Tensor x) -> Tensor"); }

TORCH_LIBRARY_IMPL(swiglu, CPU, m) { m.impl("forward", &forward); }
