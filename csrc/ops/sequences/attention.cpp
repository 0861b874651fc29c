#include "ops/sequences/attention.h"

#include <cmath>

#include "array/copy.h"
#include "array/reduce.h"
#include "kernels/attention/attention.h"
#include "ops/layers/dropout.h"
#include "ops/operands.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace pn {
namespace {

// The op's inputs are the queries, keys and values, then the masks. If the three are stacked, two are "none".
constexpr int kFirstMask = 3;
using Three = std::array<Array, 3>;

Three unstacked(const Three& arrays) {
  if (arrays[1]) return arrays;
  return {arrays[0].selected(0, 0), arrays[0].selected(0, 1), arrays[0].selected(0, 2)};
}

Index length_of(const Shape& shape) { return shape[shape.rank() - 2]; }
Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

Shape with_matrix(Shape batch, Index rows, Index columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

// With their batch dimensions broadcast.
Three arrays_of(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  if (!keys) return {queries.array()};
  Three arrays{queries.array(), keys.array(), values.array()};
  Shape batch;
  for (const Array& array : arrays) batch = broadcast_shapes("attention", batch, batch_of(array.shape()));
  for (Array& array : arrays)
    array = array.expanded(with_matrix(batch, length_of(array.shape()), array.shape().back()));
  return arrays;
}

bool has_contiguous_rows(const Array& array) { return array.strides().back() == 1; }

// Laid out like `pattern`, so that heads that were cut from one tensor join again without a copy.
Array empty_rows(const Shape& shape, const Array& pattern) {
  Shape strides = pattern.strides();
  strides.back() = 1;
  return Array::empty(shape, pattern.dtype(), strides);
}

template <class T>
Matrices<T> matrices(const Array& array) {
  return {array.data<T>(), array.strides()};
}

Tensor prepared_mask(const Tensor& mask, const Shape& scores, DType dtype) {
  if (!mask) return mask;
  bool fits = mask.rank() <= scores.rank();
  for (int back = 1; fits && back <= mask.rank(); ++back) {
    const Index size = mask.shape()[mask.rank() - back];
    fits = size == 1 || size == scores[scores.rank() - back];
  }
  if (!fits) fail("attention: a mask of shape ", mask.shape(), " does not broadcast to the scores' shape ", scores);
  return is_float(mask.dtype()) ? cast(mask, dtype) : mask;
}

// One call, and what its gradient needs of it.
struct AttentionRun {
  bool true_blocks, is_causal, gives_weights;
  double scale;
  Drops drops;
  Shape scores;
  Array softmax_rows, powers;

  template <class T>
  Attention<T> job(const Three& qkv, const AttentionMasks& masks, const Array& output, const Array& weights) const {
    Attention<T> made{batch_of(scores),
                      length_of(scores),
                      scores.back(),
                      qkv[1].shape().back(),
                      qkv[2].shape().back(),
                      T(scale),
                      is_causal,
                      drops,
                      {},
                      matrices<const T>(qkv[0]),
                      matrices<const T>(qkv[1]),
                      matrices<const T>(qkv[2]),
                      matrices<T>(output),
                      matrices<T>(weights),
                      softmax_rows.data<SoftmaxRow<T>>(),
                      powers.data<T>()};
    for (std::size_t i = 0; i < masks.size(); ++i) {
      if (!masks[i]) continue;
      const Array mask = masks[i].array().expanded(scores);
      made.masks[i] = is_float(mask.dtype())
                          ? ScoreMask<T>{.added = matrices<const T>(mask)}
                          : ScoreMask<T>{.flags = matrices<const std::uint8_t>(mask), .true_blocks = true_blocks};
    }
    return made;
  }

  // Few heads with many queries are cut further, at the price of a copy of the keys' gradients for each share.
  Index count_shares() const {
    constexpr Index kTasks = 64, kLeastQueries = 256, kMostShares = 16;
    const Index wanted = ceil_div(kTasks, std::max<Index>(batch_of(scores).product(), 1));
    return std::clamp<Index>(std::min(wanted, length_of(scores) / kLeastQueries), 1, kMostShares);
  }

  void operator()(Backward& pass) const {
    const Three inputs = arrays_of(pass.input(0), pass.input(1), pass.input(2));
    const AttentionMasks masks{pass.input(kFirstMask), pass.input(kFirstMask + 1)};
    const Array& output = pass.output_array(0);
    const DType dtype = output.dtype();
    Array d_output = pass.gradient(0) ? pass.gradient(0).array() : zeros_like(output), weights, d_weights, d_scores;
    if (!has_contiguous_rows(d_output)) d_output = contiguous(d_output);
    if (gives_weights && pass.gradient(1))
      weights = pass.output_array(1), d_weights = contiguous(pass.gradient(1).array());
    if (pass.wants(kFirstMask) || pass.wants(kFirstMask + 1)) d_scores = full(scores, 0, dtype);

    Three gradients;
    for (int i = 0; i < 3 && inputs[i]; ++i) gradients[i] = empty_rows(inputs[i].shape(), inputs[i]);
    const Three wholes = unstacked(gradients);
    const Index shares = count_shares();
    Three parts = wholes, stacks;
    for (int i = 1; i < 3 && shares > 1; ++i) {
      Shape shape = wholes[i].shape();
      shape.insert(0, shares);
      stacks[i] = Array::empty(shape, dtype);
      parts[i] = stacks[i].selected(0, 0);
    }
    with_float(dtype, [&]<class T>() {
      launch(AttentionGradient<T>{job<T>(unstacked(inputs), masks, output, weights), matrices<const T>(d_output),
                                  matrices<const T>(d_weights), matrices<T>(parts[0]), matrices<T>(parts[1]),
                                  matrices<T>(parts[2]), matrices<T>(d_scores), shares, parts[1].size(),
                                  parts[2].size()});
    });
    for (int i = 1; i < 3 && shares > 1; ++i)
      copy_into(wholes[i], reduce(Reducer::sum, stacks[i], AxisSet(1)).selected(0, 0));
    for (int i = 0; i < 3 && inputs[i]; ++i) {
      if (pass.wants(i)) pass.give(i, sum_to(Tensor(std::move(gradients[i])), pass.input(i).shape()));
    }
    for (int i = 0; i < 2; ++i) {
      if (pass.wants(kFirstMask + i)) pass.give(kFirstMask + i, sum_to(Tensor(d_scores), masks[i].shape()));
    }
  }
};

constexpr const char* kName = "scaled_dot_product_attention";

// Several heads of queries share each head of keys and values: they get a dimension of their own, which broadcasts.
Tensor attend_in_groups(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, double dropout,
                        bool is_causal, std::optional<double> scale) {
  const auto heads = [](const Tensor& x) { return x && x.rank() >= 3 ? x.shape()[x.rank() - 3] : 0; };
  const Index groups = heads(key);
  if (groups == 0 || heads(query) == 0 || heads(value) != groups || heads(query) % groups != 0) {
    fail(
        kName,
        ": with enable_gqa, the key and the value must have one number of heads, which divides the query's; got query ",
        query.shape(), ", key ", key.shape(), " and value ", value.shape());
  }
  if (heads(mask) > 1 && heads(mask) != heads(query))
    fail(kName, ": a mask of shape ", mask.shape(), " does not fit ", heads(query), " heads");
  const auto grouped = [&](const Tensor& x) {
    if (heads(x) == 0) return x;
    return heads(x) == heads(query) ? unflatten(x, -3, {groups, heads(query) / groups}) : unsqueeze(x, -3);
  };
  return flatten(scaled_dot_product_attention(grouped(query), grouped(key), grouped(value), grouped(mask), dropout,
                                              is_causal, scale, false),
                 -4, -3);
}

}  // namespace

void check_mask_dtype(const char* op, const char* name, const Tensor& mask) {
  if (!mask || is_float(mask.dtype()) || mask.dtype() == DType::boolean) return;
  fail<TypeError>(op, ": ", name,
                  " must be boolean, or floats to add to the scores, got integers; for a mask of 0 and 1, write `mask "
                  "== 0` or `mask == 1`");
}

Attended attend(std::span<const Tensor> given, const AttentionOptions& options) {
  std::array<Tensor, 3> inputs;
  for (std::size_t i = 0; i < given.size(); ++i)
    inputs[i] = has_contiguous_rows(given[i].array()) ? given[i] : contiguous(given[i]);
  const Three qkv = unstacked(arrays_of(inputs[0], inputs[1], inputs[2]));
  const Shape &shape = qkv[0].shape(), batch = batch_of(shape);
  const DType dtype = qkv[0].dtype();
  AttentionRun run{options.true_blocks,
                   options.is_causal,
                   options.gives_weights,
                   options.scale.value_or(1 / std::sqrt(double(shape.back()))),
                   {},
                   with_matrix(batch, length_of(shape), length_of(qkv[1].shape()))};
  const AttentionMasks masks{prepared_mask(options.masks[0], run.scores, dtype),
                             prepared_mask(options.masks[1], run.scores, dtype)};
  const std::initializer_list<Input> all = {keep(inputs[0]), keep(inputs[1]), keep(inputs[2]), keep(masks[0]),
                                            keep(masks[1])};
  run.drops = draw_drops(options.dropout);
  if (needs_gradient(all)) {
    run.softmax_rows = Array::empty(with_matrix(batch, length_of(shape), 2), dtype);
    const Index kept = count_kept_powers(length_of(shape), run.scores.back());
    if (kept > 0) run.powers = Array::empty({batch.product(), kept}, dtype);
  }

  const Array output = empty_rows(with_matrix(batch, length_of(shape), qkv[2].shape().back()), qkv[0]);
  const Array weights = options.gives_weights ? Array::empty(run.scores, dtype) : Array();
  with_float(dtype, [&]<class T>() { launch(run.job<T>(qkv, masks, output, weights)); });
  Tensor outputs[] = {Tensor(output), weights ? Tensor(weights) : Tensor()};
  Node::record({"attention",
                kKeepsOutput,
                {{"scale", run.scale},
                 {"is_causal", Index{run.is_causal}},
                 {"true_blocks", Index{run.true_blocks}},
                 {"p", run.drops.rate}}},
               {outputs, weights ? 2u : 1u}, all, run);
  return {outputs[0], outputs[1]};
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                                    double dropout, bool is_causal, std::optional<double> scale, bool groups_queries) {
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2 || query.shape().back() != key.shape().back() ||
      length_of(key.shape()) != length_of(value.shape())) {
    fail(kName, ": expected query (..., L, E), key (..., S, E) and value (..., S, Ev), got ", query.shape(), ", ",
         key.shape(), " and ", value.shape());
  }
  check_mask_dtype(kName, "attn_mask", mask);
  if (scale && !std::isfinite(*scale)) fail(kName, ": scale must be finite, got ", *scale);
  if (groups_queries) return attend_in_groups(query, key, value, mask, dropout, is_causal, scale);
  const DType dtype = common_dtype(kName, {query, key, value});
  const Tensor inputs[] = {cast(query, dtype), cast(key, dtype), cast(value, dtype)};
  return attend(inputs, {{mask}, false, is_causal, checked_rate(kName, dropout), scale}).output;
}

}  // namespace pn
