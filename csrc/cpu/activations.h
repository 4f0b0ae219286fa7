// Activation functions, each with its derivative.
#pragma once

#include "offset_layer.h"

namespace emb2emb::EMB2EMB_ISA {

struct Activated {
  Vec value, slope;
};

// e^x - 1, accurate near zero too.
EMB2EMB_INLINE Vec expm1(Vec x) {
  const Vec series = x * (1 + x * (0.5f + x * (1.f / 6 + x * (1.f / 24 + x * (1.f / 120 + x * (1.f / 720))))));
  return magnitude(x) < 0.25f ? series : exp(x) - 1;
}

EMB2EMB_INLINE Activated relu_of(Vec x, float slope) {
  const Vec below = slope == 0 ? Vec{} : slope * x;
  return {x <= 0 ? below : x, x <= 0 ? splat(slope) : splat(1)};
}

// Past this, an exponential counts as zero. Smaller slopes would breed subnormal numbers, which are slow.
constexpr float kVanishing = 60;

EMB2EMB_INLINE Vec decay_of(Vec x) { return x > kVanishing ? Vec{} : exp(-x); }

EMB2EMB_INLINE Activated sigmoid_of(Vec x) {
  const Vec small = decay_of(magnitude(x));
  const Vec large = 1 / (1 + small);
  return {x > 0 ? large : small * large, small * large * large};
}

EMB2EMB_INLINE Activated tanh_of(Vec x) {
  const Vec twice = 2 * magnitude(x);
  const Vec small = decay_of(twice);
  const Vec large = 1 / (1 + small);
  const Vec size = -expm1(-twice) * large;
  return {x < 0 ? -size : size, 4 * small * large * large};
}

EMB2EMB_INLINE Activated silu_of(Vec x) {
  const Activated gate = sigmoid_of(x);
  return {x * gate.value, gate.value + x * gate.slope};
}

// The normal distribution's tail is Abramowitz and Stegun's 7.1.26, good to 1e-7.
EMB2EMB_INLINE Activated gelu_of(Vec x) {
  const Vec bell = decay_of(0.5f * x * x);
  const Vec t = 1 / (1 + 0.23164189f * magnitude(x));
  const Vec series = 0.127414796f + t * (-0.142248368f + t * (0.71070687f + t * (-0.72657601f + t * 0.53070271f)));
  const Vec tail = bell * t * series;
  const Vec gate = x > 0 ? 1 - tail : tail;
  return {x * gate, gate + 0.39894228f * x * bell};
}

EMB2EMB_INLINE Activated gelu_tanh_of(Vec x) {
  constexpr float kLinear = 1.5957691216f, kCubic = kLinear * 0.044715f;
  const Vec square = lesser(x * x, splat(1e4f));
  const Activated gate = sigmoid_of(x * (kLinear + kCubic * square));
  return {x * gate.value, gate.value + x * gate.slope * (kLinear + 3 * kCubic * square)};
}

// above * x over zero, and below * (e^x - 1) under it.
EMB2EMB_INLINE Activated elu_of(Vec x, float above, float below) {
  return {x > 0 ? above * x : below * expm1(x), x > 0 ? splat(above) : below * decay_of(-x)};
}

// Calls `body` with the layer's function, so that a loop inside it is compiled for each.
template <class Body>
EMB2EMB_INLINE void with_function(const Layer& layer, Body body) {
  const float slope = layer.slope;
  switch (layer.function) {
    case Function::kRelu:
      return body([=](Vec x) { return relu_of(x, slope); });
    case Function::kGelu:
      return body([](Vec x) { return gelu_of(x); });
    case Function::kGeluTanh:
      return body([](Vec x) { return gelu_tanh_of(x); });
    case Function::kTanh:
      return body([](Vec x) { return tanh_of(x); });
    case Function::kSigmoid:
      return body([](Vec x) { return sigmoid_of(x); });
    case Function::kSilu:
      return body([](Vec x) { return silu_of(x); });
    case Function::kElu:
      return body([=](Vec x) { return elu_of(x, 1, slope); });
    case Function::kSelu:
      return body([](Vec x) { return elu_of(x, kSeluScale, kSeluFloor); });
  }
}

}  // namespace emb2emb::EMB2EMB_ISA
