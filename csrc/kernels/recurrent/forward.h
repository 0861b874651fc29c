#pragma once

#include "kernels/recurrent/layout.h"

namespace pn::PN_ISA {

// With enough rows to a thread, a step is one product over [x, 1, 1, h]. Otherwise it would wait for the weights, so
// the input side is multiplied ahead, for a span of steps at once.
template <class T>
class ForwardSteps : RecurrentLayout<T> {
  using Base = RecurrentLayout<T>;
  using Base::gates_, Base::panels_, Base::panel_width_, Base::depth_, Base::input_side_, Base::hidden_side_;
  using Base::h_, Base::h_column_, Base::hidden_sums_, Base::at, Base::groups_of, Base::units_of;
  using Base::inputs, Base::units, Base::timetable, Base::saved, Base::kWidth, Base::kPanelWidth;

 public:
  explicit ForwardSteps(const RecurrentForward<T>& job) : Base(job.layer), job_(job) {}

  void run() const {
    this->read_states(job_.first_h, job_.first_c);
    if (packs_input_) {
      Base::fill_copies(cut_, panels_, double(this->weight_bytes({0, packed_depth_})) / 16,
                        [this](int copy, Range panels) { pack(copy, panels); });
    }
    if (multiplies_ahead_) {
      for (Index step = 0; step < timetable.steps; step += span_) {
        multiply_ahead(this->span_from(step, span_));
        run_steps(this->span_from(step, span_));
      }
    } else {
      run_steps({0, timetable.steps});
    }
    this->write_states(job_.last_h, job_.last_c);
  }

 private:
  static constexpr Index kUnpackedTokens = 4;  // so few do not pay for packing

  const RecurrentForward<T>& job_;
  const typename Base::Cut cut_ = this->choose_cut(panels_);
  const bool packs_input_ = timetable.tokens() > kUnpackedTokens *cut_.rows,
             packs_hidden_ = packs_input_ && (timetable.batch > cut_.rows || cut_.columns > 1);
  const bool multiplies_ahead_ = !packs_hidden_ || cut_.columns > 1 || timetable.batch < least_rows() * cut_.rows;
  const Index span_ =
      multiplies_ahead_
          ? this->span_of(2 * Base::kBlockRows * std::max<Index>(cut_.rows * cut_.columns, timetable.batch / 8))
          : 1;
  const Index packed_depth_ = packs_hidden_ ? depth_ : packs_input_ ? input_side_.end : 0;
  const Scratch<T> packed_{cut_.copies * panels_ * packed_depth_ * panel_width_};
  const ScratchTokens<T> sums_{multiplies_ahead_ ? timetable.batch : 0, this->sums_stride_, span_};
  const ScratchTokens<T> passing_operands_{saved ? 0 : timetable.batch, this->operands_width(),
                                           std::min(2 * span_, timetable.steps)};
  const Tokens<T>& operands_ = saved ? this->saved_operands_ : static_cast<const Tokens<T>&>(passing_operands_);

  // That keep a thread busy while a panel arrives from where the weights lie: L1, L2 or further.
  Index least_rows() const { return this->weight_bytes({0, depth_}) <= 24 << 10 ? 1 : this->is_cached_ ? 4 : 24; }

  Rows<T> panel_at(int copy, Index panel) const {
    return {packed_.data() + (copy * panels_ + panel) * packed_depth_ * panel_width_, panel_width_};
  }

  void pack(int copy, Range panels) const {
    constexpr Index kTogether = 8;  // rows, of which a panel takes a part of a cache line
    for (Index top = 0; top < packed_depth_; top += kTogether) {
      const Index count = std::min(kTogether, packed_depth_ - top);
      const T* from[kTogether];
      for (Index k = 0; k < count; ++k) from[k] = this->weights_of(this->weights, top + k);
      for (Index panel = panels.begin; panel < panels.end; ++panel) {
        const Rows<T> to = panel_at(copy, panel).from(top);
        this->for_each_column(panel, [&](Index column, Index place, auto lanes) PN_LAMBDA_INLINE {
          for (Index k = 0; k < count; ++k) store(to[k] + place, lanes.load(from[k] + column));
        });
      }
    }
  }

  // All of the tokens' operands but the h that an earlier step gives them.
  void stage(Line line) const {
    const Rows<T> operands = operands_.along(line);
    for (Index i = 0; i < line.count; ++i) {
      copy_values(operands[i], at(job_.x, line.row_of(i), line.step_of(i)), inputs);
      if (h_column_ > inputs) operands[i][inputs] = operands[i][inputs + 1] = 1;
      if (line.step_of(i) == 0) copy_values(operands[i] + h_column_, h_[line.row_of(i)], round_up(units, kWidth));
    }
  }

  PanelProduct<T> product(int copy, Line line, Range side, Index panel, Index next, Rows<T> sums, Start start) const {
    const Rows<T> operands = operands_.along(line);
    return {line.count,
            side.size(),
            this->vectors_of(panel),
            {operands[0] + side.begin, operands.stride},
            panel_at(copy, panel).from(side.begin),
            sums,
            start,
            !this->fetches_panels_ ? nullptr : panel_at(copy, next)[side.begin]};
  }

  // The same sums from the weights as they lie, which are read in order.
  void multiply_unpacked(Line line, Range side, Range panels, Rows<T> sums, Start start) const {
    const Rows<T> operands = operands_.along(line);
    const Range own = units_of(groups_of(panels));
    const Index gates = gates_, width = units, stride = gates * width;
    for (Index row = 0; start == Start::from_zero && row < line.count; ++row) {
      std::fill_n(sums[row] + own.begin * gates, round_up(own.size(), kWidth) * gates, T{});
    }
    const auto add = [=]<int kCount>(Index k, const T* weights) PN_LAMBDA_INLINE {
      for (Index row = 0; row < line.count; ++row) {
        Vec<T> factors[kCount];
        unroll<kCount>([&](auto i) PN_LAMBDA_INLINE { factors[i] = splat(operands[row][k + i]); });
        for (Index gate = 0; gate < gates; ++gate) {
          T* to = sums[row] + own.begin * gates + gate * kWidth;
          const T* from = weights + gate * width + own.begin;
          for_each_vector<T>(own.size(), [&](Index unit, auto lanes) PN_LAMBDA_INLINE {
            Vec<T> sum = load(to + unit * gates);
            unroll<kCount>([&](auto i)
                               PN_LAMBDA_INLINE { sum = fma(factors[i], lanes.load(from + i * stride + unit), sum); });
            store(to + unit * gates, sum);
          });
        }
      }
    };
    for (Index k = side.begin; k < side.end;) {
      const Index end = k < inputs ? inputs : k < h_column_ ? k + 1 : side.end;  // of the matrix or the bias
      const T* weights = this->weights_of(this->weights, k);
      for (; k + 4 <= end; k += 4, weights += 4 * stride) add.template operator()<4>(k, weights);
      for (; k < end; ++k, weights += stride) add.template operator()<1>(k, weights);
    }
  }

  void multiply_ahead(Range steps) const {
    // Short sums are made by the thread that will use them: that costs less than to fetch them from another core.
    const Index tokens = timetable.tokens(steps);
    const int threads = inputs < 128 ? cut_.rows * cut_.columns : threads_for(this->cost(tokens + 2, inputs));
    const int columns = static_cast<int>(std::clamp<Index>(threads / cut_.rows, 1, panels_)), rows = threads / columns;
    if (columns > 1) this->for_each_line(steps, 0, 1, [&](Line line) { stage(line); });
    parallel_parts(rows * columns, [&](int part) {
      const Range panels = share(panels_, part % columns, columns);
      this->for_each_line(steps, part / columns, rows, [&](Line line) {
        if (columns == 1) stage(line);
        const Rows<T> sums = sums_.along(line);
        if (!packs_input_) return multiply_unpacked(line, input_side_, panels, sums, Start::from_zero);
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
          multiply_panel(product(part % cut_.copies, line, input_side_, panel, std::min(panel + 1, panels.end - 1),
                                 sums.from(0, panel * panel_width_), Start::from_zero));
        }
      });
    });
  }

  void run_steps(Range steps) const {
    Base::run_steps(steps, false, cut_, panels_,
                    [this](int copy, Index step, Range rows, Range panels) { advance(copy, step, rows, panels); });
  }

  void advance(int copy, Index step, Range rows, Range panels) const {
    const Line line{rows.begin, step, rows.size(), true};
    // A first state of zeros adds nothing.
    const Range hidden{hidden_side_.begin, step == 0 && !job_.first_h.data && h_column_ > inputs ? h_column_ : depth_};
    const Start hidden_start = hidden_sums_ ? Start::from_zero : Start::from_c;
    const auto multiply = [&](Index i, Range side, Rows<T> sums, Start start) {
      const Index panel = Base::in_turn(step, panels, i);
      multiply_panel(product(copy, line, side, panel, Base::in_turn(step, panels, i + 1), sums, start),
                     [&](Index row) { this->prefetch_cells(step, rows.begin + row, groups_of({panel, panel + 1})); });
      for (Index row = rows.begin + i; row < rows.end; row += panels.size()) prefetch_around(step, row, panels);
    };
    const auto finish = [&](Range done, Rows<T> sums, Index to_hidden) {
      this->run_cells(this->cell_passes_.forward, step, rows, groups_of(done), sums, to_hidden);
    };

    if (multiplies_ahead_) {
      const Rows<T> sums = sums_.along(line);
      const bool finishes_each = packs_hidden_ && rows.size() >= 8;  // fewer rows would leave the gates' pipeline empty
      if (!packs_hidden_) multiply_unpacked(line, hidden, panels, sums.from(0, hidden_sums_), hidden_start);
      for (Index i = 0; packs_hidden_ && i < panels.size(); ++i) {
        const Index panel = Base::in_turn(step, panels, i);
        multiply(i, hidden, sums.from(0, hidden_sums_ + panel * panel_width_), hidden_start);
        if (finishes_each) finish({panel, panel + 1}, sums.from(0, panel * panel_width_), hidden_sums_);
      }
      if (!finishes_each) finish(panels, sums.from(0, panels.begin * panel_width_), hidden_sums_);
    } else {
      alignas(kCacheLine) T local[Base::kBlockRows * 2 * kPanelWidth];
      const Index to_hidden = hidden_sums_ ? kPanelWidth : 0;
      const Rows<T> sums{local, to_hidden + kPanelWidth};
      stage(line);
      for (Index i = 0; i < panels.size(); ++i) {
        const Index panel = Base::in_turn(step, panels, i);
        if (to_hidden) multiply_panel(product(copy, line, input_side_, panel, panel, sums, Start::from_zero));
        multiply(i, {to_hidden ? hidden.begin : 0, hidden.end}, sums.from(0, to_hidden), Start::from_zero);
        finish({panel, panel + 1}, sums, to_hidden);
      }
    }
    publish(step, rows, units_of(groups_of(panels)));
  }

  void prefetch_around(Index step, Index row, Range panels) const {
    const Range own = units_of(groups_of(panels));
    prefetch(at(job_.y, row, step) + own.begin, own.size());
    if (multiplies_ahead_ || row >= timetable.rows_at(step + 1)) return;
    prefetch(at(job_.x, row, step + 1), inputs);
    if (saved) prefetch(operands_.at(row, step + 1).data, depth_);
  }

  void publish(Index step, Range rows, Range own) const {
    const Index going_on = timetable.rows_at(step + 1);
    const Rows<T> next = operands_.at(0, step + 1).from(0, h_column_ + own.begin), h = h_.from(0, own.begin);
    for (Index row = rows.begin; row < rows.end; ++row) {
      copy_values(at(job_.y, row, step) + own.begin, h[row], own.size());
      if (row < going_on) copy_values(next[row], h[row], round_up(own.size(), kWidth));
    }
  }
};

}  // namespace pn::PN_ISA
