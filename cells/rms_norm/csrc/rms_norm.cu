// RMSNorm with one block for each row. It includes nothing of torch, which keeps nvcc quick.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>

#include "rms_norm.h"

namespace {

constexpr int kWarp = 32;
constexpr int kMaxThreads = 512;
constexpr int kPackBytes = 16;

// Torch's nvcc flags turn the implicit conversions off.
__device__ float widen(float x) { return x; }
__device__ float widen(__half x) { return __half2float(x); }
__device__ float widen(__nv_bfloat16 x) { return __bfloat162float(x); }
__device__ void narrow(float x, float& to) { to = x; }
__device__ void narrow(float x, __half& to) { to = __float2half(x); }
__device__ void narrow(float x, __nv_bfloat16& to) { to = __float2bfloat16(x); }

// The alignment lets the compiler move a pack in one instruction.
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
  T values[N];
};

__device__ float warp_sum(float value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(0xffffffffu, value, distance);
  }
  return value;
}

// Every thread gets the total. The block is a whole number of warps.
__device__ float block_sum(float value) {
  __shared__ float partial[kMaxThreads / kWarp];
  const int lane = threadIdx.x % kWarp, warps = blockDim.x / kWarp;
  value = warp_sum(value);
  if (lane == 0) partial[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_sum(lane < warps ? partial[lane] : 0.0f);
}

template <typename T, int N>
__global__ void __launch_bounds__(kMaxThreads)
    rms_norm_kernel(const Pack<T, N>* __restrict__ x, const Pack<T, N>* __restrict__ weight,
                    Pack<T, N>* __restrict__ out, int packs, float eps) {
  x += static_cast<int64_t>(blockIdx.x) * packs;
  out += static_cast<int64_t>(blockIdx.x) * packs;

  float squares = 0.0f;
  for (int p = threadIdx.x; p < packs; p += blockDim.x) {
    const Pack<T, N> in = x[p];
#pragma unroll
    for (int i = 0; i < N; ++i) squares += widen(in.values[i]) * widen(in.values[i]);
  }
  const float scale = rsqrtf(block_sum(squares) / (packs * N) + eps);

  for (int p = threadIdx.x; p < packs; p += blockDim.x) {
    const Pack<T, N> in = x[p], gain = weight[p];
    Pack<T, N> result;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      narrow(widen(in.values[i]) * scale * widen(gain.values[i]), result.values[i]);
    }
    out[p] = result;
  }
}

template <typename T, int N>
cudaError_t launch_packed(const void* x, const void* weight, void* out, int rows, int width,
                          float eps, cudaStream_t stream) {
  using P = Pack<T, N>;
  const int packs = width / N;
  const int threads = std::min((packs + kWarp - 1) / kWarp * kWarp, int{kMaxThreads});
  rms_norm_kernel<T, N><<<rows, threads, 0, stream>>>(
      static_cast<const P*>(x), static_cast<const P*>(weight), static_cast<P*>(out), packs, eps);
  return cudaGetLastError();
}

bool aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % kPackBytes == 0; }

template <typename T>
cudaError_t launch(const void* x, const void* weight, void* out, int rows, int width, float eps,
                   cudaStream_t stream) {
  constexpr int kWide = kPackBytes / sizeof(T);
  if (width % kWide == 0 && aligned(x) && aligned(weight) && aligned(out)) {
    return launch_packed<T, kWide>(x, weight, out, rows, width, eps, stream);
  }
  return launch_packed<T, 1>(x, weight, out, rows, width, eps, stream);
}

}  // namespace

cudaError_t launch_rms_norm(Dtype dtype, const void* x, const void* weight, void* out, int rows,
                            int width, float eps, cudaStream_t stream) {
  switch (dtype) {
    case Dtype::kFloat32:
      return launch<float>(x, weight, out, rows, width, eps, stream);
    case Dtype::kFloat16:
      return launch<__half>(x, weight, out, rows, width, eps, stream);
    case Dtype::kBFloat16:
      return launch<__nv_bfloat16>(x, weight, out, rows, width, eps, stream);
  }
  return cudaErrorInvalidValue;
}
