// A network of typed layers, forward and backward, for a pool of rows. ops/layers.py defines the layers.
// Each row keeps its slot while it lives, and a pass takes whichever slots need it.
// Every value is padded with zeros, which the products read and nothing writes.
#pragma once

#include "activations.h"
#include "sparse.h"

namespace emb2emb::EMB2EMB_ISA {

// More rows would share a pass over the weights, but their values would leave the second-level cache.
constexpr int kMaxSlots = 48;

struct Slots {
  int list[kMaxSlots];
  int count = 0;

  void add(int slot) { list[count++] = slot; }
  const int* begin() const { return list; }
  const int* end() const { return list + count; }
};

// The rows of a matrix that some slots hold.
struct RowList {
  RowList(const Matrix& matrix, const Slots& slots) {
    for (int i = 0; i < slots.count; ++i) rows[i] = matrix[slots.list[i]];
  }
  float* rows[kMaxSlots];
};

class DenseNetwork {
 public:
  // `points` holds each slot's input, of `dim` numbers.
  DenseNetwork(const Graph& graph, Matrix points, int64_t dim, int slots)
      : graph_(graph),
        dim_(dim),
        mends_(graph.count == 3 && is_under_relu(0) && graph.layers[1].source == 1 &&
               graph.layers[2].kind == LayerKind::kLinear && graph.layers[2].width == 1),
        memory_(graph.count ? slots * floats_per_slot() : 0),
        sparse_(slots, widest_sparse()),
        products_(slots) {
    float* next = memory_;
    const auto take = [&](int64_t width) {
      const Matrix matrix{next, padded(width) + kRowPadding};
      next += slots * matrix.stride;
      for (int slot = 0; slot < slots; ++slot) clear(matrix[slot] + width, padded(width) - width);
      return matrix;
    };
    if (graph.count == 0) return;
    values_[0] = points;
    gradients_[0] = take(dim);
    for (int l = 0; l < graph.count; ++l) {
      values_[l + 1] = take(width(l + 1));
      gradients_[l + 1] = take(width(l + 1));
      saved_[l] = take(saved_width(l));
    }
  }

  Matrix outputs() const { return values_[graph_.count]; }
  const float* output(int slot) const { return values_[graph_.count][slot]; }
  float* upstream(int slot) const { return gradients_[graph_.count][slot]; }
  const float* input_gradient(int slot) const { return gradients_[0][slot]; }

  // For a slot whose row starts afresh.
  void forget(int slot) {
    if (!mends_) return;
    clear(saved_[0][slot], padded(width(1)));
    clear(gradients_[0][slot], padded(dim_));
  }

  void forward(const Slots& slots) {
    for (int l = 0; l < graph_.count && slots.count > 0; ++l) {
      const Layer& layer = graph_.layers[l];
      if (layer.kind == LayerKind::kLinear) {
        const RowList out(values_[l + 1], slots), in(values_[layer.source], slots);
        linear_forward(out.rows, in.rows, slots.count, weight(layer), layer.bias);
      } else {
        for (const int slot : slots) forward_row(l, slot);
      }
    }
  }

  enum class Reach { kInput, kWeights };

  // From each slot's upstream() to its input_gradient(), or only as far as the weights' gradients need.
  void backward(const Slots& slots, Reach reach = Reach::kInput) {
    for (int value = mends_ ? 1 : 0; value < graph_.count; ++value) {
      for (const int slot : slots) clear(gradients_[value][slot], padded(width(value)));
    }
    for (int l = graph_.count - 1; l >= 0 && slots.count > 0; --l) {
      if (graph_.layers[l].kind == LayerKind::kLinear) {
        if (reach == Reach::kInput || graph_.layers[l].source > 0) backward_linear(l, slots);
      } else {
        for (const int slot : slots) backward_row(l, slot);
      }
    }
  }

  // Writes a slot's row of a tape (see Tape), with its gradients times `scale`.
  void record(float* tape, int64_t row, int slot, float scale) const {
    float* to = tape + row * tape_width();
    for (int l = 0; l < graph_.count; ++l) {
      const Layer& layer = graph_.layers[l];
      if (layer.kind != LayerKind::kLinear) continue;
      copy_padded(to, values_[layer.source][slot], width(layer.source));
      to += padded(width(layer.source));
      const float* gradient = gradients_[l + 1][slot];
      assign(to, padded(layer.width), [=](int64_t at) { return scale * load(gradient + at); });
      to += padded(layer.width);
    }
  }

 private:
  int64_t tape_width() const {
    int64_t total = kRowPadding;
    for (int l = 0; l < graph_.count; ++l) {
      const Layer& layer = graph_.layers[l];
      if (layer.kind == LayerKind::kLinear) total += padded(width(layer.source)) + padded(layer.width);
    }
    return total;
  }

  int64_t width(int value) const { return value == 0 ? dim_ : graph_.layers[value - 1].width; }

  Weight weight(const Layer& layer) const {
    const int64_t columns = padded(width(layer.source));
    return {.data = layer.weight, .rows = layer.width, .columns = columns, .stride = columns};
  }

  // An activation saves its slopes, a norm its two factors, and a Linear that mends its last gradient.
  int64_t saved_width(int l) const {
    const Layer& layer = graph_.layers[l];
    if (layer.kind == LayerKind::kActivation || (l == 0 && mends_)) return layer.width;
    return layer.kind == LayerKind::kNorm ? 2 : 0;
  }

  int64_t floats_per_slot() const {
    int64_t total = padded(dim_) + kRowPadding;
    for (int l = 0; l < graph_.count; ++l) total += 2 * padded(width(l + 1)) + padded(saved_width(l)) + 3 * kRowPadding;
    return total;
  }

  // Whether layer l is a Linear under a ReLU, which passes no gradient to the units that are off.
  bool is_under_relu(int l) const {
    if (graph_.layers[l].kind != LayerKind::kLinear || l + 1 == graph_.count) return false;
    const Layer& next = graph_.layers[l + 1];
    return next.kind == LayerKind::kActivation && next.function == Function::kRelu && next.slope == 0;
  }

  int64_t widest_sparse() const {
    int64_t widest = 0;
    for (int l = 0; l < graph_.count; ++l) {
      if (is_under_relu(l)) widest = greater(widest, padded(width(l + 1)));
    }
    return widest;
  }

  // Rows whose gradient is mostly zero take the sparse product. Either gives the same bits.
  void backward_linear(int l, const Slots& slots) {
    const Layer& layer = graph_.layers[l];
    const int64_t length = padded(layer.width);
    Slots dense;
    for (const int slot : slots) {
      const float* upstream = gradients_[l + 1][slot];
      if (l == 0 && mends_) keep_only_the_change(slot);
      if (is_under_relu(l) && 2 * count_nonzero(upstream, length) < layer.width) {
        sparse_[slot].gather(length, [=](int64_t at) { return load(upstream + at); });
        products_.add(sparse_[slot], gradients_[layer.source][slot]);
      } else {
        dense.add(slot);
      }
    }
    products_.run(weight(layer));
    const RowList out(gradients_[layer.source], dense), in(gradients_[l + 1], dense);
    if (dense.count > 0) linear_backward(out.rows, in.rows, dense.count, weight(layer));
  }

  void keep_only_the_change(int slot) {
    float* last = saved_[0][slot];
    float* gradient = gradients_[1][slot];
    assign(gradient, padded(width(1)), [=](int64_t at) {
      const Vec now = load(gradient + at);
      const Vec change = now - load(last + at);
      store(last + at, now);
      return change;
    });
  }

  static int64_t count_nonzero(const float* x, int64_t length) {
    return int64_t(sum_over(length, [=](int64_t at) { return load(x + at) != 0 ? splat(1) : Vec{}; }));
  }

  void forward_row(int l, int slot) {
    const Layer& layer = graph_.layers[l];
    const float* in = values_[layer.source][slot];
    float* out = values_[l + 1][slot];
    float* saved = saved_[l][slot];
    switch (layer.kind) {
      case LayerKind::kActivation:
        return with_function(layer, [&](auto function) {
          for_spans(layer.width, [=](Span span) {
            const Activated result = function(load(in + span.at));
            span.put(out, result.value);
            store(saved + span.at, result.slope);
          });
        });
      case LayerKind::kNorm:
        return normalize(layer, in, out, saved);
      case LayerKind::kScale:
        return for_spans(layer.width, [&](Span span) {
          span.put(out, span.get(in) * span.get(layer.weight) + span.get(layer.bias));
        });
      case LayerKind::kAdd: {
        const float* other = values_[layer.other][slot];
        return for_spans(layer.width, [=](Span span) { span.put(out, span.get(in) + span.get(other)); });
      }
      case LayerKind::kLinear:
        return;
    }
  }

  static void normalize(const Layer& layer, const float* in, float* out, float* saved) {
    const int64_t length = padded(layer.width);
    const float mean = layer.centered ? sum_over(length, [=](int64_t at) { return load(in + at); }) / layer.width : 0;
    for_spans(layer.width, [=](Span span) { span.put(out, span.get(in) - mean); });
    const float size = __builtin_sqrtf(layer.share * dot(out, out, length) + layer.epsilon);
    const float factor = 1 / greater(size, layer.floor);
    for_spans(layer.width, [=](Span span) { span.put(out, factor * span.get(out)); });
    saved[0] = factor;
    saved[1] = size < layer.floor ? 0 : layer.share;  // how far the size takes part in the gradient
  }

  void backward_row(int l, int slot) {
    const Layer& layer = graph_.layers[l];
    const int64_t length = padded(layer.width);
    const float* upstream = gradients_[l + 1][slot];
    const float* saved = saved_[l][slot];
    float* gradient = gradients_[layer.source][slot];
    const auto accumulate = [&](auto term) {
      for_spans(layer.width, [=](Span span) { span.put(gradient, span.get(gradient) + term(span)); });
    };
    switch (layer.kind) {
      case LayerKind::kActivation:
        return accumulate([=](Span span) { return span.get(upstream) * span.get(saved); });
      case LayerKind::kNorm: {
        const float* out = values_[l + 1][slot];
        const float factor = saved[0];
        const float along = saved[1] * dot(upstream, out, length);
        const float total = layer.centered ? sum_over(length, [=](int64_t at) { return load(upstream + at); }) : 0;
        const float mean = total / layer.width;
        return accumulate([=](Span span) { return factor * (span.get(upstream) - mean - along * span.get(out)); });
      }
      case LayerKind::kScale:
        return accumulate([&](Span span) { return span.get(upstream) * span.get(layer.weight); });
      case LayerKind::kAdd:
        mix(gradient, 1, 1, upstream, length);
        return mix(gradients_[layer.other][slot], 1, 1, upstream, length);
      case LayerKind::kLinear:
        return;
    }
  }

  const Graph& graph_;
  const int64_t dim_;
  // With one layer of ReLUs and one output, the gradient changes only where a unit flips, and is mended there.
  const bool mends_;
  Buffer<float> memory_;
  Array<SparseVector> sparse_;
  SparseProducts products_;
  Matrix values_[kMaxLayers + 1], gradients_[kMaxLayers + 1], saved_[kMaxLayers];
};

}  // namespace emb2emb::EMB2EMB_ISA
