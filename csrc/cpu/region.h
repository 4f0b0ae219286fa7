// Where one row may go: a box, a ball around z, and the sphere through z. ops/reference/fgim_region.py defines it.
#pragma once

#include "products.h"

namespace emb2emb::EMB2EMB_ISA {

inline float distance_between(const float* a, const float* b, int64_t length) {
  Vec squares{};
  for_spans(length, [&](Span span) {
    const Vec difference = span.get(a) - span.get(b);
    squares += difference * difference;
  });
  return __builtin_sqrtf(sum(squares));
}

// The largest magnitude of term(at) over a padded length.
template <class Term>
EMB2EMB_INLINE float largest_over(int64_t length, Term term) {
  Vec most{};
  for (int64_t at = 0; at < length; at += kLanes) most = greater(most, magnitude(term(at)));
  return largest(most);
}

template <class Term>
EMB2EMB_INLINE float square_sum(int64_t length, Term term) {
  return sum_over(length, [=](int64_t at) {
    const Vec v = term(at);
    return v * v;
  });
}

class Region {
 public:
  explicit Region(const DenseArgs& args)
      : args_(args.region),
        dim_(args.dim),
        length_(padded(args.dim)),
        memory_((has_box() ? 4 : 1) * length_),
        z_(memory_),
        start_(has_box() ? z_ + length_ : z_),
        lower_(has_box() ? z_ + 2 * length_ : nullptr),
        upper_(has_box() ? z_ + 3 * length_ : nullptr) {}

  bool has_box() const { return args_.lower; }
  bool is_bounded() const { return args_.lower || args_.radius; }
  const float* z() const { return z_; }
  const float* start() const { return start_; }  // the point of the box that is nearest to z
  const float* lower() const { return lower_; }
  const float* upper() const { return upper_; }

  // False if the row is not finite, or if no point meets its constraints.
  bool enter(int64_t row, const float* z) {
    copy_padded(z_, z, dim_);
    if (!all_finite(z_, length_)) return false;
    radius_ = args_.radius ? args_.radius[row] : kInfinity;
    start_square_ = 0;
    if (has_box()) {
      copy_padded(lower_, args_.lower + row * dim_, dim_);
      copy_padded(upper_, args_.upper + row * dim_, dim_);
      std::uint64_t crossed = 0;
      assign(start_, length_, [&](int64_t at) {
        crossed |= lanes_above(load(lower_ + at), load(upper_ + at));
        return boxed(load(z_ + at), at);
      });
      if (crossed) return false;
      start_square_ = square_sum(length_, [&](int64_t at) { return load(start_ + at) - load(z_ + at); });
    }
    if (args_.sphere) sphere_square_ = square_sum(length_, [&](int64_t at) { return unfrozen(z_, at); });
    return start_square_ <= radius_ * radius_;
  }

  // The size of a move, and of a gradient that it runs along.
  template <class Term>
  EMB2EMB_INLINE float norm(Term move) const {
    return args_.max_norm ? largest_over(length_, move) : __builtin_sqrtf(square_sum(length_, move));
  }
  float dual_norm(const float* gradient) const {
    if (!args_.max_norm) return __builtin_sqrtf(dot(gradient, gradient, length_));
    return sum_over(length_, [=](int64_t at) { return magnitude(load(gradient + at)); });
  }
  float distance(const float* x) const {
    return norm([=, z = z_](int64_t at) { return load(x + at) - load(z + at); });
  }

  // Leaves of a gradient at x only the part that x can follow.
  void restrict(float* gradient, const float* x) const {
    if (has_box()) assign(gradient, length_, [&](int64_t at) { return unfrozen(gradient, at); });
    if (!args_.sphere || sphere_square_ == 0) return;
    const float outward = dot(gradient, x, length_) / sphere_square_;
    assign(gradient, length_, [&](int64_t at) { return load(gradient + at) - outward * unfrozen(x, at); });
  }

  void project(float* x) const {
    if (args_.sphere) {
      onto_sphere(x);
    } else if (args_.radius) {
      if (has_box()) into_box(x);
      into_ball(x);
    }
    if (has_box()) into_box(x);
  }

 private:
  EMB2EMB_INLINE Vec boxed(Vec x, int64_t at) const { return clamp(x, load(lower_ + at), load(upper_ + at)); }

  EMB2EMB_INLINE Vec unfrozen(const float* x, int64_t at) const {
    if (!has_box()) return load(x + at);
    return load(lower_ + at) < load(upper_ + at) ? load(x + at) : Vec{};
  }

  void into_box(float* x) const {
    assign(x, length_, [&](int64_t at) { return boxed(load(x + at), at); });
  }

  // Goes back toward the start, which keeps x in the box.
  void into_ball(float* x) const {
    const auto way = [=, start = start_](int64_t at) { return load(x + at) - load(start + at); };
    const double square = square_sum(length_, way);
    const double cross = start_square_ == 0 ? 0 : sum_over(length_, [&](int64_t at) {
      return way(at) * (load(start_ + at) - load(z_ + at));
    });
    const double room = double(radius_) * radius_ - start_square_;
    if (square + 2 * cross <= room) return;
    const float share = float((__builtin_sqrt(cross * cross + square * room) - cross) / square);
    assign(x, length_, [&](int64_t at) { return load(start_ + at) + share * way(at); });
  }

  // Keeps x's direction from z, and as much of its angle as the radius allows. The box then restores what is frozen.
  void onto_sphere(float* x) const {
    if (sphere_square_ == 0) return copy<float>(x, z_, length_);
    const float along = sum_over(length_, [&](int64_t at) { return load(x + at) * unfrozen(z_, at); }) / sphere_square_;
    assign(x, length_, [&](int64_t at) { return unfrozen(x, at) - along * unfrozen(z_, at); });
    const double across = __builtin_sqrt(dot(x, x, length_) / double(sphere_square_));
    const double widest = 2 * __builtin_asin(lesser(radius_ / (2 * __builtin_sqrt(sphere_square_)), 1.0));
    const double angle = lesser(__builtin_atan2(across, along), widest);
    if (across == 0) return copy<float>(x, z_, length_);
    mix(x, float(__builtin_sin(angle) / across), float(__builtin_cos(angle)), z_, length_);
  }

  const RegionArgs& args_;
  const int64_t dim_, length_;
  Buffer<float> memory_;
  float *const z_, *const start_, *const lower_, *const upper_;
  float radius_ = 0, start_square_ = 0, sphere_square_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
