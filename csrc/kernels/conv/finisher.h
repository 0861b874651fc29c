// Takes a patch's sums, while they are in cache, through a Finish to the output.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

template <class T>
class Finisher {
 public:
  Finisher(const Convolve<T>& job, Index most_channels);

  void take_channels(Range channels);
  // `to` is part of the output. The sums have whole vectors for each pixel, and may be overwritten.
  void operator()(T* sums, const Extent& stride, const Images<T>& to) const;

 private:
  const Convolve<T>& job_;
  Index pitch_;
  Local<T> numbers_;  // the bias, center, scale and shift of the channels, in whole vectors
};

}  // namespace pn::PN_ISA
