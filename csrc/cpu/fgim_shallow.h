// FGIM's commonest case: one hidden layer of ReLUs, one output, and the classifier's loss alone.
//   pre    W x + b                            [N]
//   delta  the output's weight, where pre > 0 [N]
//   pull   W W^T delta                        [N]
// A step is one pass, pre += length * pull, which also gives the logit and the units that flipped.
// x = z + W^T p, and p = travel * delta + offset, where travel sums the lengths; only a flip touches the offset.
#pragma once

#include "fgim_row.h"

namespace emb2emb::EMB2EMB_ISA {

inline bool is_shallow(const FgimArgs& args) {
  const Network& network = args.classifier;
  return network.depth == 1 && network.outputs == 1 && network.layers[0].slope == 0 && !args.discriminator.depth &&
         args.style_weight == 1;
}

class ShallowWorker {
 public:
  ShallowWorker(const FgimArgs& args, int64_t tile)
      : args_(args),
        units_(args.classifier.layers[0].width),
        bias_(args.classifier.layers[0].bias),
        weight_(args.classifier.output_weight),
        gram_(spaced(args.gram, units_, units_)),
        stride_(greater(units_, padded(args.dim)) + kRowPadding),
        memory_(2 * tile * stride_),
        starts_{memory_, stride_},
        pulls_{memory_ + tile * stride_, stride_},
        vectors_(tile, units_),
        products_(tile),
        pre_(units_),
        pull_(units_),
        offset_(units_),
        active_(units_ / kPanel),
        flips_(units_) {}

  void run(int64_t first, int64_t count) {
    const auto z = [&](int64_t i) { return args_.z + (first + i) * args_.dim; };
    dense_product(starts_, count, z, [&](int64_t) { return bias_; }, args_.first_packed, args_.dim, units_);
    for (int64_t i = 0; i < count; ++i) open(first + i, i);
    products_.run(gram_);
    for (int64_t i = 0; i < count; ++i) {
      if (vectors_[i].end != vectors_[i].begin) search(first + i, i);
      copy_padded(starts_[i], z(i), args_.dim);
      products_.add(vectors_[i], starts_[i]);
    }
    products_.run(spaced(args_.first, units_, padded(args_.dim)));
    for (int64_t i = 0; i < count; ++i) close(first + i, starts_[i], z(i));
  }

 private:
  // Judges the start. If the row must move, queues its first pull.
  void open(int64_t row, int64_t slot) {
    const float* start = starts_[slot];
    aim(row);
    const double logit = logit_at(start);
    const bool finite = all_finite(start, units_) && all_finite(args_.z + row * args_.dim, args_.dim);
    const bool success = finite && is_met(logit, start, start, 0);
    describe(row, success, success ? 0 : args_.max_steps, 0, finite ? gap(logit) : __builtin_nan(""));
    vectors_[slot].end = vectors_[slot].begin;
    if (success || !finite) return;
    vectors_[slot].gather(units_, [&](int64_t at) { return load(start + at) > 0 ? load(weight_ + at) : Vec{}; });
    clear(pulls_[slot], units_);
    products_.add(vectors_[slot], pulls_[slot]);
  }

  // Leaves the answer's p in the slot's vector.
  void search(int64_t row, int64_t slot) {
    const float* start = starts_[slot];
    const double first_logit = logit_at(start);
    double least_gap = kInfinity;
    aim(row);
    vectors_[slot].end = vectors_[slot].begin;
    for (int64_t index = 0; index < args_.weight_count; ++index) {
      restart(slot);
      double logit = first_logit, farthest = 0, travel = 0, rate = args_.weights[index];
      bool success = false;
      int64_t steps = 0;
      while (!success && steps < args_.max_steps && __builtin_isfinite(logit)) {
        if (steps++ > 0) apply_flips(float(travel));
        const float length = float(-rate * residual(logit, target_));
        travel += length;
        rate *= args_.decay;
        logit = advance(length);
        farthest = greater(farthest, __builtin_fabs(logit));
        success = is_met(logit, start, pre_, farthest);
      }
      if (!(success || gap(logit) < least_gap) || !all_finite(pre_, units_)) continue;
      least_gap = gap(logit);
      describe(row, success, steps, index, least_gap);
      keep(vectors_[slot], float(travel));
      if (success) return;
    }
  }

  void restart(int64_t slot) {
    copy<float>(pre_, starts_[slot], units_);
    copy<float>(pull_, pulls_[slot], units_);
    clear(offset_, units_);
    for (int64_t at = 0; at < units_; at += kPanel) {
      std::uint64_t active = 0;
      EMB2EMB_UNROLL
      for (int lane = 0; lane < kPanel; lane += kLanes) active |= lanes_above(load(pre_ + at + lane), Vec{}) << lane;
      active_[at / kPanel] = active;
    }
  }

  // Returns the new logit, and lists the change of delta in flips_.
  double advance(float length) {
    float* const pre = pre_;
    const float *const pull = pull_, *const weight = weight_;
    std::uint64_t* was_active = active_;
    Entry* flip = flips_.begin;
    Vec sums[kPanelVectors] = {};
    for (int64_t at = 0, units = units_; at < units; at += kPanel, ++was_active) {
      std::uint64_t active = 0;
      EMB2EMB_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const int64_t place = at + v * kLanes;
        const Vec moved = load(pre + place) + length * load(pull + place);
        store(pre + place, moved);
        sums[v] += greater(moved, Vec{}) * load(weight + place);
        active |= lanes_above(moved, Vec{}) << (v * kLanes);
      }
      for_lanes(active ^ *was_active, [&](int lane) {
        *flip++ = {int32_t(at + lane), (2 * int((active >> lane) & 1) - 1) * weight[at + lane]};
      });
      *was_active = active;
    }
    flips_.end = flip;
    return sum((sums[0] + sums[1]) + (sums[2] + sums[3])) + args_.classifier.output_bias[0];
  }

  void apply_flips(float travel) {
    shift_offsets(travel);
    add_product(pull_, flips_.begin, flips_.end, gram_);
  }

  void shift_offsets(float travel) {
    for (const Entry* flip = flips_.begin; flip < flips_.end; ++flip) offset_[flip->place] -= travel * flip->value;
  }

  void keep(SparseVector& p, float travel) {
    shift_offsets(travel);
    p.gather(units_, [&](int64_t at) {
      return load(offset_ + at) + (load(pre_ + at) > 0 ? travel * load(weight_ + at) : Vec{});
    });
  }

  void close(int64_t row, const float* x, const float* z) {
    const float distance = distance_between(x, z, args_.dim);
    const bool finite = __builtin_isfinite(distance) || all_finite(x, args_.dim);
    if (!finite) describe(row, false, args_.max_steps, 0, __builtin_nan(""));
    copy(args_.out + row * args_.dim, finite ? x : z, args_.dim);
    args_.distance[row] = finite ? distance : 0;
  }

  void aim(int64_t row) {
    if (args_.target[row] == target_) return;
    target_ = args_.target[row];
    low_ = __builtin_isnan(target_) ? -kInfinity : logit_or_infinity(target_ - args_.tolerance);
    high_ = __builtin_isnan(target_) ? kInfinity : logit_or_infinity(target_ + args_.tolerance);
  }

  double gap(double logit) const { return __builtin_isnan(target_) ? 0 : __builtin_fabs(residual(logit, target_)); }

  double logit_at(const float* pre) const {
    const float total =
        sum_over(units_, [&](int64_t at) { return greater(load(pre + at), Vec{}) * load(weight_ + at); });
    return total + args_.classifier.output_bias[0];
  }

  // The terms behind the logit are sized only once it is inside its window.
  bool is_met(double logit, const float* start, const float* pre, double farthest) const {
    if (!(logit > low_ && logit < high_)) return false;
    const float size = sum_over(units_, [&](int64_t at) {
      const Vec product =
          greater(magnitude(load(start + at) - load(bias_ + at)), magnitude(load(pre + at) - load(bias_ + at)));
      return (product + greater(load(pre + at), Vec{})) * magnitude(load(weight_ + at));
    });
    const double slack =
        kRoundingSlack * (size + farthest) + coarse_slack(args_.margin * (1 + __builtin_fabs(logit)), low_, high_);
    return logit - slack > low_ && logit + slack < high_;
  }

  void describe(int64_t row, bool success, int64_t steps, int64_t weight_index, double gap) const {
    args_.success[row] = success;
    args_.steps[row] = steps;
    args_.weight_index[row] = weight_index;
    args_.confidence[row] = float(1 - gap);
  }

  const FgimArgs& args_;
  const int64_t units_;
  const float *const bias_, *const weight_;
  const Weight gram_;
  const int64_t stride_;
  Buffer<float> memory_;
  const Matrix starts_, pulls_;  // at z, for each row of the tile; the first then holds x
  Array<SparseVector> vectors_;  // each row's first delta, and then its p
  SparseProducts products_;
  // Of the row that is being searched.
  Buffer<float> pre_, pull_, offset_;
  Buffer<std::uint64_t> active_;  // a word for each panel
  SparseVector flips_;
  double target_ = __builtin_nan(""), low_ = 0, high_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
