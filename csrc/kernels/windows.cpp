#include "kernels/windows.h"

#include <limits>

#include "kernels/local.h"
#include "parallel/team.h"

namespace pn::PN_ISA {
namespace {

// A thread's part of one row of the output.
template <class T>
struct Line {
  Window<T> down;
  Index row, from, to;  // where the window's first row starts, and the output's
  Range columns;
  Index end;  // of all the thread's output
};

template <class T, class Body>
void for_each_line(const WindowedImages<T>& job, const Body& body) {
  const Extent size = job.to.size, stride = job.from.stride;
  if (size.pixels() * size.channels == 0) return;
  const Index taps = job.down.of[size.rows / 2].count * job.across.of[size.columns / 2].count;
  const Nanoseconds cost = double(size.pixels()) * (2 + double(ceil_div(size.channels, kLanes<T>) * (taps + 2)) * 0.5);
  parallel_for(size.pixels(), cost, [&](Index begin, Index end) {
    for (Index line = begin / size.columns; line * size.columns < end; ++line) {
      const Index row = line % size.rows, first = line * size.columns;
      const Window<T>& down = job.down.of[row];
      body(Line<T>{down,
                   row,
                   line / size.rows * stride.images + down.first * stride.rows,
                   first * size.channels,
                   {std::max(begin - first, Index{0}), std::min(end - first, size.columns)},
                   end * size.channels});
    }
  });
}

// A pixel of less than a vector. Masked stores are slow, so it spills into pixels that the thread has yet to write.
template <class T>
struct SpillingLanes {
  PN_INLINE Vec<T> load(const T* from) const { return lanes.load(from); }
  PN_INLINE void store(T* to, Vec<T> value) const { has_room ? PN_ISA::store(to, value) : lanes.store(to, value); }

  FirstLanes<T> lanes;
  bool has_room;
};

// Some vectors of one output pixel.
struct Spot {
  Index column, channel, to;
};

// Calls body.operator()<vectors>(spot, lanes) to cover a line. Several vectors at once hide each other's latency.
template <class T, class Body>
PN_INLINE void for_each_spot(const Line<T>& line, const Index channels, const Body body) {
  const Index first = line.columns.begin, last = line.columns.end, start = line.to, end = line.end;
  if (channels < kLanes<T>) {
    const FirstLanes<T> lanes(channels);
    for (Index column = first, to = start + first * channels; column < last; ++column, to += channels) {
      body.template operator()<1>(Spot{column, 0, to}, SpillingLanes<T>{lanes, to + kLanes<T> <= end});
    }
    return;
  }
  const auto cover = [&]<int kVectors>() PN_LAMBDA_INLINE {
    constexpr Index kWidth = kVectors * kLanes<T>;
    for (Index column = first, to = start + first * channels; column < last; ++column, to += channels) {
      for (Index next = 0; next < channels; next += kWidth) {
        const Index channel = std::min(next, channels - kWidth);  // the last may overlap the one before
        body.template operator()<kVectors>(Spot{column, channel, to + channel}, AllLanes<T>{});
      }
    }
  };
  const auto suits = [&](Index width) { return channels % width == 0 || channels > 3 * width; };
  suits(4 * kLanes<T>)   ? cover.template operator()<4>()
  : suits(2 * kLanes<T>) ? cover.template operator()<2>()
                         : cover.template operator()<1>();
}

// Combines the window's rows, whole, so that each output has a single row left to read.
template <class T>
void sum_rows(const T* from, Index stride, const Window<T> window, Index weight_step, Index count, T* to) {
  constexpr int kAtOnce = 4;
  const auto sum = [&]<int kVectors>(Index at, auto lanes) PN_LAMBDA_INLINE {
    Vec<T> sums[kVectors] = {};
    for (Index i = 0; i < window.count; ++i) {
      const Vec<T> weight = splat(window.weights[i * weight_step]);
      unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
        sums[v] = fma(weight, lanes.load(from + i * stride + at + v * kLanes<T>), sums[v]);
      });
    }
    unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE { store(to + at + v * kLanes<T>, sums[v]); });
  };
  Index at = 0;
  for (; at + kAtOnce * kLanes<T> <= count; at += kAtOnce * kLanes<T>)
    sum.template operator()<kAtOnce>(at, AllLanes<T>{});
  for_each_vector<T>(count - at,
                     [&](Index i, auto lanes) PN_LAMBDA_INLINE { sum.template operator()<1>(at + i, lanes); });
}

template <class T>
void run(const WeightedSums<T>& job) {
  for_each_line(job, [&](const Line<T>& line) {
    const Index channels = job.to.size.channels, count = job.from.size.columns * channels,
                step = job.across.weight_step;
    const bool is_ready = line.down.count == 1 && line.down.weights[0] == 1;
    const Local<T> summed(is_ready ? 0 : count + kLanes<T>);
    if (!is_ready)
      sum_rows(job.from.data + line.from, job.from.stride.rows, line.down, job.down.weight_step, count, summed.data());
    const T* row = is_ready ? job.from.data + line.from : summed.data();
    for_each_spot(
        line, channels,
        [row, channels, step, windows = job.across.of, to = job.to.data]<int kVectors>(Spot spot, auto lanes)
            PN_LAMBDA_INLINE {
              const Window<T> across = windows[spot.column];
              const T *pixel = row + across.first * channels + spot.channel, *weight = across.weights;
              Vec<T> sums[kVectors] = {};
              for (Index left = across.count; left > 0; --left, pixel += channels, weight += step) {
                unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
                  sums[v] = fma(splat(*weight), lanes.load(pixel + v * kLanes<T>), sums[v]);
                });
              }
              unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE { lanes.store(to + spot.to + v * kLanes<T>, sums[v]); });
            });
  });
}

// Places travel through memory as the bits of a T.
template <class T>
PN_INLINE Bits<Vec<T>> place_vector(Index place) {
  return Bits<Vec<T>>{} + static_cast<Place<T>>(place);
}

template <class T, bool kKeepsPlaces>
void find_maxima(const WindowMaxima<T>& job, const Line<T>& line) {
  const Index channels = job.to.size.channels, rows = line.down.count, top = line.down.first * job.from.size.columns;
  const Index down = job.down.dilation * job.from.size.columns, across = job.across.dilation;
  const T* from = job.from.data + line.from;
  T *to = job.to.data, *places = reinterpret_cast<T*>(job.places);
  for_each_spot(line, channels, [=, windows = job.across.of]<int kVectors>(Spot spot, auto lanes) PN_LAMBDA_INLINE {
    const Window<T> window = windows[spot.column];
    Vec<T> best[kVectors];
    Bits<Vec<T>> winner[kVectors];
    unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
      best[v] = splat(-std::numeric_limits<T>::infinity());
      winner[v] = place_vector<T>(top + window.first);
    });
    for (Index i = 0, first = window.first; i < rows; ++i, first += down) {
      const T* pixel = from + first * channels + spot.channel;
      auto place = place_vector<T>(top + first);
      for (Index j = 0; j < window.count; ++j, pixel += across * channels, place += static_cast<Place<T>>(across)) {
        unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
          const Vec<T> x = lanes.load(pixel + v * kLanes<T>);
          const auto wins = (x > best[v]) | (x != x);
          best[v] = wins ? x : best[v];
          winner[v] = wins ? place : winner[v];
        });
      }
    }
    unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
      lanes.store(to + spot.to + v * kLanes<T>, best[v]);
      if constexpr (kKeepsPlaces) lanes.store(places + spot.to + v * kLanes<T>, (Vec<T>)winner[v]);
    });
  });
}

template <class T>
void run(const WindowMaxima<T>& job) {
  for_each_line(job, [&](const Line<T>& line) {
    job.places ? find_maxima<T, true>(job, line) : find_maxima<T, false>(job, line);
  });
}

template <class T>
void run(const SumsByPlace<T>& job) {
  for_each_line(job, [&](const Line<T>& line) {
    const Index channels = job.to.size.channels, rows = line.down.count, down = job.from.stride.rows,
                top = line.row * job.to.size.columns;
    const T *from = job.from.data + line.from, *places = reinterpret_cast<const T*>(job.places) + line.from;
    for_each_spot(
        line, channels,
        [=, windows = job.across.of, to = job.to.data]<int kVectors>(Spot spot, auto lanes) PN_LAMBDA_INLINE {
          const Window<T> window = windows[spot.column];
          const auto own = place_vector<T>(top + spot.column);
          Vec<T> sums[kVectors] = {};
          for (Index i = 0; i < rows; ++i) {
            for (Index j = 0, at = i * down + window.first * channels + spot.channel; j < window.count;
                 ++j, at += channels) {
              unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
                const Vec<T> value = lanes.load(from + at + v * kLanes<T>);
                sums[v] += (Bits<Vec<T>>)lanes.load(places + at + v * kLanes<T>) == own ? value : Vec<T>{};
              });
            }
          }
          unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE { lanes.store(to + spot.to + v * kLanes<T>, sums[v]); });
        });
  });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(WeightedSums)
PN_FLOAT_KERNEL(WindowMaxima)
PN_FLOAT_KERNEL(SumsByPlace)
