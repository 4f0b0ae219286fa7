// One row's gradient descent with ever larger weights. ops/reference/fgim_ladder.py is the definition.
// With a Gram matrix G = W W^T, the point is y = W x followed by p, where x = z + W^T p.
// A gradient g at y then moves p along g and y along G g: one product a step, where x would take two.
#pragma once

#include "dense_row.h"

namespace emb2emb::EMB2EMB_ISA {

class Ladder : public DenseRow {
 public:
  explicit Ladder(const DenseArgs& args)
      : DenseRow(args), state_(args.gram ? 2 * length_ : length_), direction_(state_), first_direction_(state_) {}

  int64_t gradients() const { return 1; }

  bool begin(int64_t row, float* x) {
    weight_index_ = 0;
    least_gap_ = kInfinity;
    clear(x + length_, state_ - length_);
    return enter(row, x);
  }

  Next judge(const float* outputs) {
    goal_.read(outputs);
    const double gap = goal_.gap();
    const bool met = goal_.is_met();
    if (steps_ == 0) {
      describe(met, met ? 0 : args_.max_steps, 0, gap);
      return met ? Next::kNothing : Next::kGradient;
    }
    if (!met && !__builtin_isnan(gap) && steps_ < args_.max_steps) return Next::kGradient;
    if ((met || gap < least_gap_) && all_finite(x_, state_)) {
      least_gap_ = gap;
      describe(met, steps_, weight_index_, gap);
      write(args_.gram ? x_ + length_ : x_, args_.gram ? 0 : region_.distance(x_));
      if (met) return Next::kNothing;
    }
    if (++weight_index_ == args_.weight_count) return Next::kNothing;
    steps_ = 0;
    copy(x_, region_.start(), length_);
    clear(x_ + length_, state_ - length_);
    return Next::kRestart;
  }

  // The residuals go down at a largest size of one, so that the gradient also tells the size of a score's terms.
  bool seed(int64_t, float* upstream) {
    scale_ = 0;
    for (const Aspect& aspect : goal_) scale_ = greater(scale_, __builtin_fabs(aspect.residual));
    goal_.seed(upstream, [&](int64_t a) { return scale_ == 0 ? 0 : goal_[a].residual / scale_; });
    return true;
  }

  void take_gradient(int64_t, const float* gradient) {
    // Under a Gram matrix, each step's rounding error stays in y.
    const double size = size_along(gradient) * (args_.gram ? __builtin_sqrt(1 + steps_ / 16.0) : 1);
    for (Aspect& aspect : goal_) aspect.size = size;
    const float scale = float(args_.style_weight * scale_);
    assign(direction_ + (state_ - length_), length_, [=](int64_t at) { return scale * load(gradient + at); });
  }

  // Under a Gram matrix, the caller writes G times the second half of this into the first.
  float* direction() const { return direction_; }

  // Always true: only judge() ends the search.
  bool step() {
    if (steps_ > 0 || weight_index_ == 0) {
      if (has_side_loss_) mix(direction_, 1, 1, side_, length_);
      if (steps_ == 0) copy<float>(first_direction_, direction_, state_);  // it is the same for every weight
    }
    rate_ = steps_ == 0 ? args_.weights[weight_index_] : rate_ * args_.decay;
    mix(x_, 1, float(-rate_), steps_ == 0 ? first_direction_ : direction_, state_);
    region_.project(x_);
    ++steps_;
    return true;
  }

 private:
  const int64_t state_;  // the length of the point
  Buffer<float> direction_, first_direction_;
  int64_t weight_index_ = 0;
  double rate_ = 0, scale_ = 0, least_gap_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
