// Products of mostly zero vectors with a spaced matrix, reading only the rows that count.
// Such a product uses each weight once, so it is bound by the second-level cache. Those of several
// vectors are therefore gathered and done together, a block of the matrix at a time, from the first.
#pragma once

#include "products.h"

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

  // `matrix` is [rows, columns], both padded.
  void run(const float* matrix, int64_t rows, int64_t columns) {
    int64_t heavy = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const Job job = jobs_[i];
      if (count_ >= kLeastJobs && (job.end - job.begin) * kHeavyShare >= rows)
        jobs_[heavy++] = job;
      else
        sweep(&job, 1, matrix, columns);
    }
    for (int64_t row = 0; row < rows && heavy > 0; row += kBlockRows) {
      for (Job* job = jobs_; job < jobs_ + heavy; ++job)
        for (job->stop = job->begin; job->stop < job->end && *job->stop < row + kBlockRows;) ++job->stop;
      sweep(jobs_, heavy, matrix, columns);
      for (Job* job = jobs_; job < jobs_ + heavy; ++job) job->begin = job->stop;
    }
    count_ = 0;
  }

 private:
  static constexpr int kBlockVectors = 2 * kPanelVectors;
  static constexpr int64_t kBlockRows = 22 * 1024 / (kBlockVectors * sizeof(Vec));
  // Blocks pay only for several vectors at once, each with more than a few nonzeros in a block.
  static constexpr int64_t kLeastJobs = 4, kHeavyShare = 10;

  struct Job {
    const float* values;
    const int32_t *begin, *stop, *end;  // the rows from begin to stop are in hand
    float* out;
  };

  static void sweep(const Job* jobs, int64_t count, const float* matrix, int64_t columns) {
    int64_t column = 0;
    for (; column + 2 * kPanel <= columns; column += 2 * kPanel)
      add_block<kBlockVectors>(jobs, count, matrix, column, columns + kRowPadding);
    if (column < columns) add_block<kPanelVectors>(jobs, count, matrix, column, columns + kRowPadding);
  }

  template <int Vectors>
  static EMB2EMB_INLINE void add_block(const Job* jobs, int64_t count, const float* matrix, int64_t column,
                                       int64_t stride) {
    for (const Job* job = jobs; job < jobs + count; ++job) {
      float* out = job->out + column;
      Vec sums[Vectors];
      EMB2EMB_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v] = load(out + v * kLanes);
      for (const int32_t* row = job->begin; row < job->stop; ++row) {
        const float* weights = matrix + *row * stride + column;
        EMB2EMB_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[v] += job->values[*row] * load(weights + v * kLanes);
      }
      EMB2EMB_UNROLL
      for (int v = 0; v < Vectors; ++v) store(out + v * kLanes, sums[v]);
    }
  }

  Buffer<Job> jobs_;
  int64_t count_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
