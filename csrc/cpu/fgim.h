// FGIM for ReLU networks, one row at a time. ops/reference/fgim.py is the definition.
//   z, s   the row's start and its source        [dim]
//   W      both networks' first layers, stacked  [N, dim]
//   x      the moving point, held as alpha z + beta s + W^T p
//   y      W x                                   [N]
// Every gradient is a mix of x, s and rows of W, so the loop advances y, p and a few scalars and
// never touches x. A step costs one row of W W^T for each unit that flips. x is built once, at the end.
#pragma once

#include "cosine_loss.h"
#include "relu_network.h"

namespace emb2emb::EMB2EMB_ISA {

// Large enough that W, its Gram matrix and its packed copy each stay cached for many rows in turn.
constexpr int64_t kFgimTile = 128;

// A logit must clear its bound by this share of the terms behind it, some thirty times the usual
// rounding error, so that a success also holds when the classifier itself reads the finished x.
constexpr double kRoundingSlack = 1e-6;

// sigmoid(logit) - target, without cancellation when both are near one.
inline double residual(double logit, double target) {
  const double small = __builtin_exp(-__builtin_fabs(logit));
  return (logit > 0 ? (1 - target) - target * small : (1 - target) * small - target) / (1 + small);
}

inline double logit_or_infinity(double p) {
  return p <= 0 ? -kInfinity : p >= 1 ? kInfinity : __builtin_log(p / (1 - p));
}

class FgimWorker {
 public:
  FgimWorker(const FgimArgs& args, int64_t tile)
      : args_(args), aspects_(args.classifier.outputs), split_(args.classifier.layers[0].width),
        joint_(split_ + (args.discriminator.depth ? args.discriminator.layers[0].width : 0)),
        uses_cosine_(args.style_weight != 1), uses_discriminator_(joint_ > split_),
        classifier_(args.classifier, args.gram, joint_),
        discriminator_(args.discriminator, args.gram + split_ * joint_, joint_),
        y_start_(tile * joint_), y_source_(uses_cosine_ ? tile * joint_ : 0), p_best_(tile * joint_), best_(tile),
        y_(joint_), p_(joint_), x_(args.padded_dim), sparse_(joint_),
        low_(aspects_), high_(aspects_), logits_(aspects_), residuals_(aspects_) {}

  void run(int64_t first, int64_t count) {
    const bool own_source = uses_cosine_ && args_.source != args_.z;
    project(y_start_, args_.z, first, count);
    if (own_source) project(y_source_, args_.source, first, count);
    for (int64_t i = 0; i < count; ++i)
      best_[i] = search(first + i, y_start_ + i * joint_, (own_source ? y_source_ : y_start_) + i * joint_, p_best_ + i * joint_);
    for (int64_t i = 0; i < count; ++i) write(first + i, best_[i], p_best_ + i * joint_);
  }

 private:
  struct Point {
    double alpha, beta;
    CosineSums cosine;               // of x and s
    double style_scale, real_scale;  // each network's loss gradient is its scale times its delta
    float size;                      // the largest that the classifier's terms have been on the way here
  };

  struct Outcome {
    double alpha, beta, gap;
    int64_t steps, weight_index;
    bool success, moved;
  };

  void project(float* out, const float* rows, int64_t first, int64_t count) const {
    dense_product(out, count, [&](int64_t i) { return rows + (first + i) * args_.dim; },
                  [](int64_t) -> const float* { return nullptr; }, args_.first_packed, args_.dim, joint_);
  }

  Outcome search(int64_t row, const float* y_start, const float* y_source, float* p_best) {
    const float* z = args_.z + row * args_.dim;
    Outcome best{1, 0, __builtin_nan(""), args_.max_steps, 0, false, false};
    if (!all_finite(z)) return best;

    aim(args_.target + row * aspects_);
    Point start{1, 0, {}, 0, 0, classifier_.forward(y_start, logits_)};
    best.gap = gap();
    if (done(start)) return {1, 0, best.gap, 0, 0, true, false};
    if (uses_cosine_) start.cosine = cosine_sums(z, args_.source + row * args_.dim, args_.dim);
    differentiate(start, y_start, true);
    classifier_.save_gradient();
    if (uses_discriminator_) discriminator_.save_gradient();

    for (int64_t k = 0; k < args_.weight_count; ++k) {
      if (k > 0) classifier_.restore_gradient();
      if (k > 0 && uses_discriminator_) discriminator_.restore_gradient();
      copy<float>(y_, y_start, joint_);
      clear(p_, joint_);
      Point point = start;
      double rate = args_.weights[k];
      for (int64_t step = 1;; ++step, rate *= args_.decay) {
        advance(point, rate, y_source);
        const float size = classifier_.forward(y_, logits_);
        if (!__builtin_isfinite(size)) break;
        point.size = greater(point.size, size);
        const bool success = done(point);
        if (success || step == args_.max_steps) {
          const double reached = gap();
          if (success || (!__builtin_isnan(reached) && (!best.moved || reached < best.gap))) {
            best = {point.alpha, point.beta, reached, step, k, success, true};
            copy<float>(p_best, p_, joint_);
          }
          if (success) return best;
          break;
        }
        differentiate(point, y_, false);
      }
    }
    return best;
  }

  // Turns "within the tolerance of the target" into a range of logits for each aspect.
  void aim(const double* target) {
    target_ = target;
    for (int64_t a = 0; a < aspects_; ++a) {
      const bool free = __builtin_isnan(target[a]);
      low_[a] = free ? -kInfinity : logit_or_infinity(target[a] - args_.tolerance);
      high_[a] = free ? kInfinity : logit_or_infinity(target[a] + args_.tolerance);
    }
  }

  bool done(const Point& point) const {
    for (int64_t a = 0; a < aspects_; ++a) {
      const double slack = kRoundingSlack * point.size + args_.margin * (1 + __builtin_fabs(logits_[a]));
      if (!(logits_[a] - slack > low_[a] && logits_[a] + slack < high_[a])) return false;
    }
    return true;
  }

  // Also leaves each aspect's residual in residuals_.
  double gap() {
    double widest = 0;
    for (int64_t a = 0; a < aspects_; ++a) {
      residuals_[a] = __builtin_isnan(target_[a]) ? 0 : residual(logits_[a], target_[a]);
      if (__builtin_isnan(residuals_[a])) return residuals_[a];
      widest = greater(widest, __builtin_fabs(residuals_[a]));
    }
    return widest;
  }

  // Follows the classifier's forward pass at `y`.
  void differentiate(Point& point, const float* y, bool new_row) {
    static constexpr double kOne = 1;
    gap();
    // Several residuals change at different rates, so no one scalar can be factored out.
    if (aspects_ > 1) classifier_.restart(residuals_);
    else if (new_row) classifier_.restart(&kOne);
    classifier_.backward();
    point.style_scale = args_.style_weight * (aspects_ > 1 ? 1 : residuals_[0]);
    if (!uses_discriminator_) return;
    double real;
    discriminator_.forward(y + split_, &real);
    if (new_row) discriminator_.restart(&kOne);
    discriminator_.backward();
    point.real_scale = args_.adversarial_weight * residual(real, 1);
  }

  // x <- keep x + toward s + W^T u, where u is each network's delta times its step.
  void advance(Point& point, double rate, const float* y_source) {
    const float style_step = float(-rate * point.style_scale), real_step = float(-rate * point.real_scale);
    const auto u_dot = [&](const float* v) {
      return double(style_step) * dot(classifier_.delta(), v, split_) +
             (uses_discriminator_ ? double(real_step) * dot(discriminator_.delta(), v + split_, joint_ - split_) : 0);
    };
    CosineSums& c = point.cosine;
    float keep = 1;
    double square = 0;
    if (uses_cosine_) {
      const double pull = rate * (1 - args_.style_weight);
      keep = float(1 - pull * c.along(c.norm_a));
      const double kept = keep, toward = float(pull * c.scale()), source_square = c.norm_b * c.norm_b;
      point.alpha *= kept;
      point.beta = kept * point.beta + toward;
      mix(y_, keep, float(toward), y_source, joint_);
      // |v + W^T u|^2 = |v|^2 + u . (W v) + u . W (v + W^T u); the last term is added below.
      square = kept * kept * c.norm_a * c.norm_a + 2 * kept * toward * c.dot + toward * toward * source_square + u_dot(y_);
      c.dot = kept * c.dot + toward * source_square + u_dot(y_source);
    }
    mix(y_, 1, style_step, classifier_.pull(), joint_);
    mix(p_, keep, style_step, classifier_.delta(), split_);
    if (uses_discriminator_) {
      mix(y_, 1, real_step, discriminator_.pull(), joint_);
      mix(p_ + split_, keep, real_step, discriminator_.delta(), joint_ - split_);
    }
    if (uses_cosine_) c.norm_a = __builtin_sqrt(greater(square + u_dot(y_), 0.0));
  }

  void write(int64_t row, Outcome outcome, const float* p) {
    const float *z = args_.z + row * args_.dim, *source = args_.source + row * args_.dim;
    float* out = args_.out + row * args_.dim;
    if (outcome.moved) {
      clear(x_, args_.padded_dim);
      sparse_.gather(joint_, [=](int64_t at) { return load(p + at); });
      sparse_.add_product(x_, args_.first, args_.padded_dim);
      const float alpha = float(outcome.alpha), beta = float(outcome.beta);
      for_spans(args_.dim, [&](Span span) {
        span.put(out, span.get(x_) + (uses_cosine_ ? alpha * span.get(z) + beta * span.get(source) : span.get(z)));
      });
      if (!all_finite(out)) outcome = {1, 0, __builtin_nan(""), args_.max_steps, 0, false, false};
    }
    if (!outcome.moved) copy(out, z, args_.dim);
    args_.success[row] = outcome.success;
    args_.steps[row] = outcome.steps;
    args_.weight_index[row] = outcome.weight_index;
    args_.confidence[row] = float(1 - outcome.gap);
  }

  bool all_finite(const float* x) const {
    std::uint64_t bad = 0;
    for_spans(args_.dim, [&](Span span) { bad |= lanes_nonzero(span.get(x) * 0); });
    return !bad;
  }

  const FgimArgs& args_;
  const int64_t aspects_, split_, joint_;  // y holds the classifier's units, then from split_ the discriminator's
  const bool uses_cosine_, uses_discriminator_;
  ReluNetwork classifier_, discriminator_;
  Buffer<float> y_start_, y_source_, p_best_;  // for each row of the tile
  Buffer<Outcome> best_;
  Buffer<float> y_, p_, x_;
  SparseVector sparse_;
  Buffer<double> low_, high_, logits_, residuals_;
  const double* target_ = nullptr;
};

inline void fgim(const FgimArgs& args, int threads) { run_tiles<FgimWorker>(args, args.rows, kFgimTile, threads); }

}  // namespace emb2emb::EMB2EMB_ISA
