// Threads and their scratch memory.
// No standard containers here or in any kernel: the linker would merge their copies across instruction sets.
#pragma once

#include <new>

#include "vec.h"

namespace emb2emb::EMB2EMB_ISA {

// An uninitialised array of plain values, aligned to a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : data_(static_cast<T*>(::operator new(count * sizeof(T), kAlignment))) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { ::operator delete(data_, kAlignment); }
  operator T*() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  T* data_;
};

// `count` objects, each built from the same arguments.
template <class T>
class Array {
 public:
  template <class... Arguments>
  explicit Array(int64_t count, const Arguments&... arguments) : Array(Room{count}) {
    for (; built_ < count; ++built_) new (items_ + built_) T(arguments...);
  }
  ~Array() {
    while (built_ > 0) items_[--built_].~T();
  }
  operator T*() const { return items_; }

 private:
  struct Room {
    int64_t count;
  };
  // Delegating to this makes the destructor run if one of the objects throws.
  explicit Array(Room room) : items_(room.count) {}

  Buffer<T> items_;
  int64_t built_ = 0;
};

template <class T>
EMB2EMB_INLINE void copy(T* to, const T* from, int64_t count) {
  __builtin_memcpy(to, from, count * sizeof(T));
}
EMB2EMB_INLINE void clear(float* to, int64_t count) { __builtin_memset(to, 0, count * sizeof(float)); }
EMB2EMB_INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
EMB2EMB_INLINE int64_t padded(int64_t length) { return divide_up(length, kPanel) * kPanel; }

// A view of rows that lie `stride` floats apart.
struct Matrix {
  float* data;
  int64_t stride;
  EMB2EMB_INLINE float* operator[](int64_t row) const { return data + row * stride; }
};

// Hands out rows to whichever thread asks next.
class RowQueue {
 public:
  // Tiles hold at most `most` rows, and come in a multiple of `threads` so that all finish together.
  RowQueue(int64_t rows, int64_t most, int threads)
      : rows(rows),
        threads(int(greater<int64_t>(lesser<int64_t>(threads, rows), 1))),
        tile(greater<int64_t>(divide_up(rows, greater<int64_t>(divide_up(rows, most * threads), 1) * threads), 1)) {}

  // The first of `count` consecutive rows; at or past `rows` when none are left.
  int64_t take(int64_t count) { return __atomic_fetch_add(&next_, count, __ATOMIC_RELAXED); }

  template <class Body>
  void for_tiles(Body body) {
    for (int64_t first; (first = take(tile)) < rows;) body(first, lesser(tile, rows - first));
  }

  const int64_t rows;
  const int threads;
  const int64_t tile;

 private:
  int64_t next_ = 0;
};

// Runs `body` once on each thread, in one parallel region with no barrier inside.
template <class Body>
void on_threads(int threads, Body body) {
  bool out_of_memory = false;
#pragma omp parallel num_threads(threads) if (threads > 1) reduction(|| : out_of_memory)
  try {
    body();
  } catch (const std::bad_alloc&) {
    out_of_memory = true;
  }
  if (out_of_memory) throw std::bad_alloc();
}

// Runs a `Worker`, built once a thread, over tiles of rows.
template <class Worker, class Args>
void run_tiles(const Args& args, int64_t rows, int64_t most, int threads) {
  RowQueue queue(rows, most, threads);
  on_threads(queue.threads, [&] {
    Worker worker(args, queue.tile);
    queue.for_tiles([&](int64_t first, int64_t count) { worker.run(first, count); });
  });
}

// For a pass that does little to each element: below 32,768 of them a second thread costs more than it saves.
template <class Body>
void for_each_item(int64_t items, int64_t item_size, int threads, Body body) {
  RowQueue queue(items, greater<int64_t>(items, 1), items * item_size < 32768 ? 1 : threads);
  on_threads(queue.threads, [&] {
    queue.for_tiles([&](int64_t first, int64_t count) {
      for (int64_t item = first; item < first + count; ++item) body(item);
    });
  });
}

}  // namespace emb2emb::EMB2EMB_ISA
