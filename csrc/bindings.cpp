// The module of CPU kernels: turns keyword arguments into the structs of kernels.h.
#include <algorithm>
#include <cstring>
#include <vector>

#include "fields.h"

namespace emb2emb {
namespace {

Cell read_cell(const Fields& f) { return {f["width"], f["table"], f["recurrent"]}; }

Decoder read_decoder(const Fields& f) {
  return {read_cell(f), f["features"], f["projection"], f["output"],       f["bias"],        f["rows"],
          f["hidden"],  f["memory"],   f["gate_term"],  f["feature_term"], f["start_token"], f["max_tokens"]};
}

CosineArgs read_cosine(const Fields& f) {
  return {f["rows"], f["dim"], f["a"], f["b"], f["sums"], f["loss"], f["upstream"], f["grad_a"], f["grad_b"]};
}

OffsetArgs read_offset(const Fields& f) {
  return {f["rows"], f["dim"], f["hidden"], f["y"], f["out"], f["bias_in"], f["bias_out"]};
}

Strided read_strided(py::handle tensor) {
  if (!tensor.attr("is_cpu").cast<bool>() || tensor.attr("itemsize").cast<size_t>() != sizeof(float))
    throw py::type_error("a matrix must be a float32 CPU tensor");
  const auto [row, column] = tensor.attr("stride")().cast<std::pair<int64_t, int64_t>>();
  return {reinterpret_cast<float*>(tensor.attr("data_ptr")().cast<std::uintptr_t>()), row, column};
}

ProductArgs read_product(const Fields& f) {
  return {f["rows"], f["depth"], f["columns"], read_strided(f.values["a"]), read_strided(f.values["b"]),
          read_strided(f.values["out"]), f["add"]};
}

FgimArgs read_fgim(const Fields& f) {
  return {f["rows"], f["dim"], f["padded_dim"], f["z"], f["source"], f["target"],
          read_network(f.values["classifier"]), read_network(f.values["discriminator"]),
          f["first"], f["first_packed"], f["gram"], f["weights"], f["weight_count"], f["max_steps"],
          f["decay"], f["tolerance"], f["margin"], f["style_weight"], f["adversarial_weight"],
          f["out"], f["confidence"], f["success"], f["steps"], f["weight_index"]};
}

ReadArgs read_reading(const Fields& f) {
  return {read_cell(f), f["rows"],  f["length"],  f["tokens"],  f["lengths"], f["order"], f["gate_term"],
          f["last"],    f["total"], f["readout"], f["targets"], f["scores"]};
}

GreedyArgs read_greedy(const Fields& f) {
  return {read_decoder(f),  f["end_token"], f["padded_vocabulary"], f["quantized"], f["quantized_sum"], f["scale"],
          f["padded_bias"], f["norm"],      f["error_norm"],        f["tokens"],    f["lengths"]};
}

BeamArgs read_beam(const Fields& f) {
  return {read_decoder(f),     f["beam"],        f["results"],        f["prefix_length"], f["floor"],     f["prefixes"],
          f["prefix_lengths"], f["closers"],     f["padded_choices"], f["choices"],       f["is_choice"],
          f["choice_weight"],  f["choice_bias"], f["tokens"],         f["lengths"],       f["scores"]};
}

template <class Args>
auto method(void (*Kernels::*kernel)(const Args&, int), Args (*read)(const Fields&)) {
  return [=](const Kernels& kernels, int threads, const py::kwargs& arguments) {
    const Args args = read(Fields{arguments});
    py::gil_scoped_release release;
    (kernels.*kernel)(args, std::max(threads, 1));
  };
}

// The instruction sets that this processor can run, best first.
std::vector<const Kernels*> available() {
  std::vector<const Kernels*> sets{&baseline::kernels};
#ifdef EMB2EMB_X86
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (has_avx2) sets.push_back(&avx2::kernels);
  if (has_avx512) sets.push_back(&avx512::kernels);
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) sets.push_back(&avx512_vnni::kernels);
#endif
  return {sets.rbegin(), sets.rend()};
}

// Whether each pair of addresses holds the same bytes.
bool same_bytes(const std::vector<std::tuple<std::uintptr_t, std::uintptr_t, int64_t>>& pairs, int threads) {
  bool same = true;
#pragma omp parallel for num_threads(threads) if (threads > 1) reduction(&& : same)
  for (int part = 0; part < threads; ++part) {
    for (const auto& [a, b, size] : pairs) {
      const int64_t from = size * part / threads, count = size * (part + 1) / threads - from;
      same = same && (count == 0 || !std::memcmp(reinterpret_cast<char*>(a + from), reinterpret_cast<char*>(b + from), count));
    }
  }
  return same;
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  py::class_<Kernels>(module, "Kernels")
      .def_readonly("name", &Kernels::name)
      .def_readonly("lanes", &Kernels::lanes)
      .def_readonly("panel", &Kernels::panel)
      .def("cosine_loss", method(&Kernels::cosine_loss, read_cosine))
      .def("cosine_loss_backward", method(&Kernels::cosine_loss_backward, read_cosine))
      .def("offset_layer", method(&Kernels::offset_layer, read_offset))
      .def("offset_layer_backward", method(&Kernels::offset_layer_backward, read_offset))
      .def("strided_product", method(&Kernels::strided_product, read_product))
      .def("fgim", method(&Kernels::fgim, read_fgim))
      .def("lstm_read", method(&Kernels::lstm_read, read_reading))
      .def("greedy_decode", method(&Kernels::greedy_decode, read_greedy))
      .def("beam_search", method(&Kernels::beam_search, read_beam));
  module.attr("skew") = kSkew;
#ifdef EMB2EMB_X86
  module.attr("is_amd") = bool(__builtin_cpu_is("amd"));
#else
  module.attr("is_amd") = false;
#endif
  module.def("available", available, py::return_value_policy::reference);
  module.def("same_bytes", same_bytes, py::call_guard<py::gil_scoped_release>());
}

}  // namespace emb2emb
