// The module of CUDA kernels. It imports without a driver.
#include <stdexcept>

#include "../fields.h"
#include "kernels.h"

namespace emb2emb::cuda {
namespace {

FgimArgs read_fgim(Fields& f) {
  FgimArgs args{
      .dim = f["dim"],
      .z = f["z"],
      .source = f["source"],
      .target = f["target"],
      .classifier = f["classifier"].record(read_network),
      .discriminator = f.optional("discriminator").record(read_network),
      .gram = f["gram"],
      .y_start = f["y_start"],
      .y_source = f["y_source"],
      .first = f.optional("first"),
      .first_delta = f.optional("first_delta"),
      .classifier_pull = f.optional("classifier_pull"),
      .discriminator_pull = f.optional("discriminator_pull"),
      .weight_count = 0,
      .max_steps = f["max_steps"],
      .decay = f["decay"],
      .tolerance = f["tolerance"],
      .margin = f["margin"],
      .style_weight = f["style_weight"],
      .adversarial_weight = f["adversarial_weight"],
      .p = f["p"],
      .out = f["out"],
      .confidence = f["confidence"],
      .success = f["success"],
      .steps = f["steps"],
      .weight_index = f["weight_index"],
      .weights = {},
  };
  for (const Field& weight : f["weights"].items(kMaxWeights)) args.weights[args.weight_count++] = weight;
  return args;
}

Cell read_cell(Fields& f) {
  return {
      .width = f["width"],
      .vocabulary = f["vocabulary"],
      .table = f["table"],
      .recurrent = f["recurrent"],
  };
}

PoolArgs read_pool(Fields& f) {
  return {
      .cell = read_cell(f),
      .rows = f["rows"],
      .length = f["length"],
      .tokens = f["tokens"],
      .lengths = f["lengths"],
      .order = f["order"],
      .total = f["total"],
      .pooled = f["pooled"],
  };
}

GreedyArgs read_greedy(Fields& f) {
  return {
      .cell = read_cell(f),
      .features = f["features"],
      .rows = f["rows"],
      .start_token = f["start_token"],
      .end_token = f["end_token"],
      .max_tokens = f["max_tokens"],
      .projection = f.optional("projection"),
      .output = f["output"],
      .bias = f["bias"],
      .hidden = f["hidden"],
      .memory = f["memory"],
      .gate_term = f.optional("gate_term"),
      .feature_term = f.optional("feature_term"),
      .taken = f["taken"],
      .tokens = f["tokens"],
      .lengths = f["lengths"],
  };
}

template <class Args>
auto function(cudaError_t (*kernel)(const Args&, const Launch&), Args (*read)(Fields&)) {
  return [=](int device, std::uintptr_t stream, int blocks, int threads, const py::kwargs& arguments) {
    const cudaError_t error =
        kernel(Fields::read_all(arguments, read), {device, blocks, threads, reinterpret_cast<cudaStream_t>(stream)});
    if (error) throw std::runtime_error(cudaGetErrorString(error));
  };
}

}  // namespace

PYBIND11_MODULE(_cuda, exported) {
  exported.def("fgim", function(fgim, read_fgim));
  exported.def("lstm_pool", function(lstm_pool, read_pool));
  exported.def("greedy_decode", function(greedy_decode, read_greedy));
}

}  // namespace emb2emb::cuda
