// Rounds inputs and weights to bytes, so that the dot product of half a block always fits in 16 bits.
// A step is chosen by the halves' Euclidean norms as well as by the largest value, and |x . w| <= |x| |w|.
#pragma once

#include "parallel.h"

namespace emb2emb::EMB2EMB_ISA {

constexpr int kBlockWords = kInt8Block / 4;
// Rounding 16 numbers adds at most 2 to their norm.
constexpr float kLargestByte = 127, kWeightNorm = 200, kInputNorm = 160;
static_assert((kWeightNorm + 2) * (kInputNorm + 2) < 32767);
// A smaller peak's reciprocal could overflow.
constexpr float kLeastPeak = 1e-30f;

// One block of one row, as the product reads it.
struct RoundedBlock {
  int32_t words[kBlockWords];
  int32_t start;  // for each half, in 16 bits: minus 128 times its sum, which cancels the weights' offset
  float step;
};

// A block of floats. Its quarters become the four bytes of each word.
class Block {
 public:
  // Block `index` of a row of `length` numbers, filled out with zeros.
  EMB2EMB_INLINE Block(const float* row, int64_t length, int64_t index) {
    const int64_t first = index * kInt8Block;
    const float* from = row + first;
    float last[kInt8Block];
    if (length - first < kInt8Block) {
      clear(last, kInt8Block);
      copy(last, from, length - first);
      from = last;
    }
    EMB2EMB_UNROLL
    for (int q = 0; q < 4; ++q) quarters_[q] = *reinterpret_cast<const Unaligned*>(from + q * kBlockWords);
  }

  // The largest magnitude. With `pairs`, also that of a sum of two numbers that share 16 bits.
  EMB2EMB_INLINE float peak(bool pairs) const {
    Quarter most{};
    EMB2EMB_UNROLL
    for (int q = 0; q < 4; ++q) raise(most, quarters_[q]);
    if (pairs) {
      raise(most, quarters_[0] + quarters_[1]);
      raise(most, quarters_[2] + quarters_[3]);
    }
    return greater(fold(most, [](auto a, auto b) { return greater(a, b); }), kLeastPeak);
  }

  // The least step that keeps `peak` within a byte, and each half's norm within `limit`. NaN if a number is not finite.
  EMB2EMB_INLINE float step(float peak, float limit) const {
    const float shrink = 1 / peak;  // so that no square overflows or vanishes
    float squares[2];
    EMB2EMB_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Quarter a = quarters_[2 * half] * shrink, b = quarters_[2 * half + 1] * shrink;
      squares[half] = total(a * a + b * b);
    }
    const float norm = __builtin_sqrtf(greater(squares[0], squares[1]));
    const float nan_or_zero = 0 * (squares[0] + squares[1]);
    return peak * greater(norm * (1 / limit), 1 / kLargestByte) + nan_or_zero;
  }

  EMB2EMB_INLINE void round(float step, RoundedBlock& to) const {
    const float scale = 1 / step;
    Words words{}, sums{};
    EMB2EMB_UNROLL
    for (int q = 0; q < 4; ++q) {
      const Words whole = (Words)(quarters_[q] * scale + kRounder);
      words |= (whole & 0xff) << (8 * q);
      sums += ((whole + 128) & 0xff) << (16 * (q / 2));
    }
    __builtin_memcpy(to.words, &words, sizeof words);
    std::uint32_t both = 0;  // each half's sum, plus 2,048, which the shift drops
    EMB2EMB_UNROLL
    for (int j = 0; j < kBlockWords; ++j) both += sums[j];
    to.start = int32_t(((-both << 7) & 0xffff) | (-(both >> 16) << 23));
    to.step = step;
  }

 private:
  typedef float Quarter __attribute__((vector_size(4 * kBlockWords)));
  typedef float Unaligned __attribute__((vector_size(4 * kBlockWords), aligned(4), may_alias));
  typedef std::uint32_t Words __attribute__((vector_size(4 * kBlockWords)));

  static EMB2EMB_INLINE void raise(Quarter& most, const Quarter& values) {
    const Quarter sizes = (Quarter)((Words)values & 0x7fffffffu);
    most = sizes > most ? sizes : most;
  }

  template <class Combine>
  static EMB2EMB_INLINE float fold(const Quarter& v, Combine combine) {
    const Quad q = combine(Quad{v[0], v[1], v[2], v[3]}, Quad{v[4], v[5], v[6], v[7]});
    const Quad pair = combine(q, Quad{q[2], q[3], q[2], q[3]});
    return combine(pair[0], pair[1]);
  }

  static EMB2EMB_INLINE float total(const Quarter& v) {
    return fold(v, [](auto a, auto b) { return a + b; });
  }

  Quarter quarters_[4];
};

// Each block gets its own step, and goes `stride` after the last. Bounded pairs keep add_pair_products from saturating.
inline void round_inputs(const float* x, int64_t depth, RoundedBlock* to, int64_t stride) {
  constexpr int64_t kRun = 32;  // short passes over several blocks overlap their long chains of latency
  const int64_t blocks = divide_up(depth, kInt8Block);
  for (int64_t first = 0; first < blocks; first += kRun) {
    const int64_t count = lesser(kRun, blocks - first);
    const auto block = [&](int64_t i) { return Block(x, depth, first + i); };
    float sizes[kRun];
    for (int64_t i = 0; i < count; ++i) sizes[i] = block(i).peak(true);
    for (int64_t i = 0; i < count; ++i) sizes[i] = block(i).step(sizes[i], kInputNorm);
    for (int64_t i = 0; i < count; ++i) block(i).round(sizes[i], to[(first + i) * stride]);
  }
}

// Each column gets one step.
inline void int8_pack(const Int8PackArgs& args, int threads) {
  const Int8Weight& weight = args.weight;
  const int64_t blocks = divide_up(weight.depth, kInt8Block);
  for_each_item(divide_up(weight.columns, kInt8Panel), kInt8Panel * weight.depth, threads, [&](int64_t panel) {
    for (int64_t lane = 0; lane < kInt8Panel; ++lane) {
      const int64_t column = panel * kInt8Panel + lane;
      const float* row = args.source + lesser(column, weight.columns - 1) * weight.depth;  // padding repeats the last
      float step = 0;
      for (int64_t i = 0; i < blocks; ++i) {
        const Block block(row, weight.depth, i);
        const float least = block.step(block.peak(false), kWeightNorm);
        step = greater(step, least) + 0 * least;  // NaN stays
      }
      weight.steps[column] = step;
      for (int64_t i = 0; i < blocks; ++i) {
        RoundedBlock rounded;
        Block(row, weight.depth, i).round(step, rounded);
        std::uint8_t* to = weight.bytes + (panel * blocks + i) * kInt8Block * kInt8Panel + 4 * lane;
        for (int j = 0; j < kBlockWords; ++j) {
          const std::uint32_t word = rounded.words[j] ^ 0x80808080u;
          __builtin_memcpy(to + j * 4 * kInt8Panel, &word, 4);
        }
      }
    }
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
