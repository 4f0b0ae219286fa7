// out = a b, or out += a b, for a small batch, where every matrix has any strides and nothing is packed beforehand.
// Only b is packed, a panel at a time, so the caller makes it the operand that is small or has whole rows.
#pragma once

#include "products.h"

namespace emb2emb::EMB2EMB_ISA {

inline void pack_panel(float* panel, const Strided& b, int64_t depth, int64_t first, int64_t width) {
  if (width < kPanel) clear(panel, depth * kPanel);
  if (b.column == 1 && width == kPanel)
    for (int64_t k = 0; k < depth; ++k) copy<float>(panel + k * kPanel, &b.at(k, first), kPanel);
  else
    for (int64_t from = 0; from < depth; from += 16)  // a cache line of each column
      for (int64_t j = 0; j < width; ++j)
        for (int64_t k = from; k < lesser(from + 16, depth); ++k) panel[k * kPanel + j] = b.at(k, first + j);
}

template <int R>
EMB2EMB_INLINE void product_tile(const ProductArgs& args, const float* panel, int64_t row, int64_t first,
                                 int64_t width) {
  Vec sums[R][kPanelVectors] = {};
  const int64_t row_stride = args.a.row, depth_stride = args.a.column;
  for (const float *a = &args.a.at(row, 0), *end = panel + args.depth * kPanel; panel < end;
       panel += kPanel, a += depth_stride) {
    EMB2EMB_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const Vec weights = load(panel + v * kLanes);
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) sums[r][v] += a[r * row_stride] * weights;
    }
  }
  float tile[R][kPanel];
  const bool whole = args.out.column == 1 && width == kPanel;
  EMB2EMB_UNROLL
  for (int r = 0; r < R; ++r) {
    float* to = whole ? &args.out.at(row + r, first) : tile[r];
    EMB2EMB_UNROLL
    for (int v = 0; v < kPanelVectors; ++v)
      store(to + v * kLanes, whole && args.add ? sums[r][v] + load(to + v * kLanes) : sums[r][v]);
  }
  for (int64_t j = 0; j < width && !whole; ++j) {
    EMB2EMB_UNROLL
    for (int r = 0; r < R; ++r) {
      float& to = args.out.at(row + r, first + j);
      to = args.add ? to + tile[r][j] : tile[r][j];
    }
  }
}

inline void strided_product(const ProductArgs& args, int threads) {
  const int64_t panels = divide_up(args.columns, kPanel), parts = divide_up(threads, greater<int64_t>(panels, 1));
  RowQueue queue(panels * parts, 1, args.rows * args.columns * args.depth < (1 << 20) ? 1 : threads);
  on_threads(queue.threads, [&] {
    Buffer<float> panel(args.depth * kPanel);
    queue.for_tiles([&](int64_t item, int64_t) {
      const int64_t first = item / parts * kPanel, width = lesser<int64_t>(kPanel, args.columns - first),
                    part = item % parts;
      pack_panel(panel, args.b, args.depth, first, width);
      for_row_groups(
          args.rows * (part + 1) / parts, [&]<int R>(int64_t row) { product_tile<R>(args, panel, row, first, width); },
          args.rows * part / parts);
    });
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
