// Copies that put a block of an operand where the tile can stream it.
#pragma once

#include <algorithm>

#include "base/pool.h"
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
  const bool is_whole = rows >= kSide && columns >= kSide;  // then the last squares overlap those before them
  constexpr Index kAhead = 16;  // rows; they are too short for the CPU to see the next ones coming
  for (Index top = 0; top < rows; top += kSide) {
    const Index row = is_whole ? std::min(top, rows - kSide) : top, height = std::min(kSide, rows - row);
    for (Index left = 0; left < columns; left += kSide) {
      const Index column = is_whole ? std::min(left, columns - kSide) : left, width = std::min(kSide, columns - column);
      const T* source = from + row * from_stride + column;
      T* target = to + column * to_stride + row;
      if (left * sizeof(T) % kCacheLine == 0 && row + kAhead + kSide <= rows) {
        for (Index i = 0; i < kSide; ++i) __builtin_prefetch(source + (kAhead + i) * from_stride);
      }
      if (is_whole) {
        transpose_square(source, from_stride, target, to_stride, kSide, kSide, AllLanes<T>{}, AllLanes<T>{});
      } else {
        transpose_square(source, from_stride, target, to_stride, height, width, FirstLanes<T>(width),
                         FirstLanes<T>(height));
      }
    }
  }
}

// A panel's rows are too short for a loop each, so copies run down bands of this many rows.
constexpr Index kBand = 16;

// Copies a matrix of any strides into contiguous rows.
template <class T>
PN_INLINE void pack(Matrix<const T> from, Index rows, Index columns, T* to, Index to_stride) {
  if (from.column_stride == 1) {
    for (Index top = 0; top < rows; top += kBand) {
      for_each_overlapping<T>(columns,
                              [&, bottom = std::min(top + kBand, rows)](Index column, auto lanes) PN_LAMBDA_INLINE {
                                for (Index row = top; row < bottom; ++row)
                                  lanes.store(to + row * to_stride + column, lanes.load(&from(row, column)));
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
