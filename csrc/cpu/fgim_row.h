// One row's FGIM search, for ReLU networks. ops/reference/fgim.py is the definition.
//   z, s   the row's start and its source        [dim]
//   W      both networks' first layers, stacked  [N, dim]
//   x      the moving point, held as alpha z + beta s + W^T p
//   y      W x                                   [N]
// Every gradient is a mix of x, s and rows of W, so the loop advances y, p and a few scalars and
// never touches x. A step costs one row of W W^T for each unit that flips. x is built once, at the end.
#pragma once

#include "cosine_loss.h"
#include "goal.h"
#include "region.h"
#include "relu_network.h"

namespace emb2emb::EMB2EMB_ISA {

// A logit must clear its bound by this share of the terms behind it, some thirty times the usual
// rounding error, so that a success also holds when the classifier itself reads the finished x.
constexpr double kRoundingSlack = 1e-6;

inline int64_t first_width(const Network& network) { return network.depth ? network.layers[0].width : 0; }

// The caller takes the networks through their layers between these calls; see fgim.h.
class FgimRow {
 public:
  explicit FgimRow(const FgimArgs& args)
      : args_(args),
        aspects_(args.classifier.outputs),
        split_(first_width(args.classifier)),
        joint_(split_ + first_width(args.discriminator)),
        uses_cosine_(args.style_weight != 1),
        uses_discriminator_(joint_ > split_),
        y_(joint_),
        p_(joint_),
        x_(padded(args.dim)),
        best_p_(joint_),
        low_(aspects_),
        high_(aspects_),
        logits_(aspects_),
        residuals_(aspects_),
        classifier(args.classifier, joint_),
        discriminator(args.discriminator, joint_) {}

  // Enters the classifier at z, given W z and W s. False if z is not finite.
  bool begin(int64_t row, const float* y_start, const float* y_source) {
    row_ = row, y_start_ = y_start, y_source_ = y_source, weight_index_ = steps_ = 0;
    best_ = unmoved();
    if (!all_finite(z(), args_.dim)) return false;
    aim(args_.target + row * aspects_);
    copy<float>(y_, y_start, joint_);
    point_ = {1, 0, uses_cosine_ ? cosine_sums(z(), source(), args_.dim) : CosineSums{}, 0, 0, 0};
    size_ = classifier.enter(y_);
    return true;
  }

  enum class Next { kGradient, kStep, kNothing };

  // After the classifier's forward pass: keeps the point if it is an answer, and says what the search needs next.
  Next judge() {
    classifier.write_logits(logits_);
    point_.size = greater(point_.size, size_);
    const double reached = gap();
    const bool finite = __builtin_isfinite(size_) && !__builtin_isnan(reached), success = finite && done();
    if (steps_ == 0) {
      best_.gap = reached;
      if (success) best_ = {1, 0, reached, 0, 0, true, false};
      return success ? Next::kNothing : Next::kGradient;
    }
    if (finite && !success && steps_ < args_.max_steps) return Next::kGradient;
    if (success || (finite && (!best_.moved || reached < best_.gap))) {
      best_ = {point_.alpha, point_.beta, reached, steps_, weight_index_, success, true};
      best_p_.gather(joint_, [p = static_cast<float*>(p_)](int64_t at) { return load(p + at); });
    }
    if (success || ++weight_index_ == args_.weight_count) return Next::kNothing;
    // The first gradient is the same for every weight.
    classifier.restore_gradient();
    if (uses_discriminator_) discriminator.restore_gradient();
    copy<float>(y_, y_start_, joint_);
    point_ = start_, steps_ = 0;
    return Next::kStep;
  }

  void enter_discriminator() { discriminator.enter(y_ + split_); }

  // Between both networks' forward passes and their backward ones.
  void seed_gradients() {
    static constexpr double kOne = 1;
    // Several residuals change at different rates, so no one scalar can be factored out.
    if (aspects_ > 1)
      classifier.restart(residuals_);
    else if (steps_ == 0)
      classifier.restart(&kOne);
    point_.style_scale = args_.style_weight * (aspects_ > 1 ? 1 : residuals_[0]);
    if (!uses_discriminator_) return;
    double real;
    discriminator.write_logits(&real);
    if (steps_ == 0) discriminator.restart(&kOne);
    point_.real_scale = args_.adversarial_weight * residual(real, 1);
  }

  // Takes one step, and enters the classifier at the new point.
  void step() {
    if (steps_ == 0 && weight_index_ == 0) {
      classifier.save_gradient();
      if (uses_discriminator_) discriminator.save_gradient();
      start_ = point_;
    }
    if (steps_ == 0) clear(p_, joint_);
    rate_ = steps_++ == 0 ? args_.weights[weight_index_] : rate_ * args_.decay;
    advance();
    size_ = classifier.enter(y_);
  }

  // Queues the answer's W^T p.
  void build(SparseProducts& products) {
    clear(x_, padded(args_.dim));
    if (best_.moved) products.add(best_p_, x_);
  }

  void write() {
    float* out = args_.out + row_ * args_.dim;
    if (best_.moved) {
      const float alpha = float(best_.alpha), beta = float(best_.beta);
      for_spans(args_.dim, [&](Span span) {
        span.put(out,
                 span.get(x_) + (uses_cosine_ ? alpha * span.get(z()) + beta * span.get(source()) : span.get(z())));
      });
      if (!all_finite(out, args_.dim)) best_ = unmoved();
    }
    if (!best_.moved) copy(out, z(), args_.dim);
    args_.success[row_] = best_.success;
    args_.steps[row_] = best_.steps;
    args_.weight_index[row_] = best_.weight_index;
    args_.confidence[row_] = float(1 - best_.gap);
    args_.distance[row_] = best_.moved ? distance_between(out, z(), args_.dim) : 0;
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

  Outcome unmoved() const { return {1, 0, __builtin_nan(""), args_.max_steps, 0, false, false}; }
  const float* z() const { return args_.z + row_ * args_.dim; }
  const float* source() const { return args_.source + row_ * args_.dim; }

  // Turns "within the tolerance of the target" into a range of logits for each aspect.
  void aim(const double* target) {
    target_ = target;
    for (int64_t a = 0; a < aspects_; ++a) {
      const bool free = __builtin_isnan(target[a]);
      low_[a] = free ? -kInfinity : logit_or_infinity(target[a] - args_.tolerance);
      high_[a] = free ? kInfinity : logit_or_infinity(target[a] + args_.tolerance);
    }
  }

  bool done() const {
    for (int64_t a = 0; a < aspects_; ++a) {
      const double slack = kRoundingSlack * point_.size +
                           coarse_slack(args_.margin * (1 + __builtin_fabs(logits_[a])), low_[a], high_[a]);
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

  // x <- keep x + toward s + W^T u, where u is each network's delta times its step.
  void advance() {
    const float style_step = float(-rate_ * point_.style_scale), real_step = float(-rate_ * point_.real_scale);
    const auto u_dot = [&](const float* v) {
      return double(style_step) * dot(classifier.delta(), v, split_) +
             (uses_discriminator_ ? double(real_step) * dot(discriminator.delta(), v + split_, joint_ - split_) : 0);
    };
    CosineSums& c = point_.cosine;
    float keep = 1;
    double square = 0;
    if (uses_cosine_) {
      const double pull = rate_ * (1 - args_.style_weight);
      keep = float(1 - pull * c.along(c.norm_a));
      const double kept = keep, toward = float(pull * c.scale()), source_square = c.norm_b * c.norm_b;
      point_.alpha *= kept;
      point_.beta = kept * point_.beta + toward;
      mix(y_, keep, float(toward), y_source_, joint_);
      // |v + W^T u|^2 = |v|^2 + u . (W v) + u . W (v + W^T u); the last term is added below.
      square =
          kept * kept * c.norm_a * c.norm_a + 2 * kept * toward * c.dot + toward * toward * source_square + u_dot(y_);
      c.dot = kept * c.dot + toward * source_square + u_dot(y_source_);
    }
    mix(y_, 1, style_step, classifier.pull(), joint_);
    mix(p_, keep, style_step, classifier.delta(), split_);
    if (uses_discriminator_) {
      mix(y_, 1, real_step, discriminator.pull(), joint_);
      mix(p_ + split_, keep, real_step, discriminator.delta(), joint_ - split_);
    }
    if (uses_cosine_) c.norm_a = __builtin_sqrt(greater(square + u_dot(y_), 0.0));
  }

  const FgimArgs& args_;
  const int64_t aspects_, split_, joint_;  // y holds the classifier's units, then from split_ the discriminator's
  const bool uses_cosine_, uses_discriminator_;
  Buffer<float> y_, p_, x_;
  SparseVector best_p_;
  Buffer<double> low_, high_, logits_, residuals_;

  int64_t row_ = 0, weight_index_ = 0, steps_ = 0;
  const float *y_start_ = nullptr, *y_source_ = nullptr;
  const double* target_ = nullptr;
  double rate_ = 0;
  float size_ = 0;  // of the classifier's terms at the present point
  Point point_{}, start_{};
  Outcome best_{};

 public:
  ReluNetwork classifier, discriminator;
};

}  // namespace emb2emb::EMB2EMB_ISA
