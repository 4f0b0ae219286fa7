// AdamW straight from a tape. A Linear's gradient is deltas^T inputs, which is never stored:
// its norm comes from the rows' dot products, and a few rows of it are applied at a time, from the nearest cache.
#pragma once

#include "linear.h"

namespace emb2emb::EMB2EMB_ISA {

// Calls body(number, inputs, deltas) for each Linear.
template <class Body>
void for_each_linear(const Tape& tape, Body body) {
  const float* next = tape.numbers;
  for (int l = 0; l < tape.count; ++l) {
    const Weight inputs{next, tape.rows, padded(tape.linears[l].inputs), tape.stride};
    const Weight deltas{next + inputs.columns, tape.rows, padded(tape.linears[l].outputs), tape.stride};
    next += inputs.columns + deltas.columns;
    body(l, inputs, deltas);
  }
}

// The squared norm is the sum over pairs of rows of (delta . delta') (input . input' + 1); the 1 is the bias's.
inline void gradient_norm(const GradientNormArgs& args, int threads) {
  constexpr int64_t kBand = 2 * kTileRows;
  const Tape& tape = args.tape;
  const int64_t bands = divide_up(tape.rows, kBand);
  RowQueue queue(bands, 1, threads);
  on_threads(queue.threads, [&] {
    Buffer<float> memory(2 * kBand * tape.rows);
    const Matrix dots{memory, tape.rows};
    queue.for_tiles([&](int64_t band, int64_t) {
      const int64_t first = (bands - 1 - band) * kBand;  // the longest first
      const int64_t count = lesser(kBand, tape.rows - first);
      const auto multiply = [&](Weight matrix, int64_t to) {
        const float* in[kBand] = {};
        float* out[kBand] = {};
        for (int64_t i = 0; i < count; ++i) {
          in[i] = matrix[first + i];
          out[i] = dots[to + i];
        }
        matrix.rows = first + count;
        linear_forward(out, in, count, matrix, nullptr);
      };
      for (int64_t i = 0; i < count; ++i) args.squares[first + i] = 0;
      for_each_linear(tape, [&](int, const Weight& inputs, const Weight& deltas) {
        multiply(inputs, 0);
        multiply(deltas, kBand);
        for (int64_t i = 0; i < count; ++i) {
          const auto term = [&](int64_t j) { return double(dots[kBand + i][j]) * (dots[i][j] + 1); };
          double earlier = 0;
          for (int64_t j = 0; j < first + i; ++j) earlier += term(j);
          args.squares[first + i] += 2 * earlier + term(first + i);
        }
      });
    });
  });
}

EMB2EMB_INLINE void adamw_span(const AdamSettings& adam, const Moments& of, int64_t offset, Span span, Vec gradient) {
  const Vec mean = adam.beta1 * span.get(of.mean + offset) + (1 - adam.beta1) * gradient;
  const Vec square = adam.beta2 * span.get(of.square + offset) + (1 - adam.beta2) * gradient * gradient;
  const Vec step = adam.step_size * mean / (square_root(square) * adam.correction + adam.epsilon);
  span.put(of.mean + offset, mean);
  span.put(of.square + offset, square);
  span.put(of.value + offset, adam.decay * span.get(of.value + offset) - step);
}

// Updates R rows of a weight, and their biases. `scratch` has room for R of the tape's columns and R of its rows.
template <int R>
EMB2EMB_INLINE void adamw_units(const AdamSettings adam, const TapedLinear linear, const Weight& inputs,
                                const Weight& deltas, int64_t unit, float* scratch) {
  const float* rows[R];
  Vec bias_gradient{};
  for (int r = 0; r < R; ++r) {
    float* row = scratch + r * deltas.rows;
    for (int64_t k = 0; k < deltas.rows; ++k) row[k] = adam.scale * deltas[k][unit + r];
    Vec total{};
    for_spans(deltas.rows, [&](Span span) { total += span.get(row); });
    bias_gradient[0] = sum(total);
    adamw_span(adam, linear.bias, unit + r, {0, 1}, bias_gradient);
    rows[r] = row;
  }
  const Matrix gradients{scratch + padded(R * deltas.rows), inputs.columns + kRowPadding};
  for (int64_t column = 0; column < linear.inputs; column += kPanel) {
    EMB2EMB_UNROLL
    for (int at = 0; at < R * kPanel; at += kLineFloats) {
      const int64_t place = unit * linear.inputs + R * column + at;
      __builtin_prefetch(linear.weight.value + place, 1, 2);
      __builtin_prefetch(linear.weight.mean + place, 1, 2);
      __builtin_prefetch(linear.weight.square + place, 1, 2);
    }
    Vec sums[R][kPanelVectors] = {};
    add_panel(sums, rows, inputs.data + column, inputs.rows, inputs.stride);
    EMB2EMB_UNROLL
    for (int r = 0; r < R; ++r) {
      EMB2EMB_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) store(gradients[r] + column + v * kLanes, sums[r][v]);
    }
  }
  for (int r = 0; r < R; ++r) {
    for_spans(linear.inputs, [&](Span span) {
      adamw_span(adam, linear.weight, (unit + r) * linear.inputs, span, load(gradients[r] + span.at));
    });
  }
}

inline void adamw(const AdamArgs& args, int threads) {
  RowQueue parts(threads, 1, threads);
  on_threads(threads, [&] {
    Buffer<float> scratch(padded(kTileRows * args.tape.rows) + kTileRows * args.tape.stride);
    parts.for_tiles([&](int64_t part, int64_t) {
      for_each_linear(args.tape, [&](int l, const Weight& inputs, const Weight& deltas) {
        const TapedLinear& linear = args.tape.linears[l];
        for_row_groups(
            linear.outputs * (part + 1) / threads,
            [&]<int R>(int64_t unit) { adamw_units<R>(args.settings, linear, inputs, deltas, unit, scratch); },
            linear.outputs * part / threads);
      });
    });
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
