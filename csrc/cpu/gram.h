// The Gram matrix W W^T. Half of it is computed, and the other half mirrored.
#pragma once

#include "linear.h"

namespace emb2emb::EMB2EMB_ISA {

inline void gram(const GramArgs& args, int threads) {
  constexpr int64_t kBand = 48;  // rows that share a pass over W
  const int64_t bands = divide_up(args.rows, kBand);
  const Matrix out{args.gram, padded(args.rows) + kRowPadding};
  RowQueue queue(bands, 1, threads);
  on_threads(queue.threads, [&] {
    queue.for_tiles([&](int64_t band, int64_t) {
      const int64_t first = (bands - 1 - band) * kBand;  // the longest first
      const int64_t count = lesser(kBand, args.rows - first);
      const float* inputs[kBand] = {};
      float* results[kBand] = {};
      for (int64_t i = 0; i < count; ++i) {
        inputs[i] = &args.matrix.at(first + i, 0);
        results[i] = out[first + i];
        clear(results[i] + args.rows, out.stride - args.rows);
      }
      linear_forward(results, inputs, count, {args.matrix.data, first + count, args.depth, args.matrix.row}, nullptr);
      for (int64_t column = 0; column < first; ++column) {
        for (int64_t i = 0; i < count; ++i) out[column][first + i] = results[i][column];
      }
    });
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
