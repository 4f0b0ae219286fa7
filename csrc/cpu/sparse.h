// Products of mostly zero vectors with a matrix, reading only the rows that count.
// Such a product uses each weight once, so it is bound by the second-level cache. Those of several
// vectors are therefore gathered and done together, a block of the matrix at a time, from the first.
#pragma once

#include "linear.h"

namespace emb2emb::EMB2EMB_ISA {

struct Entry {
  int32_t place;
  float value;
};

// Its entries are in the order of their places.
struct SparseVector {
  explicit SparseVector(int64_t most) : begin(most), end(begin) {}

  // Takes its elements from value(at), a Vec each. `length` is padded.
  template <class Value>
  EMB2EMB_INLINE void gather(int64_t length, Value value) {
    Entry* next = begin;
    for (int64_t at = 0; at < length; at += kPanel) {
      alignas(64) float values[kPanel];
      std::uint64_t mask = 0;
      EMB2EMB_UNROLL
      for (int lane = 0; lane < kPanel; lane += kLanes) {
        const Vec v = value(at + lane);
        store(values + lane, v);
        mask |= lanes_nonzero(v) << lane;
      }
      for_lanes(mask, [&](int lane) { *next++ = {int32_t(at + lane), values[lane]}; });
    }
    end = next;
  }

  Buffer<Entry> begin;
  Entry* end;
};

// out += the entries times their rows of a block of `Width` columns, whose first row is the matrix's `first_row`.
template <int Width>
EMB2EMB_INLINE void add_entries(float* out, const Entry* begin, const Entry* end, const float* block, int64_t first_row,
                                int64_t stride) {
  constexpr int kVectors = Width / kLanes;
  Vec sums[kVectors];
  EMB2EMB_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = load(out + v * kLanes);
  for (const Entry* entry = begin; entry < end; ++entry) {
    const float* weights = block + (entry->place - first_row) * stride;
    EMB2EMB_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[v] += entry->value * load(weights + v * kLanes);
  }
  EMB2EMB_UNROLL
  for (int v = 0; v < kVectors; ++v) store(out + v * kLanes, sums[v]);
}

constexpr int kBlockWidth = 2 * kPanel;

template <class Body>
EMB2EMB_INLINE void for_column_blocks(int64_t columns, Body body) {
  int64_t column = 0;
  for (; column + kBlockWidth <= columns; column += kBlockWidth) body.template operator()<kBlockWidth>(column);
  if (column < columns) body.template operator()<kPanel>(column);
}

// out += the entries times the matrix, for one vector alone.
inline void add_product(float* out, const Entry* begin, const Entry* end, const Weight& matrix) {
  constexpr int64_t kStreams = 8;  // rows that the processor's prefetcher can follow at once
  for (; begin < end; begin += lesser<int64_t>(kStreams, end - begin)) {
    const Entry* stop = begin + lesser<int64_t>(kStreams, end - begin);
    for_column_blocks(matrix.columns, [&]<int Width>(int64_t column) {
      add_entries<Width>(out + column, begin, stop, matrix.data + column, 0, matrix.stride);
    });
  }
}

class SparseProducts {
 public:
  explicit SparseProducts(int64_t most) : jobs_(most) {}

  // Queues out += vector . matrix.
  void add(const SparseVector& vector, float* out) {
    if (vector.end != vector.begin) jobs_[count_++] = {vector.begin, vector.end, vector.end, out};
  }

  void run(const Weight& matrix) {
    int64_t heavy = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const Job job = jobs_[i];
      if (count_ >= kLeastJobs && (job.end - job.begin) * kHeavyShare >= matrix.rows) {
        jobs_[heavy++] = job;
      } else {
        add_product(job.out, job.begin, job.end, matrix);
      }
    }
    for (int64_t row = 0; row < matrix.rows && heavy > 0; row += kBlockRows) run_rows(heavy, matrix, row);
    count_ = 0;
  }

 private:
  static constexpr int64_t kBlockRows = 22 * 1024 / (kBlockWidth * sizeof(float));
  // Blocks pay only for several vectors at once, each with more than a few nonzeros in a block.
  static constexpr int64_t kLeastJobs = 4, kHeavyShare = 8;

  struct Job {
    const Entry *begin, *stop, *end;  // those from begin to stop are in hand
    float* out;
  };

  // The first `count` jobs' products with kBlockRows of the matrix.
  void run_rows(int64_t count, const Weight& matrix, int64_t row) {
    const int64_t depth = lesser(kBlockRows, matrix.rows - row);
    Job* const last = jobs_ + count;
    for (Job* job = jobs_; job < last; ++job) {
      job->stop = job->begin;
      while (job->stop < job->end && job->stop->place < row + depth) ++job->stop;
    }
    const bool packs = matrix.stride == matrix.columns;  // a spaced matrix fits the cache as it lies
    alignas(64) float block[kBlockRows * kBlockWidth];
    for_column_blocks(matrix.columns, [&]<int Width>(int64_t column) {
      if (packs) pack_block<Width>(block, matrix, row, depth, column);
      const float* from = packs ? block : matrix[row] + column;
      const int64_t stride = packs ? Width : matrix.stride;
      NextBlock<Width> next(matrix, row, depth, column, count);
      for (const Job* job = jobs_; job < last; ++job) {
        next.fetch_part();
        add_entries<Width>(job->out + column, job->begin, job->stop, from, row, stride);
      }
    });
    for (Job* job = jobs_; job < last; ++job) job->begin = job->stop;
  }

  Buffer<Job> jobs_;
  int64_t count_ = 0;
};

}  // namespace emb2emb::EMB2EMB_ISA
