// What each kind of cell does between the products, for one vector of units in a block of rows.
#pragma once

#include "kernels/recurrent/recurrent.h"
#include "simd/math.h"

namespace pn::PN_ISA {

// Applies a sigmoid to each vector, or tanh to those whose bit is set in kTanhs. Gates are flat long before exp
// overflows, so they need half of the general exp's work. Each stage is done for all the vectors, which keeps the CPU's
// pipes full.
template <unsigned kTanhs, class V, int kCount>
PN_INLINE void squash(V (&values)[kCount]) {
  using Unsigned = Vec<std::make_unsigned_t<Lane<Bits<V>>>>;
  static constexpr auto kSeries = [] {  // of (exp(r) - 1) / r, for |r| up to ln √2
    if constexpr (kIsFloat32<V>)
      return std::array{1.0, 0.499994026, 0.16666831, 0.0418725666, 0.00833807188};  // minimax
    else
      return series<13>([](int i) { return inverse_factorial(i + 1); });
  }();
  constexpr int kTerms = kSeries.size();
  const V shift = rounding_shift<V>() + kExponentBias<V>;
  V power[kCount], sum[kCount];
  // exp(rate * x) = power * (1 + rate * rest * series(rate * rest)), with the rate folded into the constants.
  const auto each = [&](const auto& stage) PN_LAMBDA_INLINE {
    unroll<kCount>([&](auto i) PN_LAMBDA_INLINE { stage(values[i], power[i], sum[i], kTanhs >> i & 1 ? 2.0 : -1.0); });
  };
  const auto term = [](int i, double rate) PN_LAMBDA_INLINE {
    return constant<V>(kSeries[i] * (rate > 0 ? double(2 << i) : i % 2 ? 1.0 : -1.0));
  };
  const V limit = constant<V>(kIsFloat32<V> ? 43 : 350);
  each([&](V& x, V&, V&, double) PN_LAMBDA_INLINE { x = at_most(at_least(x, -limit), limit); });
  each([&](V& x, V& p, V&, double rate)
           PN_LAMBDA_INLINE { p = fma(x, constant<V>(rate * std::numbers::log2e), shift); });
  each([&](V& x, V& p, V&, double rate) PN_LAMBDA_INLINE {
    x = fma(p - shift, constant<V>(-(kIsFloat32<V> ? std::numbers::ln2 : kLn2High<V>) / rate), x);
    if constexpr (!kIsFloat32<V>) x = fma(p - shift, constant<V>(-kLn2Low<V> / rate), x);
    p = (V)((Unsigned)p << kFractionBits<V>);
  });
  each([&](V&, V&, V& s, double rate) PN_LAMBDA_INLINE { s = term(kTerms - 1, rate); });
  unroll<kTerms - 1>([&](auto i) PN_LAMBDA_INLINE {
    each([&](V& x, V&, V& s, double rate) PN_LAMBDA_INLINE { s = fma(s, x, term(kTerms - 2 - i, rate)); });
  });
  each([&](V& x, V& p, V& s, double rate) PN_LAMBDA_INLINE { s = fma(p * x, s, rate > 0 ? p - 1 : p + 1); });
  each([&](V& x, V&, V& s, double rate) PN_LAMBDA_INLINE { x = rate > 0 ? s / (s + 2) : 1 / s; });
}

// Calls take(row, tanh(give(row))) for each row.
template <class T>
PN_INLINE void tanh_of_rows(Index rows, const auto& give, const auto& take) {
  const auto some = [&]<int kCount>(Index row) PN_LAMBDA_INLINE {
    Vec<T> values[kCount];
    unroll<kCount>([&](auto i) PN_LAMBDA_INLINE { values[i] = give(row + i); });
    squash<~0u>(values);
    unroll<kCount>([&](auto i) PN_LAMBDA_INLINE { take(row + i, values[i]); });
  };
  Index row = 0;
  for (; row + 4 <= rows; row += 4) some.template operator()<4>(row);
  for (; row < rows; ++row) some.template operator()<1>(row);
}

// Rows of consecutive vectors.
template <class T>
struct Rows {
  T* data;
  Index stride;

  PN_INLINE T* operator[](Index row) const { return data + row * stride; }
  PN_INLINE Rows from(Index row, Index column = 0) const { return {(*this)[row] + column, stride}; }
  PN_INLINE Vec<T> get(Index row, int vector = 0) const { return load((*this)[row] + vector * kLanes<T>); }
  template <class... V>
  PN_INLINE void set(Index row, V... values) const {
    T* to = (*this)[row];
    ((store(to, values), to += kLanes<T>), ...);
  }
};

// Going forward, a cell reads its gates' sums, updates the states in place, and fills `saved` if that is not null.
// Going back, the states hold gradients: it writes those of the sums, and leaves in `h` what bypasses the product.
// Each copies the block, so that it stays in registers. Only a GRU has `hidden_sums`: the others add both products
// together.
template <class T>
struct CellBlock {
  Index rows;
  Rows<T> sums, hidden_sums, h, c, saved;
  Rows<T> earlier_h;  // going back
};

// The CPU's prefetcher follows a loop past its last row, into another thread's, and takes those lines from its core.
// So the second half of the rows is run backwards.
template <class T>
PN_INLINE void run_inwards(void (*pass)(const CellBlock<T>&), CellBlock<T>& block) {
  const Index count = block.rows, half = round_up(count, 8) / 2;
  block.rows = half;
  pass(block);
  block.rows = count - half;
  for (Rows<T>* rows : {&block.sums, &block.hidden_sums, &block.h, &block.c, &block.saved, &block.earlier_h}) {
    *rows = {(*rows)[count - 1], -rows->stride};
  }
  pass(block);
}

template <class T, bool kIsRelu>
void plain_forward(const CellBlock<T>& given) {
  const CellBlock<T> block = given;
  const auto sum = [&](Index row) PN_LAMBDA_INLINE { return block.sums.get(row); };
  const auto take = [&](Index row, Vec<T> h) PN_LAMBDA_INLINE {
    block.h.set(row, h);
    if (block.saved.data) block.saved.set(row, h);
  };
  if constexpr (!kIsRelu) return tanh_of_rows<T>(block.rows, sum, take);
  for (Index row = 0; row < block.rows; ++row) take(row, at_least(sum(row), Vec<T>{}));
}

template <class T, bool kIsRelu>
void plain_backward(const CellBlock<T>& given) {
  const CellBlock<T> block = given;
  using V = Vec<T>;
  for (Index row = 0; row < block.rows; ++row) {
    const V h = block.saved.get(row), dh = block.h.get(row);
    block.sums.set(row, kIsRelu ? (h <= 0 ? V{} : dh) : dh * fma(-h, h, constant<V>(1)));
    block.h.set(row, V{});
  }
}

// The forward passes are cut into loops with short chains of dependence, so that the CPU overlaps many rows.
template <class T>
void gru_forward(const CellBlock<T>& given) {
  const CellBlock<T> block = given;
  using V = Vec<T>;
  for (Index row = 0; row < block.rows; ++row) {
    V gates[] = {block.sums.get(row, 0) + block.hidden_sums.get(row, 0),
                 block.sums.get(row, 1) + block.hidden_sums.get(row, 1)};
    squash<0>(gates);
    block.sums.set(row, gates[0], gates[1]);
  }
  tanh_of_rows<T>(
      block.rows,
      [&](Index row) PN_LAMBDA_INLINE {
        return fma(block.sums.get(row, 0), block.hidden_sums.get(row, 2), block.sums.get(row, 2));
      },
      [&](Index row, V fresh) PN_LAMBDA_INLINE {
        const V update = block.sums.get(row, 1);
        block.h.set(row, fma(update, block.h.get(row) - fresh, fresh));
        if (block.saved.data)
          block.saved.set(row, block.sums.get(row, 0), update, fresh, block.hidden_sums.get(row, 2));
      });
}

template <class T>
void gru_backward(const CellBlock<T>& given) {
  const CellBlock<T> block = given;
  using V = Vec<T>;
  for (Index row = 0; row < block.rows; ++row) {
    const V reset = block.saved.get(row, 0), update = block.saved.get(row, 1), fresh = block.saved.get(row, 2);
    const V dh = block.h.get(row), through_fresh = dh * (1 - update);
    const V of_fresh = through_fresh * fma(-fresh, fresh, constant<V>(1)), of_hidden = of_fresh * reset;
    const V of_reset = of_hidden * block.saved.get(row, 3) * (1 - reset);
    const V of_update = through_fresh * update * (block.earlier_h.get(row) - fresh);
    block.sums.set(row, of_reset, of_update, of_fresh);
    block.hidden_sums.set(row, of_reset, of_update, of_hidden);
    block.h.set(row, dh * update);
  }
}

template <class T>
void lstm_forward(const CellBlock<T>& given) {
  const CellBlock<T> block = given;
  using V = Vec<T>;
  for (Index row = 0; row < block.rows; ++row) {
    V gates[] = {block.sums.get(row, 0), block.sums.get(row, 1), block.sums.get(row, 2), block.sums.get(row, 3)};
    squash<1 << 2>(gates);
    const auto [input, forget, fresh, output] = gates;
    const V earlier_c = block.c.get(row);
    block.c.set(row, fma(forget, earlier_c, input * fresh));
    block.h.set(row, output);
    if (block.saved.data) block.saved.set(row, input, forget, fresh, output, earlier_c);
  }
  tanh_of_rows<T>(
      block.rows, [&](Index row) PN_LAMBDA_INLINE { return block.c.get(row); },
      [&](Index row, V squashed) PN_LAMBDA_INLINE { block.h.set(row, block.h.get(row) * squashed); });
}

template <class T>
void lstm_backward(const CellBlock<T>& given) {
  const CellBlock<T> block = given;
  using V = Vec<T>;
  const V one = constant<V>(1);
  const auto c = [&](Index row) PN_LAMBDA_INLINE {
    return fma(block.saved.get(row, 1), block.saved.get(row, 4), block.saved.get(row, 0) * block.saved.get(row, 2));
  };
  tanh_of_rows<T>(block.rows, c, [&](Index row, V squashed) PN_LAMBDA_INLINE { block.sums.set(row, squashed); });
  for (Index row = 0; row < block.rows; ++row) {
    const V input = block.saved.get(row, 0), forget = block.saved.get(row, 1), fresh = block.saved.get(row, 2);
    const V output = block.saved.get(row, 3), squashed = block.sums.get(row), of_squashed = block.h.get(row) * output;
    const V dc = fma(of_squashed, fma(-squashed, squashed, one), block.c.get(row));
    const V of_fresh = dc * input, of_earlier_c = dc * forget;
    block.sums.set(row, of_fresh * fresh * (1 - input), of_earlier_c * block.saved.get(row, 4) * (1 - forget),
                   of_fresh * fma(-fresh, fresh, one), of_squashed * squashed * (1 - output));
    block.c.set(row, of_earlier_c);
    block.h.set(row, V{});
  }
}

template <class T>
struct CellPasses {
  void (*forward)(const CellBlock<T>&);
  void (*backward)(const CellBlock<T>&);
};

// In the order of Cell.
template <class T>
constexpr CellPasses<T> kCellPasses[] = {{plain_forward<T, false>, plain_backward<T, false>},
                                         {plain_forward<T, true>, plain_backward<T, true>},
                                         {gru_forward<T>, gru_backward<T>},
                                         {lstm_forward<T>, lstm_backward<T>}};

}  // namespace pn::PN_ISA
