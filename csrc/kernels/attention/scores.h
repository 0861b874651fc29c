// A block of attention scores. It is held transposed, a row for each key, so that vectors run along the queries:
// the softmax then needs no sum across lanes, and no head size leaves a lane idle.
#pragma once

#include <bit>
#include <span>

#include "base/pool.h"
#include "kernels/attention/attention.h"
#include "kernels/drop_factors.h"
#include "kernels/gemm/pack.h"

namespace pn::PN_ISA {

// A block's scores stay in the L1 cache. The keys are a whole number of tiles, and of vectors.
template <class T>
constexpr Index kBlockQueries = 256 / sizeof(T);
constexpr Index kBlockKeys = 96;

template <class T>
constexpr T kBlocked = -std::numeric_limits<T>::infinity();

inline Shape place_in(const Shape& batch, Index plane) {
  Shape place = batch;
  for (int axis = batch.rank() - 1; axis >= 0; plane /= batch[axis--]) place[axis] = plane % batch[axis];
  return place;
}

// First, last, second... Under a causal mask later queries cost more, and in this order any stretch costs the same.
constexpr Index from_both_ends(Index turn, Index count) { return turn % 2 ? count - 1 - turn / 2 : turn / 2; }

// The masks of one matrix of scores.
template <class T>
class Masks {
 public:
  Masks(const Attention<T>& job, const Shape& place) {
    for (const ScoreMask<T>& mask : job.masks) {
      if (mask.added || mask.flags) masks_[count_++] = {mask.added[place], mask.flags[place], mask.true_blocks};
    }
  }
  bool empty() const { return count_ == 0; }
  bool differ_by_query() const {
    return std::any_of(masks_, masks_ + count_, [](const One& m) { return m.added.row_stride || m.flags.row_stride; });
  }

  // Adds what they say of one query and some keys to `row`.
  void add_to(T* __restrict row, Index query, Range keys) const {
    for (const One& mask : std::span(masks_, count_)) {
      const auto add_each = [&](auto matrix, auto term) PN_LAMBDA_INLINE {
        const auto* __restrict from = &matrix(query, keys.begin);
        if (matrix.column_stride == 1) {  // the compiler vectorises this loop
          for (Index i = 0; i < keys.size(); ++i) row[i] += term(from[i]);
        } else {
          for (Index i = 0; i < keys.size(); ++i) row[i] += term(from[i * matrix.column_stride]);
        }
      };
      if (mask.added.data) {
        add_each(mask.added, [](T value) { return value; });
      } else {
        using Word = Lane<Bits<Vec<T>>>;
        const Word if_set = mask.true_blocks ? std::bit_cast<Word>(kBlocked<T>) : 0;
        const Word if_clear = if_set ^ std::bit_cast<Word>(kBlocked<T>);
        add_each(mask.flags, [=](std::uint8_t flag) { return std::bit_cast<T>(flag ? if_set : if_clear); });
      }
    }
  }

 private:
  struct One {
    Matrix<const T> added;
    Matrix<const std::uint8_t> flags;
    bool true_blocks;
  };
  One masks_[2];
  int count_ = 0;
};

// One head's keys and values. Where many blocks of queries will read them, rows that lie far apart are copied together:
// they would crowd into a few cache sets.
template <class T>
class KeysAndValues {
 public:
  explicit KeysAndValues(const Attention<T>& job)
      : job_(job), packed_(job.queries > 3 * kBlockQueries<T> ? job.keys * (job.key_size + job.value_size) : 0) {}

  void move_to(const Shape& place) {
    k = gathered(job_.k[place], job_.key_size, 0);
    v = gathered(job_.v[place], job_.value_size, job_.keys * job_.key_size);
  }

  Matrix<const T> k, v;

 private:
  Matrix<const T> gathered(Matrix<const T> from, Index size, Index offset) const {
    if (!packed_.data() || from.row_stride == size) return from;
    pack(from, job_.keys, size, packed_.data() + offset, size);
    return {packed_.data() + offset, size};
  }

  const Attention<T>& job_;
  Scratch<T> packed_;
};

// One thread's working memory, and the steps that the forward and backward passes share.
template <class T>
class ScoreBlock {
 public:
  using V = Vec<T>;
  static constexpr Index kStride = kBlockQueries<T>;

  explicit ScoreBlock(const Attention<T>& attention)
      : job(attention), head(job), memory_((2 * kBlockKeys + job.key_size) * kStride) {}

  static Index count_in(Index queries) { return ceil_div(queries, kStride); }

  void move_to(Index new_plane, Index block) {
    if (plane != new_plane) {
      plane = new_plane;
      place = place_in(job.batch, plane);
      head.move_to(place);
    }
    queries = share(job.queries, block, count_in(job.queries), kLanes<T>);
    width = round_up(queries.size(), kLanes<T>);
    transpose_in(own_rows(job.q), job.key_size, scaled_queries());
    for_each(job.key_size,
             [&](Index at) PN_LAMBDA_INLINE { store(scaled_queries() + at, load(scaled_queries() + at) * job.scale); });
  }

  // Calls body(keys) with the scores of each block of keys, but for blocks that are masked whole.
  template <class Body>
  void for_each_key_block(const Body& body) {
    const Masks<T> masks(job, place);
    const Index visible = job.is_causal ? std::min(job.keys, queries.end) : job.keys;
    for (Index begin = 0; begin < visible; begin += kBlockKeys) {
      Range keys{begin, std::min(begin + kBlockKeys, visible)};
      if (!masks.empty()) keys.end = begin + start_from(masks, keys);
      if (keys.size() == 0) continue;
      multiply(keys.size(), job.key_size, head.k.from(begin, 0), scaled_queries(), scores(), !masks.empty());
      if (job.is_causal) block_later_keys(keys);
      body(keys);
    }
  }

  // Turns scores into probabilities.
  void normalize(Range keys, const T* peaks, const T* inverse_totals) {
    for (Index column = 0; column < width; column += kLanes<T>) {
      const V peak = load(peaks + column), inverse_total = load(inverse_totals + column);
      for (T *at = scores() + column, *end = at + keys.size() * kStride; at < end; at += kStride) {
        store(at, exp(load(at) - peak) * inverse_total);
      }
    }
  }

  // Calls body(offset in the block, dropout's factors there).
  template <class Body>
  PN_INLINE void for_each_drop(Range keys, const Body& body) const {
    const DropFactors<T> factors(job.drops);
    const Index per_key = round_up(job.queries, 2), columns = width;
    for (Index key = 0; key < keys.size(); ++key) {
      const Index first = (plane * job.keys + keys.begin + key) * per_key + queries.begin;
      for (Index i = 0; i < columns; i += kLanes<T>) body(key * kStride + i, factors(first + i));
    }
  }

  void drop(Range keys) {
    T* values = scores();
    if (!job.drops) return;
    for_each_drop(keys, [=](Index at, V factor) PN_LAMBDA_INLINE { store(values + at, load(values + at) * factor); });
  }

  // Calls body(offset) for each vector in some rows of a block.
  template <class Body>
  PN_INLINE void for_each(Index rows, const Body& body) const {
    for (Index row = 0, columns = width; row < rows; ++row) {
      for (Index column = 0; column < columns; column += kLanes<T>) body(row * kStride + column);
    }
  }

  // c = a b, or c += a b, where b and c are laid out like the scores.
  void multiply(Index rows, Index depth, Matrix<const T> a, const T* b, T* c, bool accumulate) const {
    launch(Gemm<T>{rows, width, depth, a, {b, kStride}, c, kStride, {.accumulate = accumulate}});
  }

  // Of matrices that have a row for each query, the rows of this block's.
  template <class Value>
  Matrix<Value> own_rows(const Matrices<Value>& matrices) const {
    return matrices[place].from(queries.begin, 0);
  }

  // These two move values between such rows and a block.
  void transpose_in(Matrix<const T> from, Index columns, T* to) const {
    if (width > queries.size()) {
      for (Index row = 0; row < columns; ++row) store(to + row * kStride + width - kLanes<T>, V{});
    }
    launch(Transpose<T>{queries.size(), columns, from.data, from.row_stride, to, kStride});
  }
  void transpose_out(const T* from, Index columns, Matrix<T> to) const {
    launch(Transpose<T>{columns, queries.size(), from, kStride, to.data, to.row_stride});
  }

  T* scores() const { return memory_.data(); }
  // As large as the scores, and free between key blocks.
  T* spare() const { return memory_.data() + kBlockKeys * kStride; }

  const Attention<T>& job;
  KeysAndValues<T> head;
  Index plane = -1, width = 0;  // the width is the count of queries, in whole vectors
  Shape place;
  Range queries{};

 private:
  T* scaled_queries() const { return memory_.data() + 2 * kBlockKeys * kStride; }

  // Fills the scores with the masks. Returns how many keys are left once those at the end that no query sees are cut.
  Index start_from(const Masks<T>& masks, Range keys) {
    const Index rows = masks.differ_by_query() ? queries.size() : 1;
    T *by_query = spare(), is_seen[kBlockKeys];
    std::fill_n(by_query, rows * kBlockKeys, T{0});
    for (Index row = 0; row < rows; ++row) masks.add_to(by_query + row * kBlockKeys, queries.begin + row, keys);
    for (Index key = 0; key < keys.size(); key += kLanes<T>) {
      V seen = splat(kBlocked<T>);
      for (Index row = 0; row < rows; ++row) seen = load(by_query + row * kBlockKeys + key) == kBlocked<T> ? seen : V{};
      store(is_seen + key, seen);
    }
    Index count = keys.size();
    while (count > 0 && is_seen[count - 1] == kBlocked<T>) --count;
    if (rows == 1) {
      for_each(count, [&](Index at) PN_LAMBDA_INLINE { store(scores() + at, splat(by_query[at / kStride])); });
    } else {
      transpose_in({by_query, kBlockKeys}, count, scores());
    }
    return count;
  }

  void block_later_keys(Range keys) {
    for (Index key = std::max(keys.begin, queries.begin + 1); key < keys.end; ++key) {
      T* row = scores() + (key - keys.begin) * kStride;
      const Index earlier = key - queries.begin;
      for (Index i = 0; i < earlier; i += kLanes<T>) {
        store(row + i, iota<V>() < T(earlier - i) ? splat(kBlocked<T>) : load(row + i));
      }
    }
  }

  Scratch<T> memory_;
};

}  // namespace pn::PN_ISA
