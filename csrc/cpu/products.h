// The dense products inside the search and decoding loops.
#pragma once

#include "parallel.h"

namespace emb2emb::EMB2EMB_ISA {

// Calls body.template operator()<R>(first) on groups of R <= kTileRows rows that cover `count`.
template <int R = kTileRows, class Body>
EMB2EMB_INLINE void for_row_groups(int64_t count, Body body, int64_t first = 0) {
  for (; first + R <= count; first += R) body.template operator()<R>(first);
  if constexpr (R > 1) for_row_groups<R - 1>(count, body, first);
}

// sums[r] += rows[r] . panel, for one panel [depth, kPanel].
template <int R>
EMB2EMB_INLINE void add_panel(Vec (&sums)[R][kPanelVectors], const float* const (&rows)[R], const float* panel,
                              int64_t depth, int64_t stride = kPanel) {
  for (int64_t k = 0; k < depth; ++k, panel += stride) {
    EMB2EMB_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const Vec weights = load(panel + v * kLanes);
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) sums[r][v] += rows[r][k] * weights;
    }
  }
}

// out[i] = row(i) . packed + start(i), where `start` may give null.
template <class Row, class Start>
void dense_product(Matrix out, int64_t count, Row row, Start start, const float* packed, int64_t depth,
                   int64_t columns) {
  for (int64_t column = 0; column < columns; column += kPanel) {
    for_row_groups(count, [&]<int R>(int64_t first) {
      Vec sums[R][kPanelVectors];
      const float* rows[R];
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) {
        rows[r] = row(first + r);
        const float* from = start(first + r);
        EMB2EMB_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = from ? load(from + column + v * kLanes) : Vec{};
      }
      add_panel(sums, rows, packed + column * depth, depth);
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) {
        EMB2EMB_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) store(out[first + r] + column + v * kLanes, sums[r][v]);
      }
    });
  }
}

// The sum of term(at) over a padded length, in four chains so that the additions overlap.
template <class Term>
EMB2EMB_INLINE float sum_over(int64_t length, Term term) {
  Vec sums[kPanelVectors] = {};
  for (int64_t at = 0; at < length; at += kPanel) {
    EMB2EMB_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) sums[v] += term(at + v * kLanes);
  }
  return sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

EMB2EMB_INLINE float dot(const float* a, const float* b, int64_t padded_length) {
  return sum_over(padded_length, [=](int64_t at) { return load(a + at) * load(b + at); });
}

// Sets y to value(at), a Vec each, over a padded length.
template <class Value>
EMB2EMB_INLINE void assign(float* y, int64_t length, Value value) {
  for (int64_t at = 0; at < length; at += kPanel) {
    EMB2EMB_UNROLL
    for (int lane = 0; lane < kPanel; lane += kLanes) store(y + at + lane, value(at + lane));
  }
}

// Copies `length` numbers, and fills them out with zeros to a padded length.
EMB2EMB_INLINE void copy_padded(float* to, const float* from, int64_t length) {
  copy(to, from, length);
  clear(to + length, padded(length) - length);
}

EMB2EMB_INLINE bool all_finite(const float* x, int64_t length) {
  std::uint64_t bad = 0;
  for_spans(length, [&](Span span) { bad |= lanes_nonzero(span.get(x) * 0); });
  return !bad;
}

// y = keep * y + scale * x, over a padded length.
EMB2EMB_INLINE void mix(float* y, float keep, float scale, const float* x, int64_t length) {
  assign(y, length, [=](int64_t at) { return keep * load(y + at) + scale * load(x + at); });
}

}  // namespace emb2emb::EMB2EMB_ISA
