// Takes a patch's sums, while they are in cache, through a Finish to the output.
#pragma once

#include "kernels/conv/conv.h"
#include "kernels/gemm/gemm.h"
#include "kernels/local.h"

namespace pn::PN_ISA {

template <class T>
class Finisher {
 public:
  Finisher(const Convolve<T>& job, Index most_channels);

  void take_channels(Range channels);

  // These take a part of the output.
  Extent sums_for(const Images<T>& to) const {
    const int pools = job_.finish.pools;
    return {to.size.images, to.size.rows << pools, to.size.columns << pools, to.size.channels};
  }
  // Whether the sums can be written there themselves.
  bool works_in(const Images<T>& to) const { return !job_.finish.pools && to.size.channels % kLanes<T> == 0; }
  // The sums have whole vectors for each pixel, and may be overwritten.
  void operator()(T* sums, const Extent& stride, const Images<T>& to, bool are_pooled = false) const;

  // Whether a method may pool the sums itself. A bias and ReLU keep their order; anything else needs activate_planes().
  bool may_pool_first() const { return job_.finish.pools && !job_.finish.marks && !job_.finish.affine.scale; }
  // For sums that lie in a plane of `count` for each channel, in whole vectors.
  void activate_planes(Matrix<T> planes, Index channels, Index count) const;

  // Whether a product's epilogue can do all the work.
  bool fits_in_tile() const { return !job_.finish.pools && !job_.finish.affine.scale; }
  Epilogue<T> epilogue() const {
    return {.relu = job_.finish.relu, .bias = job_.finish.bias ? numbers_.data() : nullptr};
  }

 private:
  void activate(T* sums, Index count) const { (*job_.finish.activation)(sums, &sums, count, job_.finish.settings); }

  const Convolve<T>& job_;
  Index pitch_;
  Local<T> numbers_;  // the bias, center, scale and shift of the channels, in whole vectors, and then a bias of none
};

}  // namespace pn::PN_ISA
