// Enough of CUDA to run csrc/cuda on a processor. Each thread is a fiber.
// Between two barriers the warps run one after another, and so do a warp's lanes, in an order that keeps
// changing: a missing barrier then gives a wrong result. Shared memory starts as NaN and has a checked end.
#pragma once

#include <math.h>
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#define __global__
#define __host__
#define __device__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

using std::max, std::min;
using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, kDivergence, kOverrun };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct dim3 { unsigned x; };
inline dim3 threadIdx, blockIdx, blockDim;

namespace emb2emb::cuda { alignas(16) inline float shared[32 * 1024]; }

namespace emulator {

using Place = void* [5];
enum Stop { kRunning, kAtWarpCall, kAtBarrier, kFinished };
struct Thread {
  Place place;
  Stop stop;
  unsigned calls, posted[2];  // two, since a lane may post again before all have read
  std::vector<char> stack = std::vector<char>(1 << 16);
};
inline Thread threads[256];
inline Place scheduler;
inline std::function<void()> body;
inline std::minstd_rand random;

// The compiler's own jumps, since AddressSanitizer intercepts the C library's and makes them very slow.
[[gnu::noinline, gnu::no_sanitize_address]] inline void jump(Place place) { __builtin_longjmp(place, 1); }

[[gnu::noipa, gnu::no_sanitize_address]] inline void yield(Stop stop) {
  threads[threadIdx.x].stop = stop;
  if (!__builtin_setjmp(threads[threadIdx.x].place)) jump(scheduler);
}

[[gnu::noipa, gnu::no_sanitize_address]] inline void resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (threads[thread].stop != kRunning) jump(threads[thread].place);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {threads[thread].stack.data(), 0, threads[thread].stack.size()};
  makecontext(&context, +[] { body(), yield(kFinished); }, 0);
  setcontext(&context);
}

// False if the threads do not all reach the same kind of stop.
inline bool run_block() {
  std::vector<unsigned> warps(blockDim.x / 32);
  std::iota(warps.begin(), warps.end(), 0);
  for (Thread& thread : threads) thread.stop = kRunning, thread.calls = 0;
  const auto agree = [](unsigned from, unsigned count) {
    return std::all_of(threads + from, threads + from + count, [&](Thread& t) { return t.stop == threads[from].stop; });
  };
  do {
    std::shuffle(warps.begin(), warps.end(), random);
    for (unsigned warp : warps) {
      do {
        for (unsigned lane = 0, twist = random() % 32; lane < 32; ++lane) resume(32 * warp + (lane ^ twist));
        if (!agree(32 * warp, 32)) return false;
      } while (threads[32 * warp].stop == kAtWarpCall);
    }
    if (!agree(0, blockDim.x)) return false;
  } while (threads[0].stop != kFinished);
  return true;
}

// Posts a value, and returns a reader of each lane's.
inline auto exchange(unsigned value) {
  const unsigned turn = threads[threadIdx.x].calls++ % 2;
  threads[threadIdx.x].posted[turn] = value;
  yield(kAtWarpCall);
  return [turn](unsigned lane) { return threads[threadIdx.x / 32 * 32 + lane].posted[turn]; };
}

}  // namespace emulator

inline void __syncthreads() { emulator::yield(emulator::kAtBarrier); }
inline int __popc(unsigned bits) { return std::popcount(bits); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int gap) {
  return std::bit_cast<T>(emulator::exchange(std::bit_cast<unsigned>(value))(threadIdx.x % 32 ^ gap));
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  const auto votes = emulator::exchange(vote);
  unsigned mask = 0;
  for (unsigned lane = 0; lane < 32; ++lane) mask |= votes(lane) << lane;
  return mask;
}

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaFuncSetAttribute(auto, cudaFuncAttribute, int) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t error) {
  return error == kDivergence ? "threads diverged at a barrier" : error == kOverrun ? "shared memory overrun" : "invalid argument";
}

template <class Args>
cudaError_t cudaLaunchKernel(void (*kernel)(Args), dim3 blocks, dim3 threads, void** arguments, size_t bytes, cudaStream_t) {
  char *const memory = reinterpret_cast<char*>(emb2emb::cuda::shared), *const end = memory + bytes + 4096;
  emulator::body = [=] { kernel(*static_cast<Args*>(arguments[0])); };
  blockDim = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks.x; ++blockIdx.x) {
    std::memset(memory, 0xff, end - memory);
    ASAN_POISON_MEMORY_REGION(memory + bytes, end - memory - bytes);
    const bool agreed = emulator::run_block();
    ASAN_UNPOISON_MEMORY_REGION(memory + bytes, end - memory - bytes);
    if (!agreed) return kDivergence;
    if (std::count(memory + bytes, end, char(0xff)) != end - memory - long(bytes)) return kOverrun;
  }
  return cudaSuccess;
}
