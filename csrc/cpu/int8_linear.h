// out = x W^T + bias, with x and W rounded to bytes as in int8_rounding.h.
//   x    [rows, depth]
//   out  [rows, columns]
// A block's products add up in 16 bits and are widened once, which nearly halves the usual count of multiplications.
#pragma once

#include "int8_rounding.h"

namespace emb2emb::EMB2EMB_ISA {

class Int8Product {
 public:
  static constexpr int kVectors = kInt8Panel / kLanes;
  static constexpr int kRows = kLanes == 16 ? 8 : kLanes == 8 ? 5 : 2;  // of a tile
  static constexpr int64_t kBand = 48 * kRows;  // rows that share a pass over the weights, from the L2 cache
  static constexpr int64_t kChunk = 32;         // blocks of a panel that stay in the L1 cache
  static constexpr int64_t kBlocksAhead = 8;
  static constexpr int64_t kLine = 4 * kInt8Panel, kBlockBytes = kBlockWords * kLine;

  Int8Product(const Int8LinearArgs& args, int64_t most_rows)
      : args_(args),
        blocks_(divide_up(args.weight.depth, kInt8Block)),
        inputs_(divide_up(most_rows, kRows) * kRows * blocks_) {}

  void read(int64_t first, int64_t count) {
    first_ = first;
    count_ = count;
    for (int64_t i = 0; i < count; ++i) {
      const float* row = args_.x + (first + i) * args_.weight.depth;
      round_inputs(row, args_.weight.depth, inputs_ + i / kRows * kRows * blocks_ + i % kRows, kRows);
    }
  }

  // Writes these panels of the rows that were read.
  void multiply(int64_t first_panel, int64_t panels) const {
    const int64_t chunk = count_ <= kRows ? blocks_ : divide_up(blocks_, divide_up(blocks_, kChunk));
    for (int64_t from = 0; from < blocks_; from += chunk) {
      const int64_t to = lesser(from + chunk, blocks_);
      for (int64_t panel = first_panel; panel < first_panel + panels; ++panel) {
        for (int64_t row = 0; row < count_; row += kRows) tile<kRows>(row, panel, from, to);
      }
    }
  }

 private:
  // Into the L2 cache. The address may lie past the weights' end, where a pointer may not.
  static EMB2EMB_INLINE void prefetch(const std::uint8_t* base, int64_t offset) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + offset), 0, 2);
  }

  // Calls `body` with each vector of a panel that holds a column, and the span of its columns.
  template <class Body>
  EMB2EMB_INLINE void for_vectors(int64_t panel, Body body) const {
    for (int v = 0; v < kVectors; ++v) {
      const int64_t column = panel * kInt8Panel + v * kLanes, left = args_.weight.columns - column;
      if (left > 0) body(v, Span{column, int(lesser<int64_t>(kLanes, left))});
    }
  }

  // Adds blocks `from` to `to`. Between chunks `out` holds the bare sums, so a row gets the same bits in any batch.
  template <int Rows>
  void tile(int64_t row, int64_t panel, int64_t from, int64_t to) const {
    if constexpr (Rows > 1) {
      if (count_ - row < Rows) return tile<Rows - 1>(row, panel, from, to);
    }
    const Matrix out{args_.out + (first_ + row) * args_.weight.columns, args_.weight.columns};
    Vec sums[Rows][kVectors];
    EMB2EMB_UNROLL
    for (int i = 0; i < Rows; ++i) {
      __builtin_prefetch(out[i] + panel * kInt8Panel, 1);
      EMB2EMB_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[i][v] = Vec{};
    }
    if (from > 0) {
      for_vectors(panel, [&](int v, Span span) {
        for (int i = 0; i < Rows; ++i) sums[i][v] = span.get(out[i]);
      });
    }

    // The first tiles share the work of fetching the next panel. A lone tile fetches just ahead of itself.
    const int64_t share = divide_up(kBlockWords, divide_up(count_, kRows));
    const int64_t lines_from = row / kRows * share, lines_to = lesser<int64_t>(lines_from + share, kBlockWords);
    const int64_t ahead = (count_ <= kRows ? kBlocksAhead : blocks_) * kBlockBytes;
    const std::uint8_t* weights = args_.weight.bytes + (panel * blocks_ + from) * kBlockBytes;
    const RoundedBlock* inputs = inputs_ + row * blocks_ + from * kRows;
    for (int64_t block = from; block < to; ++block, weights += kBlockBytes, inputs += kRows) {
      for (int64_t line = lines_from; line < lines_to; ++line) prefetch(weights, ahead + line * kLine);
      add_block(sums, inputs, weights);
      asm("" : : "r"(sums) : "memory");  // the sums stay in memory, and leave the registers to the 16-bit totals
    }

    const bool is_last = to == blocks_;
    for_vectors(panel, [&](int v, Span span) {
      const Vec steps = is_last ? load(args_.weight.steps + span.at) : splat(1);
      const Vec bias = is_last && args_.bias ? span.get(args_.bias) : Vec{};
      for (int i = 0; i < Rows; ++i) span.put(out[i], sums[i][v] * steps + bias);
    });
  }

  template <int Rows>
  static EMB2EMB_INLINE void add_block(Vec (&sums)[Rows][kVectors], const RoundedBlock* inputs,
                                       const std::uint8_t* weights) {
    Ints totals[Rows][kVectors];
    EMB2EMB_UNROLL
    for (int j = 0; j < kBlockWords; ++j) {
      Ints line[kVectors];
      EMB2EMB_UNROLL
      for (int v = 0; v < kVectors; ++v) line[v] = load<Ints>(weights + j * kLine + v * sizeof(Ints));
      EMB2EMB_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const Ints word = inputs[i].words[j] + Ints{};
        EMB2EMB_UNROLL
        for (int v = 0; v < kVectors; ++v)
          totals[i][v] = add_pair_products(j ? totals[i][v] : inputs[i].start + Ints{}, line[v], word);
      }
    }
    EMB2EMB_UNROLL
    for (int i = 0; i < Rows; ++i) {
      EMB2EMB_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[i][v] += __builtin_convertvector(join_halves(totals[i][v]), Vec) * inputs[i].step;
    }
  }

  const Int8LinearArgs& args_;
  const int64_t blocks_;
  Buffer<RoundedBlock> inputs_;  // [tiles, blocks, kRows]
  int64_t first_ = 0, count_ = 0;
};

inline void int8_linear(const Int8LinearArgs& args, int threads) {
  if (args.rows == 0) return;
  const int64_t panels = divide_up(args.weight.columns, kInt8Panel);
  if (args.rows * args.weight.columns * args.weight.depth < 1 << 18) threads = 1;

  // Sharing out columns makes every thread round every row, and sharing out rows makes it read every weight.
  if (args.rows <= Int8Product::kBand && args.rows * 16 < args.weight.columns * threads) {
    RowQueue queue(panels, panels, threads);
    return on_threads(queue.threads, [&] {
      Int8Product product(args, args.rows);
      product.read(0, args.rows);
      queue.for_tiles([&](int64_t first, int64_t count) { product.multiply(first, count); });
    });
  }
  RowQueue queue(args.rows, Int8Product::kBand, threads);
  on_threads(queue.threads, [&] {
    Int8Product product(args, queue.tile);
    queue.for_tiles([&](int64_t first, int64_t count) {
      product.read(first, count);
      product.multiply(0, panels);
    });
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
