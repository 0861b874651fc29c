// Tells a Python object of each op that a thread runs.
#include "python/recorder.h"

namespace pn {
namespace {

// The same memory, even if it is borrowed: the listener knows an array by its address.
py::array view_of(const Array& array) {
  std::vector<Index> strides(array.strides().begin(), array.strides().end());
  for (Index& stride : strides) stride *= size_of(array.dtype());
  const py::capsule keeper(new Array(array), [](void* kept) { delete static_cast<Array*>(kept); });
  return {to_python(array.dtype()), std::vector<Index>(array.shape().begin(), array.shape().end()), strides,
          array.data(), keeper};
}

// No handle to the tensor itself, since that would forbid changing it in place.
py::object described(const Tensor& tensor) {
  if (!tensor) return py::none();
  return py::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.identity()), view_of(tensor.array()));
}

py::dict attributes_of(const Op& op) {
  py::dict attributes;
  for (const Attribute& attribute : op.attributes) {
    attributes[attribute.name] = std::visit(
        []<class Value>(Value value) {
          if constexpr (std::is_pointer_v<Value> && !std::is_same_v<Value, const char*>)
            return py::cast(*value);
          else
            return py::cast(value);
        },
        attribute.value);
  }
  return attributes;
}

struct Listener final : Recorder {
  explicit Listener(py::handle object) : target(object) {}

  void on_op(const Op& op, Inputs inputs, std::span<const Tensor> outputs) override {
    const py::gil_scoped_acquire gil;
    py::list given, made;
    for (const Input input : inputs) given.append(described(*input.tensor));
    for (const Tensor& output : outputs) made.append(described(output));
    target.attr("on_op")(op.name, attributes_of(op), given, made);
  }

  py::handle target;
};

}  // namespace

py::array traced(const Op& op, const Tensor& x, py::array result) {
  if (!mode.recorder) return result;
  return static_cast<Listener*>(mode.recorder)
      ->target.attr("on_array")(op.name, attributes_of(op), described(x), result);
}

void bind_recorder(py::module_& module) {
  module.def("describe", described);
  module.def("call_recorded", [](py::handle target, const py::function& call) {
    Listener listener(target);
    const Scoped listening(mode.recorder, &listener);
    return call();
  });
}

}  // namespace pn
