#include "kernels/attention/scores.h"

namespace pn::PN_ISA {
namespace {

template <class T>
T dot(const T* a, const T* b, Index count) {
  Vec<T> sum{};
  for_each_vector<T>(
      count, [&](Index i, auto lanes) PN_LAMBDA_INLINE { sum = fma(lanes.load(a + i), lanes.load(b + i), sum); });
  return sum_lanes(sum);
}

// Makes each block's probabilities P again, unless they were kept.
// With dP the gradient of those, the scores' is P (dP - Σ P dP).
template <class T>
class Backward : ScoreBlock<T> {
  using Block = ScoreBlock<T>;
  using V = Vec<T>;
  using Block::job, Block::kWidest, Block::rows_of, Block::queries, Block::width, Block::scores, Block::spare,
      Block::own_rows;

 public:
  explicit Backward(const AttentionGradient<T>& gradient)
      : Block(gradient.forward),
        gradient_(gradient),
        key_stride_(round_up(job.key_size, kLanes<T>)),
        value_stride_(round_up(job.value_size, kLanes<T>)),
        by_column_((job.key_size + job.value_size) * kWidest),
        by_row_((key_stride_ + value_stride_) * kWidest),
        sums_apart_(this->blocks > 1 || key_stride_ + value_stride_ > job.key_size + job.value_size),
        sums_(sums_apart_ ? job.keys * (key_stride_ + value_stride_) : 0) {}

  void differentiate(Index plane, Index own_share) {
    const Shape place = place_in(job.batch, plane);
    Matrix<T> dk = gradient_.dk[place], dv = gradient_.dv[place];
    dk.data += own_share * gradient_.dk_share;
    dv.data += own_share * gradient_.dv_share;
    // Sums that many blocks add to, or that are not whole vectors wide, are made apart.
    dk_ = sums_apart_ ? Matrix<T>{sums_.data(), key_stride_} : dk;
    dv_ = sums_apart_ ? Matrix<T>{sums_.data() + job.keys * key_stride_, value_stride_} : dv;
    started_ = 0;
    const Index blocks = this->blocks;
    const Range turns = share(blocks, own_share, gradient_.shares);
    for (Index turn = turns.begin; turn < turns.end; ++turn) add_block(plane, from_both_ends(turn, blocks));
    clear_up_to(job.keys);
    if (!sums_apart_) return;
    pack<T>({dk_.data, key_stride_}, job.keys, job.key_size, dk.data, dk.row_stride);
    pack<T>({dv_.data, value_stride_}, job.keys, job.value_size, dv.data, dv.row_stride);
  }

 private:
  void add_block(Index plane, Index block) {
    this->move_to(plane, block);
    if (!job.powers) this->load_queries();
    T *dq = by_column_.data(), *d_out = dq + job.key_size * kWidest;
    T *q_rows = by_row_.data(), *d_out_rows = q_rows + key_stride_ * kWidest;
    pad_rows(own_rows(job.q), job.key_size, q_rows);
    pad_rows(own_rows(gradient_.d_out), job.value_size, d_out_rows);
    this->transpose_in({d_out_rows, value_stride_}, job.value_size, d_out);
    load_rows();
    if (!sums_means()) find_means_from_outputs();
    bool has_dq = false;
    this->for_each_key_block([&](Range keys) {
      if (!job.powers) this->score(keys);
      if (gradient_.d_weights)
        this->transpose_in(own_rows(gradient_.d_weights).from(0, keys.begin), keys.size(), spare());
      this->multiply(keys.size(), job.value_size, this->head.v.from(keys.begin, 0), d_out, spare(),
                     bool(gradient_.d_weights), rows_of(job.k, false, job.keys, job.key_size));
      if (sums_means()) sum_means(keys.size());
      differentiate_softmax(keys);
      this->multiply(job.key_size, keys.size(), this->head.k.from(keys.begin, 0).transposed(), spare(), dq, has_dq,
                     rows_of(job.q, true, job.queries, job.key_size));
      has_dq = true;

      const bool accumulate = keys.begin < started_;
      clear_up_to(accumulate ? keys.end : keys.begin);
      started_ = std::max(started_, keys.end);
      const auto add_to = [&](Matrix<T> sums, const T* factors, Matrix<const T> rows, Upcoming upcoming) {
        PN_ISA::multiply(BlockProduct<T>{keys.size(),
                                         rows.row_stride,
                                         queries.size(),
                                         {factors, width},
                                         rows,
                                         sums.from(keys.begin, 0),
                                         accumulate,
                                         upcoming});
      };
      add_to(dk_, spare(), {q_rows, key_stride_}, rows_of(gradient_.d_out, true, job.queries, job.value_size));
      add_to(dv_, scores(), {d_out_rows, value_stride_}, rows_of(job.v, true, job.keys, job.value_size));
    });
    if (!has_dq) std::fill_n(dq, job.key_size * kWidest, T{0});
    this->transpose_out(dq, job.key_size, own_rows(gradient_.dq));
  }

  // Copies this block's rows close together, with zeros up to a whole vector.
  void pad_rows(Matrix<const T> from, Index columns, T* to) const {
    for (Index row = 0; row < queries.size(); ++row, to += round_up(columns, kLanes<T>)) {
      const T* values = &from(row, 0);
      for_each_vector<T>(columns, [&](Index i, auto lanes) PN_LAMBDA_INLINE { store(to + i, lanes.load(values + i)); });
    }
  }

  void load_rows() {
    const SoftmaxRow<T>* rows = job.rows + this->plane * job.queries + queries.begin;
    for (Index i = 0; i < queries.size(); ++i) peaks_[i] = rows[i].peak, inverse_totals_[i] = rows[i].inverse_total;
    for (Index i = queries.size(); i < width; ++i) peaks_[i] = inverse_totals_[i] = means_[i] = 0;
  }

  // Σ P dP is also the output's dot product with its gradient, which needs no pass over the keys.
  void find_means_from_outputs() {
    const Matrix<T> out = own_rows(job.out);
    const Matrix<const T> d_out = own_rows(gradient_.d_out);
    for (Index i = 0; i < queries.size(); ++i) {
      means_[i] = dot(&out(i, 0), &d_out(i, 0), job.value_size);
      if (gradient_.d_weights)
        means_[i] += dot(&own_rows(job.weights)(i, 0), &own_rows(gradient_.d_weights)(i, 0), job.keys);
    }
  }

  // Where P is at hand for all the keys, summing is quicker than fetching the outputs.
  bool sums_means() const { return job.powers && !job.drops; }

  void sum_means(Index keys) {
    const T *powers = this->kept_powers(), *gradients = spare();
    for (Index column = 0, step = width; column < step; column += kLanes<T>) {
      const V sum = fold(
          keys, V{},
          [&](V so_far, Index key) PN_LAMBDA_INLINE {
            return fma(load(powers + key * step + column), load(gradients + key * step + column), so_far);
          },
          [](V a, V b) PN_LAMBDA_INLINE { return a + b; });
      store(means_ + column, sum * load(inverse_totals_ + column));
    }
  }

  // Turns dP, in the spare block, into the gradient of Q Kᵀ, and leaves P after dropout in place of the scores.
  void differentiate_softmax(Range keys) {
    T *probabilities = scores(), *gradients = spare();
    const T *powers = this->kept_powers(), *means = means_, *inverse_totals = inverse_totals_;
    const T scale = gradient_.d_scores ? 1 : job.scale;
    if (!powers) this->normalize(keys, peaks_, inverse_totals_);
    const auto differentiate = [=](Index at, Index column, V factor) PN_LAMBDA_INLINE {
      const V probability = powers ? load(powers + at) * load(inverse_totals + column) : load(probabilities + at);
      store(gradients + at, probability * (load(gradients + at) * factor - load(means + column)) * scale);
      store(probabilities + at, probability * factor);
    };
    if (job.drops) {
      this->for_each_drop(keys, differentiate);
    } else {
      for (Index at = 0, step = width, end = keys.size() * step; at < end; at += step) {
        for (Index column = 0; column < step; column += kLanes<T>) differentiate(at + column, column, splat<T>(1));
      }
    }
    if (!gradient_.d_scores) return;
    this->transpose_out(gradients, keys.size(), own_rows(gradient_.d_scores).from(0, keys.begin));
    this->for_each(keys.size(),
                   [&](Index at) PN_LAMBDA_INLINE { store(gradients + at, load(gradients + at) * job.scale); });
  }

  // The first write to a key's gradients overwrites, so only keys that were skipped need zeros.
  void clear_up_to(Index key) {
    for (; started_ < key; ++started_) {
      std::fill_n(&dk_(started_, 0), key_stride_, T{0});
      std::fill_n(&dv_(started_, 0), value_stride_, T{0});
    }
  }

  const AttentionGradient<T>& gradient_;
  Index key_stride_, value_stride_, started_ = 0;
  Local<T> by_column_, by_row_;
  bool sums_apart_;
  Local<T> sums_;
  Matrix<T> dk_, dv_;
  alignas(kCacheLine) T peaks_[kWidest], inverse_totals_[kWidest], means_[kWidest];
};

template <class T>
void run(const AttentionGradient<T>& job) {
  parallel_for(job.forward.batch.product() * job.shares, 2.5 * attention_cost(job.forward),
               [&](Index begin, Index end) {
                 Backward<T> backward(job);
                 for (Index task = begin; task < end; ++task)
                   backward.differentiate(task / job.shares, task % job.shares);
               });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(AttentionGradient)
