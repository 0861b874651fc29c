// Lays gradients end to end, so that processes can sum them in one message for each dtype.
#pragma once

#include <vector>

#include "autograd/tensor.h"

namespace pn {

// For one exchange: afterwards the parameters' gradients are views of its buffers.
class GradientBuffers {
 public:
  // Takes the parameters that require a gradient.
  explicit GradientBuffers(const std::vector<Tensor>& parameters);

  // Equal where the buffers are laid out alike.
  std::uint32_t fingerprint() const;
  // Returns the buffers. A parameter without a gradient adds zeros.
  const std::vector<Array>& pack(double scale) const;
  // A parameter is left without a gradient only if it had none in any of the buffers that were summed.
  void unpack() const;

 private:
  // Views of a buffer: the gradient, and a tail up to the next cache line that counts the processes which had one.
  struct Slot {
    Tensor parameter;
    Array values, tail;
  };

  std::vector<Array> buffers_;
  std::vector<Slot> slots_;
};

}  // namespace pn
