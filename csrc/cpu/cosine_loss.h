// Cosine loss per row: loss[i] = 1 - a[i] . b[i] / (|a[i]| |b[i]|), each norm at least kCosineEpsilon.
// One pass gathers all three sums, and one more writes both gradients.
#pragma once

#include "parallel.h"

namespace emb2emb::EMB2EMB_ISA {

constexpr double kCosineEpsilon = 1e-8;

struct CosineSums {
  double dot, norm_a, norm_b;

  double scale() const { return 1 / (greater(norm_a, kCosineEpsilon) * greater(norm_b, kCosineEpsilon)); }

  // d cos / da = scale() * b - along(norm_a) * a. As in torch, the clamp does not stop the norm's gradient.
  double along(double norm) const { return norm == 0 ? 0 : dot * scale() / (greater(norm, kCosineEpsilon) * norm); }
};

inline CosineSums cosine_sums(const float* a, const float* b, int64_t dim) {
  Vec ab{}, aa{}, bb{};
  for_spans(dim, [&](Span span) {
    const Vec x = span.get(a), y = span.get(b);
    ab += x * y;
    aa += x * x;
    bb += y * y;
  });
  const float squares = sum(aa) + sum(bb);
  if (squares < kInfinity) return {sum(ab), __builtin_sqrt(sum(aa)), __builtin_sqrt(sum(bb))};

  // Numbers past 1e18 or so overflow float32 when squared.
  double dot = 0, square_a = 0, square_b = 0;
  for (int64_t i = 0; i < dim; ++i) {
    dot += double(a[i]) * b[i];
    square_a += double(a[i]) * a[i];
    square_b += double(b[i]) * b[i];
  }
  return {dot, __builtin_sqrt(square_a), __builtin_sqrt(square_b)};
}

inline void cosine_loss(const CosineArgs& args, int threads) {
  for_each_item(args.rows, args.dim, threads, [&](int64_t row) {
    const CosineSums sums = cosine_sums(args.a + row * args.dim, args.b + row * args.dim, args.dim);
    float* saved = args.sums + 3 * row;
    const double cosine = sums.dot * sums.scale();
    saved[0] = float(cosine);
    saved[1] = float(sums.norm_a);
    saved[2] = float(sums.norm_b);
    args.loss[row] = float(1 - cosine);
  });
}

inline void cosine_loss_backward(const CosineBackwardArgs& args, int threads) {
  for_each_item(args.rows, args.dim, threads, [&](int64_t row) {
    const float* saved = args.sums + 3 * row;
    CosineSums sums{.dot = 0, .norm_a = saved[1], .norm_b = saved[2]};
    sums.dot = saved[0] / sums.scale();
    const int64_t offset = row * args.dim;
    const auto write = [&](float* grad, const float* own, const float* other, double norm) {
      const float along = float(args.upstream[row] * sums.along(norm));
      const float across = float(args.upstream[row] * sums.scale());
      for_spans(args.dim, [=](Span span) {
        span.put(grad + offset, along * span.get(own + offset) - across * span.get(other + offset));
      });
    };
    if (args.grad_a) write(args.grad_a, args.a, args.b, sums.norm_a);
    if (args.grad_b) write(args.grad_b, args.b, args.a, sums.norm_b);
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
