// Reads keyword arguments into a kernel's struct. A missing, extra or mistyped one raises TypeError.
// Tensors are read through their Python attributes, so no module links against torch.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kernels.h"

#ifdef __CUDACC__
#define EMB2EMB_DEVICE "cuda"
#else
#define EMB2EMB_DEVICE "cpu"
#endif

namespace py = pybind11;

namespace emb2emb {
namespace {

template <class T>
constexpr const char* dtype_name() {
  if constexpr (std::is_same_v<T, float>) return "float32";
  if constexpr (std::is_same_v<T, double>) return "float64";
  if constexpr (std::is_same_v<T, bool>) return "bool";
  if constexpr (std::is_same_v<T, std::int8_t>) return "int8";
  if constexpr (std::is_same_v<T, std::uint8_t>) return "uint8";
  if constexpr (std::is_same_v<T, int32_t>) return "int32";
  if constexpr (std::is_same_v<T, int64_t>) return "int64";
}

// Looked up once and never released, since it must outlive the interpreter's clean-up.
py::handle torch_attribute(const char* name) { return py::object(py::module_::import("torch").attr(name)).release(); }

// The attributes that a tensor is read through. Python looks up an interned name much faster than a new string.
struct TensorNames {
  py::handle dtype = PyUnicode_InternFromString("dtype");
  py::handle is_on_device = PyUnicode_InternFromString("is_" EMB2EMB_DEVICE);
  py::handle is_contiguous = PyUnicode_InternFromString("is_contiguous");
  py::handle data_ptr = PyUnicode_InternFromString("data_ptr");
};

const TensorNames& tensor_names() {
  static const TensorNames names;
  return names;
}

// One argument, which converts to the member that it initialises if its type is right.
class Field {
 public:
  Field(py::handle value, const char* name, bool optional) : value_(value), name_(name), optional_(optional) {}

  template <class T>
  operator T*() const {
    if (is_absent()) return nullptr;
    T* data = tensor_data<std::remove_const_t<T>>();
    require(value_.attr(tensor_names().is_contiguous)().cast<bool>(), "contiguous");
    return data;
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  operator T() const {
    const bool is_bool = PyBool_Check(value_.ptr());
    const bool is_whole = PyLong_Check(value_.ptr()) && !is_bool;
    if constexpr (std::is_same_v<T, bool>) {
      require(is_bool, "a bool");
    } else if constexpr (std::is_integral_v<T>) {
      require(is_whole, "an int");
    } else {
      require(is_whole || PyFloat_Check(value_.ptr()), "a float");
    }
    return value_.cast<T>();
  }

  Strided strided() const {
    float* data = tensor_data<float>();
    const auto strides = value_.attr("stride")().cast<std::vector<int64_t>>();
    require(strides.size() == 2, "a matrix");
    return {.data = data, .row = strides[0], .column = strides[1]};
  }

  // The index of a string among `names`, as the enum that lists them in that order.
  template <class Enum>
  Enum choice(std::initializer_list<std::string_view> names) const {
    require(py::isinstance<py::str>(value_), "a str");
    const auto found = std::find(names.begin(), names.end(), value_.cast<std::string_view>());
    require(found != names.end(), "one of the kernel's choices");
    return Enum(found - names.begin());
  }

  // The elements of a list or a tuple.
  std::vector<Field> items(size_t most) const {
    require(PyList_Check(value_.ptr()) || PyTuple_Check(value_.ptr()), "a list");
    require(py::len(value_) <= most, "shorter");
    std::vector<Field> fields;
    for (py::handle item : value_) fields.emplace_back(item, name_, false);
    return fields;
  }

  // A nested dict, as the struct that `read` makes of its Fields. An absent one gives zeros.
  template <class Read>
  auto record(Read read) const;

 private:
  bool is_absent() const { return optional_ && value_.is_none(); }

  void require(bool condition, const char* expected) const {
    if (!condition) throw py::type_error(std::string("the argument '") + name_ + "' must be " + expected);
  }

  template <class T>
  T* tensor_data() const {
    static py::handle tensor, dtype;  // set under the GIL; an initialiser's lock could deadlock with it
    if (!dtype) {
      tensor = torch_attribute("Tensor");
      dtype = torch_attribute(dtype_name<T>());
    }
    require(py::isinstance(value_, tensor), "a tensor");
    require(dtype.is(value_.attr(tensor_names().dtype)), dtype_name<T>());
    require(value_.attr(tensor_names().is_on_device).cast<bool>(), "on " EMB2EMB_DEVICE);
    return reinterpret_cast<T*>(value_.attr(tensor_names().data_ptr)().cast<std::uintptr_t>());
  }

  py::handle value_;
  const char* name_;
  bool optional_;
};

class Fields {
 public:
  // Runs `read` on the arguments, and checks that it left none out.
  template <class Read>
  static auto read_all(const py::dict& values, Read read) {
    Fields fields(values);
    const auto result = read(fields);
    fields.refuse_unread();
    return result;
  }

  Field operator[](const char* name) { return {find(name), name, false}; }

  // It must still be given, but may be None, which becomes a null pointer.
  Field optional(const char* name) { return {find(name), name, true}; }

 private:
  explicit Fields(const py::dict& values) : values_(values) {}

  py::handle find(const char* name) {
    const py::handle value = PyDict_GetItemString(values_.ptr(), name);
    if (!value) throw py::type_error(std::string("the argument '") + name + "' is missing");
    read_.push_back(name);
    return value;
  }

  void refuse_unread() const {
    for (const auto& [key, value] : values_) {
      const auto name = key.cast<std::string_view>();
      if (std::find(read_.begin(), read_.end(), name) == read_.end())
        throw py::type_error("the argument '" + std::string(name) + "' is unknown");
    }
  }

  const py::dict& values_;
  std::vector<std::string_view> read_;
};

template <class Read>
auto Field::record(Read read) const {
  if (is_absent()) return std::invoke_result_t<Read, Fields&>{};
  require(py::isinstance<py::dict>(value_), "a dict");
  return Fields::read_all(py::reinterpret_borrow<py::dict>(value_), read);
}

HiddenLayer read_hidden_layer(Fields& f) {
  return {
      .width = f["width"],
      .slope = f["slope"],
      .bias = f["bias"],
      .weight = f.optional("weight"),
      .transposed = f.optional("transposed"),
  };
}

Network read_network(Fields& f) {
  Network network{
      .depth = 0,
      .layers = {},
      .outputs = f["outputs"],
      .output_weight = f["output_weight"],
      .output_bias = f["output_bias"],
      .reach = f.optional("reach"),
  };
  for (const Field& layer : f["layers"].items(kMaxHiddenLayers))
    network.layers[network.depth++] = layer.record(read_hidden_layer);
  return network;
}

}  // namespace
}  // namespace emb2emb
