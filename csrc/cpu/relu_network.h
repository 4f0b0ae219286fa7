// A ReLU network above its first product, with a gradient that is mended rather than recomputed.
//   y          the first layer's W x, without its bias
//   delta[l]   the gradient at hidden layer l, before its activation
//   pull       G delta[0], with G the Gram matrix: how y moves when x moves along the gradient
// With one output the gradient is a scalar times a vector that changes only where a unit flips,
// so each layer passes down only the entries that changed.
// The layers' products are only queued here. The caller runs them, for many rows at once.
#pragma once

#include "sparse.h"

namespace emb2emb::EMB2EMB_ISA {

class ReluNetwork {
 public:
  // G has `joint` columns.
  ReluNetwork(const Network& network, int64_t joint)
      : net_(network),
        size_(joint + 2 * units(network)),
        state_(size_),
        saved_(size_),
        before_(units(network)),
        sparse_(units(network)) {
    for (int64_t l = 0, offset = 0; l < net_.depth; offset += net_.layers[l++].width) {
      pre_[l] = before_ + offset;
      delta_[l] = state_ + joint + offset;
      above_[l] = delta_[l] + units(network);
    }
  }

  const float* delta() const { return delta_[0]; }
  const float* pull() const { return state_; }

  // Returns the size of the terms behind the logits, to which their rounding error is proportional.
  float enter(const float* y) {
    const float *bias = net_.layers[0].bias, *reach = net_.reach;
    const Activations active = activations(0);
    float* first = pre_[0];
    return sum_over(net_.layers[0].width, [=](int64_t at) {
      const Vec product = load(y + at);
      store(first + at, product + load(bias + at));
      return (magnitude(product) + magnitude(active(at))) * load(reach + at);
    });
  }

  // Queues layer l's product with its transposed weight, for l above 0.
  void forward(int l, SparseProducts& products) {
    sparse_.gather(net_.layers[l - 1].width, activations(l - 1));
    copy(pre_[l], net_.layers[l].bias, net_.layers[l].width);
    products.add(sparse_, pre_[l]);
  }

  void write_logits(double* logits) const {
    const int top = net_.depth - 1;
    const int64_t units = net_.layers[top].width;
    const Activations active = activations(top);
    for (int64_t output = 0; output < net_.outputs; ++output) {
      const float* weight = net_.output_weight + output * units;
      logits[output] =
          sum_over(units, [=](int64_t at) { return active(at) * load(weight + at); }) + net_.output_bias[output];
    }
  }

  // Starts the gradient afresh, as that of the outputs weighted by `upstream`.
  void restart(const double* upstream) {
    const int top = net_.depth - 1;
    const int64_t units = net_.layers[top].width;
    clear(state_, size_);
    for (int64_t output = 0; output < net_.outputs; ++output)
      mix(above_[top], 1, float(upstream[output]), net_.output_weight + output * units, units);
  }

  // Brings delta[l] up to date, and queues the product of its change with the layer's weight, or with G for l = 0.
  void backward(int l, SparseProducts& products) {
    const float *pre = pre_[l], *above = above_[l], slope = net_.layers[l].slope;
    float* delta = delta_[l];
    sparse_.gather(net_.layers[l].width, [=](int64_t at) {
      const Vec grad = load(above + at), now = load(pre + at) > 0 ? grad : slope * grad,
                change = now - load(delta + at);
      store(delta + at, now);
      return change;
    });
    products.add(sparse_, l > 0 ? above_[l - 1] : state_);
  }

  void save_gradient() { copy<float>(saved_, state_, size_); }
  void restore_gradient() { copy<float>(state_, saved_, size_); }

 private:
  struct Activations {
    const float* pre;
    float slope;
    EMB2EMB_INLINE Vec operator()(int64_t at) const {
      const Vec x = load(pre + at);
      return x > 0 ? x : slope * x;
    }
  };

  Activations activations(int l) const { return {pre_[l], net_.layers[l].slope}; }

  static int64_t units(const Network& network) {
    int64_t total = 0;
    for (int l = 0; l < network.depth; ++l) total += network.layers[l].width;
    return total;
  }

  const Network& net_;
  const int64_t size_;
  Buffer<float> state_, saved_, before_;  // state_ is pull, then every delta, then every above
  SparseVector sparse_;
  // For each layer: its pre-activations, and the gradient before and after its activation.
  float *pre_[kMaxHiddenLayers] = {}, *delta_[kMaxHiddenLayers] = {}, *above_[kMaxHiddenLayers] = {};
};

}  // namespace emb2emb::EMB2EMB_ISA
