// One row's search for the nearest point that meets its goal. ops/reference/fgim_nearest.py is the definition,
// and gives the reason for each constant.
#pragma once

#include "dense_row.h"

namespace emb2emb::EMB2EMB_ISA {

class Nearest : public DenseRow {
 public:
  explicit Nearest(const DenseArgs& args)
      : DenseRow(args),
        gradients_(goal_.count() * length_),
        slabs_(goal_.count()),
        base_(length_),
        next_(length_),
        last_step_(length_) {}

  int64_t gradients() const { return goal_.count(); }

  bool begin(int64_t row, float* x) {
    if (!enter(row, x)) return false;
    overshoot_ = kFirstOvershoot;
    nearest_ = least_gap_ = kInfinity;
    last_length_ = 0;
    clear(last_step_, length_);
    trust_ = __builtin_sqrtf(dot(region_.z(), region_.z(), length_));
    if (trust_ == 0) trust_ = kInfinity;
    return true;
  }

  Next judge(const float* outputs) {
    goal_.read(outputs);
    const double gap = goal_.gap();
    if (__builtin_isnan(gap)) return Next::kNothing;
    met_ = goal_.is_met();
    distance_ = region_.distance(x_);
    if (met_ ? distance_ < nearest_ : nearest_ == kInfinity && gap < least_gap_) {
      describe(met_, met_ ? steps_ : args_.max_steps, 0, gap);
      write(x_, distance_);
      least_gap_ = gap;
      if (met_) nearest_ = distance_;
    }
    if (!met_ && steps_ > 0) overshoot_ = lesser(kOvershootGrowth * overshoot_, kMostOvershoot);
    return (met_ && steps_ == 0) || steps_ == args_.max_steps ? Next::kNothing : Next::kGradient;
  }

  // False for an aspect that needs no gradient.
  bool seed(int64_t aspect, float* upstream) {
    if (goal_[aspect].is_free()) return false;
    goal_.seed(upstream, [=](int64_t a) { return double(a == aspect); });
    return true;
  }

  void take_gradient(int64_t aspect, const float* found) {
    goal_[aspect].size = size_along(found);
    copy(gradient(aspect), found, length_);
    region_.restrict(gradient(aspect), x_);
  }

  // False if there is nothing more to gain.
  bool step() {
    linearize();
    const float kept = greater(1 - 2.0f / (steps_ + 1), 0.0f);
    assign(base_, length_, [&](int64_t at) { return kept * (load(x_ + at) - load(region_.z() + at)); });
    solve();
    if (has_side_loss_) {
      lean();
      solve();
    }
    mix(next_, 1, 1, region_.z(), length_);
    region_.project(next_);
    if (met_ && region_.distance(next_) > (1 - kLeastGain) * nearest_) return false;
    return advance();
  }

 private:
  static constexpr double kFirstOvershoot = 0.003, kOvershootGrowth = 1.5, kMostOvershoot = 0.5;
  static constexpr double kLeastGain = 0.01, kLeastProgress = 0.05, kSolved = 0.01;
  static constexpr int kSweeps = 32, kPatience = 6;
  static constexpr float kMomentum = 0.8f;

  // One aspect's goal as the linear model sees it: low <= gradient . move <= high.
  struct Slab {
    double low, high, pad, multiplier;
  };

  float* gradient(int64_t aspect) const { return gradients_ + aspect * length_; }

  // The direction that raises a score fastest for its size.
  EMB2EMB_INLINE Vec ascent(Vec gradient) const {
    if (!args_.region.max_norm) return gradient;
    return gradient > 0 ? splat(1) : gradient < 0 ? splat(-1) : Vec{};
  }

  void linearize() {
    for (int64_t a = 0; a < goal_.count(); ++a) {
      const Aspect& aspect = goal_[a];
      if (aspect.is_free()) continue;
      const float* g = gradient(a);
      const double gained =
          sum_over(length_, [&](int64_t at) { return load(g + at) * (load(x_ + at) - load(region_.z() + at)); });
      const double way = region_.dual_norm(g) * distance_ + aspect.shortfall();
      const double pad = lesser(overshoot_ * way + 2 * goal_.slack(aspect), (aspect.high - aspect.low) / 2);
      const double at_z = aspect.score - gained;
      slabs_[a] = {.low = aspect.low + pad - at_z, .high = aspect.high - pad - at_z, .pad = pad, .multiplier = 0};
    }
  }

  // Sets next_ to the move nearest base_ that lies in every slab and in the box, by Hildreth's method.
  void solve() {
    copy<float>(next_, base_, length_);
    for (int64_t a = 0; a < goal_.count(); ++a) slabs_[a].multiplier = 0;
    const int sweeps = goal_.count() == 1 && !region_.has_box() ? 1 : kSweeps;
    bool solved = false;
    for (int sweep = 0; sweep < sweeps && !solved; ++sweep) {
      solved = true;
      for (int64_t a = 0; a < goal_.count(); ++a) {
        if (!goal_[a].is_free()) solved &= relax(slabs_[a], gradient(a));
      }
    }
    if (region_.has_box()) assign(next_, length_, [&](int64_t at) { return boxed_move(at); });
  }

  EMB2EMB_INLINE Vec room_below(int64_t at) const { return load(region_.lower() + at) - load(region_.z() + at); }
  EMB2EMB_INLINE Vec room_above(int64_t at) const { return load(region_.upper() + at) - load(region_.z() + at); }
  EMB2EMB_INLINE Vec boxed_move(int64_t at) const { return clamp(load(next_ + at), room_below(at), room_above(at)); }

  // Corrects one slab's multiplier. True if it needed next to no correction, or can take none.
  bool relax(Slab& slab, const float* g) {
    const bool boxed = region_.has_box();
    const double value =
        boxed ? sum_over(length_, [&](int64_t at) { return load(g + at) * boxed_move(at); }) : dot(g, next_, length_);
    const float travel = value < slab.low || (value <= slab.high && slab.multiplier < 0) ? 1 : -1;
    const double slope = sum_over(length_, [&](int64_t at) {
      const Vec rise = load(g + at) * ascent(load(g + at));
      if (!boxed) return rise;
      const Vec move = load(next_ + at);
      return (travel * load(g + at) > 0 ? move < room_above(at) : move > room_below(at)) ? rise : Vec{};
    });
    if (!(slope > 0)) return true;
    const double change = clamp(value - slab.multiplier * slope, slab.low, slab.high) - value;
    const float amount = float(change / slope);
    assign(next_, length_, [&](int64_t at) { return load(next_ + at) + amount * ascent(load(g + at)); });
    slab.multiplier += amount;
    return __builtin_fabs(change) <= kSolved * slab.pad;
  }

  // Shifts base_ down the side losses, in the proportion in which the ladder would mix them with the classifier's.
  void lean() {
    region_.restrict(side_, x_);
    double steepest = __builtin_sqrtf(dot(side_, side_, length_));
    for (int64_t a = 0; a < goal_.count(); ++a) {
      if (goal_[a].is_free()) continue;
      steepest = greater(steepest, args_.style_weight * __builtin_sqrtf(dot(gradient(a), gradient(a), length_)));
    }
    if (steepest > 0) mix(base_, 1, float(-distance_between(next_, base_, length_) / steepest), side_, length_);
  }

  // Goes toward next_, as far as the linear model is trusted.
  bool advance() {
    const auto way = [x = x_, next = static_cast<float*>(next_)](int64_t at) { return load(next + at) - load(x + at); };
    const float length = __builtin_sqrtf(square_sum(length_, way));
    if (!(length > 0 && length < kInfinity)) return false;
    if (region_.is_bounded() && !met_ && is_stuck()) return false;
    const bool turned = sum_over(length_, [&](int64_t at) { return way(at) * load(last_step_ + at); }) < 0;
    const bool lost = nearest_ == kInfinity && steps_ >= kPatience;
    trust_ = turned ? last_length_ * (lost ? kMomentum : 0.5f) : greater(trust_, 2 * last_length_);
    const float share = lesser(trust_ / length, 1.0f);
    const float carried = lost && share < 1 ? kMomentum : 0;
    assign(last_step_, length_, [&](int64_t at) { return share * way(at) + carried * load(last_step_ + at); });
    last_length_ = __builtin_sqrtf(dot(last_step_, last_step_, length_));
    if (share == 1) {
      copy<float>(x_, next_, length_);
    } else {
      mix(x_, 1, 1, last_step_, length_);
      region_.project(x_);
    }
    ++steps_;
    return true;
  }

  // Whether the whole way to next_ would close next to nothing of what is missing.
  bool is_stuck() const {
    double missing = 0, left = 0;
    for (int64_t a = 0; a < goal_.count(); ++a) {
      if (goal_[a].is_free()) continue;
      Aspect predicted = goal_[a];
      predicted.score +=
          sum_over(length_, [&](int64_t at) { return load(gradient(a) + at) * (load(next_ + at) - load(x_ + at)); });
      missing += goal_[a].shortfall();
      left += predicted.shortfall();
    }
    return left > (1 - kLeastProgress) * missing;
  }

  Buffer<float> gradients_;  // [aspects, length]
  Buffer<Slab> slabs_;
  Buffer<float> base_, next_, last_step_;
  bool met_ = false;
  float distance_ = 0, nearest_ = 0, trust_ = 0, last_length_ = 0;
  double overshoot_ = 0, least_gap_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
