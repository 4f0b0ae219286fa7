// An LSTM cell for a block's kSlots rows, which share each pass over the weights.
// Their vectors lie in shared memory as [element, slot].
#pragma once

#include "block.cuh"

namespace emb2emb::cuda {

using Sums = float[kColumns][kSlots];

// sums[c][slot] += x[:, slot] . matrix[:, first + c * gap], where a column past the last repeats it.
__device__ __forceinline__ void multiply(Sums& sums, const float* x, int depth, const float* __restrict__ matrix,
                                         int columns, int first, int gap) {
  static_assert(kSlots == 8);
#pragma unroll 4
  for (int k = 0; k < depth; ++k, matrix += columns) {
    const float4 low = reinterpret_cast<const float4*>(x)[2 * k], high = reinterpret_cast<const float4*>(x)[2 * k + 1];
    const float inputs[kSlots] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const float weight = matrix[min(first + c * gap, columns - 1)];
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) sums[c][slot] += weight * inputs[slot];
    }
  }
}

__device__ __forceinline__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }

struct Lstm {
  __host__ __device__ Lstm(Arena& arena, const Cell& cell)
      : cell(cell),
        hidden(arena.take(cell.width * kSlots)),
        spare(arena.take(cell.width * kSlots)),
        memory(arena.take(cell.width * kSlots)),
        rows(arena.take<int>(kSlots)),
        tokens(arena.take<int>(kSlots)) {}

  // Each slot reads its token. `gate_term` is [rows, 4H], or null.
  __device__ __forceinline__ void step(const float* gate_term) {
    static_assert(kColumns == 4);
    const int width = cell.width;
    for_each(width, [&](int unit) {
      Sums gates;
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
#pragma unroll
        for (int g = 0; g < 4; ++g) {
          gates[g][slot] = cell.table[(4 * int64_t(tokens[slot]) + g) * width + unit];
          if (gate_term && rows[slot] >= 0) gates[g][slot] += gate_term[(4 * int64_t(rows[slot]) + g) * width + unit];
        }
      }
      multiply(gates, hidden, width, cell.recurrent, 4 * width, unit, width);
#pragma unroll
      for (int slot = 0; slot < kSlots; ++slot) {
        float& kept = memory[unit * kSlots + slot];
        kept = sigmoid(gates[1][slot]) * kept + sigmoid(gates[0][slot]) * tanhf(gates[2][slot]);
        spare[unit * kSlots + slot] = sigmoid(gates[3][slot]) * tanhf(kept);
      }
    });
    float* old = hidden;
    hidden = spare, spare = old;
  }

  const Cell& cell;
  float *hidden, *spare, *memory;
  int *rows, *tokens;  // each slot's; an empty slot's row is negative
};

}  // namespace emb2emb::cuda
