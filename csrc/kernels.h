// What each CPU kernel takes. Python checks shapes, lays out weights and allocates; see ops/native.py.
// Arrays are row-major. A "padded" size is a multiple of Kernels::panel, filled out with zeros.
// A "packed" matrix [depth, columns] is stored as [columns / panel, depth, panel].
// A "spaced" matrix has kRowPadding spare floats after each row, so that its columns spread over the cache's sets.
#pragma once

#include <cstdint>

namespace emb2emb {

using std::int32_t;
using std::int64_t;

constexpr int kRowPadding = 16;

struct CosineArgs {
  int64_t rows, dim;
  const float *a, *b;  // [rows, dim]
  float* sums;         // [rows, 3]: the cosine, |a| and |b|, for the backward pass
  float* loss;         // [rows]
};

struct CosineBackwardArgs {
  int64_t rows, dim;
  const float *a, *b, *sums;
  const float* upstream;   // [rows]
  float *grad_a, *grad_b;  // [rows, dim]; either may be null
};

struct OffsetArgs {
  int64_t rows, dim;
  float* hidden;              // [rows, dim]. Forward: W y in, SELU(W y + b) out. Backward: read only.
  const float* y;             // [rows, dim]. Forward: the layer's input. Backward: the output's gradient.
  float* out;                 // [rows, dim]. Forward: y + c. Backward: hidden's gradient in, W y's out.
  float *bias_in, *bias_out;  // [dim]. Forward: b and c. Backward: their gradients are written.
};

struct Strided {
  float* data;
  int64_t row, column;  // strides
  [[gnu::always_inline]] float& at(int64_t i, int64_t j) const { return data[i * row + j * column]; }
};

struct ProductArgs {
  int64_t rows, depth, columns;  // none is zero
  Strided a, b, out;
  bool add;
};

constexpr int kMaxHiddenLayers = 8;

struct HiddenLayer {
  int64_t width;  // padded
  float slope;    // of the activation below zero
  const float* bias;
  const float *weight, *transposed;  // [width, below] and [below, width], spaced; null in the first layer
};

struct Network {
  int depth;  // hidden layers; 0 for an absent network
  HiddenLayer layers[kMaxHiddenLayers];
  int64_t outputs;
  const float *output_weight, *output_bias;  // [outputs, last width], [outputs]
  const float* reach;                        // [first width]: how much a unit can move an output
};

// What both FGIM kernels take. ops/reference/fgim.py defines the search.
struct Search {
  int64_t rows, dim;
  const float *z, *source;  // [rows, dim]
  const double* target;     // [rows, aspects]; under a softmax, [rows] classes
  const double* weights;
  int64_t weight_count;  // 0 asks for the nearest point
  int64_t max_steps;
  double decay, tolerance, style_weight, adversarial_weight;
  double margin;  // the relative precision of the caller's own reading, if that is coarser than float32
  float* out;     // [rows, dim]
  bool* success;
  int64_t *steps, *weight_index;
  float *confidence, *distance;
};

struct FgimArgs : Search {
  Network classifier, discriminator;
  // W stacks both networks' first layers, N rows in all.
  const float *first, *first_packed, *gram;  // W [N, padded dim] spaced, its transpose packed, W W^T spaced
};

constexpr int kMaxLayers = 64;

// These mirror ops/layers.py.
enum class LayerKind { kLinear, kActivation, kNorm, kScale, kAdd };
enum class Function { kRelu, kGelu, kGeluTanh, kTanh, kSigmoid, kSilu, kElu, kSelu };

// Value 0 is the network's input, and layer i makes value i + 1.
struct Layer {
  LayerKind kind;
  int source, other;    // the values that it reads; only kAdd has another
  int64_t width;        // of its result, not padded
  const float* weight;  // kLinear: [width, padded width of the source]. kScale: [width]
  const float* bias;    // [width]; null in a kLinear without one
  Function function;
  float slope;
  bool centered;
  float share, epsilon, floor;
};

struct Graph {
  int count;  // 0 for an absent network
  Layer layers[kMaxLayers];
};

enum class GoalKind { kLogits, kValue, kClass, kOtherClass };

struct RegionArgs {
  const float *lower, *upper;  // [rows, dim], or both null
  const float* radius;         // [rows], in the L2 norm, or null
  bool max_norm, sphere;
};

struct DenseArgs : Search {
  Graph classifier, discriminator;
  GoalKind goal;
  RegionArgs region;
  // If given, z holds the outputs of a first layer W, this is W W^T, spaced, and `out` gets p, for a move of W^T p.
  const float* gram;
};

struct Moments {
  float *value, *mean, *square;
};

struct TapedLinear {
  int64_t inputs, outputs;
  Moments weight, bias;  // [outputs, inputs] and [outputs]
};

// It is spaced, with a row for each that a network has read. For each Linear in turn,
// that holds its input and then the gradient at its output, both padded.
struct Tape {
  const float* numbers;
  int64_t rows, stride;
  int count;
  TapedLinear linears[kMaxLayers];
};

struct GradientNormArgs {
  Tape tape;
  double* squares;  // [rows]; their sum is the squared norm of all the gradients
};

struct AdamSettings {
  float scale;  // of the gradient
  float beta1, beta2, step_size, correction, epsilon, decay;
};

struct AdamArgs {
  Tape tape;
  AdamSettings settings;
};

struct MappingArgs {
  int64_t rows, dim;
  const float *z, *goal;  // [rows, dim]
  const float* target;    // [rows, the classifier's outputs], or null without a classifier
  Graph mapping, classifier, discriminator;
  double style_weight, cosine_weight, adversarial_weight, own_weight;
  float *mapping_tape, *discriminator_tape;  // the second has two rows for each: at x, and at the goal
  float* loss;                               // [rows]
};

struct GramArgs {
  int64_t rows, depth;  // depth is padded
  Strided matrix;       // [rows, depth], with whole rows
  float* gram;          // [rows, padded rows], spaced
};

struct Cell {
  int64_t width;           // H, padded
  const float* table;      // [V, 4, H]: each token's share of the gates, biases included
  const float* recurrent;  // [H / lanes, H, 4, lanes]: a panel holds all four gates of its units
};

struct ReadArgs {
  Cell cell;
  int64_t rows, length;
  const int64_t *tokens, *lengths, *order;  // [rows, length]; `order` lists the rows lexically
  const float* gate_term;                   // [4, H] for all rows, or null
  float *last, *total;                      // [rows, H]: the last state and the states' sum, or null
  const float* readout;                     // [V, H], or null
  const int64_t* targets;                   // [rows, length]
  float* scores;                            // [rows, length]: state . readout[target]
};

struct Decoder {
  Cell cell;
  int64_t features;            // E, padded; H where there is no projection
  const float* projection;     // [H, E] packed, or null
  const float *output, *bias;  // [V, E], [V]
  int64_t rows;
  const float *hidden, *memory;           // [rows, H]: the first state
  const float *gate_term, *feature_term;  // [rows, 4, H] and [rows, E], or null
  int64_t start_token, max_tokens;
};

struct GreedyArgs {
  Decoder decoder;
  int64_t end_token, padded_vocabulary;
  const std::int8_t* quantized;  // [V / panel, E / 4, panel, 4]
  const int32_t* quantized_sum;
  const float *scale, *padded_bias, *norm, *error_norm;  // a token each; the bias is padded with -inf
  int64_t *tokens, *lengths;                             // [rows, max_tokens], [rows]
};

struct BeamArgs {
  Decoder decoder;
  int64_t beam, results, prefix_length;
  float floor;
  const int64_t *prefixes, *prefix_lengths, *closers;
  int64_t padded_choices;
  const int64_t* choices;                    // the tokens that may be written
  const bool* is_choice;                     // [V]
  const float *choice_weight, *choice_bias;  // [E, choices] packed; the bias is padded with -inf
  int64_t *tokens, *lengths;                 // [rows, results, max_tokens], [rows, results]
  float* scores;                             // [rows, results], -inf on entry
};

// ops/reference/int8_linear.py defines the rounding and these sizes, which are the same in every instruction set.
constexpr int kInt8Block = 32, kInt8Panel = 16;

// Depth is padded to whole blocks, and columns to whole panels. A block's input 8 q + j is byte q of its word j.
struct Int8Weight {
  int64_t depth, columns;  // neither is zero or padded
  std::uint8_t* bytes;     // [panels, blocks, 8, kInt8Panel, 4]: the rounded weights plus 128
  float* steps;            // [padded columns]: the weight that 1 stands for
};

struct Int8PackArgs {
  const float* source;  // [columns, depth]
  Int8Weight weight;    // its bytes and steps are written
};

struct Int8LinearArgs {
  int64_t rows;
  const float* x;  // [rows, depth]
  Int8Weight weight;
  const float* bias;  // [columns], or null
  float* out;         // [rows, columns]
};

struct Kernels {
  const char* name;
  int lanes, panel;
  void (*cosine_loss)(const CosineArgs&, int threads);
  void (*cosine_loss_backward)(const CosineBackwardArgs&, int threads);
  void (*offset_layer)(const OffsetArgs&, int threads);
  void (*offset_layer_backward)(const OffsetArgs&, int threads);
  void (*strided_product)(const ProductArgs&, int threads);
  void (*fgim)(const FgimArgs&, int threads);
  void (*fgim_dense)(const DenseArgs&, int threads);
  void (*gram)(const GramArgs&, int threads);
  void (*mapping_loss)(const MappingArgs&, int threads);
  void (*gradient_norm)(const GradientNormArgs&, int threads);
  void (*adamw)(const AdamArgs&, int threads);
  void (*lstm_read)(const ReadArgs&, int threads);
  void (*greedy_decode)(const GreedyArgs&, int threads);
  void (*beam_search)(const BeamArgs&, int threads);
  void (*int8_pack)(const Int8PackArgs&, int threads);
  void (*int8_linear)(const Int8LinearArgs&, int threads);
};

namespace baseline {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}
namespace avx512_vnni {
extern const Kernels kernels;
}

}  // namespace emb2emb
