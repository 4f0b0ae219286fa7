// What one row must reach: a score for each aspect, inside a window. ops/reference/fgim_goal.py is the definition.
#pragma once

#include "parallel.h"

namespace emb2emb::EMB2EMB_ISA {

// sigmoid(logit) - target, without cancellation when both are near one.
inline double residual(double logit, double target) {
  const double small = __builtin_exp(-__builtin_fabs(logit));
  return (logit > 0 ? (1 - target) - target * small : (1 - target) * small - target) / (1 + small);
}

inline double logit_or_infinity(double p) {
  return p <= 0 ? -kInfinity : p >= 1 ? kInfinity : __builtin_log(p / (1 - p));
}

// The allowance for a caller who reads in half precision. It leaves half of a narrow window open.
inline double coarse_slack(double wanted, double low, double high) { return lesser(wanted, (high - low) / 4); }

struct Aspect {
  double target, low, high;
  double score, residual;
  double size;  // of the terms behind the score, to which its rounding error is proportional

  bool is_free() const { return __builtin_isnan(target); }
  double shortfall() const { return greater(greater(low - score, score - high), 0.0); }
};

class Goal {
 public:
  explicit Goal(const DenseArgs& args)
      : args_(args),
        outputs_(args.classifier.layers[args.classifier.count - 1].width),
        is_softmax_(args.goal == GoalKind::kClass || args.goal == GoalKind::kOtherClass),
        count_(is_softmax_ ? 1 : outputs_),
        aspects_(count_),
        shares_(outputs_) {}

  int64_t count() const { return count_; }
  Aspect& operator[](int64_t a) const { return aspects_[a]; }
  Aspect* begin() const { return aspects_; }
  Aspect* end() const { return aspects_ + count_; }
  double gap() const { return gap_; }

  void aim(int64_t row) {
    if (is_softmax_) named_class_ = int64_t(clamp(args_.target[row], 0.0, double(outputs_ - 1)));
    for (int64_t a = 0; a < count_; ++a) {
      Aspect& aspect = aspects_[a];
      aspect.target = is_softmax_ ? 1 : args_.target[row * count_ + a];
      aspect.low = aspect.is_free() ? -kInfinity : to_score(aspect.target - args_.tolerance);
      aspect.high = aspect.is_free() ? kInfinity : to_score(aspect.target + args_.tolerance);
      aspect.size = 0;
    }
  }

  // Sets the scores, their residuals and the gap.
  void read(const float* outputs) {
    if (is_softmax_) return read_classes(outputs);
    gap_ = 0;
    for (int64_t a = 0; a < count_; ++a) {
      Aspect& aspect = aspects_[a];
      aspect.score = outputs[a];
      if (aspect.is_free()) {
        aspect.residual = 0;
      } else if (args_.goal == GoalKind::kValue) {
        aspect.residual = aspect.score - aspect.target;
      } else {
        aspect.residual = residual(aspect.score, aspect.target);
      }
      gap_ = __builtin_isnan(aspect.residual) ? aspect.residual : greater(gap_, __builtin_fabs(aspect.residual));
    }
  }

  // How far a score must clear its bound, so that a success also holds when the user's own network reads the point.
  double slack(const Aspect& aspect) const {
    constexpr double kRounding = 2e-6;  // some thirty times the usual error
    const double size = __builtin_fabs(aspect.score) + (args_.goal == GoalKind::kValue ? 0 : 1);
    return kRounding * (size + aspect.size) + coarse_slack(args_.margin * size, aspect.low, aspect.high);
  }

  bool is_met() const {
    for (const Aspect& aspect : *this) {
      const double room = slack(aspect);
      if (!aspect.is_free() && !(aspect.score - room > aspect.low && aspect.score + room < aspect.high)) return false;
    }
    return true;
  }

  // Writes the gradient at the outputs of the sum of weight(a) times each aspect's score.
  template <class Weigh>
  void seed(float* upstream, Weigh weight) const {
    for (int64_t o = 0; o < outputs_; ++o) upstream[o] = float(is_softmax_ ? weight(0) * shares_[o] : weight(o));
  }

 private:
  double to_score(double target) const { return args_.goal == GoalKind::kValue ? target : logit_or_infinity(target); }

  int64_t leader_but(const float* logits, int64_t excluded) const {
    int64_t leader = excluded == 0 ? 1 : 0;
    for (int64_t o = leader + 1; o < outputs_; ++o) {
      if (o != excluded && logits[o] > logits[leader]) leader = o;
    }
    return leader;
  }

  // The score is the class's log-odds. Under a threshold below one half, it must also lead its nearest rival.
  void read_classes(const float* logits) {
    const int64_t aimed = args_.goal == GoalKind::kClass ? named_class_ : leader_but(logits, named_class_);
    const int64_t rival = leader_but(logits, aimed);
    double total = 0;
    for (int64_t o = 0; o < outputs_; ++o) {
      shares_[o] = o == aimed ? 0 : __builtin_expf(logits[o] - logits[rival]);
      total += shares_[o];
    }
    Aspect& aspect = aspects_[0];
    const double lead = double(logits[aimed]) - logits[rival];
    const double log_odds = lead - __builtin_log(total);
    const bool trails = lead + aspect.low < log_odds;
    for (int64_t o = 0; o < outputs_; ++o) shares_[o] = o == aimed ? 1 : trails ? -(o == rival) : -shares_[o] / total;
    aspect.score = trails ? lead + aspect.low : log_odds;
    aspect.residual = residual(aspect.score, 1);
    gap_ = -residual(log_odds, 1);
  }

  const DenseArgs& args_;
  const int64_t outputs_;
  const bool is_softmax_;
  const int64_t count_;
  Buffer<Aspect> aspects_;
  Buffer<double> shares_;  // the gradient of a softmax's score
  int64_t named_class_ = 0;
  double gap_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
