#include "base/shape.h"

#include "base/error.h"

namespace pn {

void Shape::fail_on_rank() { fail("a tensor has at most ", kMaxRank, " dimensions"); }

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '(';
  for (int axis = 0; axis < shape.rank(); ++axis) stream << (axis ? ", " : "") << shape[axis];
  return stream << (shape.rank() == 1 ? ",)" : ")");
}

Index checked_product(const Shape& shape) {
  Index bytes = sizeof(double);  // sizes of 0 are left out, so that strides cannot overflow either
  for (Index size : shape) {
    if (size < 0) fail("shape ", shape, " has a negative size");
    if (size > 0 && __builtin_mul_overflow(bytes, size, &bytes)) fail("shape ", shape, " is too large");
  }
  return shape.product();
}

int checked_axis(const char* op, Index dim, int rank) {
  if (dim < -rank || dim >= rank) fail<IndexError>(op, ": dim ", dim, " is out of range for ", rank, " dimensions");
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  const Shape& shorter = a_is_longer ? b : a;
  Shape result = a_is_longer ? a : b;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    Index& size = result[result.rank() - shorter.rank() + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != size && shorter[axis] != 1) {
      fail(op, ": shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

}  // namespace pn
