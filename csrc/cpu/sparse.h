// Products of mostly zero vectors with a matrix, reading only the rows that count.
// Such a product uses each weight once, so it is bound by the second-level cache. Those of several
// vectors are therefore gathered and done together, a block of the matrix at a time, from the first.
#pragma once

#include "linear.h"

namespace emb2emb::EMB2EMB_ISA {

struct SparseVector {
  explicit SparseVector(int64_t most) : values(most), nonzero(most) {}

  // Takes its elements from value(at), a Vec each. `length` is padded.
  template <class Value>
  EMB2EMB_INLINE void gather(int64_t length, Value value) {
    float* to = values;
    int32_t* next = nonzero;
    for (int64_t at = 0; at < length; at += kPanel) {
      std::uint64_t mask = 0;
      EMB2EMB_UNROLL
      for (int lane = 0; lane < kPanel; lane += kLanes) {
        const Vec v = value(at + lane);
        store(to + at + lane, v);
        mask |= lanes_nonzero(v) << lane;
      }
      for_lanes(mask, [&](int lane) { *next++ = int32_t(at + lane); });
    }
    end = next;
  }

  Buffer<float> values;
  Buffer<int32_t> nonzero;
  const int32_t* end = nullptr;  // of the places listed in `nonzero`
};

class SparseProducts {
 public:
  explicit SparseProducts(int64_t most) : jobs_(most) {}

  // Queues out += vector . matrix.
  void add(const SparseVector& vector, float* out) {
    if (vector.end != vector.nonzero) jobs_[count_++] = {vector.values, vector.nonzero, vector.end, vector.end, out};
  }

  void run(const Weight& matrix) {
    int64_t heavy = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const Job job = jobs_[i];
      if (count_ >= kLeastJobs && (job.end - job.begin) * kHeavyShare >= matrix.rows) {
        jobs_[heavy++] = job;
      } else {
        for_blocks(matrix.columns, [&]<int Width>(int64_t column) {
          add_block<Width>(job, column, matrix.data + column, 0, matrix.stride);
        });
      }
    }
    for (int64_t row = 0; row < matrix.rows && heavy > 0; row += kBlockRows) run_rows(heavy, matrix, row);
    count_ = 0;
  }

 private:
  static constexpr int kBlockWidth = 2 * kPanel;
  static constexpr int64_t kBlockRows = 22 * 1024 / (kBlockWidth * sizeof(float));
  // Blocks pay only for several vectors at once, each with more than a few nonzeros in a block.
  static constexpr int64_t kLeastJobs = 4, kHeavyShare = 10;

  struct Job {
    const float* values;
    const int32_t *begin, *stop, *end;  // the rows from begin to stop are in hand
    float* out;
  };

  template <class Body>
  static EMB2EMB_INLINE void for_blocks(int64_t columns, Body body) {
    int64_t column = 0;
    for (; column + kBlockWidth <= columns; column += kBlockWidth) body.template operator()<kBlockWidth>(column);
    if (column < columns) body.template operator()<kPanel>(column);
  }

  // The first `count` jobs' products with kBlockRows of the matrix.
  void run_rows(int64_t count, const Weight& matrix, int64_t row) {
    const int64_t depth = lesser(kBlockRows, matrix.rows - row);
    Job* const last = jobs_ + count;
    for (Job* job = jobs_; job < last; ++job) {
      job->stop = job->begin;
      while (job->stop < job->end && *job->stop < row + depth) ++job->stop;
    }
    alignas(64) float block[kBlockRows * kBlockWidth];
    for_blocks(matrix.columns, [&]<int Width>(int64_t column) {
      pack_block<Width>(block, matrix, row, depth, column);
      for (const Job* job = jobs_; job < last; ++job) add_block<Width>(*job, column, block, row, Width);
    });
    for (Job* job = jobs_; job < last; ++job) job->begin = job->stop;
  }

  // `block` holds the matrix from `first_row` and `column` on.
  template <int Width>
  static EMB2EMB_INLINE void add_block(const Job& job, int64_t column, const float* block, int64_t first_row,
                                       int64_t stride) {
    constexpr int kVectors = Width / kLanes;
    float* out = job.out + column;
    Vec sums[kVectors];
    EMB2EMB_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] = load(out + v * kLanes);
    for (const int32_t* row = job.begin; row < job.stop; ++row) {
      const float* weights = block + (*row - first_row) * stride;
      EMB2EMB_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[v] += job.values[*row] * load(weights + v * kLanes);
    }
    EMB2EMB_UNROLL
    for (int v = 0; v < kVectors; ++v) store(out + v * kLanes, sums[v]);
  }

  Buffer<Job> jobs_;
  int64_t count_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
