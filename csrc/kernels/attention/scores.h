// A block of attention scores. It is held transposed, a row for each key, so that vectors run along the queries:
// the softmax then needs no sum across lanes, and no head size leaves a lane idle.
#pragma once

#include <bit>
#include <span>

#include "kernels/attention/attention.h"
#include "kernels/attention/product.h"
#include "kernels/drop_factors.h"
#include "kernels/gemm/pack.h"
#include "kernels/local.h"
#include "simd/math.h"

namespace pn::PN_ISA {

template <class T>
constexpr Index kBlockQueries = 256 / sizeof(T);

template <class T>
constexpr T kBlocked = -std::numeric_limits<T>::infinity();

// exp(x) for x <= 0, at half the cost of the general one. It is 0 where the result would be denormal.
template <class V>
PN_INLINE V decay(V x) {
  if constexpr (!kIsFloat32<V>) {
    return exp(x);
  } else {
    // A minimax fit of 2^r for |r| <= ½, good to 2e-7.
    static constexpr std::array<double, 6> kFit = {
        1, 0.6931469776, 0.2402224201, 0.05550733769, 0.009671517535, 0.001326473524};
    const V log2e = constant<V>(std::numbers::log2e), shift = rounding_shift<V>() + kExponentBias<V>;
    x = at_least(x, constant<V>(-kExponentBias<V> * std::numbers::ln2));
    const V biased = fma(x, log2e, shift);
    return polynomial(fma(x, log2e, shift - biased), kFit) * (V)((Vec<std::uint32_t>)biased << kFractionBits<V>);
  }
}

// Takes `start` through value = next(value, i) for each i, in four strands, since one would wait on its own latency.
template <class V, class Next, class Join>
PN_INLINE V fold(Index count, V start, const Next& next, const Join& join) {
  V strands[4] = {start, start, start, start};
  Index i = 0;
  for (; i + 4 <= count; i += 4) unroll<4>([&](auto k) PN_LAMBDA_INLINE { strands[k] = next(strands[k], i + k); });
  for (; i < count; ++i) strands[0] = next(strands[0], i);
  return join(join(strands[0], strands[1]), join(strands[2], strands[3]));
}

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
      : job_(job),
        packs_(job.queries > 3 * kBlockQueries<T>),
        packed_(packs_ ? job.keys * (job.key_size + job.value_size) : 0) {}

  void move_to(const Shape& place) {
    k = gathered(job_.k[place], job_.key_size, 0);
    v = gathered(job_.v[place], job_.value_size, job_.keys * job_.key_size);
  }

  Matrix<const T> k, v;

 private:
  Matrix<const T> gathered(Matrix<const T> from, Index size, Index offset) const {
    if (!packs_ || from.row_stride == size) return from;
    pack(from, job_.keys, size, packed_.data() + offset, size);
    return {packed_.data() + offset, size};
  }

  const Attention<T>& job_;
  bool packs_;
  Local<T> packed_;
};

// One thread's working memory, and the steps that the forward and backward passes share.
// All its blocks have rows of `width` values: one for each query, and zeros up to a whole vector.
template <class T>
class ScoreBlock {
 public:
  using V = Vec<T>;
  static constexpr Index kWidest = kBlockQueries<T>;

  explicit ScoreBlock(const Attention<T>& attention)
      : job(attention), head(job), blocks(count_in(job.queries)), memory_((2 * kBlockKeys + job.key_size) * kWidest) {}

  static Index count_in(Index queries) { return ceil_div(queries, kWidest); }

  void move_to(Index new_plane, Index block) {
    if (plane != new_plane) {
      place = new_plane == plane + 1 && plane >= 0 ? next_place_ : place_in(job.batch, new_plane);
      plane = new_plane;
      next_place_ = place;
      for (int axis = place.rank() - 1; axis >= 0 && ++next_place_[axis] == job.batch[axis]; --axis)
        next_place_[axis] = 0;
      head.move_to(place);
    }
    queries = share(job.queries, block, blocks, kLanes<T>);
    width = round_up(queries.size(), kLanes<T>);
  }

  // Call before score().
  void load_queries() {
    T* values = scaled_queries();
    transpose_in(own_rows(job.q), job.key_size, values);
    for_each(job.key_size,
             [values, scale = job.scale](Index at) PN_LAMBDA_INLINE { store(values + at, load(values + at) * scale); });
  }

  // Calls body(keys) for each block of keys, but for those that are masked whole. scores() then holds their masks.
  template <class Body>
  void for_each_key_block(const Body& body) {
    const Masks<T> masks(job, place);
    is_masked_ = !masks.empty();
    const Index visible = job.is_causal ? std::min(job.keys, queries.end) : job.keys;
    for (Index begin = 0; begin < visible; begin += kBlockKeys) {
      Range keys{begin, std::min(begin + kBlockKeys, visible)};
      if (is_masked_) keys.end = begin + start_from(masks, keys);
      if (keys.size() > 0) body(keys);
    }
  }

  void score(Range keys, Upcoming upcoming = {}) {
    multiply(keys.size(), job.key_size, head.k.from(keys.begin, 0), scaled_queries(), scores(), is_masked_, upcoming);
    if (job.is_causal) block_later_keys(keys);
  }

  // Calls body(offset in the block, its column, dropout's factors there).
  template <class Body>
  PN_INLINE void for_each_drop(Range keys, const Body& body) const {
    const DropFactors<T> factors(job.drops);
    const Index per_key = job.queries, columns = width;
    for (Index key = 0; key < keys.size(); ++key) {
      const Index first = (plane * job.keys + keys.begin + key) * per_key + queries.begin;
      for (Index i = 0; i < columns; i += kLanes<T>) body(key * columns + i, i, factors(first + i));
    }
  }

  // Calls body(offset) for each vector in some rows of a block.
  template <class Body>
  PN_INLINE void for_each(Index rows, const Body& body) const {
    for (Index at = 0, end = rows * width; at < end; at += kLanes<T>) body(at);
  }

  // Turns scores into probabilities, given each query's peak and the inverse of its total.
  void normalize(Range keys, const T* peaks, const T* factors) const {
    for (Index column = 0, step = width; column < step; column += kLanes<T>) {
      const V peak = load(peaks + column), factor = load(factors + column);
      for (T *at = scores() + column, *end = at + keys.size() * step; at < end; at += step) {
        store(at, decay(load(at) - peak) * factor);
      }
    }
  }

  // c = a b, or c += a b, where b and c are blocks.
  void multiply(Index rows, Index depth, Matrix<const T> a, const T* b, T* c, bool accumulate,
                Upcoming upcoming) const {
    PN_ISA::multiply(BlockProduct<T>{rows, width, depth, a, {b, width}, {c, width}, accumulate, upcoming});
  }

  // Of matrices that have a row for each query, the rows of this block's.
  template <class Value>
  Matrix<Value> own_rows(const Matrices<Value>& matrices) const {
    return matrices[place].from(queries.begin, 0);
  }

  // These two move values between such rows and a block.
  void transpose_in(Matrix<const T> from, Index columns, T* to) const {
    if (width > queries.size()) {
      for (Index row = 1; row <= columns; ++row) store(to + row * width - kLanes<T>, V{});
    }
    launch(Transpose<T>{queries.size(), columns, from.data, from.row_stride, to, width});
  }
  void transpose_out(const T* from, Index columns, Matrix<T> to) const {
    launch(Transpose<T>{columns, queries.size(), from, width, to.data, to.row_stride});
  }

  // A short sequence gives too little work to hide the wait for its rows, so they are fetched ahead.
  template <class Value>
  Upcoming rows_of(const Matrices<Value>& matrices, bool of_next_plane, Index rows, Index columns) const {
    if (blocks > 1 || job.keys > kBlockKeys) return {};
    const Matrix<Value> matrix = matrices[of_next_plane ? next_place_ : place];
    return {reinterpret_cast<const char*>(matrix.data), rows, columns * Index{sizeof(T)},
            matrix.row_stride * Index{sizeof(T)}};
  }

  T* scores() const { return memory_.data(); }
  // As large as the scores, and free between key blocks.
  T* spare() const { return memory_.data() + kBlockKeys * kWidest; }
  // exp(score - peak), as the forward pass kept it. Null if it kept none.
  T* kept_powers() const {
    return job.powers ? job.powers + plane * count_kept_powers(job.queries, job.keys) + queries.begin * job.keys
                      : nullptr;
  }

  const Attention<T>& job;
  KeysAndValues<T> head;
  const Index blocks;
  Index plane = -1, width = 0;
  Shape place;
  Range queries{};

 private:
  T* scaled_queries() const { return memory_.data() + 2 * kBlockKeys * kWidest; }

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
    if (rows > 1) {
      transpose_in({by_query, kBlockKeys}, count, scores());
      return count;
    }
    for (Index key = 0; key < count; ++key) {
      for (Index i = 0; i < width; i += kLanes<T>) store(scores() + key * width + i, splat(by_query[key]));
    }
    return count;
  }

  void block_later_keys(Range keys) {
    for (Index key = std::max(keys.begin, queries.begin + 1); key < keys.end; ++key) {
      T* row = scores() + (key - keys.begin) * width;
      const Index earlier = key - queries.begin;
      for (Index i = 0; i < earlier; i += kLanes<T>) {
        store(row + i, iota<V>() < T(earlier - i) ? splat(kBlocked<T>) : load(row + i));
      }
    }
  }

  Local<T> memory_;
  Shape next_place_;
  bool is_masked_ = false;
};

}  // namespace pn::PN_ISA
