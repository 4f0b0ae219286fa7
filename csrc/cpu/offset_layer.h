// Everything in an OffsetNet layer, y + V SELU(W y + b) + c, but its matrix products, which are torch's.
// Forward is one pass between the two products; backward is one pass that also sums both biases' gradients.
#pragma once

#include "parallel.h"

namespace emb2emb::EMB2EMB_ISA {

constexpr float kSeluScale = 1.0507009873554805f, kSeluFloor = 1.7580993408473766f;

inline void offset_layer(const OffsetArgs& args, int threads) {
  for_each_item(args.rows, args.dim, threads, [&](int64_t row) {
    float *hidden = args.hidden + row * args.dim, *out = args.out + row * args.dim;
    for_spans(args.dim, [&](Span span) {
      const Vec x = span.get(hidden) + span.get(args.bias_in);
      span.put(hidden, x > 0 ? kSeluScale * x : kSeluFloor * (exp(x) - 1));
      span.put(out, span.get(args.y + row * args.dim) + span.get(args.bias_out));
    });
  });
}

// Threads take blocks of columns, so that the sums over rows need no second pass.
inline void offset_layer_backward(const OffsetArgs& args, int threads) {
  constexpr int64_t kBlock = 256;
  for_each_item(divide_up(args.dim, kBlock), args.rows * kBlock, threads, [&](int64_t block) {
    const int64_t column = block * kBlock, width = lesser(kBlock, args.dim - column);
    alignas(64) float bias_in[kBlock] = {}, bias_out[kBlock] = {};
    for (int64_t row = 0; row < args.rows; ++row) {
      const int64_t offset = row * args.dim + column;
      for_spans(width, [&](Span span) {
        const Vec hidden = span.get(args.hidden + offset);
        const Vec grad = span.get(args.out + offset) * (hidden > 0 ? splat(kSeluScale) : hidden + kSeluFloor);
        span.put(args.out + offset, grad);
        span.put(bias_in, span.get(bias_in) + grad);
        span.put(bias_out, span.get(bias_out) + span.get(args.y + offset));
      });
    }
    copy(args.bias_in + column, bias_in, width);
    copy(args.bias_out + column, bias_out, width);
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
