// Products that skip the zeros of one operand. ReLU and dropout leave half of their values and gradients zero, and so
// are most pixels and one-hot columns.
//
// A tile is one row high, so that each row visits only its own nonzeros, in order. The sums are those of the plain
// method, so the choice between the two may depend on the data.
#pragma once

#include <bit>

#include "kernels/gemm/blocked.h"
#include "simd/bits.h"

namespace pn::PN_ISA {

// Each FMA needs a load, so a block of B must stay in the L1 cache. Eight vectors hide the FMAs' latency.
constexpr int kLeastRowVectors = 3, kMostRowVectors = kRegisters == 16 ? 13 : kVectorBytes == 64 ? 8 : 16;
constexpr Index kRowDepth = kVectorBytes == 64 ? 48 : 64, kMostSkippingRows = 256;

// Up to kRowDepth terms of the sums of one panel.
template <class T>
struct SkippingBlock {
  Index rows, columns, depth;
  Matrix<const T> a, b;           // both have contiguous rows
  const std::uint64_t* nonzeros;  // a bit for each value of each row of A
  T* packed_b;
  T* sums;  // so far. The last block stores to C instead
  bool is_first, is_last;
  T* c;
  Index c_stride;
  Epilogue<T> epilogue;
};

template <class T, int kVectors>
void add_nonzeros(const SkippingBlock<T>& given) {
  constexpr Index kWidth = kVectors * kLanes<T>;
  using Row = Tile<T, 1, kVectors>;
  const SkippingBlock<T> block = given;
  const OverlappingLanes<T> last(block.columns - (kWidth - kLanes<T>));
  // Zero times infinity or NaN is NaN, which must not be hidden: then nothing is skipped.
  Vec<T> probes[2] = {};
  for (Index k = 0; k < block.depth; ++k) {
    Row row(&block.b(k, 0), 0, last);
    row.each([&](auto, auto i) PN_LAMBDA_INLINE {
      probes[i % 2] = (Vec<T>)((Bits<Vec<T>>)probes[i % 2] | (Bits<Vec<T>>)(row.sums[0][i] * 0));
    });
    row.store(block.packed_b + k * kWidth, 0, {}, AllLanes<T>{});
  }
  const std::uint64_t forced = nonzero_bits(probes[0] + probes[1]) ? ~std::uint64_t{} >> (64 - block.depth) : 0;

  for (Index row = 0; row < block.rows; ++row) {
    const T* a = &block.a(row, 0);
    T* sums = block.sums + row * kWidth;
    Row tile = block.is_first ? Row() : Row(sums, 0, AllLanes<T>{});
    for (std::uint64_t left = block.nonzeros[row] | forced; left; left &= left - 1) {
      const std::size_t k = static_cast<unsigned>(std::countr_zero(left));
      tile.add_product([&](Index) PN_LAMBDA_INLINE { return a[k]; }, block.packed_b + k * kWidth, AllLanes<T>{});
    }
    if (!block.is_last) {
      tile.store(sums, 0, {}, AllLanes<T>{});
      continue;
    }
    tile.store(block.c + row * block.c_stride, 0, block.epilogue.from(row, 0, block.c_stride), last);
  }
}

template <class T>
constexpr auto kAddNonzeros = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array{&add_nonzeros<T, kLeastRowVectors + I>...};
}(std::make_integer_sequence<int, kMostRowVectors - kLeastRowVectors + 1>{});

template <class T>
void find_nonzeros(Matrix<const T> a, Index rows, Index depth, std::uint64_t* nonzeros) {
  for (Index row = 0; row < rows; ++row) {
    std::uint64_t found = 0;
    const auto look = [&](Index k, auto lanes) PN_LAMBDA_INLINE { found |= nonzero_bits(lanes.load(&a(row, k))) << k; };
    if (depth == kRowDepth) {
      unroll<kRowDepth / kLanes<T>>([&](auto i) PN_LAMBDA_INLINE { look(i * kLanes<T>, AllLanes<T>{}); });
    } else {
      for_each_vector<T>(depth, look);
    }
    nonzeros[row] = found;
  }
}

// Skips A's zeros. If `is_turned`, C's strides are those of the result's transpose.
template <class T>
void skip_in_rows(const Gemm<T>& job, bool is_turned) {
  const Index rows = job.rows, blocks = ceil_div(job.depth, kRowDepth);
  const EvenPieces panels(ceil_div(job.columns, kLanes<T>), kMostRowVectors);
  const Index widest = panels.largest() * kLanes<T>;
  const bool packs_a = job.a.column_stride != 1 || panels.count() > 2;
  const Local<T> packed_b(kRowDepth * widest), sums(rows * widest), packed_a(packs_a ? blocks * rows * kRowDepth : 0);
  const Local<std::uint64_t> nonzeros(blocks * rows);
  for (Index panel = 0, column = 0; panel < panels.count(); column += panels[panel++] * kLanes<T>) {
    const Index width = panels[panel] * kLanes<T>, columns = std::min(width, job.columns - column);
    for (Index block = 0; block < blocks; ++block) {
      const Index k = block * kRowDepth, depth = std::min(kRowDepth, job.depth - k);
      Matrix<const T> a = job.a.from(0, k), b = job.b.from(k, column);
      if (packs_a) {
        if (panel == 0) pack(a, rows, depth, &packed_a[k * rows], kRowDepth);
        a = {&packed_a[k * rows], kRowDepth};
      }
      if (panel == 0) find_nonzeros(a, rows, depth, &nonzeros[block * rows]);
      if (b.column_stride != 1) {
        pack(b, depth, columns, packed_b.data(), width);
        b = {packed_b.data(), width};
      }
      kAddNonzeros<T>[panels[panel] - kLeastRowVectors](
          {rows, columns, depth, a, b, &nonzeros[block * rows], packed_b.data(), sums.data(), block == 0,
           block + 1 == blocks, is_turned ? sums.data() : job.c + column, is_turned ? width : job.c_stride,
           is_turned ? Epilogue<T>{} : job.epilogue.from(0, column, job.c_stride)});
    }
    if (!is_turned) continue;
    const Matrix<const T> turned{sums.data(), 1, width};
    T* const c = job.c + column * job.c_stride;
    if (!job.epilogue) {
      pack(turned, columns, rows, c, job.c_stride);
      continue;
    }
    const Local<T> upright(columns * rows);
    pack(turned, columns, rows, upright.data(), rows);
    store_sums<T>({upright.data(), rows}, columns, rows, c, job.c_stride, job.epilogue.from(column, 0, job.c_stride));
  }
}

// The share of a matrix's values that are not zero, from a sample.
template <class T>
double density_of(Matrix<const T> values, Index rows, Index columns) {
  if (values.column_stride != 1) values = values.transposed(), std::swap(rows, columns);
  if (values.column_stride != 1 || columns < kLanes<T>) return 1;
  constexpr int kSamples = 192 / kLanes<T>;
  int count = 0;
  for (int i = 0; i < kSamples; ++i) {
    const Index column = (i * 7 + 3) % kSamples * (columns - kLanes<T>) / kSamples;
    count += std::popcount(nonzero_bits(load(&values(i * rows / kSamples, column))));
    if (i == 3 && count == 4 * kLanes<T>) return 1;
  }
  return count / 192.0;
}

// The time that skipping A's zeros takes, as a share of the plain method's.
template <class T>
double cost_of_skipping(Index rows, Index columns, Index depth, Matrix<const T> a, bool is_turned) {
  const Index vectors = ceil_div(columns, kLanes<T>);
  if (vectors < kLeastRowVectors || rows < 12 || depth < 16) return 1;
  const double density = density_of(a, rows, depth);
  if (density > 0.7) return 1;
  // In the time of one FMA, for one value of A in one panel. With wider or more FMA units, loads fall behind.
  constexpr double kLoad = kRegisters == 16 ? 1.05 : 1.25;
  const double panels = double(ceil_div(vectors, kMostRowVectors)), width = double(vectors) / panels;
  const double products = density * kLoad * std::max(8.0, width + 1), blocks = (60 + 2 * width) / kRowDepth;
  const double copies = (a.column_stride == 1 ? 3.0 : 8.0) / kLanes<T> / panels + 2 * width / double(rows) +
                        (is_turned ? 10 * width / double(depth) : 0);
  return (products + blocks + copies) / (1.17 * width);
}

// One stretch of the sum, by the quickest method.
template <class T>
void multiply_or_skip(const Gemm<T>& job) {
  const double of_a = cost_of_skipping(job.rows, job.columns, job.depth, job.a, false);
  const double of_b = cost_of_skipping(job.columns, job.rows, job.depth, job.b.transposed(), true);
  if (std::min(of_a, of_b) > 0.95) return multiply_stretch(job);
  const bool is_turned = of_b < of_a;
  const Index length = is_turned ? job.columns : job.rows, groups = ceil_div(length, kMostSkippingRows);
  for (Index group = 0; group < groups; ++group) {
    const Range own = share(length, group, groups, kLanes<T>), depth{0, job.depth};
    Gemm<T> part = is_turned ? part_of(job, {0, job.rows}, own, depth) : part_of(job, own, {0, job.columns}, depth);
    if (is_turned) {
      std::swap(part.rows, part.columns);
      part.a = std::exchange(part.b, part.a.transposed()).transposed();
    }
    skip_in_rows(part, is_turned);
  }
}

}  // namespace pn::PN_ISA
