// What both passes agree on: where values lie, and how threads share the steps.
#pragma once

#include "kernels/recurrent/panels.h"
#include "parallel/rounds.h"

namespace pn::PN_ISA {

// Tokens that follow each other along the rows or along the steps.
struct Line {
  Index row, step, count;
  bool is_along_rows;

  Index row_of(Index i) const { return is_along_rows ? row + i : row; }
  Index step_of(Index i) const { return is_along_rows ? step : step + i; }
};

// Values for each token. A row's steps lie together, so that a core's prefetcher does not stray into another's rows.
// Those that are not needed for long take turns: step i lies where step i - period did.
template <class T>
struct Tokens {
  T* data;
  Index width, period, row_stride = Recurrence<T>::stride_for(period * width);

  Index offset(Index row, Index step) const {
    return row * row_stride + (step < period ? step : step % period) * width;
  }
  Rows<T> at(Index row, Index step) const { return {data + offset(row, step), row_stride}; }
  Rows<T> along(Line line) const {
    return {data + offset(line.row, line.step), line.is_along_rows ? row_stride : width};
  }
};

template <class T>
class ScratchTokens : Scratch<T>, public Tokens<T> {
 public:
  ScratchTokens(Index rows, Index values, Index steps)
      : Scratch<T>(rows * Recurrence<T>::stride_for(steps * values)), Tokens<T>{Scratch<T>::data(), values, steps} {}
};

// Units come in groups of one vector. A row of sums holds each group's gates side by side, so that a panel gives all
// that a cell needs. The states and the sums are padded to whole groups.
template <class T>
class RecurrentLayout : protected Recurrence<T> {
 protected:
  using Layer = Recurrence<T>;
  using Layer::cell, Layer::inputs, Layer::units, Layer::timetable, Layer::saved;
  static constexpr Index kWidth = kLanes<T>, kPanelWidth = kPanelVectors * kWidth;
  static constexpr Index kBlockRows = 48;  // share each trip of a panel into the L1 cache
  static constexpr Index kCachedBytes = kVectorBytes == 64 ? 800 << 10 : 400 << 10;  // most of an L2 cache
  static constexpr Index kRowsPerRead = kVectorBytes == 64 ? 3 : 7;  // cost as much as reading the weights from it

  explicit RecurrentLayout(const Layer& layer) : Layer(layer) {}

  const int gates_ = gate_count(cell), groups_per_panel_ = kPanelVectors / gates_;
  const Index groups_ = ceil_div(units, kWidth), panels_ = ceil_div(groups_, groups_per_panel_);
  const Index depth_ = Layer::depth(), h_column_ = depth_ - units;
  const Range input_side_{0, inputs + Layer::biases()}, hidden_side_{input_side_.end, depth_};
  const Index sums_width_ = groups_ * gates_ * kWidth, panel_width_ = groups_per_panel_ * gates_ * kWidth;
  const Index hidden_sums_ = cell == Cell::gru ? sums_width_ : 0;  // the column where the hidden side's go
  const Index sums_stride_ = Layer::stride_for(hidden_sums_ + sums_width_),
              saved_width_ = Layer::saved_per_unit() * kWidth;
  const bool is_cached_ = weight_bytes({0, depth_}) <= kCachedBytes;
  // What is saved for the backward pass streams through the cache too.
  const bool fetches_panels_ = weight_bytes({0, depth_}) > kCachedBytes / (saved ? 2 : 1);
  const CellPasses<T> cell_passes_ = kCellPasses<T>[static_cast<int>(cell)];

  const Tokens<T> saved_operands_{saved, Layer::operands_width(), timetable.steps};
  const Tokens<T> saved_cells_{saved ? saved + timetable.batch * saved_operands_.row_stride : nullptr,
                               Layer::cells_width(), timetable.steps};
  const Index state_width_ = round_up(units, Layer::kLine);
  const ScratchTokens<T> states_{timetable.batch, state_width_, 2};
  const Rows<T> h_ = states_.at(0, 0), c_ = states_.at(0, 1);

  Range groups_of(Range panels) const {
    return {panels.begin * groups_per_panel_, std::min(groups_, panels.end * groups_per_panel_)};
  }
  Range units_of(Range groups) const { return {groups.begin * kWidth, std::min(units, groups.end * kWidth)}; }
  int vectors_of(Index panel) const { return static_cast<int>(groups_of({panel, panel + 1}).size() * gates_); }
  Index weight_bytes(Range side) const { return side.size() * sums_width_ * Index{sizeof(T)}; }

  // The weights that multiply operand k. Null if their array is.
  template <class U>
  U* weights_of(const CellWeights<U>& all, Index k) const {
    if (k >= inputs && k < h_column_) return k == inputs ? all.input_bias : all.hidden_bias;
    U* matrix = k < inputs ? all.input : all.hidden;
    return matrix ? matrix + (k < inputs ? k : k - h_column_) * gates_ * units : nullptr;
  }

  // Calls body(its column in PyTorch's order, its place in the panel, lanes) for each vector of a panel.
  template <class Body>
  PN_INLINE void for_each_column(Index panel, const Body& body) const {
    const Range own = units_of(groups_of({panel, panel + 1}));
    for_each_vector<T>(own.size(), [&](Index unit, auto lanes) PN_LAMBDA_INLINE {
      for (int gate = 0; gate < gates_; ++gate)
        body(gate * units + own.begin + unit, unit * gates_ + gate * kWidth, lanes);
    });
  }

  template <class U>
  U* at(const Sequences<U>& sequences, Index row, Index step = 0) const {
    const Index time = Layer::is_reversed ? timetable.lengths[row] - 1 - step : step;
    return sequences.data + timetable.places[row] * sequences.row_stride + time * sequences.time_stride;
  }

  void read_states(const Sequences<const T>& h, const Sequences<const T>& c) const {
    for (Index row = 0; row < timetable.batch; ++row) {
      std::fill_n(h_[row], 2 * state_width_, T{});
      if (h.data) copy_values(h_[row], at(h, row), units);
      if (c.data) copy_values(c_[row], at(c, row), units);
    }
  }

  void write_states(const Sequences<T>& h, const Sequences<T>& c) const {
    for (Index row = 0; row < timetable.batch; ++row) {
      if (h.data) copy_values(at(h, row), h_[row], units);
      if (c.data) copy_values(at(c, row), c_[row], units);
    }
  }

  void prefetch_cells(Index step, Index row, Range groups) const {
    if (saved) prefetch(saved_cells_.at(row, step).data + groups.begin * saved_width_, groups.size() * saved_width_);
  }

  // Runs a pass of the cells. `sums` begin at the first of the rows and of the groups.
  void run_cells(void (*pass)(const CellBlock<T>&), Index step, Range rows, Range groups, Rows<T> sums,
                 Index to_hidden) const {
    // A block runs along the rows or along the groups, whichever there are more of.
    const bool is_along_rows = rows.size() >= groups.size();
    for (Index i = 0; i < std::min(rows.size(), groups.size()); ++i) {
      const auto line = [&](Rows<T> all, Index first_group, Index group_step) {
        const Rows<T> first = all.from(0, first_group * group_step);
        return is_along_rows ? first.from(0, i * group_step) : Rows<T>{first[i], group_step};
      };
      CellBlock<T> block{
          std::max(rows.size(), groups.size()),
          line(sums, 0, gates_ * kWidth),
          line(sums.from(0, to_hidden), 0, gates_ * kWidth),
          line(h_.from(rows.begin), groups.begin, kWidth),
          line(c_.from(rows.begin), groups.begin, kWidth),
          saved ? line(saved_cells_.at(rows.begin, step), groups.begin, saved_width_) : Rows<T>{},
          saved ? line(saved_operands_.at(rows.begin, step).from(0, h_column_), groups.begin, kWidth) : Rows<T>{}};
      (is_along_rows && block.rows >= 8) ? run_inwards(pass, block) : pass(block);
    }
  }

  // The steps in a span of about this many tokens.
  Index span_of(Index tokens) const {
    return ceil_div(timetable.steps, ceil_div(timetable.steps, ceil_div(tokens, timetable.batch)));
  }
  Range span_from(Index step, Index span) const { return {step, std::min(step + span, timetable.steps)}; }

  // Threads that take whole rows need not meet between steps. But each then reads all the weights at every step, so
  // large weights and small batches are cut by units too.
  struct Cut {
    int rows, columns;
    int copies;  // of the packed weights. For a thread to pack small ones itself costs less than to share them
  };

  Cut choose_cut(Index panels) const {
    const Index batch = timetable.batch;
    const int threads = threads_for(Layer::cost(timetable.tokens() + 2 * timetable.steps, depth_));
    const Index least_rows = weight_bytes(hidden_side_) > kCachedBytes ? kBlockRows / 2 : 1;
    const Index rows = std::clamp<Index>(batch / least_rows, 1, threads);
    const Index columns = std::min(threads_for(Layer::cost(std::max(batch + 2, kRowsPerRead), units)) / rows, panels);
    if (columns > 1) return {static_cast<int>(rows), static_cast<int>(columns), 1};
    const int parts = static_cast<int>(std::min<Index>(threads, batch));
    return {parts, 1, weight_bytes({0, depth_}) <= 3 * kCachedBytes ? parts : 1};
  }

  // Calls body(copy, range) for all of [0, count) in each copy.
  template <class Body>
  static void fill_copies(Cut cut, Index count, Nanoseconds cost, const Body& body) {
    if (cut.copies > 1) return parallel_parts(cut.copies, [&](int copy) { body(copy, Range{0, count}); });
    parallel_for(count, cost, [&](Index first, Index last) { body(0, Range{first, last}); });
  }

  // Calls body(copy, step, rows, panels) so that each step of a row is whole before its next begins.
  template <class Body>
  void run_steps(Range steps, bool is_descending, Cut cut, Index panels, const Body& body) const {
    const auto step_at = [=](Index i) { return is_descending ? steps.end - 1 - i : steps.begin + i; };
    if (cut.columns == 1) {
      return parallel_parts(cut.rows, [&](int part) {
        for_each_block(share_rows(steps, part, cut.rows), [&](Range rows) {
          for (Index i = 0; i < steps.size(); ++i) {
            const Range running{rows.begin, std::min(rows.end, timetable.rows_at(step_at(i)))};
            if (running.size() > 0) body(part % cut.copies, step_at(i), running, Range{0, panels});
          }
        });
      });
    }
    parallel_rounds(cut.rows * cut.columns, steps.size(), [&](Index i, int part) {
      const Index step = step_at(i);
      const Range own = share(panels, part % cut.columns, cut.columns);
      for_each_block(share(timetable.rows_at(step), part / cut.columns, cut.rows),
                     [&](Range rows) { body(0, step, rows, own); });
    });
  }

  // Calls body(line) for one part of these steps' tokens, in lines that all run the same way. Where it can, a part is
  // the rows that the same part takes through the steps.
  template <class Body>
  void for_each_line(Range steps, Index part, Index parts, const Body& body, Index longest = kBlockRows) const {
    Range rows{0, timetable.rows_at(steps.begin)};
    if (rows.end % parts == 0 || rows.end >= std::min(8 * parts, steps.size())) {
      rows = share_rows(steps, part, parts);
    } else {
      const Range own = share(steps.size(), part, parts);
      steps = {steps.begin + own.begin, steps.begin + own.end};
    }
    if (rows.size() >= steps.size() && steps.size() < 12) {
      for (Index step = steps.begin; step < steps.end; ++step) {
        for_each_block(
            {rows.begin, std::min(rows.end, timetable.rows_at(step))},
            [&](Range own) { body(Line{own.begin, step, own.size(), true}); }, longest);
      }
    } else {
      for (Index row = rows.begin; row < rows.end; ++row) {
        for_each_block(
            {steps.begin, std::min(steps.end, timetable.lengths[row])},
            [&](Range own) { body(Line{row, own.begin, own.size(), false}); }, longest);
      }
    }
  }

  // Odd steps take the panels backwards, and so begin with those that are still in cache.
  static Index in_turn(Index step, Range panels, Index i) {
    i = std::min(i, panels.size() - 1);
    return step % 2 ? panels.end - 1 - i : panels.begin + i;
  }

 private:
  // `longest` is a multiple of 6, as the cuts are, which suits most tiles.
  template <class Body>
  static void for_each_block(Range all, const Body& body, Index longest = kBlockRows) {
    for (Index block = 0, blocks = ceil_div(all.size(), longest); block < blocks; ++block) {
      const Range own = share(all.size(), block, blocks, 6);
      body(Range{all.begin + own.begin, all.begin + own.end});
    }
  }

  // The parts have about as many tokens as each other in these steps.
  Range share_rows(Range steps, Index part, Index parts) const {
    const auto first_of = [&](Index which) {
      if (which == parts) return timetable.rows_at(steps.begin);
      Index row = 0;
      for (Index left = timetable.tokens(steps) * which / parts; left > 0; ++row)
        left -= std::min(timetable.lengths[row], steps.end) - steps.begin;
      return row;
    };
    return {first_of(part), first_of(part + 1)};
  }
};

}  // namespace pn::PN_ISA
