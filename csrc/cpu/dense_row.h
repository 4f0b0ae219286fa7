// What the ladder and the search for the nearest point both keep for a row: its goal, its region and its answer.
#pragma once

#include "cosine_loss.h"
#include "goal.h"
#include "region.h"

namespace emb2emb::EMB2EMB_ISA {

// What a row needs once it has been judged.
enum class Next { kGradient, kRestart, kNothing };

class DenseRow {
 public:
  explicit DenseRow(const DenseArgs& args)
      : args_(args),
        length_(padded(args.dim)),
        has_side_loss_(args.style_weight != 1 || args.discriminator.count > 0),
        goal_(args),
        region_(args),
        side_(has_side_loss_ ? length_ : 0) {}

  // Takes the gradient of the losses beside the classifier's. `real_gradient` is that of the discriminator's logit.
  void take_side_loss(double real, const float* real_gradient) {
    clear(side_, length_);
    if (real_gradient) mix(side_, 1, float(args_.adversarial_weight * residual(real, 1)), real_gradient, length_);
    if (args_.style_weight == 1) return;
    const float* source = args_.source + row_ * args_.dim;
    const CosineSums sums = cosine_sums(x_, source, args_.dim);
    const float own = float((1 - args_.style_weight) * sums.along(sums.norm_a));
    const float other = float((1 - args_.style_weight) * sums.scale());
    for_spans(args_.dim,
              [&](Span span) { span.put(side_, span.get(side_) + (own * span.get(x_) - other * span.get(source))); });
  }

 protected:
  // Puts the row's start in `x`. False if there is nothing to search; its answer is written either way.
  bool enter(int64_t row, float* x) {
    row_ = row;
    x_ = x;
    steps_ = 0;
    const bool searchable = region_.enter(row, args_.z + row * args_.dim);
    if (args_.gram) {
      clear(args_.out + row * args_.dim, args_.dim);
    } else {
      copy(args_.out + row * args_.dim, searchable ? region_.start() : region_.z(), args_.dim);
    }
    describe(false, args_.max_steps, 0, __builtin_nan(""));
    args_.distance[row] = searchable && region_.has_box() ? region_.distance(region_.start()) : 0;
    if (!searchable) return false;
    goal_.aim(row);
    copy(x, region_.start(), length_);
    return true;
  }

  void describe(bool success, int64_t steps, int64_t weight_index, double gap) {
    args_.success[row_] = success;
    args_.steps[row_] = steps;
    args_.weight_index[row_] = weight_index;
    args_.confidence[row_] = float(1 - gap);
  }

  void write(const float* answer, float distance) {
    copy(args_.out + row_ * args_.dim, answer, args_.dim);
    args_.distance[row_] = distance;
  }

  // The size of the terms behind a score whose gradient this is.
  float size_along(const float* gradient) const {
    return sum_over(length_, [=, x = x_](int64_t at) { return magnitude(load(x + at) * load(gradient + at)); });
  }

  const DenseArgs& args_;
  const int64_t length_;
  const bool has_side_loss_;
  Goal goal_;
  Region region_;
  Buffer<float> side_;
  int64_t row_ = 0, steps_ = 0;
  float* x_ = nullptr;
};

}  // namespace emb2emb::EMB2EMB_ISA
