// Vectors as wide as the target's registers, in the vector extension that GCC and Clang share.
#pragma once

#include <cstdint>
#include <cstring>

namespace simd {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

constexpr float kLog2E = 1.4426950408889634f;

// Elements below which another thread costs more to wake than it saves.
constexpr int64_t kGrain = 16384;

inline Floats splat(float value) { return value - Floats{}; }

inline Floats max(Floats a, Floats b) { return a > b ? a : b; }

inline Floats min(Floats a, Floats b) { return a < b ? a : b; }

// Unaligned. Lanes from `count` on are zero, and their memory is not touched.
inline Floats load(const float* from, int64_t count = kLanes) {
  Floats value{};
  std::memcpy(&value, from, count * sizeof(float));
  return value;
}

inline void store(float* to, Floats value, int64_t count = kLanes) {
  std::memcpy(to, &value, count * sizeof(float));
}

inline float sum(Floats lanes) {
  for (int half = kLanes / 2; half; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

// Calls step(at, count) for each whole vector of [begin, end), and then for what is left.
template <typename Step>
inline void for_each_vector(int64_t begin, int64_t end, Step step) {
  for (; begin + kLanes <= end; begin += kLanes) step(begin, kLanes);
  if (begin < end) step(begin, end - begin);
}

// 2^x, as 2^n times a Taylor polynomial of the remainder, which lies in [-1/2, 1/2]. The clamps
// are the exponents of 0 and of infinity. Not for -ffast-math, which would undo the rounding.
inline Floats exp2(Floats x) {
  x = min(splat(128.0f), max(splat(-127.0f), x));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits, with the bias added.
  constexpr float kRound = 12582912.0f + 127.0f;
  const Floats shifted = x + kRound;
  const Floats f = x - (shifted - kRound);
  Floats p = f * 1.5403530e-4f + 1.3333558e-3f;
  p = p * f + 9.6181291e-3f;
  p = p * f + 5.5504109e-2f;
  p = p * f + 2.4022651e-1f;
  p = p * f + 6.9314718e-1f;
  p = p * f + 1.0f;
  return p * (Floats)((Ints)shifted << 23);
}

}  // namespace simd
