#pragma once

#include <optional>

#include "array/storage.h"
#include "base/dtype.h"
#include "base/shape.h"

namespace pn {

// A strided view of a Storage. Copying one shares the values. It knows nothing of gradients, and trusts its arguments.
class Array {
 public:
  Array() = default;
  Array(Ref<Storage> storage, void* data, DType dtype, const Shape& shape, const Shape& strides)
      : storage_(std::move(storage)),
        data_(static_cast<char*>(data)),
        shape_(shape),
        strides_(strides),
        dtype_(dtype) {}

  static Array empty(const Shape& shape, DType dtype);
  // Dense, with its axes in memory in the order that `pattern`'s strides have.
  static Array empty(const Shape& shape, DType dtype, const Shape& pattern);
  static Array empty_like(const Array& other) { return empty(other.shape_, other.dtype_, other.strides_); }
  static Array scalar(double value, DType dtype);

  explicit operator bool() const { return bool(storage_); }
  Storage& storage() const { return *storage_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }  // in elements
  int rank() const { return shape_.rank(); }
  Index size() const { return shape_.product(); }
  template <class T = void>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  double item() const;

  bool is_contiguous() const;
  // Contiguous in some order of its axes.
  bool is_dense() const;
  bool has_layout_of(const Array& other) const;
  // Whether nothing else can see its values, so that they may be taken or overwritten.
  bool is_exclusive() const { return storage_.is_unique() && storage_->owner == Storage::Owner::pool; }
  // The axes from the outermost in memory to the innermost.
  Shape memory_order() const;
  // The strides that broadcast it to a shape.
  Shape strides_for(const Shape& shape) const;

  Array view(const Shape& shape, const Shape& strides, Index offset = 0) const {
    return {storage_, data_ + offset * size_of(dtype_), dtype_, shape, strides};
  }
  Array permuted(const Shape& axes) const;
  Array transposed(int first, int second) const;
  Array expanded(const Shape& shape) const { return view(shape, strides_for(shape)); }
  Array sliced(int axis, Index start, Index count, Index step = 1) const;
  Array selected(int axis, Index index) const;
  // Empty if the strides cannot express the shape.
  std::optional<Array> try_reshaped(const Shape& shape) const;

 private:
  Ref<Storage> storage_;
  char* data_ = nullptr;
  Shape shape_, strides_;
  DType dtype_ = DType::float32;
};

Shape contiguous_strides(const Shape& shape);

}  // namespace pn
