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

// Makes each block's probabilities P again. With dP the gradient of those, the scores' is P (dP - Σ P dP).
template <class T>
class Backward : ScoreBlock<T> {
  using Block = ScoreBlock<T>;
  using V = Vec<T>;
  using Block::job, Block::kStride, Block::queries, Block::width, Block::scores, Block::spare, Block::own_rows;

 public:
  explicit Backward(const AttentionGradient<T>& gradient)
      : Block(gradient.forward),
        gradient_(gradient),
        key_stride_(round_up(job.key_size, kLanes<T>)),
        value_stride_(round_up(job.value_size, kLanes<T>)),
        by_column_((job.key_size + job.value_size) * kStride),
        by_row_((key_stride_ + value_stride_) * kStride),
        sums_(Block::count_in(job.queries) > 1 ? job.keys * (key_stride_ + value_stride_) : 0) {}

  void differentiate(Index plane, Index own_share) {
    const Shape place = place_in(job.batch, plane);
    Matrix<T> dk = gradient_.dk[place], dv = gradient_.dv[place];
    dk.data += own_share * gradient_.dk_share;
    dv.data += own_share * gradient_.dv_share;
    // Sums that many blocks add to are kept close together until they are done.
    dk_ = sums_.data() ? Matrix<T>{sums_.data(), key_stride_} : dk;
    dv_ = sums_.data() ? Matrix<T>{sums_.data() + job.keys * key_stride_, value_stride_} : dv;
    started_ = 0;
    const Index blocks = Block::count_in(job.queries);
    const Range turns = share(blocks, own_share, gradient_.shares);
    for (Index turn = turns.begin; turn < turns.end; ++turn) add_block(plane, from_both_ends(turn, blocks));
    clear_up_to(job.keys);
    if (!sums_.data()) return;
    pack<T>({dk_.data, key_stride_}, job.keys, job.key_size, dk.data, dk.row_stride);
    pack<T>({dv_.data, value_stride_}, job.keys, job.value_size, dv.data, dv.row_stride);
  }

 private:
  void add_block(Index plane, Index block) {
    this->move_to(plane, block);
    T *dq = by_column_.data(), *d_out = dq + job.key_size * kStride;
    T *q_rows = by_row_.data(), *d_out_rows = q_rows + key_stride_ * kStride;
    pack(own_rows(job.q), queries.size(), job.key_size, q_rows, key_stride_);
    pack(own_rows(gradient_.d_out), queries.size(), job.value_size, d_out_rows, value_stride_);
    this->transpose_in({d_out_rows, value_stride_}, job.value_size, d_out);
    load_rows();
    bool has_dq = false;
    this->for_each_key_block([&](Range keys) {
      this->normalize(keys, peaks_, inverse_totals_);
      if (gradient_.d_weights)
        this->transpose_in(own_rows(gradient_.d_weights).from(0, keys.begin), keys.size(), spare());
      this->multiply(keys.size(), job.value_size, this->head.v.from(keys.begin, 0), d_out, spare(),
                     bool(gradient_.d_weights));
      differentiate_softmax(keys);
      this->multiply(job.key_size, keys.size(), this->head.k.from(keys.begin, 0).transposed(), spare(), dq, has_dq);
      has_dq = true;

      const bool accumulate = keys.begin < started_;
      clear_up_to(accumulate ? keys.end : keys.begin);
      started_ = std::max(started_, keys.end);
      const auto add_to = [&](Matrix<T> sums, Index size, const T* factors, Matrix<const T> rows) {
        launch(Gemm<T>{keys.size(),
                       size,
                       queries.size(),
                       {factors, kStride},
                       rows,
                       &sums(keys.begin, 0),
                       sums.row_stride,
                       {.accumulate = accumulate}});
      };
      add_to(dk_, job.key_size, spare(), {q_rows, key_stride_});
      add_to(dv_, job.value_size, scores(), {d_out_rows, value_stride_});
    });
    if (!has_dq) std::fill_n(dq, job.key_size * kStride, T{0});
    this->transpose_out(dq, job.key_size, own_rows(gradient_.dq));
  }

  // Σ P dP needs no pass over the keys: it is the output's dot product with its gradient.
  void load_rows() {
    const SoftmaxRow<T>* rows = job.rows + this->plane * job.queries + queries.begin;
    const Matrix<T> out = own_rows(job.out);
    const Matrix<const T> d_out = own_rows(gradient_.d_out);
    for (Index i = 0; i < queries.size(); ++i) {
      peaks_[i] = rows[i].peak;
      inverse_totals_[i] = rows[i].inverse_total;
      means_[i] = dot(&out(i, 0), &d_out(i, 0), job.value_size);
      if (gradient_.d_weights) {
        means_[i] += dot(&own_rows(job.weights)(i, 0), &own_rows(gradient_.d_weights)(i, 0), job.keys);
      }
    }
    for (Index i = queries.size(); i < width; ++i) peaks_[i] = inverse_totals_[i] = means_[i] = 0;
  }

  // Turns dP, in the spare block, into the gradient of Q Kᵀ, and applies dropout to P.
  void differentiate_softmax(Range keys) {
    T *probabilities = scores(), *gradients = spare();
    const T* means = means_;
    const T scale = gradient_.d_scores ? 1 : job.scale;
    const auto of_scores = [=](Index at, V probability, V gradient) PN_LAMBDA_INLINE {
      store(gradients + at, probability * (gradient - load(means + (at & (kStride - 1)))) * scale);
    };
    if (job.drops) {
      this->for_each_drop(keys, [=](Index at, V factor) PN_LAMBDA_INLINE {
        const V probability = load(probabilities + at);
        of_scores(at, probability, load(gradients + at) * factor);
        store(probabilities + at, probability * factor);
      });
    } else {
      this->for_each(keys.size(),
                     [=](Index at) PN_LAMBDA_INLINE { of_scores(at, load(probabilities + at), load(gradients + at)); });
    }
    if (!gradient_.d_scores) return;
    this->transpose_out(gradients, keys.size(), own_rows(gradient_.d_scores).from(0, keys.begin));
    this->for_each(keys.size(),
                   [&](Index at) PN_LAMBDA_INLINE { store(gradients + at, load(gradients + at) * job.scale); });
  }

  // The first write to a key's gradients overwrites, so only keys that were skipped need zeros.
  void clear_up_to(Index key) {
    for (; started_ < key; ++started_) {
      std::fill_n(&dk_(started_, 0), job.key_size, T{0});
      std::fill_n(&dv_(started_, 0), job.value_size, T{0});
    }
  }

  const AttentionGradient<T>& gradient_;
  Index key_stride_, value_stride_, started_ = 0;
  Scratch<T> by_column_, by_row_, sums_;
  Matrix<T> dk_, dv_;
  alignas(kCacheLine) T peaks_[kStride], inverse_totals_[kStride], means_[kStride];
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
