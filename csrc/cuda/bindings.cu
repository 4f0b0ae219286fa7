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

template <class Args>
auto function(cudaError_t (*kernel)(const Args&, const Launch&), Args (*read)(Fields&)) {
  return [=](int device, std::uintptr_t stream, int blocks, int threads, const py::kwargs& arguments) {
    const cudaError_t error =
        kernel(Fields::read_all(arguments, read), {device, blocks, threads, reinterpret_cast<cudaStream_t>(stream)});
    if (error) throw std::runtime_error(cudaGetErrorString(error));
  };
}

}  // namespace

PYBIND11_MODULE(_cuda, exported) { exported.def("fgim", function(fgim, read_fgim)); }

}  // namespace emb2emb::cuda
