// Each thread holds 96 values, and the launch bounds leave it 32 registers.
__global__ void __launch_bounds__(1024, 2) cubic(const float* x, float* y) {
  float held[96], sum = 0;
#pragma unroll
  for (int i = 0; i < 96; ++i) sum += held[i] = x[threadIdx.x + 1024 * i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 96; ++i) y[threadIdx.x + 1024 * i] = held[i] * sum;
}
