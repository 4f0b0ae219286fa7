// Encoding: a block reads kSlots rows of like length to their ends.
#include "lstm.cuh"

namespace emb2emb::cuda {
namespace {

struct Reader : Lstm {
  __host__ __device__ Reader(Arena& arena, const PoolArgs& args)
      : Lstm(arena, args.cell), lengths(arena.take<int>(kSlots)) {}
  int* lengths;
};

__global__ void __launch_bounds__(kMaxThreads) lstm_pool_kernel(const __grid_constant__ PoolArgs args) {
  Arena arena{shared};
  Reader lstm(arena, args);
  const int width = args.cell.width;
  for_each(kSlots, [&](int slot) {
    const int place = blockIdx.x * kSlots + slot, row = place < args.rows ? int(args.order[place]) : -1;
    lstm.rows[slot] = row, lstm.lengths[slot] = row < 0 ? 0 : min(int(args.lengths[row]), args.length);
  });
  for_each(width * kSlots, [&](int i) { lstm.hidden[i] = lstm.memory[i] = 0; });
  int longest = 0;
  for (int slot = 0; slot < kSlots; ++slot) longest = max(longest, lstm.lengths[slot]);

  for (int position = 0; position < longest; ++position) {
    for_each(kSlots, [&](int slot) {
      // The host cannot check the ids of a captured graph's later inputs.
      const int token =
          position < lstm.lengths[slot] ? int(args.tokens[int64_t(lstm.rows[slot]) * args.length + position]) : 0;
      lstm.tokens[slot] = min(max(token, 0), args.cell.vocabulary - 1);
    });
    lstm.step(nullptr);
    for_each(width, [&](int unit) {
      for (int slot = 0; slot < kSlots; ++slot)
        if (args.total ? position < lstm.lengths[slot] : position + 1 == lstm.lengths[slot])
          args.pooled[int64_t(lstm.rows[slot]) * width + unit] += lstm.hidden[unit * kSlots + slot];
    });
  }
}

}  // namespace

cudaError_t lstm_pool(const PoolArgs& args, const Launch& where) {
  return launch<Reader>(lstm_pool_kernel, args, where);
}

}  // namespace emb2emb::cuda
