// Brings a box of a Source into the thread's cache, in the layout that a method reads.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

// Between any strides. It touches nothing outside the two, which have the size of `to`.
template <class T>
void copy_images(const Images<const T>& from, const Images<T>& to);

// How the staged values will be read.
enum class Reading {
  scalars,  // one at a time, through tables of offsets
  pixels,   // in whole vectors of a pixel's channels
  planes,   // in whole vectors along a row, which runs on into the next. The source must have no marks
};

template <class T>
class Stage {
 public:
  // No box will be larger than `largest`. `may_borrow` promises that none leaves the images, so that they can be read
  // where they are if their layout suits.
  Stage(const Source<T>& source, const Extent& largest, Reading reading, bool may_borrow = false);

  // The same for every box.
  const Extent& stride() const { return stride_; }
  Images<const T> load(const Box& box);

 private:
  const Source<T>& source_;
  bool borrows_;
  Extent stride_;
  Local<T> buffer_;
  Extent cleared_size_ = {}, cleared_start_ = {}, cleared_inside_ = {};  // the last box, whose zeros are still there
};

}  // namespace pn::PN_ISA
