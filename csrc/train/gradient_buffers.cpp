#include "train/gradient_buffers.h"

#include "array/copy.h"
#include "array/map.h"
#include "base/random.h"

namespace pn {

GradientBuffers::GradientBuffers(const std::vector<Tensor>& parameters) {
  for (DType dtype : {DType::float32, DType::float64}) {
    const auto belongs = [&](const Tensor& tensor) { return tensor.requires_grad() && tensor.dtype() == dtype; };
    const auto room_for = [&](const Tensor& tensor) {
      return round_up(tensor.size() + 1, kCacheLine / size_of(dtype));
    };
    Index size = 0;
    for (const Tensor& parameter : parameters) size += belongs(parameter) ? room_for(parameter) : 0;
    if (size == 0) continue;
    const Array& buffer = buffers_.emplace_back(Array::empty({size}, dtype));
    for (Index offset = 0; const Tensor& parameter : parameters) {
      if (!belongs(parameter)) continue;
      const Array& weights = parameter.array();  // a gradient has its layout, so no copy has to transpose
      const Shape strides = weights.is_dense() ? weights.strides() : contiguous_strides(weights.shape());
      slots_.push_back({parameter, buffer.view(weights.shape(), strides, offset),
                        buffer.sliced(0, offset + weights.size(), room_for(parameter) - weights.size())});
      offset += room_for(parameter);
    }
  }
}

std::uint32_t GradientBuffers::fingerprint() const {
  std::uint64_t hash = 0;
  for (const Slot& slot : slots_) {
    hash = random_bits(hash, size_of(slot.values.dtype()));
    for (int axis = 0; axis < slot.values.rank(); ++axis) {
      const Index size = slot.values.shape()[axis];
      hash = random_bits(random_bits(hash, size), size > 1 ? slot.values.strides()[axis] : 0);
    }
  }
  return static_cast<std::uint32_t>(hash);
}

const std::vector<Array>& GradientBuffers::pack(double scale) const {
  static const Pointwise& multiply = pointwise("multiply").value;
  for (const auto& [parameter, values, tail] : slots_) {
    const Tensor gradient = parameter.grad();
    fill(tail, bool(gradient));
    if (!gradient) {
      fill(values, 0);
    } else if (gradient.shape() == values.shape() && gradient.dtype() == values.dtype()) {
      const Array factor = Array::scalar(scale, values.dtype());
      map_into(values, multiply, {gradient.array(), factor});
    } else {
      fail("a parameter changed from shape ", values.shape(), " to ", gradient.shape(), " during training");
    }
  }
  return buffers_;
}

void GradientBuffers::unpack() const {
  for (const auto& [parameter, values, tail] : slots_) {
    if (tail.item() > 0) parameter.set_grad(Tensor(values));
  }
}

}  // namespace pn
