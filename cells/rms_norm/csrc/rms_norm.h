#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

enum class Dtype { kFloat32, kFloat16, kBFloat16 };

// Queues out = x / sqrt(mean(x^2) + eps) * weight on `stream`, for contiguous x[rows, width].
cudaError_t launch_rms_norm(Dtype dtype, const void* x, const void* weight, void* out, int rows,
                            int width, float eps, cudaStream_t stream);
