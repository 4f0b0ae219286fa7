// One row's ReLU network in shared memory. cpu/relu_network.h explains y, delta and pull.
#pragma once

#include "block.cuh"

namespace emb2emb::cuda {

__host__ __device__ inline int first_width(const Network& network) {
  return network.depth ? network.layers[0].width : 0;
}

__host__ __device__ inline int all_units(const Network& network) {
  int total = 0;
  for (int l = 0; l < network.depth; ++l) total += network.layers[l].width;
  return total;
}

class ReluNetwork {
 public:
  __host__ __device__ ReluNetwork(Arena& arena, const Network& network, int joint)
      : net_(network),
        joint_(network.depth ? joint : 0),
        units_(all_units(network)),
        top_(network.depth ? units_ - network.layers[network.depth - 1].width : 0),
        pre_(arena.take(units_)),
        above_(arena.take(units_)),
        delta(arena.take(units_)),
        pull(arena.take(joint_)) {}

  __device__ __forceinline__ void forward(const float* y, SparseProduct& product) {
    for_each(first_width(net_), [&](int i) { pre_[i] = y[i] + net_.layers[0].bias[i]; });
    float* below = pre_;
    for (int l = 1; l < net_.depth; below += net_.layers[l++ - 1].width) {
      const HiddenLayer &layer = net_.layers[l], &previous = net_.layers[l - 1];
      float* own = below + previous.width;
      for (int i = threadIdx.x; i < layer.width; i += blockDim.x) own[i] = layer.bias[i];
      product.gather(previous.width, [&](int i) { return below[i] > 0 ? below[i] : previous.slope * below[i]; });
      product.add_to(own, layer.transposed, layer.width);
    }
  }

  __device__ __forceinline__ float logit(int output, float* partials) const {
    const HiddenLayer& layer = net_.layers[net_.depth - 1];
    const float *pre = pre_ + top_, *weight = net_.output_weight + output * layer.width;
    float total[1];
    sum_each(layer.width, total, partials,
             [&](int i, float* sum) { *sum += weight[i] * (pre[i] > 0 ? pre[i] : layer.slope * pre[i]); });
    return total[0] + net_.output_bias[output];
  }

  // Starts the gradient afresh, as that of the outputs weighted by `upstream`, or of the only one if that is null.
  __device__ __forceinline__ void restart(const float* upstream) {
    for (int i = threadIdx.x; i < joint_; i += blockDim.x) pull[i] = 0;
    for_each(units_, [&](int i) {
      float sum = 0;
      for (int output = 0; output < net_.outputs && i >= top_; ++output)
        sum += (upstream ? upstream[output] : 1) * net_.output_weight[output * (units_ - top_) + i - top_];
      above_[i] = sum, delta[i] = 0;
    });
  }

  // Mends every delta where a unit has flipped, and the pull too unless `gram` is null.
  __device__ __forceinline__ void backward(const float* gram, SparseProduct& product) {
    for (int l = net_.depth - 1, at = top_; l >= 0; --l) {
      const HiddenLayer& layer = net_.layers[l];
      product.gather(layer.width, [&](int i) {
        const float now = pre_[at + i] > 0 ? above_[at + i] : layer.slope * above_[at + i],
                    change = now - delta[at + i];
        delta[at + i] = now;
        return change;
      });
      if (l > 0) at -= net_.layers[l - 1].width;
      if (l > 0 || gram)
        product.add_to(l ? above_ + at : pull, l ? layer.weight : gram, l ? net_.layers[l - 1].width : joint_);
    }
  }

 private:
  const Network& net_;
  const int joint_, units_, top_;  // the last hidden layer starts at top_ among all the units
  float *pre_, *above_;

 public:
  float *delta, *pull;
};

}  // namespace emb2emb::cuda
