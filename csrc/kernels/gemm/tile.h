// The micro-kernel: a block of sums that stays in registers while products are added to it.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/gemm/gemm.h"
#include "simd/vec.h"

namespace pn::PN_ISA {

constexpr int kMaxTileRows = 8, kMaxTileVectors = 8;

// Besides its sums, a tile holds its shorter side's operands and one of the other's.
constexpr bool tile_fits(int rows, int vectors) {
  return rows <= kMaxTileRows && vectors <= kMaxTileVectors && rows * vectors + std::min(rows, vectors) < kRegisters;
}

// The shape for large products: the fewest loads for each FMA that the registers allow.
constexpr int kTileRows = 6, kTileVectors = kRegisters == 32 ? 4 : 2;

constexpr int most_vectors(Index rows) {
  if (rows > kTileRows) return kTileVectors;
  int vectors = kMaxTileVectors;
  while (!tile_fits(static_cast<int>(rows), vectors)) --vectors;
  return vectors;
}

constexpr int most_rows(int vectors, int rows = kMaxTileRows) {
  while (!tile_fits(rows, vectors)) --rows;
  return rows;
}

template <class T, int kRows, int kVectors>
struct Tile {
  using V = Vec<T>;
  V sums[kRows][kVectors];

  PN_INLINE Tile() {
    each([&](auto row, auto vector) PN_LAMBDA_INLINE { sums[row][vector] = V{}; });
  }

  // Takes up sums that were stored.
  template <class Last>
  PN_INLINE Tile(const T* from, Index stride, const Last& last) {
    each([&](auto row, auto vector)
             PN_LAMBDA_INLINE { sums[row][vector] = load_vector(from + row * stride, vector, last); });
  }

  template <class Body>
  PN_INLINE static void each(const Body& body) {
    unroll<kRows * kVectors>([&](auto i) PN_LAMBDA_INLINE {
      body(std::integral_constant<int, i / kVectors>{}, std::integral_constant<int, i % kVectors>{});
    });
  }

  // sums[row] += a(row) * b[0, 1, ...]. `last` is AllLanes or FirstLanes, for the last vector of b.
  template <class ScalarOfRow, class Last>
  PN_INLINE void add_product(const ScalarOfRow& a, const T* b, const Last& last) {
    if constexpr (kVectors <= kRows) {
      V held[kVectors];
      unroll<kVectors>([&](auto vector) PN_LAMBDA_INLINE { held[vector] = load_vector(b, vector, last); });
      unroll<kRows>([&](auto row) PN_LAMBDA_INLINE {
        const V factor = splat<T>(a(row));
        unroll<kVectors>([&](auto vector) PN_LAMBDA_INLINE { add(row, vector, factor, held[vector]); });
      });
    } else {
      V held[kRows];
      unroll<kRows>([&](auto row) PN_LAMBDA_INLINE { held[row] = splat<T>(a(row)); });
      unroll<kVectors>([&](auto vector) PN_LAMBDA_INLINE {
        V factor = load_vector(b, vector, last);
#if defined(PN_FOR_AVX2) || defined(__AVX512F__)
        if constexpr (kRows > 1) asm("" : "+v"(factor));  // or GCC loads it again for each row
#endif
        unroll<kRows>([&](auto row) PN_LAMBDA_INLINE { add(row, vector, held[row], factor); });
      });
    }
  }

  template <class Last>
  PN_INLINE void store(T* c, Index stride, const Epilogue<T> epilogue, const Last& last) {
    if (epilogue.accumulate) {
      each([&](auto row, auto vector)
               PN_LAMBDA_INLINE { sums[row][vector] += load_vector(c + row * stride, vector, last); });
    }
    if (epilogue.bias) {
      each([&](auto row, auto vector)
               PN_LAMBDA_INLINE { sums[row][vector] += load_vector(epilogue.bias, vector, last); });
    }
    if (epilogue.relu) {
      each([&](auto row, auto vector) PN_LAMBDA_INLINE { sums[row][vector] = at_least(sums[row][vector], V{}); });
    }
    if (epilogue.gate) {
      each([&](auto row, auto vector) PN_LAMBDA_INLINE {
        sums[row][vector] = load_vector(epilogue.gate + row * stride, vector, last) <= 0 ? V{} : sums[row][vector];
      });
    }
    each([&](auto row, auto vector) PN_LAMBDA_INLINE {
      T* to = c + row * stride + vector * kLanes<T>;
      vector == kVectors - 1 ? last.store(to, sums[row][vector]) : PN_ISA::store(to, sums[row][vector]);
    });
  }

 private:
  PN_INLINE void add(int row, int vector, V a, V b) { sums[row][vector] = fma(a, b, sums[row][vector]); }

  template <class Last>
  PN_INLINE static V load_vector(const T* from, int vector, const Last& last) {
    return vector == kVectors - 1 ? last.load(from + vector * kLanes<T>) : load(from + vector * kLanes<T>);
  }
};

// Stores a block of sums that were made elsewhere.
template <class T>
void store_sums(Matrix<const T> sums, Index rows, Index columns, T* c, Index c_stride, const Epilogue<T>& epilogue) {
  for (Index row = 0; row < rows; ++row) {
    for_each_vector<T>(columns, [&](Index column, auto lanes) PN_LAMBDA_INLINE {
      Tile<T, 1, 1>(&sums(row, column), 0, lanes)
          .store(c + row * c_stride + column, 0, epilogue.from(row, column, c_stride), lanes);
    });
  }
}

// table[rows - 1][vectors - 1] = make.operator()<rows, vectors>(), for every shape that fits.
template <class Make>
constexpr auto tile_table(const Make& make) {
  std::array<std::array<decltype(make.template operator()<1, 1>()), kMaxTileVectors>, kMaxTileRows> table {};
  const auto fill = [&]<int kRows, int kVectors>() {
    if constexpr (tile_fits(kRows, kVectors))
      table[kRows - 1][kVectors - 1] = make.template operator()<kRows, kVectors>();
  };
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (fill.template operator()<I / kMaxTileVectors + 1, I % kMaxTileVectors + 1>(), ...);
  }(std::make_integer_sequence<int, kMaxTileRows * kMaxTileVectors>{});
  return table;
}

}  // namespace pn::PN_ISA
