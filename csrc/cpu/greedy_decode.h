// Greedy LSTM decoding. A finished row hands its lane to the next row, so the products stay full.
//   f, q   a lane's features, and their 7-bit copy     [E]
//   w, v   a token's output weights, and their 8-bit copy
// The vocabulary is screened in integers, and |f.w - q.v| <= |f| |w - v| + |f - q| |v| bounds the
// error. Only tokens that could still be the best are scored again in float32, so the choice is the
// float32 argmax, and no logit is stored.
#pragma once

#include "lstm.h"

namespace emb2emb::EMB2EMB_ISA {

class GreedyWorker {
 public:
  GreedyWorker(const GreedyArgs& args, int64_t most)
      : args_(args),
        decoder_(args.decoder),
        most_(most),
        stepper_(decoder_.cell, most),
        lanes_(most),
        features_(most * decoder_.features),
        bytes_(most * decoder_.features),
        contests_(most) {}

  void run(RowQueue& queue) {
    for (int64_t count = 0;;) {
      for (int64_t row; count < most_ && (row = queue.take(1)) < queue.rows;)
        lanes_[count++] = first_lane(decoder_, row);
      if (count == 0) return;
      stepper_.step(lanes_, count);
      write_features(decoder_, lanes_, count, features_);
      for (int64_t i = 0; i < count; ++i) quantize(i);
      for (int64_t column = 0; column < args_.padded_vocabulary; column += kPanel)
        for_row_groups(count, [&]<int R>(int64_t first) { screen<R>(first, column); });

      int64_t kept = 0;
      for (int64_t i = 0; i < count; ++i) {
        Lane lane = lanes_[i];
        lane.token = settle(i);
        if (lane.token == args_.end_token) continue;
        int64_t& length = args_.lengths[lane.row];
        args_.tokens[lane.row * decoder_.max_tokens + length] = lane.token;
        if (++length < decoder_.max_tokens) lanes_[kept++] = lane;
      }
      count = kept;
    }
  }

 private:
  static constexpr int kShortlist = 64, kByteZero = 64;

  // One lane's search for its best token.
  struct Contest {
    float scale, norm, error_norm;
    float floor;  // some token's logit is known to reach this
    float best_logit;
    int64_t best;
    int waiting;
    int32_t tokens[kShortlist];
    float ceilings[kShortlist];
  };

  void quantize(int64_t i) {
    const int64_t size = decoder_.features;
    const float* f = features_ + i * size;
    Vec peak{};
    for (int64_t at = 0; at < size; at += kLanes) peak = greater(peak, magnitude(load(f + at)));
    const float scale = greater(largest(peak) / (kByteZero - 1), 1e-30f);
    const float error = sum_over(size, [&](int64_t at) {
      typedef std::uint8_t Bytes __attribute__((vector_size(kLanes)));
      const Vec x = load(f + at), shifted = x / scale + kRounder, miss = x - (shifted - kRounder) * scale;
      const Bytes bytes = __builtin_convertvector(((Bits)shifted + kByteZero) & 127, Bytes);
      __builtin_memcpy(bytes_ + i * size + at, &bytes, kLanes);
      return miss * miss;
    });
    // Features that are not finite beat no floor, so such a row ends at once.
    Contest& c = contests_[i];
    c.scale = scale, c.norm = __builtin_sqrtf(dot(f, f, size)), c.error_norm = __builtin_sqrtf(error);
    c.floor = c.best_logit = -kInfinity, c.best = args_.end_token, c.waiting = 0;
  }

  template <int R>
  void screen(int64_t first, int64_t column) {
    const int64_t size = decoder_.features;
    const std::int8_t* panel = args_.quantized + column * size;
    const std::uint8_t* bytes = bytes_ + first * size;
    Ints sums[R][kPanelVectors];
    EMB2EMB_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      const Ints start = load<Ints>(args_.quantized_sum + column + v * kLanes) * -kByteZero;
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) sums[r][v] = start;
    }
    for (int64_t k = 0; k < size; k += 4, panel += 4 * kPanel) {
      EMB2EMB_UNROLL
      for (int r = 0; r < R; ++r) {
        const Ints four = load<int32_t>(bytes + r * size + k) + Ints{};
        EMB2EMB_UNROLL
        for (int v = 0; v < kPanelVectors; ++v)
          sums[r][v] = add_byte_products(sums[r][v], four, load<Ints>(panel + 4 * v * kLanes));
      }
    }
    EMB2EMB_UNROLL
    for (int r = 0; r < R; ++r) {
      const Contest& c = contests_[first + r];
      EMB2EMB_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const int64_t at = column + v * kLanes;
        const Vec logit =
            __builtin_convertvector(sums[r][v], Vec) * c.scale * load(args_.scale + at) + load(args_.padded_bias + at);
        const Vec error = c.norm * load(args_.error_norm + at) + c.error_norm * load(args_.norm + at);
        if (__builtin_expect(lanes_above(logit + error, splat(c.floor)) != 0, 0))
          shortlist(first + r, at, logit, error);
      }
    }
  }

  __attribute__((noinline)) void shortlist(int64_t i, int64_t at, Vec logit, Vec error) {
    Contest& c = contests_[i];
    if (c.waiting + kLanes > kShortlist) settle(i);
    const Vec ceiling = logit + error;
    for_lanes(lanes_above(ceiling, splat(c.floor)), [&](int lane) {
      c.tokens[c.waiting] = int32_t(at + lane);
      c.ceilings[c.waiting++] = ceiling[lane];
    });
    c.floor = greater(c.floor, largest(logit - error));
  }

  // Scores the waiting tokens exactly, and returns the best so far: the first of them on a tie.
  int64_t settle(int64_t i) {
    Contest& c = contests_[i];
    for (int n = 0; n < c.waiting; ++n) {
      if (c.ceilings[n] < c.floor) continue;
      const float logit = exact_logit(decoder_, features_ + i * decoder_.features, c.tokens[n]);
      if (logit > c.best_logit) c.best_logit = logit, c.best = c.tokens[n];
    }
    c.waiting = 0;
    return c.best;
  }

  const GreedyArgs& args_;
  const Decoder& decoder_;
  const int64_t most_;
  LstmStepper stepper_;
  Buffer<Lane> lanes_;
  Buffer<float> features_;
  Buffer<std::uint8_t> bytes_;
  Buffer<Contest> contests_;
};

inline void greedy_decode(const GreedyArgs& args, int threads) {
  RowQueue queue(args.decoder.rows, kLaneBlock, threads);
  on_threads(queue.threads, [&] { GreedyWorker(args, queue.tile).run(queue); });
}

}  // namespace emb2emb::EMB2EMB_ISA
