// Greedy decoding in one launch. A row that ends gives its slot to the next one waiting, and no logit is stored.
#include "lstm.cuh"

namespace emb2emb::cuda {
namespace {

struct Best {
  float logit;
  int token;

  // The lowest token wins a tie, as in torch.
  __device__ __forceinline__ void offer(Best other) {
    if (other.logit > logit || (other.logit == logit && other.token < token)) *this = other;
  }
};

class Decoder {
 public:
  __host__ __device__ Decoder(Arena& arena, const GreedyArgs& args)
      : args_(args),
        lstm_(arena, args.cell),
        features_(arena.take(args.projection ? args.features * kSlots : 0)),
        logits_(arena.take(kMaxWarps * kSlots)),
        choices_(arena.take<int>(kMaxWarps * kSlots)),
        written_(arena.take<int>(kSlots)) {}

  __device__ __forceinline__ void run() {
    for_each(kSlots, [&](int slot) { take_row(slot); });
    while (load_new_rows()) {
      lstm_.step(args_.gate_term);
      find_best(make_features());
      for_each(kSlots, [&](int slot) { write(slot); });
    }
  }

 private:
  __device__ __forceinline__ void take_row(int slot) {
    const int row = atomicAdd(args_.taken, 1);
    lstm_.rows[slot] = row < args_.rows ? row : -1, lstm_.tokens[slot] = args_.start_token, written_[slot] = 0;
  }

  // False once every slot is empty.
  __device__ __forceinline__ bool load_new_rows() {
    const int width = args_.cell.width;
    bool any = false;
    for (int slot = 0; slot < kSlots; ++slot) {
      const int64_t row = lstm_.rows[slot];
      any = any || row >= 0;
      for (int unit = threadIdx.x; unit < width && written_[slot] == 0; unit += blockDim.x) {
        lstm_.hidden[unit * kSlots + slot] = row < 0 ? 0 : args_.hidden[row * width + unit];
        lstm_.memory[unit * kSlots + slot] = row < 0 ? 0 : args_.memory[row * width + unit];
      }
    }
    __syncthreads();
    return any;
  }

  __device__ __forceinline__ const float* make_features() {
    if (!args_.projection && !args_.feature_term) return lstm_.hidden;
    const int count = args_.features, gap = (count + kColumns - 1) / kColumns;
    float* features = args_.projection ? features_ : lstm_.spare;
    for_each(gap, [&](int first) {
      Sums sums = {};
      if (args_.projection) multiply(sums, lstm_.hidden, args_.cell.width, args_.projection, count, first, gap);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
#pragma unroll
        for (int slot = 0; slot < kSlots; ++slot) {
          const int64_t i = first + c * gap, row = lstm_.rows[slot];
          if (i >= count) continue;
          const float term = args_.feature_term && row >= 0 ? args_.feature_term[row * count + i] : 0;
          features[i * kSlots + slot] = term + (args_.projection ? sums[c][slot] : lstm_.hidden[i * kSlots + slot]);
        }
      }
    });
    return features;
  }

  // Leaves each warp's best token for each slot. NaN counts as infinity, which ends the row.
  __device__ __forceinline__ void find_best(const float* features) {
    const int vocabulary = args_.cell.vocabulary, gap = blockDim.x;
    Best best[kSlots];
    for (Best& own : best) own = {-INFINITY, vocabulary};
    for (int first = threadIdx.x; first < vocabulary; first += kColumns * gap) {
      Sums sums = {};
      multiply(sums, features, args_.features, args_.output, vocabulary, first, gap);
#pragma unroll
      for (int c = 0; c < kColumns; ++c) {
        const int token = min(first + c * gap, vocabulary - 1);
#pragma unroll
        for (int slot = 0; slot < kSlots; ++slot) {
          const float logit = sums[c][slot] + args_.bias[token];
          best[slot].offer({isnan(logit) ? INFINITY : logit, token});
        }
      }
    }
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      Best own = best[slot];
      for (int lanes = kWarp / 2; lanes > 0; lanes /= 2)
        own.offer({__shfl_xor_sync(kAllLanes, own.logit, lanes), __shfl_xor_sync(kAllLanes, own.token, lanes)});
      const int at = threadIdx.x / kWarp * kSlots + slot;
      if (threadIdx.x % kWarp == 0) logits_[at] = own.logit, choices_[at] = own.token;
    }
    __syncthreads();
  }

  __device__ __forceinline__ void write(int slot) {
    const int64_t row = lstm_.rows[slot];
    if (row < 0) return;
    Best best{logits_[slot], choices_[slot]};
    for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp)
      best.offer({logits_[warp * kSlots + slot], choices_[warp * kSlots + slot]});
    const bool ended = best.token == args_.end_token || !isfinite(best.logit);
    if (!ended) args_.tokens[row * args_.max_tokens + written_[slot]++] = lstm_.tokens[slot] = best.token;
    if (!ended && written_[slot] < args_.max_tokens) return;
    args_.lengths[row] = written_[slot];
    take_row(slot);
  }

  const GreedyArgs& args_;
  Lstm lstm_;
  float *features_, *logits_;
  int *choices_, *written_;
};

__global__ void __launch_bounds__(kMaxThreads) greedy_decode_kernel(const __grid_constant__ GreedyArgs args) {
  Arena arena{shared};
  Decoder(arena, args).run();
}

}  // namespace

cudaError_t greedy_decode(const GreedyArgs& args, const Launch& where) {
  return launch<Decoder>(greedy_decode_kernel, args, where);
}

}  // namespace emb2emb::cuda
