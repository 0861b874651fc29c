#include "ops/operands.h"

#include <cmath>

#include "array/copy.h"

namespace pn {

DType promoted_dtype(Inputs operands) {
  DType dtype = DType::float32;
  int best = -1;
  for (const Input operand : operands) {
    const Tensor& x = *operand.tensor;
    if (!x) continue;
    // As in PyTorch, a single number does not widen an array.
    const bool is_number = x.is_loose() && x.rank() == 0;
    const int say = is_number ? 0 : !x.is_loose() ? 3 + (x.rank() > 0) : 1 + is_float(x.dtype());
    const DType own = is_float(x.dtype()) ? x.dtype() : DType::float32;
    if (say > best || (say == best && (own == DType::float32) == is_number)) dtype = own, best = say;
  }
  return dtype;
}

DType common_dtype(const char* op, Inputs operands) {
  const DType dtype = promoted_dtype(operands);
  for (const Input operand : operands) {
    const Tensor& x = *operand.tensor;
    if (x && !x.is_loose() && x.dtype() != dtype) {
      fail<TypeError>(
          op, ": got both float32 and float64 tensors; convert the input or the model with .float() or .double()");
    }
  }
  return dtype;
}

Tensor cast(const Tensor& x, DType dtype) {
  if (!x || x.dtype() == dtype) return x;
  return record({"cast", kAnyOrder | kMovesValues}, copy_of(x.array(), dtype), {x},
                [from = x.dtype()](Backward& pass) { pass.give(0, cast(pass.gradient(), from)); });
}

Array as_ids(const char* op, const char* what, const Array& ids) {
  if (ids.dtype() == DType::int64) return ids;
  const Array values = contiguous(converted(ids, DType::float64));
  Array whole = Array::empty(ids.shape(), DType::int64);
  for (Index i = 0, count = ids.size(); i < count; ++i) {
    const double value = values.data<double>()[i];
    if (!(std::abs(value) < 0x1p62) || value != std::floor(value))
      fail(op, ": ", what, " ", value, " is not a whole number");
    whole.data<Index>()[i] = static_cast<Index>(value);
  }
  return whole;
}

Array owned(const Array& array) { return array.storage().is_exposed() ? copy_of(array) : array; }

}  // namespace pn
