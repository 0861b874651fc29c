#include "kernels/attention/scores.h"

namespace pn::PN_ISA {
namespace {

// A finite floor under the peak keeps exp(blocked - peak) at 0 where every key is blocked.
template <class T>
constexpr T kLeastPeak = std::numeric_limits<T>::lowest();

template <class V>
PN_INLINE V inverse_or_zero(V total) {
  return total == 0 ? V{} : 1 / total;
}

// Attends for a block of queries. The softmax is made as the keys go by: when the peak rises, the sums so far shrink.
template <class T>
class Forward : ScoreBlock<T> {
  using Block = ScoreBlock<T>;
  using V = Vec<T>;
  using Block::job, Block::kWidest, Block::queries, Block::width, Block::scores, Block::rows_of;

 public:
  explicit Forward(const Attention<T>& attention) : Block(attention), sums_(job.value_size * kWidest) {}

  void attend(Index plane, Index block) {
    this->move_to(plane, block);
    this->load_queries();
    std::fill_n(peaks_, kWidest, kLeastPeak<T>);
    std::fill_n(totals_, kWidest, T{0});
    T* const powers = job.powers ? this->kept_powers() : scores();
    bool has_sums = false;
    this->for_each_key_block([&](Range keys) {
      this->score(keys, rows_of(job.v, false, job.keys, job.value_size));
      for (Index column = 0; column < width; column += kLanes<T>) exponentiate(column, keys.size(), powers, has_sums);
      this->multiply(job.value_size, keys.size(), this->head.v.from(keys.begin, 0).transposed(), dropped(keys, powers),
                     sums_.data(), has_sums, rows_of(job.q, true, job.queries, job.key_size));
      has_sums = true;
    });
    if (!has_sums) std::fill_n(sums_.data(), job.value_size * width, T{0});
    for (Index column = 0; column < width; column += kLanes<T>) {
      store(totals_ + column, inverse_or_zero(load(totals_ + column)));
      scale_sums(column, load(totals_ + column));
    }
    this->transpose_out(sums_.data(), job.value_size, this->own_rows(job.out));
    if (job.rows) {
      SoftmaxRow<T>* rows = job.rows + plane * job.queries + queries.begin;
      for (Index i = 0; i < queries.size(); ++i) rows[i] = {peaks_[i], totals_[i]};
    }
    if (job.weights) write_weights();
  }

 private:
  void exponentiate(Index column, Index keys, T* powers, bool has_sums) {
    const T* values = scores() + column;
    const Index step = width, end = keys * step;
    const V before = load(peaks_ + column);
    const auto larger = [](V a, V b) PN_LAMBDA_INLINE { return at_least(a, b); };
    const V peak = fold(
        keys, before, [&](V so_far, Index key) PN_LAMBDA_INLINE { return larger(so_far, load(values + key * step)); },
        larger);
    V total{};
    for (Index at = 0; at < end; at += step) {
      const V power = decay(load(values + at) - peak);
      store(powers + column + at, power);
      total += power;
    }
    if (has_sums) {
      const V shrink = decay(before - peak);
      total = fma(load(totals_ + column), shrink, total);
      scale_sums(column, shrink);
    }
    store(peaks_ + column, peak);
    store(totals_ + column, total);
  }

  const T* dropped(Range keys, const T* values) {
    if (!job.drops) return values;
    T* result = scores();
    this->for_each_drop(
        keys, [=](Index at, Index, V factor) PN_LAMBDA_INLINE { store(result + at, load(values + at) * factor); });
    return result;
  }

  void scale_sums(Index column, V factor) {
    const Index step = width;
    for (T *at = sums_.data() + column, *end = at + job.value_size * step; at < end; at += step)
      store(at, load(at) * factor);
  }

  void write_weights() {
    const Matrix<T> weights = this->own_rows(job.weights);
    Index written = 0;
    const auto clear_up_to = [&](Index key) {
      for (Index row = 0; row < queries.size(); ++row) std::fill_n(&weights(row, written), key - written, T{0});
    };
    this->for_each_key_block([&](Range keys) {
      clear_up_to(keys.begin);
      this->score(keys);
      this->normalize(keys, peaks_, totals_);
      this->transpose_out(dropped(keys, scores()), keys.size(), weights.from(0, keys.begin));
      written = keys.end;
    });
    clear_up_to(job.keys);
  }

  Local<T> sums_;
  alignas(kCacheLine) T peaks_[kWidest], totals_[kWidest];
};

// With very few queries, as when text is written a token at a time, vectors run along the keys instead.
template <class T>
void attend_by_rows(const Attention<T>& job, Index plane, T* scores, Index stride) {
  using V = Vec<T>;
  const Shape place = place_in(job.batch, plane);
  const Masks<T> masks(job, place);
  launch(Gemm<T>{job.queries, job.keys, job.key_size, job.q[place], job.k[place].transposed(), scores, stride});
  for (Index query = 0; query < job.queries; ++query) {
    T* row = scores + query * stride;
    const auto update = [&](const auto& change) PN_LAMBDA_INLINE {
      for (Index i = 0; i < stride; i += kLanes<T>) store(row + i, change(load(row + i)));
    };
    update([scale = job.scale](V score) PN_LAMBDA_INLINE { return score * scale; });
    masks.add_to(row, query, {0, job.keys});
    std::fill(row + (job.is_causal ? std::min(query + 1, job.keys) : job.keys), row + stride, kBlocked<T>);
    V peaks = splat(kLeastPeak<T>), totals{};
    for (Index i = 0; i < stride; i += kLanes<T>) peaks = at_least(peaks, load(row + i));
    const T peak = max_lanes(peaks);
    update([&](V score) PN_LAMBDA_INLINE {
      const V power = decay(score - peak);
      totals += power;
      return power;
    });
    const V inverse_total = inverse_or_zero(splat(sum_lanes(totals)));
    update([&](V power) PN_LAMBDA_INLINE { return power * inverse_total; });
    if (job.weights) std::copy_n(row, job.keys, &job.weights[place](query, 0));
  }
  const Matrix<T> out = job.out[place];
  launch(Gemm<T>{job.queries, job.value_size, job.keys, {scores, stride}, job.v[place], out.data, out.row_stride});
}

template <class T>
void run(const Attention<T>& job) {
  const Index planes = job.batch.product(), blocks = ScoreBlock<T>::count_in(job.queries);
  // The gradient must meet the very scores that gave its peaks, so it rules out the other order of sums.
  if (job.queries <= kLanes<T> / 4 && !job.drops && !job.rows) {
    return parallel_for(planes * blocks, attention_cost(job) / 2, [&](Index begin, Index end) {
      const Index stride = round_up(job.keys, kLanes<T>);
      const Local<T> scores(job.queries * stride);
      for (Index plane = begin; plane < end; ++plane) attend_by_rows(job, plane, scores.data(), stride);
    });
  }
  parallel_for(planes * blocks, attention_cost(job), [&](Index begin, Index end) {
    Forward<T> forward(job);
    for (Index task = begin; task < end; ++task) forward.attend(task / blocks, from_both_ends(task % blocks, blocks));
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Attention)
