#pragma once

#include <bit>

#include "kernels/gemm/pack.h"
#include "kernels/recurrent/layout.h"

namespace pn::PN_ISA {

// Goes back through a span of steps, which gives the gradients of its sums. While those are in cache, two large
// products turn them into the gradients of the weights and the input.
template <class T>
class BackwardSteps : RecurrentLayout<T> {
  using Base = RecurrentLayout<T>;
  using Base::gates_, Base::groups_, Base::panels_, Base::panel_width_, Base::depth_, Base::sums_width_;
  using Base::h_, Base::hidden_sums_;
  using Base::inputs, Base::units, Base::timetable, Base::kWidth, Base::kPanelWidth, Base::at;

 public:
  explicit BackwardSteps(const RecurrentBackward<T>& job) : Base(job.layer), job_(job) {}

  void run() const {
    this->read_states(job_.last_h, job_.last_c);
    pack(hidden_);
    pack(input_);
    for (Index first = (timetable.steps - 1) / span_ * span_; first >= 0; first -= span_) {
      const Range steps = this->span_from(first, span_);
      this->run_steps(steps, true, cut_, hidden_.panels,
                      [this](int copy, Index step, Range rows, Range panels) { retreat(copy, step, rows, panels); });
      if (job_.x.data) input_gradient(steps);
      if (wants_weights_) add_weight_gradients(steps);
    }
    if (job_.first_h.data) {
      this->run_steps({0, 1}, true, cut_, hidden_.panels, [this](int copy, Index, Range rows, Range panels) {
        for (Index panel = panels.begin; panel < panels.end; ++panel)
          multiply_panel(to_earlier_h(copy, 0, rows, panel, panel + 1));
      });
    }
    if (wants_weights_) write_weight_gradients();
    this->write_states(job_.first_h, job_.first_c);
  }

 private:
  // A matrix of weights, and the panels of its transpose if they are needed.
  struct Turned {
    const T* matrix;
    Index rows, panels;
    Scratch<T> packed;
  };

  Turned turned(const T* matrix, Index rows, bool is_needed) const {
    return {matrix, rows, ceil_div(rows, kPanelWidth),
            Scratch<T>(is_needed ? cut_.copies * round_up(rows, kPanelWidth) * sums_width_ : 0)};
  }

  const RecurrentBackward<T>& job_;
  const typename Base::Cut cut_ = this->choose_cut(ceil_div(units, kPanelWidth));
  const Turned hidden_ = turned(this->weights.hidden, units, timetable.steps > 1 || job_.first_h.data);
  const Turned input_ = turned(this->weights.input, inputs, job_.x.data);
  const bool wants_weights_ =
      job_.weights.input || job_.weights.hidden || job_.weights.input_bias || job_.weights.hidden_bias;
  // The weights' gradients are summed span by span, in a few stretches for threads to share. Both depend on shapes
  // alone.
  const Index span_ = this->span_of(std::max<Index>(64 * timetable.batch, 1024));
  const Index stretches_ = std::bit_floor<std::size_t>(
      std::clamp<Index>(timetable.tokens({0, span_}) / 128, 1, panels_ > 48 ? 1 : std::max<Index>(2, 32 / panels_)));
  const ScratchTokens<T> sums_{timetable.batch, this->sums_stride_, std::min(2 * span_, timetable.steps)};
  const Scratch<T> partials_{wants_weights_ ? panels_ * stretches_ * depth_ * panel_width_ : 0};

  Rows<T> partial_at(Index piece) const { return {partials_.data() + piece * depth_ * panel_width_, panel_width_}; }
  Rows<T> panel_at(const Turned& weights, int copy, Index panel) const {
    return {weights.packed.data() + (copy * weights.panels + panel) * sums_width_ * kPanelWidth, kPanelWidth};
  }

  void pack(const Turned& weights) const {
    if (!weights.packed.data()) return;
    const Index stride = gates_ * units;
    Base::fill_copies(cut_, ceil_div(weights.rows, kWidth), double(this->weight_bytes({0, weights.rows})) / 8,
                      [&](int copy, Range groups) {
                        for (Index row = groups.begin * kWidth; row < groups.end * kWidth; row += kWidth) {
                          const Rows<T> to = panel_at(weights, copy, row / kPanelWidth).from(0, row % kPanelWidth);
                          const T* from = weights.matrix + row * stride;
                          const Index height = weights.rows - row;
                          for (Index panel = 0; panel < panels_; ++panel) {
                            this->for_each_column(panel, [&](Index column, Index place, auto lanes) PN_LAMBDA_INLINE {
                              transpose_square(from + column, stride, to[panel * panel_width_ + place], kPanelWidth,
                                               height, kWidth, lanes, AllLanes<T>{});
                            });
                          }
                        }
                      });
  }

  PanelProduct<T> product(Index rows, Rows<T> sums, const Turned& weights, int copy, Index panel, Index next,
                          Rows<T> to, Start start) const {
    const int vectors = static_cast<int>(ceil_div(std::min(kPanelWidth, weights.rows - panel * kPanelWidth), kWidth));
    return {rows,
            sums_width_,
            vectors,
            {sums.data, sums.stride},
            panel_at(weights, copy, panel),
            to,
            start,
            !this->fetches_panels_ ? nullptr : panel_at(weights, copy, std::min(next, weights.panels - 1)).data};
  }

  PanelProduct<T> to_earlier_h(int copy, Index step, Range rows, Index panel, Index next) const {
    return product(rows.size(), sums_.at(rows.begin, step).from(0, hidden_sums_), hidden_, copy, panel, next,
                   h_.from(rows.begin, panel * kPanelWidth), Start::from_c);
  }

  void retreat(int copy, Index step, Range rows, Range panels) const {
    const Range going_on{rows.begin, std::min(rows.end, timetable.rows_at(step + 1))};
    for (Index i = 0; i < panels.size(); ++i) {
      const Index panel = Base::in_turn(step, panels, i);
      const Range groups{panel * kPanelVectors, std::min(groups_, (panel + 1) * kPanelVectors)},
          own = this->units_of(groups);
      const Rows<T> sums = sums_.at(rows.begin, step).from(0, own.begin * gates_);
      if (going_on.size() > 0) {
        multiply_panel(to_earlier_h(copy, step + 1, going_on, panel, Base::in_turn(step, panels, i + 1)),
                       [&](Index row) {
                         this->prefetch_cells(step, rows.begin + row, groups);
                         prefetch(sums[row], own.size() * gates_);
                         if (hidden_sums_) prefetch(sums[row] + hidden_sums_, own.size() * gates_);
                         if (job_.y.data) prefetch(at(job_.y, rows.begin + row, step) + own.begin, own.size());
                       });
      }
      for (Index row = rows.begin; job_.y.data && row < rows.end; ++row) {
        T* to = h_[row] + own.begin;
        const T* from = at(job_.y, row, step) + own.begin;
        for_each_vector<T>(own.size(), [&](Index unit, auto lanes) PN_LAMBDA_INLINE {
          store(to + unit, load(to + unit) + lanes.load(from + unit));
        });
      }
      this->run_cells(this->cell_passes_.backward, step, rows, groups, sums, hidden_sums_);
    }
  }

  void input_gradient(Range steps) const {
    const Index tokens = timetable.tokens(steps);
    const int threads = threads_for(this->cost(tokens + 2, inputs));
    const int columns = static_cast<int>(
                  std::clamp<Index>(threads * 24 / tokens, 1, std::min<Index>(threads, input_.panels))),
              rows = threads / columns;
    parallel_parts(rows * columns, [&](int part) {
      const Range panels = share(input_.panels, part % columns, columns);
      this->for_each_line(steps, part / columns, rows, [&](Line line) {
        alignas(kCacheLine) T local[Base::kBlockRows * kPanelWidth];
        const Rows<T> result{local, kPanelWidth};
        for (Index panel = panels.begin; panel < panels.end; ++panel) {
          const Index column = panel * kPanelWidth, width = std::min(kPanelWidth, inputs - column);
          const auto target = [&](Index i) { return at(job_.x, line.row_of(i), line.step_of(i)) + column; };
          multiply_panel(product(line.count, sums_.along(line), input_, part % cut_.copies, panel, panel + 1, result,
                                 Start::from_zero),
                         [&](Index i) { prefetch(target(i), width); });
          for (Index i = 0; i < line.count; ++i) copy_values(target(i), result[i], width);
        }
      });
    });
  }

  // A piece is one stretch for one panel.
  void add_weight_gradients(Range steps) const {
    const Index pieces = panels_ * stretches_;
    const int threads = threads_for(this->cost(timetable.tokens(steps) + 2, depth_));
    const int columns = static_cast<int>(std::min<Index>(threads, pieces)), rows = threads / columns;
    parallel_parts(rows * columns, [&](int part) {
      const Range own = share(pieces, part % columns, columns), operands = share(depth_, part / columns, rows);
      for (Index piece = own.begin; steps.end == timetable.steps && piece < own.end; ++piece) {
        std::fill_n(partial_at(piece)[operands.begin], operands.size() * panel_width_, T{});
      }
      for (Index first = own.begin / panels_ * panels_; first < own.end; first += panels_) {
        add_stretch(steps, first / panels_, operands,
                    {std::max<Index>(own.begin - first, 0), std::min(own.end - first, panels_)});
      }
    });
  }

  void add_stretch(Range steps, Index stretch, Range operands, Range panels) const {
    constexpr Index kTokens = kPanelDepth / 9 * 6;  // at a time: their operands pass through the L1 cache too
    constexpr Index kOperands =
        Base::kCachedBytes / 3 / (kTokens * sizeof(T));  // at a time, which stay in the L2 cache
    const Tokens<T>& kept = this->saved_operands_;
    const Index split = hidden_sums_ ? std::clamp(this->input_side_.end, operands.begin, operands.end) : operands.begin;
    Run runs[kTokens];
    const T* sums_of[kTokens];
    Index count = 0, held = 0;
    Line origin{};
    const auto add = [&](Index panel, Range side, Index column) {
      // The next panel's sums come from far memory, in pieces too short for the CPU to foresee.
      Index fetched = panel + 1 < panels.end ? 0 : held;
      const auto fetch = [&, each = ceil_div(held, side.size())](Index) {
        for (const Index end = std::min(held, fetched + each); fetched < end; ++fetched)
          prefetch(sums_of[fetched] + column + (panel + 1) * panel_width_, panel_width_);
      };
      multiply_panel<T>({side.size(),
                         held,
                         this->vectors_of(panel),
                         {kept.data + side.begin, 1, kept.along(origin).stride},
                         sums_.along(origin).from(0, column + panel * panel_width_),
                         partial_at(stretch * panels_ + panel).from(side.begin),
                         Start::add_to_c,
                         nullptr,
                         runs},
                        fetch);
    };
    const auto flush = [&] {
      for (const auto& [side, column] :
           {std::pair{Range{operands.begin, split}, Index{0}}, {{split, operands.end}, hidden_sums_}}) {
        for (Index block = 0, blocks = ceil_div(side.size(), kOperands); block < blocks; ++block) {
          const Range own = share(side.size(), block, blocks, 6);
          for (Index panel = panels.begin; panel < panels.end; ++panel)
            add(panel, {side.begin + own.begin, side.begin + own.end}, column);
        }
      }
      count = held = 0;
    };
    this->for_each_line(
        steps, stretch, stretches_,
        [&](Line line) {
          if (held + line.count > kTokens) flush();
          origin.is_along_rows = line.is_along_rows;
          runs[count++] = {kept.offset(line.row, line.step), sums_.offset(line.row, line.step), line.count};
          for (Index i = 0; i < line.count; ++i) sums_of[held++] = sums_.along(line)[i];
        },
        kTokens);
    if (held > 0) flush();
  }

  void write_weight_gradients() const {
    const Index stretches = stretches_, apart = panels_ * depth_ * panel_width_;
    parallel_for(depth_, double(stretches * this->weight_bytes({0, depth_})) / 16, [&](Index first, Index last) {
      constexpr Index kTogether = 8;  // rows, of which a panel gives a part of a cache line
      for (Index top = first; top < last; top += kTogether) {
        const Index count = std::min(kTogether, last - top);
        T* to[kTogether];
        for (Index k = 0; k < count; ++k) to[k] = this->weights_of(job_.weights, top + k);
        for (Index panel = 0; panel < panels_; ++panel) {
          const Rows<T> from = partial_at(panel).from(top);
          this->for_each_column(panel, [&](Index column, Index place, auto lanes) PN_LAMBDA_INLINE {
            for (Index k = 0; k < count; ++k) {
              Vec<T> sum = load(from[k] + place);
              for (Index stretch = 1; stretch < stretches; ++stretch) sum += load(from[k] + stretch * apart + place);
              if (to[k]) lanes.store(to[k] + column, sum);
            }
          });
        }
      }
    });
  }
};

}  // namespace pn::PN_ISA
