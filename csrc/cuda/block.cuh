// What a block's threads do together. Every thread must make each call, and each ends with a barrier.
#pragma once

#include "kernels.h"

namespace emb2emb::cuda {

extern __shared__ __align__(16) float shared[];

constexpr int kWarp = 32, kMaxThreads = 256, kMaxWarps = kMaxThreads / kWarp;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kMaxSharedBytes = 99 * 1024;  // the least that any GPU from sm_80 on allows
constexpr int kColumns = 4;                 // that one thread accumulates at once

// Hands out shared memory. On the host it only counts, so the size cannot differ from the layout.
struct Arena {
  float* base;
  int used = 0;

  template <class T = float>
  __host__ __device__ T* take(int count) {
    static_assert(sizeof(T) == sizeof(float));
    T* start = base ? reinterpret_cast<T*>(base + used) : nullptr;
    used += (count + 3) / 4 * 4;
    return start;
  }
};

template <class Memory, class Args>
cudaError_t launch(void (*kernel)(Args), Args args, const Launch& where) {
  Arena arena{nullptr};
  Memory layout(arena, args);
  const int bytes = arena.used * sizeof(float);
  if (bytes > kMaxSharedBytes || where.threads > kMaxThreads || where.threads % kWarp) return cudaErrorInvalidValue;
  if (where.blocks == 0) return cudaSuccess;
  cudaError_t error = cudaSetDevice(where.device);
  if (!error && bytes > 48 * 1024)
    error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMaxSharedBytes);
  void* parameters[] = {&args};
  return error ? error
               : cudaLaunchKernel(kernel, dim3(where.blocks), dim3(where.threads), parameters, bytes, where.stream);
}

template <class Body>
__device__ __forceinline__ void for_each(int count, Body body) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) body(i);
  __syncthreads();
}

// body(i, sums) adds element i's terms. Every thread gets the very same totals, so branches on them are uniform.
template <int K, class Body>
__device__ __forceinline__ void sum_each(int count, float (&sums)[K], float* partials, Body body) {
  for (float& sum : sums) sum = 0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) body(i, sums);
  for (int k = 0; k < K; ++k) {
    for (int gap = kWarp / 2; gap > 0; gap /= 2) sums[k] += __shfl_xor_sync(kAllLanes, sums[k], gap);
    if (threadIdx.x % kWarp == 0) partials[k * kMaxWarps + threadIdx.x / kWarp] = sums[k];
  }
  __syncthreads();
  for (int k = 0; k < K; ++k) {
    sums[k] = 0;
    for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) sums[k] += partials[k * kMaxWarps + warp];
  }
  __syncthreads();
}

// A mostly zero vector times a matrix, reading only the rows that count, always in the same order.
class SparseProduct {
 public:
  __host__ __device__ SparseProduct(Arena& arena, int most)
      : values_(arena.take(most)), places_(arena.take<int>(most)), masks_(arena.take<unsigned>(most / kWarp + 1)) {}

  // value(i) is called once for each element.
  template <class Value>
  __device__ __forceinline__ void gather(int length, Value value) {
    const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
    const int words = (length + kWarp - 1) / kWarp;
    for (int word = warp; word < words; word += warps) {
      const int i = word * kWarp + lane;
      const unsigned mask = __ballot_sync(kAllLanes, i < length && (values_[i] = value(i)) != 0);
      if (lane == 0) masks_[word] = mask;
    }
    __syncthreads();
    count_ = 0;
    for (int word = 0, own = warp; word < words; ++word) {
      const unsigned mask = masks_[word];
      if (word == own) {
        if (mask >> lane & 1) places_[count_ + __popc(mask & ((1u << lane) - 1))] = word * kWarp + lane;
        own += warps;
      }
      count_ += __popc(mask);
    }
    __syncthreads();
  }

  // out += vector . matrix
  __device__ __forceinline__ void add_to(float* out, const float* __restrict__ matrix, int columns) const {
    const int stride = blockDim.x;
    for (int first = threadIdx.x; first < columns && count_; first += kColumns * stride) {
      float sums[kColumns] = {};
#pragma unroll 4
      for (int n = 0; n < count_; ++n) {
        const float value = values_[places_[n]], *row = matrix + int64_t(places_[n]) * columns + first;
#pragma unroll
        for (int c = 0; c < kColumns; ++c)
          if (first + c * stride < columns) sums[c] += value * row[c * stride];
      }
#pragma unroll
      for (int c = 0; c < kColumns; ++c)
        if (first + c * stride < columns) out[first + c * stride] += sums[c];
    }
    __syncthreads();
  }

 private:
  float* values_;
  int* places_;
  unsigned* masks_;
  int count_ = 0;
};

}  // namespace emb2emb::cuda
