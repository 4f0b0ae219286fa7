// A Linear layer's two products, for a few dozen rows, on the weight as PyTorch stores it.
// Nothing is laid out beforehand, so a weight that changes between calls costs no more than one that stays.
// Rows are given by pointer, since they come and go.
#pragma once

#include "products.h"

namespace emb2emb::EMB2EMB_ISA {

struct Weight {
  const float* data;
  int64_t rows, columns;  // the columns are padded
  int64_t stride;
  EMB2EMB_INLINE const float* operator[](int64_t row) const { return data + row * stride; }
};

inline Weight spaced(const float* data, int64_t rows, int64_t columns) {
  return {.data = data, .rows = rows, .columns = columns, .stride = columns + kRowPadding};
}

constexpr int kLineFloats = 16;  // in a cache line

// The dot products of R inputs with four of the weight's rows. `ahead` is fetched into the cache meanwhile.
template <int R>
EMB2EMB_INLINE void dot_tile(Quad (&dots)[R], const float* const* in, const float* const (&units)[4], int64_t depth,
                             const float* ahead) {
  Vec sums[R][4] = {};
  const float* rows[R];
  EMB2EMB_UNROLL
  for (int r = 0; r < R; ++r) rows[r] = in[r];
  // This takes every register that AVX2 has, and spills if it is unrolled.
#pragma GCC unroll 1
  for (int64_t at = 0; at < depth; at += kLanes) {
    __builtin_prefetch(ahead + at, 0, 2);
    Vec inputs[R];
    EMB2EMB_UNROLL
    for (int r = 0; r < R; ++r) inputs[r] = load_once(rows[r] + at);
    EMB2EMB_UNROLL
    for (int u = 0; u < 4; ++u) {
      const Vec weights = load_once(units[u] + at);
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) sums[r][u] += inputs[r] * weights;
    }
  }
  EMB2EMB_UNROLL
  for (int r = 0; r < R; ++r) dots[r] = sums_of(sums[r]);
}

// out[i] = weight in[i] + bias, where the bias may be null.
inline void linear_forward(float* const* out, const float* const* in, int64_t count, const Weight& weight,
                           const float* bias) {
  const int64_t last = weight.rows - 1;
  for (int64_t unit = 0; unit <= last; unit += 4) {
    const float* units[4];
    Quad shift{};
    for (int u = 0; u < 4; ++u) {
      units[u] = weight[lesser(unit + u, last)];
      if (bias) shift[u] = bias[lesser(unit + u, last)];
    }
    int64_t tile = 0;
    for_row_groups(count, [&]<int R>(int64_t first) {
      Quad dots[R];
      dot_tile<R>(dots, in + first, units, weight.columns, weight[lesser(unit + 4 + tile++ % 4, last)]);
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) {
        const Quad result = dots[r] + shift;
        if (unit + 3 <= last) {
          __builtin_memcpy(out[first + r] + unit, &result, sizeof result);
        } else {
          for (int u = 0; unit + u <= last; ++u) out[first + r][unit + u] = result[u];
        }
      }
    });
  }
}

// Copies `depth` rows of a block of the weight side by side. At their own stride they would share a few cache sets.
template <int Width>
EMB2EMB_INLINE void pack_block(float* block, const Weight& weight, int64_t row, int64_t depth, int64_t column) {
  for (int64_t k = 0; k < depth; ++k) {
    const float* from = weight[row + k] + column;
    EMB2EMB_UNROLL
    for (int at = 0; at < Width; at += kLanes) store(block + k * Width + at, load(from + at));
  }
}

// Fetches the block after the one in hand into the second-level cache, in `parts`, between spells of arithmetic.
template <int Width>
class NextBlock {
 public:
  NextBlock(const Weight& weight, int64_t row, int64_t depth, int64_t column, int64_t parts)
      : weight_(weight),
        column_(column + 2 * Width <= weight.columns ? column + Width : 0),
        row_(column_ > 0 ? row : row + depth),
        stop_(lesser(row_ + depth, weight.rows)),
        part_(divide_up(depth, parts)) {}

  EMB2EMB_INLINE void fetch_part() {
    for (const int64_t end = lesser(row_ + part_, stop_); row_ < end; ++row_) {
      EMB2EMB_UNROLL
      for (int at = 0; at < Width; at += kLineFloats) __builtin_prefetch(weight_[row_] + column_ + at, 0, 2);
    }
  }

 private:
  const Weight& weight_;
  const int64_t column_;
  int64_t row_;
  const int64_t stop_, part_;
};

// out[i] += in[i] weight.
inline void linear_backward(float* const* out, const float* const* in, int64_t count, const Weight& weight) {
  constexpr int64_t kDepth = 16 * 1024 / (kPanel * sizeof(float));  // half of the nearest cache
  alignas(64) float block[kDepth * kPanel];
  for (int64_t row = 0; row < weight.rows; row += kDepth) {
    const int64_t depth = lesser(kDepth, weight.rows - row);
    for (int64_t column = 0; column < weight.columns; column += kPanel) {
      pack_block<kPanel>(block, weight, row, depth, column);
      NextBlock<kPanel> next(weight, row, depth, column, divide_up(count, kTileRows));
      for_row_groups(count, [&]<int R>(int64_t first) {
        next.fetch_part();
        Vec sums[R][kPanelVectors];
        const float* rows[R];
        EMB2EMB_UNROLL
        for (int r = 0; r < R; ++r) {
          rows[r] = in[first + r] + row;
          EMB2EMB_UNROLL
          for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = load(out[first + r] + column + v * kLanes);
        }
        add_panel(sums, rows, block, depth);
        EMB2EMB_UNROLL
        for (int r = 0; r < R; ++r) {
          EMB2EMB_UNROLL
          for (int v = 0; v < kPanelVectors; ++v) store(out[first + r] + column + v * kLanes, sums[r][v]);
        }
      });
    }
  }
}

}  // namespace emb2emb::EMB2EMB_ISA
