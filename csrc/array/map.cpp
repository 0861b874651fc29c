#include "array/map.h"

namespace pn {

const PointwiseFunction& pointwise(std::string_view name) {
  std::span<const PointwiseFunction> functions;
  launch(ListPointwise{&functions});
  for (const PointwiseFunction& function : functions) {
    if (function.name == name) return function;
  }
  fail("there is no pointwise function named ", name);
}

Array map(const Pointwise& function, Operands operands, const Settings& settings) {
  const Array* pattern = &operands.begin()->get();
  Shape shape = pattern->shape();
  for (const Array& operand : operands) {
    if (!(operand.shape() == shape)) shape = broadcast_shapes("map", shape, operand.shape());
  }
  const auto fills = [&](const Array& operand) {
    return operand.shape() == shape && std::ranges::count(operand.strides(), 0) == 0;
  };
  const auto found = std::ranges::find_if(operands, fills);
  Array out = found == operands.end() || found->get().is_contiguous() ? Array::empty(shape, pattern->dtype())
                                                                      : Array::empty_like(*found);
  map_into(out, function, operands, settings);
  return out;
}

void map_into(const Array& out, const Pointwise& function, Operands operands, const Settings& settings) {
  with_float(out.dtype(), [&]<class T>() {
    std::array<const T*, kMaxOperands> data{};
    bool are_alike = true;
    int k = 0;
    for (const Array& operand : operands) {
      if (operand.dtype() != out.dtype()) fail<TypeError>("cannot combine ", operand.dtype(), " with ", out.dtype());
      data[k++] = operand.data<T>();
      are_alike = are_alike && operand.has_layout_of(out);
    }
    const Index count = out.size();
    if (are_alike && threads_for(function.cost * double(count) * sizeof(T) / 4) == 1) {
      FlushDenormals flush;
      return function(out.data<T>(), data.data(), count, settings);
    }
    Shape strides[kMaxOperands];
    k = 0;
    for (const Array& operand : operands) strides[k++] = operand.strides_for(out.shape());
    const Walk<1 + kMaxOperands> walk(out.shape(), {&out.strides(), &strides[0], &strides[1], &strides[2]});
    launch(Map<T>{function, settings, walk, count, out.data<T>(), data});
  });
}

}  // namespace pn
