// Winograd's transforms. A line of 6 pixels gives 4 outputs of a filter with 3 taps, or 2 of one with 5.
#pragma once

#include "simd/vec.h"

namespace pn::PN_ISA {

constexpr int kSide = 6;

// A row of small squares of pixels, or of lines if the filter has one row.
template <class T>
struct Squares {
  T* data;
  Index down, across, next;
};

template <class T>
struct Transforms {
  // Of `count` squares whose pixels have `vectors` vectors.
  using Transform = void (*)(const Squares<const T>& from, const Squares<T>& to, Index count, Index vectors);

  Index rows, columns;  // of a tile's outputs
  Index points;         // of a transformed tile
  Transform from_pixels, from_weights, to_sums, from_sums_gradient, to_weights_gradient;
};

// For a filter of this size. Null if there are none.
template <class T>
const Transforms<T>* transforms_for(Index rows, Index columns);

}  // namespace pn::PN_ISA
