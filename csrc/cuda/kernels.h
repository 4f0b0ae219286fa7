// What each CUDA kernel takes. Python checks shapes and allocates; see ops/cuda/. Nothing is padded or spaced.
// A block has any whole number of warps, and all its shared memory is the one dynamic array.
#pragma once

#include <cuda_runtime.h>

#include "../kernels.h"

namespace emb2emb::cuda {

constexpr int kMaxWeights = 100;

struct Launch {
  int device, blocks, threads;
  cudaStream_t stream;
};

struct FgimArgs {
  int dim;
  const float *z, *source;  // [rows, dim]; block i searches row i
  const double* target;     // [rows, aspects]
  Network classifier, discriminator;
  const float *gram, *y_start, *y_source;  // W W^T, W z and W source, for the stacked first layers W [N, dim]
  // A few rows are fastest in one launch, which is given `first`. For many, cuBLAS takes the dense products:
  // one launch only writes `first_delta`, and a second is given its products with G and leaves W^T p unadded.
  const float* first;                                 // W, or null
  float* first_delta;                                 // [rows, N], or null
  const float *classifier_pull, *discriminator_pull;  // [rows, N], or null
  int weight_count, max_steps;
  double decay, tolerance, margin, style_weight, adversarial_weight;
  float *p, *out, *confidence;  // [rows, N], [rows, dim], [rows]
  bool* success;
  int64_t *steps, *weight_index;
  double weights[kMaxWeights];
};

cudaError_t fgim(const FgimArgs&, const Launch&);

}  // namespace emb2emb::cuda
