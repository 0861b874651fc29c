// Copies that put a block of an operand where the tile can stream it.
#pragma once

#include <algorithm>

#include "kernels/gemm/gemm.h"
#include "simd/vec.h"

namespace pn::PN_ISA {

// Transposes up to a square of kLanes by kLanes.
template <class T>
PN_INLINE void transpose_square(const T* from, Index from_stride, T* to, Index to_stride, Index rows, Index columns,
                                const auto& reading, const auto& writing) {
  Vec<T> square[kLanes<T>];
  unroll<kLanes<T>>([&](auto i)
                        PN_LAMBDA_INLINE { square[i] = i < rows ? reading.load(from + i * from_stride) : Vec<T>{}; });
  transpose(square);
  unroll<kLanes<T>>([&](auto i) PN_LAMBDA_INLINE {
    if (i < columns) writing.store(to + i * to_stride, square[i]);
  });
}

template <class T>
void transpose_block(const Transpose<T>& job) {
  const auto [rows, columns, from, from_stride, to, to_stride] = job;
  constexpr Index kSide = kLanes<T>;
  for (Index row = 0; row < rows; row += kSide) {
    const Index height = std::min(kSide, rows - row);
    for (Index column = 0; column < columns; column += kSide) {
      const Index width = std::min(kSide, columns - column);
      const T* source = from + row * from_stride + column;
      T* target = to + column * to_stride + row;
      if (height == kSide && width == kSide) {
        transpose_square(source, from_stride, target, to_stride, kSide, kSide, AllLanes<T>{}, AllLanes<T>{});
      } else {
        transpose_square(source, from_stride, target, to_stride, height, width, FirstLanes<T>(width),
                         FirstLanes<T>(height));
      }
    }
  }
}

// Copies a matrix of any strides into contiguous rows.
template <class T>
void pack(Matrix<const T> from, Index rows, Index columns, T* to, Index to_stride) {
  if (from.column_stride == 1) {
    constexpr Index kRowsAhead = 8;  // the hardware does not prefetch from one page to the next
    for (Index row = 0; row < rows; ++row, to += to_stride) {
      const T* source = &from(row, 0);
      for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        __builtin_prefetch(source + kRowsAhead * from.row_stride + i);
        lanes.store(to + i, lanes.load(source + i));
      });
    }
  } else if (from.row_stride == 1) {
    transpose_block(Transpose<T>{columns, rows, from.data, from.column_stride, to, to_stride});
  } else {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) to[row * to_stride + column] = from(row, column);
    }
  }
}

}  // namespace pn::PN_ISA
