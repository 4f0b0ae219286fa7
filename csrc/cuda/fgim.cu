// FGIM, one block to a row, which ends as soon as its row is done. cpu/fgim_row.h explains the method.
// Every thread keeps its own copy of the scalars.
#include "relu_network.cuh"

namespace emb2emb::cuda {
namespace {

constexpr float kRoundingSlack = 1e-6f;  // as in cpu/fgim_row.h
constexpr float kCosineEps = 1e-8f;

// sigmoid(logit) - target, without cancellation when both are near one.
__device__ __forceinline__ float residual(float logit, double target) {
  const float small = expf(-fabsf(logit)), t = float(target), rest = float(1 - target);
  return (logit > 0 ? rest - t * small : rest * small - t) / (1 + small);
}

class Search {
 public:
  __host__ __device__ Search(Arena& arena, const FgimArgs& args)
      : args_(args),
        aspects_(args.classifier.outputs),
        split_(first_width(args.classifier)),
        joint_(split_ + first_width(args.discriminator)),
        y_(arena.take(joint_)),
        p_(arena.take(joint_)),
        residuals_(arena.take(aspects_)),
        partials_(arena.take(3 * kMaxWarps)),
        product_(arena, all_units(args.classifier) + all_units(args.discriminator)),
        classifier_(arena, args.classifier, joint_),
        discriminator_(arena, args.discriminator, joint_) {}

  __device__ __forceinline__ void run(int64_t row) {
    row_ = row;
    best_ = {1, 0, NAN, args_.max_steps, 0, false, false};
    if (begin())
      for (int k = 0; k < args_.weight_count && descend(k);) ++k;
    if (!args_.first_delta) write();
  }

 private:
  struct Point {
    double alpha, beta, dot, square;  // x = alpha z + beta s + W^T p; x . s and x . x
    float size;                       // the largest that the classifier's terms have been on the way here
  };
  struct Outcome {
    float alpha, beta, gap;
    int steps, weight_index;
    bool success, moved;
  };
  struct Verdict {
    float gap;
    bool finite, done;
  };

  // False for a row that is not finite, or whose target lies outside 0..1, which the host cannot wait to check.
  __device__ __forceinline__ bool begin() {
    const float *z = args_.z + row_ * args_.dim, *s = args_.source + row_ * args_.dim;
    float sums[3], poison[1];
    sum_each(args_.dim, poison, partials_, [&](int i, float* sum) { *sum += z[i] * 0; });
    bool sound = poison[0] == 0;
    for (int a = 0; a < aspects_; ++a) sound = sound && !(fabs(args_.target[row_ * aspects_ + a] - 0.5) > 0.5);
    sum_each(args_.dim, sums, partials_,
             [&](int i, float* sum) { sum[0] += z[i] * s[i], sum[1] += z[i] * z[i], sum[2] += s[i] * s[i]; });
    start_ = {1, 0, sums[0], sums[1], 0}, source_square_ = sums[2];
    return sound;
  }

  // Tries one weight. True if the next one is needed.
  __device__ __forceinline__ bool descend(int k) {
    for_each(joint_, [&](int i) { y_[i] = args_.y_start[row_ * joint_ + i], p_[i] = 0; });
    point_ = start_;
    double rate = args_.weights[k];
    for (int step = 0;; rate *= args_.decay, ++step) {
      const Verdict verdict = judge();
      const bool fresh = k == 0 && step == 0, last = step == args_.max_steps;
      if (fresh) best_.gap = verdict.gap;
      if (verdict.done || (last && verdict.finite && (!best_.moved || verdict.gap < best_.gap))) {
        best_ = {float(point_.alpha), float(point_.beta), verdict.gap, step, k, verdict.done, step > 0};
        if (step > 0) for_each(joint_, [&](int i) { args_.p[row_ * joint_ + i] = p_[i]; });
      }
      if (verdict.done || last || !verdict.finite) return !verdict.done && step > 0;
      const float real_scale = find_gradients(fresh);
      if (args_.first_delta) return false;
      advance(rate, args_.style_weight * (aspects_ > 1 ? 1 : residuals_[0]), real_scale);
    }
  }

  __device__ __forceinline__ Verdict judge() {
    classifier_.forward(y_, product_);
    float size[1];
    sum_each(split_, size, partials_, [&](int i, float* sum) {
      const HiddenLayer& first = args_.classifier.layers[0];
      const float pre = y_[i] + first.bias[i], activation = pre > 0 ? pre : first.slope * pre;
      *sum += (fabsf(y_[i]) + fabsf(activation)) * fabsf(args_.classifier.reach[i]) + p_[i] * 0;
    });
    point_.size = fmaxf(point_.size, size[0]);
    Verdict verdict{0, bool(isfinite(size[0])), true};
    for (int a = 0; a < aspects_; ++a) {
      const double target = args_.target[row_ * aspects_ + a];
      const bool free = isnan(target);
      const float logit = classifier_.logit(a, partials_), own = free ? 0 : residual(logit, target);
      const float slack = kRoundingSlack * point_.size + coarse_slack(logit, float(target));
      const float widest = fmaxf(-residual(logit - slack, target), residual(logit + slack, target));
      if (threadIdx.x == 0) residuals_[a] = own;
      verdict = {fmaxf(verdict.gap, fabsf(own)), verdict.finite && !isnan(own),
                 verdict.done && (free || widest < args_.tolerance)};
    }
    __syncthreads();
    return verdict.finite ? verdict : Verdict{NAN, false, false};
  }

  // The allowance for a caller who reads in half precision. It leaves half of a narrow window open.
  __device__ __forceinline__ float coarse_slack(float logit, float target) const {
    const float wanted = float(args_.margin) * (1 + fabsf(logit));
    const float low = target - float(args_.tolerance), high = target + float(args_.tolerance);
    if (wanted == 0 || !(low > 0 && high < 1)) return wanted;
    return fminf(wanted, logf(high * (1 - low) / ((1 - high) * low)) / 4);
  }

  // Returns the factor of the discriminator's delta in the loss's gradient.
  __device__ __forceinline__ float find_gradients(bool fresh) {
    // Several residuals change at different rates, so no one scalar can be factored out.
    if (fresh || aspects_ > 1) classifier_.restart(aspects_ > 1 ? residuals_ : nullptr);
    mend(classifier_, 0, split_, fresh, args_.classifier_pull);
    if (joint_ == split_) return 0;
    discriminator_.forward(y_ + split_, product_);
    if (fresh) discriminator_.restart(nullptr);
    mend(discriminator_, split_, joint_ - split_, fresh, args_.discriminator_pull);
    return args_.adversarial_weight * residual(discriminator_.logit(0, partials_), 1);
  }

  __device__ __forceinline__ void mend(ReluNetwork& network, int offset, int width, bool fresh,
                                       const float* first_pull) {
    const bool elsewhere = fresh && !args_.first;
    network.backward(elsewhere ? nullptr : args_.gram + int64_t(offset) * joint_, product_);
    if (args_.first_delta)
      for_each(width, [&](int i) { args_.first_delta[row_ * joint_ + offset + i] = network.delta[i]; });
    else if (elsewhere)
      for_each(joint_, [&](int i) { network.pull[i] = first_pull[row_ * joint_ + i]; });
  }

  // x <- keep x + toward s + W^T u, where u is each network's delta times its step.
  __device__ __forceinline__ void advance(double rate, float style_scale, float real_scale) {
    const float style_step = float(-rate * style_scale), real_step = float(-rate * real_scale);
    const auto u = [&](int i) {
      return i < split_ ? style_step * classifier_.delta[i] : real_step * discriminator_.delta[i - split_];
    };
    const auto pulled = [&](int i) {
      return style_step * classifier_.pull[i] + (joint_ > split_ ? real_step * discriminator_.pull[i] : 0);
    };
    if (args_.style_weight == 1) return for_each(joint_, [&](int i) { y_[i] += pulled(i), p_[i] += u(i); });

    // Roots and quotients are in float32: most GPUs take 64 times as long over float64.
    const float norm = sqrtf(float(point_.square)), floor = fmaxf(norm, kCosineEps);
    const float toward = float(rate * (1 - args_.style_weight)) / floor / fmaxf(sqrtf(source_square_), kCosineEps);
    const float keep = 1 - (norm > 0 ? toward * (float(point_.dot) / floor) / norm : 0);
    float sums[2];
    sum_each(joint_, sums, partials_, [&](int i, float* sum) {
      const float of_source = args_.y_source[row_ * joint_ + i], before = keep * y_[i] + toward * of_source;
      y_[i] = before + pulled(i), p_[i] = keep * p_[i] + u(i);
      sum[0] += u(i) * of_source, sum[1] += u(i) * (before + y_[i]);
    });
    const double a = keep, b = toward,
                 square = a * a * point_.square + 2 * a * b * point_.dot + b * b * source_square_ + sums[1];
    point_ = {a * point_.alpha, a * point_.beta + b, a * point_.dot + b * source_square_ + sums[0], fmax(square, 0.0),
              point_.size};
  }

  __device__ __forceinline__ void write() {
    float *out = args_.out + row_ * args_.dim, *p = args_.p + row_ * joint_;
    const float *z = args_.z + row_ * args_.dim, *s = args_.source + row_ * args_.dim;
    for_each(args_.dim,
             [&](int i) { out[i] = best_.beta == 0 ? best_.alpha * z[i] : best_.alpha * z[i] + best_.beta * s[i]; });
    if (!best_.moved)
      for_each(joint_, [&](int i) { p[i] = 0; });
    else if (args_.first) {
      product_.gather(joint_, [&](int i) { return p[i]; });
      product_.add_to(out, args_.first, args_.dim);
    }
    if (threadIdx.x) return;
    args_.success[row_] = best_.success, args_.confidence[row_] = 1 - best_.gap;
    args_.steps[row_] = best_.steps, args_.weight_index[row_] = best_.weight_index;
  }

  const FgimArgs& args_;
  const int aspects_, split_, joint_;
  float *y_, *p_, *residuals_, *partials_;
  SparseProduct product_;
  ReluNetwork classifier_, discriminator_;

  int64_t row_ = 0;
  float source_square_ = 0;
  Point start_{}, point_{};
  Outcome best_{};
};

__global__ void __launch_bounds__(kMaxThreads) fgim_kernel(const __grid_constant__ FgimArgs args) {
  Arena arena{shared};
  Search(arena, args).run(blockIdx.x);
}

}  // namespace

cudaError_t fgim(const FgimArgs& args, const Launch& where) { return launch<Search>(fgim_kernel, args, where); }

}  // namespace emb2emb::cuda
