// The module of CUDA kernels. It imports without a driver.
#include <stdexcept>

#include "../fields.h"
#include "kernels.h"

namespace emb2emb::cuda {
namespace {

FgimArgs read_fgim(const Fields& f) {
  FgimArgs args{f["dim"], f["z"], f["source"], f["target"],
                read_network(f.values["classifier"]), read_network(f.values["discriminator"]),
                f["gram"], f["y_start"], f["y_source"], f["first"], f["first_delta"], f["classifier_pull"], f["discriminator_pull"],
                0, f["max_steps"], f["decay"], f["tolerance"], f["margin"], f["style_weight"], f["adversarial_weight"],
                f["p"], f["out"], f["confidence"], f["success"], f["steps"], f["weight_index"], {}};
  for (py::handle weight : f.values["weights"]) {
    if (args.weight_count == kMaxWeights) throw py::value_error("too many weights");
    args.weights[args.weight_count++] = weight.cast<double>();
  }
  return args;
}

Cell read_cell(const Fields& f) { return {f["width"], f["vocabulary"], f["table"], f["recurrent"]}; }

PoolArgs read_pool(const Fields& f) {
  return {read_cell(f), f["rows"], f["length"], f["tokens"], f["lengths"], f["order"], f["total"], f["pooled"]};
}

GreedyArgs read_greedy(const Fields& f) {
  return {read_cell(f), f["features"], f["rows"],   f["start_token"], f["end_token"],    f["max_tokens"], f["projection"], f["output"],
          f["bias"],    f["hidden"],   f["memory"], f["gate_term"],   f["feature_term"], f["taken"],      f["tokens"],     f["lengths"]};
}

template <class Args>
auto function(cudaError_t (*kernel)(const Args&, const Launch&), Args (*read)(const Fields&)) {
  return [=](int device, std::uintptr_t stream, int blocks, int threads, const py::kwargs& arguments) {
    const cudaError_t error = kernel(read(Fields{arguments}), {device, blocks, threads, reinterpret_cast<cudaStream_t>(stream)});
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
