// The products inside attention. They are small, in cache, and whole vectors wide, so they skip all of Gemm's choices.
#pragma once

#include "kernels/gemm/gemm.h"

namespace pn::PN_ISA {

// Rows that will be read soon. They lie too far apart for the hardware to foresee.
struct Upcoming {
  const char* row = nullptr;
  Index rows = 0, row_bytes = 0, stride_bytes = 0;
};

// c = a b, or c += a b. The rows of b and c are contiguous.
template <class T>
struct BlockProduct {
  Index rows, columns, depth;
  Matrix<const T> a, b;
  Matrix<T> c;
  bool accumulate;
  Upcoming upcoming = {};  // fetched, a few rows after each tile
};

template <class T>
void multiply(const BlockProduct<T>& product);

}  // namespace pn::PN_ISA
