// One LSTM step for a list of lanes, each a sequence in flight.
// A token's share of the gates is a table row, and a panel of the recurrent matrix holds all four
// gates of its units, so the cell is finished in registers and the gates are never stored.
#pragma once

#include "products.h"

namespace emb2emb::EMB2EMB_ISA {

// Lanes that share one pass over the weights. More would push their states out of the cache.
constexpr int64_t kLaneBlock = 96;

struct State {
  const float *hidden, *memory;
};

struct Lane {
  State state;
  int64_t token;           // the one to read next
  const float* gate_term;  // or null
  int64_t row;             // the caller's row that the lane works for
};

class LstmStepper {
 public:
  LstmStepper(const Cell& cell, int64_t most_lanes)
      : cell_(cell), half_(2 * most_lanes * cell.width), states_(2 * half_) {}

  // Reads each lane's token and points the lane at its new state, which lasts through the next step.
  // Lanes may share a state, so a beam or a prefix forks without a copy.
  void step(Lane* lanes, int64_t count) {
    const int64_t width = cell_.width;
    float* next = states_ + (parity_ ^= 1) * half_;
    for (int64_t first = 0; first < count; first += kLaneBlock)
      for (int64_t unit = 0; unit < width; unit += kLanes)
        for_row_groups(lesser(kLaneBlock, count - first), [&]<int R>(int64_t i) {
          step_units<R>(lanes + first + i, unit, next + 2 * (first + i) * width);
        });
    for (int64_t i = 0; i < count; ++i) lanes[i].state = {next + 2 * i * width, next + (2 * i + 1) * width};
  }

 private:
  template <int R>
  void step_units(const Lane* lanes, int64_t unit, float* out) const {
    const int64_t width = cell_.width;
    Vec gates[R][4] = {};
    const float* hidden[R];
    EMB2EMB_UNROLL
    for (int r = 0; r < R; ++r) {
      hidden[r] = lanes[r].state.hidden;
      // The table is far larger than the cache; the product hides the wait.
      EMB2EMB_UNROLL
      for (int g = 0; g < 4; ++g) __builtin_prefetch(cell_.table + (4 * lanes[r].token + g) * width + unit, 0, 2);
    }
    add_panel(gates, hidden, cell_.recurrent + 4 * unit * width, width);
    EMB2EMB_UNROLL
    for (int r = 0; r < R; ++r) {
      Vec(&gate)[4] = gates[r];
      EMB2EMB_UNROLL
      for (int g = 0; g < 4; ++g) {
        gate[g] += load(cell_.table + (4 * lanes[r].token + g) * width + unit);
        if (lanes[r].gate_term) gate[g] += load(lanes[r].gate_term + g * width + unit);
      }
      const Vec memory = sigmoid(gate[1]) * load(lanes[r].state.memory + unit) + sigmoid(gate[0]) * tanh(gate[2]);
      store(out + 2 * r * width + unit, sigmoid(gate[3]) * tanh(memory));
      store(out + (2 * r + 1) * width + unit, memory);
    }
  }

  const Cell& cell_;
  const int64_t half_;
  Buffer<float> states_;
  int parity_ = 0;
};

inline Lane first_lane(const Decoder& decoder, int64_t row) {
  const int64_t offset = row * decoder.cell.width;
  return {{decoder.hidden + offset, decoder.memory + offset},
          decoder.start_token,
          decoder.gate_term ? decoder.gate_term + 4 * offset : nullptr,
          row};
}

// Writes [count, E]: the vectors whose products with the output weights are the logits.
inline void write_features(const Decoder& decoder, const Lane* lanes, int64_t count, float* out) {
  const int64_t size = decoder.features;
  const auto hidden = [&](int64_t i) { return lanes[i].state.hidden; };
  const auto term = [&](int64_t i) {
    return decoder.feature_term ? decoder.feature_term + lanes[i].row * size : nullptr;
  };
  if (decoder.projection)
    return dense_product({out, size}, count, hidden, term, decoder.projection, decoder.cell.width, size);
  for (int64_t i = 0; i < count; ++i) {
    copy(out + i * size, hidden(i), size);
    if (term(i)) mix(out + i * size, 1, 1, term(i), size);
  }
}

inline float exact_logit(const Decoder& decoder, const float* features, int64_t token) {
  return dot(features, decoder.output + token * decoder.features, decoder.features) + decoder.bias[token];
}

}  // namespace emb2emb::EMB2EMB_ISA
