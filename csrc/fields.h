// Reads keyword arguments into a kernel's struct. A tensor is any object with torch's data_ptr(),
// so no module links against torch.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>
#include <type_traits>

#include "kernels.h"

#ifdef __CUDACC__
#define EMB2EMB_ON_DEVICE "is_cuda"
#else
#define EMB2EMB_ON_DEVICE "is_cpu"
#endif

namespace py = pybind11;

namespace emb2emb {
namespace {

// One argument, which converts to whatever member it initialises. A missing tensor is null.
struct Field {
  py::handle value;
  const char* name;

  template <class T>
  operator T*() const {
    if (!value || value.is_none()) return nullptr;
    if (!value.attr(EMB2EMB_ON_DEVICE).cast<bool>() || !value.attr("is_contiguous")().cast<bool>() ||
        value.attr("itemsize").cast<size_t>() != sizeof(T))
      throw py::type_error(std::string(name) + " must be a contiguous tensor of the kernel's device and dtype");
    return reinterpret_cast<T*>(value.attr("data_ptr")().cast<std::uintptr_t>());
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  operator T() const {
    if (!value) throw py::key_error(name);
    return value.cast<T>();
  }
};

struct Fields {
  py::dict values;
  Field operator[](const char* name) const { return {PyDict_GetItemString(values.ptr(), name), name}; }
};

Network read_network(py::handle source) {
  if (source.is_none()) return {};
  const Fields f{source.cast<py::dict>()};
  Network network{0, {}, f["outputs"], f["output_weight"], f["output_bias"], f["reach"]};
  for (py::handle item : f.values["layers"]) {
    if (network.depth == kMaxHiddenLayers) throw py::value_error("too many hidden layers");
    const Fields l{item.cast<py::dict>()};
    network.layers[network.depth++] = {l["width"], l["slope"], l["bias"], l["weight"], l["transposed"]};
  }
  return network;
}

}  // namespace
}  // namespace emb2emb
