// The module of CPU kernels: turns keyword arguments into the structs of kernels.h.
#include <algorithm>
#include <cstring>
#include <vector>

#include "fields.h"

namespace emb2emb {
namespace {

Cell read_cell(Fields& f) {
  return {
      .width = f["width"],
      .table = f["table"],
      .recurrent = f["recurrent"],
  };
}

Decoder read_decoder(Fields& f) {
  return {
      .cell = read_cell(f),
      .features = f["features"],
      .projection = f.optional("projection"),
      .output = f["output"],
      .bias = f["bias"],
      .rows = f["rows"],
      .hidden = f["hidden"],
      .memory = f["memory"],
      .gate_term = f.optional("gate_term"),
      .feature_term = f.optional("feature_term"),
      .start_token = f["start_token"],
      .max_tokens = f["max_tokens"],
  };
}

CosineArgs read_cosine(Fields& f) {
  return {
      .rows = f["rows"],
      .dim = f["dim"],
      .a = f["a"],
      .b = f["b"],
      .sums = f["sums"],
      .loss = f["loss"],
  };
}

CosineBackwardArgs read_cosine_backward(Fields& f) {
  return {
      .rows = f["rows"],
      .dim = f["dim"],
      .a = f["a"],
      .b = f["b"],
      .sums = f["sums"],
      .upstream = f["upstream"],
      .grad_a = f.optional("grad_a"),
      .grad_b = f.optional("grad_b"),
  };
}

OffsetArgs read_offset(Fields& f) {
  return {
      .rows = f["rows"],
      .dim = f["dim"],
      .hidden = f["hidden"],
      .y = f["y"],
      .out = f["out"],
      .bias_in = f["bias_in"],
      .bias_out = f["bias_out"],
  };
}

ProductArgs read_product(Fields& f) {
  return {
      .rows = f["rows"],
      .depth = f["depth"],
      .columns = f["columns"],
      .a = f["a"].strided(),
      .b = f["b"].strided(),
      .out = f["out"].strided(),
      .add = f["add"],
  };
}

Search read_search(Fields& f) {
  return {
      .rows = f["rows"],
      .dim = f["dim"],
      .z = f["z"],
      .source = f["source"],
      .target = f["target"],
      .weights = f["weights"],
      .weight_count = f["weight_count"],
      .max_steps = f["max_steps"],
      .decay = f["decay"],
      .tolerance = f["tolerance"],
      .style_weight = f["style_weight"],
      .adversarial_weight = f["adversarial_weight"],
      .margin = f["margin"],
      .out = f["out"],
      .success = f["success"],
      .steps = f["steps"],
      .weight_index = f["weight_index"],
      .confidence = f["confidence"],
      .distance = f["distance"],
  };
}

FgimArgs read_fgim(Fields& f) {
  FgimArgs args{};
  static_cast<Search&>(args) = read_search(f);
  args.classifier = f["classifier"].record(read_network);
  args.discriminator = f.optional("discriminator").record(read_network);
  args.first = f["first"];
  args.first_packed = f["first_packed"];
  args.gram = f["gram"];
  return args;
}

Layer read_layer(Fields& f) {
  Layer layer{};
  layer.kind = f["kind"].choice<LayerKind>({"Linear", "Activation", "Norm", "Scale", "Add"});
  layer.source = f["source"];
  layer.width = f["width"];
  switch (layer.kind) {
    case LayerKind::kLinear:
      layer.weight = f["weight"];
      layer.bias = f.optional("bias");
      break;
    case LayerKind::kActivation:
      layer.function =
          f["function"].choice<Function>({"relu", "gelu", "gelu_tanh", "tanh", "sigmoid", "silu", "elu", "selu"});
      layer.slope = f["slope"];
      break;
    case LayerKind::kNorm:
      layer.centered = f["centered"];
      layer.share = f["share"];
      layer.epsilon = f["epsilon"];
      layer.floor = f["floor"];
      break;
    case LayerKind::kScale:
      layer.weight = f["weight"];
      layer.bias = f["bias"];
      break;
    case LayerKind::kAdd:
      layer.other = f["other"];
      break;
  }
  return layer;
}

Graph read_graph(const Field& layers) {
  Graph graph{};
  for (const Field& layer : layers.items(kMaxLayers)) graph.layers[graph.count++] = layer.record(read_layer);
  return graph;
}

RegionArgs read_region(Fields& f) {
  return {
      .lower = f.optional("lower"),
      .upper = f.optional("upper"),
      .radius = f.optional("radius"),
      .max_norm = f["max_norm"],
      .sphere = f["sphere"],
  };
}

DenseArgs read_dense(Fields& f) {
  DenseArgs args{};
  static_cast<Search&>(args) = read_search(f);
  args.classifier = read_graph(f["classifier"]);
  args.discriminator = read_graph(f["discriminator"]);
  args.goal = f["goal"].choice<GoalKind>({"logits", "value", "class", "other"});
  args.region = f["region"].record(read_region);
  args.gram = f.optional("gram");
  return args;
}

MappingArgs read_mapping(Fields& f) {
  return {
      .rows = f["rows"],
      .dim = f["dim"],
      .z = f["z"],
      .goal = f["goal"],
      .target = f.optional("target"),
      .mapping = read_graph(f["mapping"]),
      .classifier = read_graph(f["classifier"]),
      .discriminator = read_graph(f["discriminator"]),
      .style_weight = f["style_weight"],
      .cosine_weight = f["cosine_weight"],
      .adversarial_weight = f["adversarial_weight"],
      .own_weight = f["own_weight"],
      .mapping_tape = f["mapping_tape"],
      .discriminator_tape = f["discriminator_tape"],
      .loss = f["loss"],
  };
}

Moments read_moments(Fields& f) {
  return {
      .value = f["value"],
      .mean = f["mean"],
      .square = f["square"],
  };
}

TapedLinear read_taped_linear(Fields& f) {
  return {
      .inputs = f["inputs"],
      .outputs = f["outputs"],
      .weight = f["weight"].record(read_moments),
      .bias = f["bias"].record(read_moments),
  };
}

Tape read_tape(Fields& f) {
  Tape tape{.numbers = f["numbers"], .rows = f["rows"], .stride = f["stride"], .count = 0, .linears = {}};
  for (const Field& linear : f["linears"].items(kMaxLayers))
    tape.linears[tape.count++] = linear.record(read_taped_linear);
  return tape;
}

GradientNormArgs read_gradient_norm(Fields& f) {
  return {
      .tape = f["tape"].record(read_tape),
      .squares = f["squares"],
  };
}

AdamSettings read_adam_settings(Fields& f) {
  return {
      .scale = f["scale"],
      .beta1 = f["beta1"],
      .beta2 = f["beta2"],
      .step_size = f["step_size"],
      .correction = f["correction"],
      .epsilon = f["epsilon"],
      .decay = f["decay"],
  };
}

AdamArgs read_adam(Fields& f) {
  return {
      .tape = f["tape"].record(read_tape),
      .settings = f["settings"].record(read_adam_settings),
  };
}

GramArgs read_gram(Fields& f) {
  return {
      .rows = f["rows"],
      .depth = f["depth"],
      .matrix = f["matrix"].strided(),
      .gram = f["gram"],
  };
}

ReadArgs read_reading(Fields& f) {
  return {
      .cell = read_cell(f),
      .rows = f["rows"],
      .length = f["length"],
      .tokens = f["tokens"],
      .lengths = f["lengths"],
      .order = f["order"],
      .gate_term = f.optional("gate_term"),
      .last = f.optional("last"),
      .total = f.optional("total"),
      .readout = f.optional("readout"),
      .targets = f.optional("targets"),
      .scores = f.optional("scores"),
  };
}

GreedyArgs read_greedy(Fields& f) {
  return {
      .decoder = read_decoder(f),
      .end_token = f["end_token"],
      .padded_vocabulary = f["padded_vocabulary"],
      .quantized = f["quantized"],
      .quantized_sum = f["quantized_sum"],
      .scale = f["scale"],
      .padded_bias = f["padded_bias"],
      .norm = f["norm"],
      .error_norm = f["error_norm"],
      .tokens = f["tokens"],
      .lengths = f["lengths"],
  };
}

BeamArgs read_beam(Fields& f) {
  return {
      .decoder = read_decoder(f),
      .beam = f["beam"],
      .results = f["results"],
      .prefix_length = f["prefix_length"],
      .floor = f["floor"],
      .prefixes = f["prefixes"],
      .prefix_lengths = f["prefix_lengths"],
      .closers = f["closers"],
      .padded_choices = f["padded_choices"],
      .choices = f["choices"],
      .is_choice = f["is_choice"],
      .choice_weight = f["choice_weight"],
      .choice_bias = f["choice_bias"],
      .tokens = f["tokens"],
      .lengths = f["lengths"],
      .scores = f["scores"],
  };
}

Int8Weight read_int8_weight(Fields& f) {
  return {
      .depth = f["depth"],
      .columns = f["columns"],
      .bytes = f["bytes"],
      .steps = f["steps"],
  };
}

Int8PackArgs read_int8_pack(Fields& f) {
  return {
      .source = f["source"],
      .weight = f["weight"].record(read_int8_weight),
  };
}

Int8LinearArgs read_int8_linear(Fields& f) {
  return {
      .rows = f["rows"],
      .x = f["x"],
      .weight = f["weight"].record(read_int8_weight),
      .bias = f.optional("bias"),
      .out = f["out"],
  };
}

template <class Args>
auto method(void (*Kernels::*kernel)(const Args&, int), Args (*read)(Fields&)) {
  return [=](const Kernels& kernels, int threads, const py::kwargs& arguments) {
    const Args args = Fields::read_all(arguments, read);
    py::gil_scoped_release release;
    (kernels.*kernel)(args, std::max(threads, 1));
  };
}

// The instruction sets that this processor can run, best first.
std::vector<const Kernels*> available() {
  std::vector<const Kernels*> sets{&baseline::kernels};
#ifdef EMB2EMB_X86
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi");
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
      same = same &&
             (count == 0 || !std::memcmp(reinterpret_cast<char*>(a + from), reinterpret_cast<char*>(b + from), count));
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
      .def("cosine_loss_backward", method(&Kernels::cosine_loss_backward, read_cosine_backward))
      .def("offset_layer", method(&Kernels::offset_layer, read_offset))
      .def("offset_layer_backward", method(&Kernels::offset_layer_backward, read_offset))
      .def("strided_product", method(&Kernels::strided_product, read_product))
      .def("fgim", method(&Kernels::fgim, read_fgim))
      .def("fgim_dense", method(&Kernels::fgim_dense, read_dense))
      .def("gram", method(&Kernels::gram, read_gram))
      .def("mapping_loss", method(&Kernels::mapping_loss, read_mapping))
      .def("gradient_norm", method(&Kernels::gradient_norm, read_gradient_norm))
      .def("adamw", method(&Kernels::adamw, read_adam))
      .def("lstm_read", method(&Kernels::lstm_read, read_reading))
      .def("greedy_decode", method(&Kernels::greedy_decode, read_greedy))
      .def("beam_search", method(&Kernels::beam_search, read_beam))
      .def("int8_pack", method(&Kernels::int8_pack, read_int8_pack))
      .def("int8_linear", method(&Kernels::int8_linear, read_int8_linear));
  module.attr("row_padding") = kRowPadding;
#ifdef EMB2EMB_X86
  module.attr("is_amd") = bool(__builtin_cpu_is("amd"));
#else
  module.attr("is_amd") = false;
#endif
  module.def("available", available, py::return_value_policy::reference);
  module.def("same_bytes", same_bytes, py::call_guard<py::gil_scoped_release>());
}

}  // namespace emb2emb
