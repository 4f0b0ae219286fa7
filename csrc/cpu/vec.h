// The vector type that every kernel is written in, and the only file with intrinsics.
// It uses the compiler's vector extensions, so the baseline build is SSE2 on x86 and NEON on Arm.
#pragma once

#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "../kernels.h"

#define EMB2EMB_INLINE inline __attribute__((always_inline))
#define EMB2EMB_UNROLL _Pragma("GCC unroll 16")

namespace emb2emb::EMB2EMB_ISA {

// A product's tile is kTileRows x kPanelVectors accumulators, as many as the registers can hold.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kTileRows = 6;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kTileRows = 3;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kTileRows = 5;
#else
constexpr int kLanes = 4, kTileRows = 2;
#endif
constexpr int kPanelVectors = 4, kPanel = kPanelVectors * kLanes;
constexpr float kInfinity = __builtin_inff();

typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef float Quad __attribute__((vector_size(16)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef std::uint32_t Bits __attribute__((vector_size(4 * kLanes)));

template <class T>
EMB2EMB_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
EMB2EMB_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

template <class T>
EMB2EMB_INLINE T clamp(T x, T low, T high) {
  return lesser(greater(x, low), high);
}

EMB2EMB_INLINE Vec splat(float x) { return x - Vec{}; }

template <class V = Vec>
EMB2EMB_INLINE V load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

// A load that stays in a register. The compiler would otherwise repeat it inside each instruction that uses it.
EMB2EMB_INLINE Vec load_once(const float* from) {
  Vec v = load(from);
#if defined(__AVX2__)
  asm("" : "+v"(v));
#endif
  return v;
}

EMB2EMB_INLINE void store(float* to, Vec v) {
  typedef float Unaligned __attribute__((vector_size(sizeof v), aligned(4)));
  *reinterpret_cast<Unaligned*>(to) = v;
}

// One vector's worth of an array whose length need not be a multiple of kLanes.
struct Span {
  int64_t at;
  int count;

  EMB2EMB_INLINE Vec get(const float* array) const {
    if (count == kLanes) return load(array + at);
    Vec v{};
    for (int i = 0; i < count; ++i) v[i] = array[at + i];
    return v;
  }

  EMB2EMB_INLINE void put(float* array, Vec v) const {
    if (count == kLanes) return store(array + at, v);
    for (int i = 0; i < count; ++i) array[at + i] = v[i];
  }
};

template <class Body>
EMB2EMB_INLINE void for_spans(int64_t length, Body body) {
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) body(Span{at, kLanes});
  if (at < length) body(Span{at, int(length - at)});
}

template <class Combine>
EMB2EMB_INLINE float reduce(Vec v, Combine combine) {
  Quad quads[kLanes / 4];
  __builtin_memcpy(quads, &v, sizeof v);
  Quad q = quads[0];
  EMB2EMB_UNROLL
  for (int i = 1; i < kLanes / 4; ++i) q = combine(q, quads[i]);
  return combine(combine(q[0], q[2]), combine(q[1], q[3]));
}

EMB2EMB_INLINE float sum(Vec v) {
  return reduce(v, [](auto a, auto b) { return a + b; });
}

// The sums of four vectors, for little more than the cost of one.
EMB2EMB_INLINE Quad sums_of(const Vec (&v)[4]) {
#if defined(__AVX2__)
  __m256 parts[4];
  EMB2EMB_UNROLL
  for (int i = 0; i < 4; ++i) {
#if defined(__AVX512F__)
    parts[i] = _mm512_extractf32x8_ps(v[i], 0) + _mm512_extractf32x8_ps(v[i], 1);
#else
    parts[i] = v[i];
#endif
  }
  const __m256 first = _mm256_unpacklo_ps(parts[0], parts[1]) + _mm256_unpackhi_ps(parts[0], parts[1]);
  const __m256 second = _mm256_unpacklo_ps(parts[2], parts[3]) + _mm256_unpackhi_ps(parts[2], parts[3]);
  const __m256 halves = _mm256_shuffle_ps(first, second, 0x44) + _mm256_shuffle_ps(first, second, 0xee);
  return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
#else
  return Quad{sum(v[0]), sum(v[1]), sum(v[2]), sum(v[3])};
#endif
}

EMB2EMB_INLINE float largest(Vec v) {
  return reduce(v, [](auto a, auto b) { return greater(a, b); });
}
EMB2EMB_INLINE Vec square_root(Vec v) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, v);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(v);
#else
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
#endif
}
EMB2EMB_INLINE Vec magnitude(Vec v) { return (Vec)((Bits)v & 0x7fffffffu); }

#if defined(__AVX512F__)
EMB2EMB_INLINE std::uint64_t lanes_above(Vec a, Vec b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
EMB2EMB_INLINE std::uint64_t lanes_nonzero(Vec a) { return _mm512_cmp_ps_mask(a, Vec{}, _CMP_NEQ_UQ); }
#else
EMB2EMB_INLINE std::uint64_t lanes_set(Ints mask) {
#if defined(__AVX2__)
  return unsigned(_mm256_movemask_ps((__m256)mask));
#else
  const Ints bits = mask & Ints{1, 2, 4, 8};
  return unsigned(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}
EMB2EMB_INLINE std::uint64_t lanes_above(Vec a, Vec b) { return lanes_set(a > b); }
EMB2EMB_INLINE std::uint64_t lanes_nonzero(Vec a) { return lanes_set(a != Vec{}); }
#endif

template <class Body>
EMB2EMB_INLINE void for_lanes(std::uint64_t mask, Body body) {
  for (; mask; mask &= mask - 1) body(__builtin_ctzll(mask));
}

// Adds to each lane the dot product of its four bytes in `small` (0..127) and in `weights` (signed).
// The 7-bit range keeps a pair of products within 16 bits.
EMB2EMB_INLINE Ints add_byte_products(Ints total, Ints small, Ints weights) {
#if defined(__AVX512VNNI__)
  return (Ints)_mm512_dpbusd_epi32((__m512i)total, (__m512i)small, (__m512i)weights);
#elif defined(__AVX512F__)
  return total + (Ints)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)small, (__m512i)weights), _mm512_set1_epi16(1));
#elif defined(__AVX2__)
  return total + (Ints)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)small, (__m256i)weights), _mm256_set1_epi16(1));
#else
  typedef std::int16_t Shorts __attribute__((vector_size(4 * kLanes)));
  const Shorts s = (Shorts)small, w = (Shorts)weights;
  const Ints pairs = (Ints)((s & 0xff) * ((Shorts)((Bits)w << 8) >> 8) + (s >> 8) * (w >> 8));
  return total + ((Ints)((Bits)pairs << 16) >> 16) + (pairs >> 16);
#endif
}

// Adds to each 16-bit half of a lane the dot product of its two bytes in `unsigned_bytes` and in `signed_bytes`.
// That product must fit in 16 bits. The running total may wrap around.
EMB2EMB_INLINE Ints add_pair_products(Ints total, Ints unsigned_bytes, Ints signed_bytes) {
  typedef std::uint16_t Halves __attribute__((vector_size(4 * kLanes)));
#if defined(__AVX512F__)
  const Halves pairs = (Halves)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
#elif defined(__AVX2__)
  const Halves pairs = (Halves)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
#else
  typedef std::int16_t Shorts __attribute__((vector_size(4 * kLanes)));
  const Halves u = (Halves)unsigned_bytes, s = (Halves)signed_bytes;
  const Halves pairs = (u & 0xff) * (Halves)((Shorts)(s << 8) >> 8) + (u >> 8) * (Halves)((Shorts)s >> 8);
#endif
  total = (Ints)((Halves)total + pairs);
#if defined(__AVX2__)
  asm("" : "+v"(total));  // or the compiler reorders a chain of these, and runs out of registers
#endif
  return total;
}

// The sum of each lane's two signed 16-bit halves.
EMB2EMB_INLINE Ints join_halves(Ints halves) {
#if defined(__AVX512F__)
  return (Ints)_mm512_madd_epi16((__m512i)halves, _mm512_set1_epi16(1));
#elif defined(__AVX2__)
  return (Ints)_mm256_madd_epi16((__m256i)halves, _mm256_set1_epi16(1));
#else
  return ((Ints)((Bits)halves << 16) >> 16) + (halves >> 16);
#endif
}

// Adding this leaves the nearest integer in a float's low bits.
constexpr float kRounder = 12582912.0f;

// 2^n e^r with |r| <= ln(2) / 2, where the Taylor series is good to an ulp. NaN passes through.
EMB2EMB_INLINE Vec exp(Vec x) {
  x = lesser(greater(x, splat(-80.0f)), splat(80.0f));
  const Vec shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const Vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  const Vec series = 1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
  return series * (Vec)(((Bits)shifted + 127) << 23);
}

EMB2EMB_INLINE Vec sigmoid(Vec x) { return 1 / (1 + exp(-x)); }
EMB2EMB_INLINE Vec tanh(Vec x) { return 2 / (1 + exp(-2 * x)) - 1; }

}  // namespace emb2emb::EMB2EMB_ISA
