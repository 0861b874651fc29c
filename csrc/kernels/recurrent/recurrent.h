// One direction of one recurrent layer, over whole sequences.
#pragma once

#include "base/pool.h"
#include "kernels/launch.h"
#include "parallel/team.h"

namespace pn {

enum class Cell { tanh, relu, gru, lstm };

constexpr int gate_count(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

// The work on a batch. Its rows are numbered from the longest to the shortest, so those that are still running at a
// step come first. A token is one row at one step; padding has none.
struct Timetable {
  Index batch, steps;
  const Index* places;   // of each row in the user's batch
  const Index* lengths;  // of each row
  const Index* before;   // how many tokens come before each step, and then how many there are

  Index tokens(Range span) const { return before[span.end] - before[span.begin]; }
  Index tokens() const { return before[steps]; }
  Index rows_at(Index step) const { return step < steps ? tokens({step, step + 1}) : 0; }
};

// Vectors by the user's row and time. States have no time. Null `data` stands for zeros, or for a result nobody wants.
template <class T>
struct Sequences {
  T* data = nullptr;
  Index row_stride = 0, time_stride = 0;
};

// The matrices are contiguous (inputs or units, gates × units), with PyTorch's order of gates.
template <class T>
struct CellWeights {
  T *input, *input_bias, *hidden_bias, *hidden;
};

template <class T>
struct Recurrence {
  static constexpr Index kLine = kCacheLine / sizeof(T);

  Cell cell;
  Index inputs, units;
  bool is_reversed;
  Timetable timetable;
  CellWeights<const T> weights;
  T* saved;  // saved_size() values for the backward pass. Null if there will be none

  // A token's operands are [x, 1, 1, h]: the ones meet the two biases, so that one product does it all.
  Index biases() const { return weights.input_bias ? 1 : 0; }
  Index depth() const { return inputs + 2 * biases() + units; }
  // An odd number of cache lines, so that rows spread over the cache's sets.
  static Index stride_for(Index width) { return (ceil_div(width, kLine) | 1) * kLine; }
  Index operands_width() const { return round_up(depth() - units, kLine) + round_up(units, kLine); }
  int saved_per_unit() const { return gate_count(cell) + (gate_count(cell) > 1); }
  Index cells_width() const { return saved_per_unit() * round_up(units, kLine); }
  Index saved_size() const {
    return timetable.batch *
           (stride_for(timetable.steps * operands_width()) + stride_for(timetable.steps * cells_width()));
  }

  // Of the forward pass over this many tokens.
  Nanoseconds cost(Index tokens, Index operands) const {
    return double(tokens) * double(gate_count(cell) * round_up(units, kLine)) * double(operands + 16) * sizeof(T) / 400;
  }
};

template <class T>
struct RecurrentForward {
  const Recurrence<T>& layer;
  Sequences<const T> x, first_h, first_c;
  Sequences<T> y, last_h, last_c;
};

// Each member is the gradient of its namesake. Neither pass touches padding.
template <class T>
struct RecurrentBackward {
  const Recurrence<T>& layer;
  Sequences<const T> y, last_h, last_c;
  Sequences<T> x, first_h, first_c;
  CellWeights<T> weights;
};

}  // namespace pn
