// The exact int32 product of int8 x[M, K] and weight[N, K], transposed.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>
#include <vector>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "../../_csrc/simd.h"

namespace {

using simd::Ints;

// A 32-bit lane holds kGroup consecutive values of K. dot() adds their products to the lane's sum.
#if defined(__AVX512VNNI__)
using Element = int8_t;
// The instruction wants one side unsigned. So x gets 128 added, and the sums start that much lower.
constexpr int kOffset = 128, kRows = 6, kVectors = 4;
inline Ints dot(Ints sums, Ints x, Ints w) {
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)x, (__m512i)w);
}
#elif defined(__AVX2__) && !defined(__AVX512F__)
using Element = int16_t;
constexpr int kOffset = 0, kRows = 4, kVectors = 2;
inline Ints dot(Ints sums, Ints x, Ints w) {
  return sums + (Ints)_mm256_madd_epi16((__m256i)x, (__m256i)w);
}
#else
using Element = int32_t;
constexpr int kOffset = 0, kRows = 4, kVectors = 2;
inline Ints dot(Ints sums, Ints x, Ints w) { return sums + x * w; }
#endif

constexpr int kGroup = 4 / sizeof(Element), kColumns = kVectors * simd::kLanes;

int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }

Ints load(const void* from) {
  Ints value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Panels of kColumns outputs. Each has a row of starting sums, then a row for each group of K.
at::Tensor pack(const at::Tensor& weight) {
  const auto w = weight.accessor<int8_t, 2>();
  const int64_t columns = w.size(0), depth = w.size(1), steps = ceil_div(depth, kGroup);
  at::Tensor packed = at::empty({ceil_div(columns, kColumns), steps + 1, kColumns}, at::kInt);
  auto* lanes = packed.zero_().mutable_data_ptr<int32_t>();
  for (int64_t column = 0; column < columns; ++column) {
    int32_t* start = lanes + column / kColumns * (steps + 1) * kColumns + column % kColumns;
    for (int64_t step = 0; step < steps; ++step) {
      Element group[kGroup] = {};
      for (int64_t i = 0; i < kGroup && step * kGroup + i < depth; ++i) {
        group[i] = w[column][step * kGroup + i];
        *start -= kOffset * group[i];
      }
      std::memcpy(start + (step + 1) * kColumns, group, sizeof group);
    }
  }
  return packed;
}

// kRows by kColumns outputs, of which `rows` by `columns` are stored.
void tile(const Element* x, const int32_t* panel, int64_t steps, int32_t* out, int64_t stride,
          int64_t rows, int64_t columns) {
  Ints sums[kRows][kVectors];
  for (int row = 0; row < kRows; ++row) {
    for (int v = 0; v < kVectors; ++v) sums[row][v] = load(panel + v * simd::kLanes);
  }
  for (int64_t step = 0; step < steps; ++step) {
    const int32_t* w = panel + (step + 1) * kColumns;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      int32_t group;
      std::memcpy(&group, x + (row * steps + step) * kGroup, sizeof group);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        sums[row][v] = dot(sums[row][v], group - Ints{}, load(w + v * simd::kLanes));
      }
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Ints done = sums[row][v];
      const int64_t first = v * simd::kLanes, left = row < rows ? columns - first : 0;
      if (left >= simd::kLanes) {
        std::memcpy(out + row * stride + first, &done, sizeof done);
      } else if (left > 0) {
        std::memcpy(out + row * stride + first, &done, left * sizeof(int32_t));
      }
    }
  }
}

at::Tensor forward(const at::Tensor& input, const at::Tensor& packed, int64_t columns) {
  const at::Tensor x = input.contiguous();
  const int64_t rows = x.size(0), depth = x.size(1), steps = ceil_div(depth, kGroup);
  TORCH_CHECK(packed.size(0) == ceil_div(columns, kColumns) && packed.size(1) == steps + 1,
              "these weights were packed for other sizes");
  at::Tensor result = at::empty({rows, columns}, at::kInt);
  const int8_t* in = x.const_data_ptr<int8_t>();
  const int32_t* panels = packed.const_data_ptr<int32_t>();
  int32_t* out = result.mutable_data_ptr<int32_t>();

  // Each thread takes whole blocks of rows, so that it reads only the copy that it made itself.
  at::parallel_for(0, ceil_div(rows, kRows), 1, [=](int64_t begin, int64_t end) {
    const int64_t first = begin * kRows, last = std::min(end * kRows, rows), width = steps * kGroup;
    std::vector<Element> copy((end - begin) * kRows * width);
    for (int64_t row = first; row < last; ++row) {
      std::transform(in + row * depth, in + (row + 1) * depth, &copy[(row - first) * width],
                     [](int8_t value) { return static_cast<Element>(value + kOffset); });
    }
    for (int64_t column = 0; column < columns; column += kColumns) {
      for (int64_t row = first; row < last; row += kRows) {
        tile(&copy[(row - first) * width], panels + column * (steps + 1), steps,
             out + row * columns + column, columns, last - row, columns - column);
      }
    }
  });
  return result;
}

}  // namespace

TORCH_LIBRARY(int8_cpu, m) {
  m.def("pack(Tensor weight) -> Tensor");
  m.def("forward(Tensor x, Tensor packed, int columns) -> Tensor");
}

TORCH_LIBRARY_IMPL(int8_cpu, CPU, m) {
  m.impl("pack", &pack);
  m.impl("forward", &forward);
}
