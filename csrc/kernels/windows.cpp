#include "kernels/windows.h"

#include <limits>

#include "parallel/team.h"
#include "simd/vec.h"

namespace pn::PN_ISA {
namespace {

// A pixel's last, partial vector. Masked stores are slow, so it spills into pixels that the thread has yet to write.
template <class T>
struct SpillingLanes {
  PN_INLINE Vec<T> load(const T* from) const { return lanes.load(from); }
  PN_INLINE void store(T* to, Vec<T> value) const { has_room ? PN_ISA::store(to, value) : lanes.store(to, value); }

  FirstLanes<T> lanes;
  bool has_room;
};

// Some vectors of one output pixel, and their window.
template <class T>
struct Spot {
  Window<T> down, across;
  Index from, from_down, from_across;  // the window's first value, and the steps to the others
  Index to, place;
};

// Calls body.operator()<vectors>(spot, lanes) to cover every output. Several vectors at once hide each other's latency.
template <class T, class Body>
void for_each_spot(const WindowedImages<T>& job, const Body& body) {
  const Extent size = job.to.size, stride = job.from.stride;
  if (size.pixels() * size.channels == 0) return;
  const Index taps = job.down.of[size.rows / 2].count * job.across.of[size.columns / 2].count;
  const Nanoseconds cost = double(size.pixels()) * (2 + double(ceil_div(size.channels, kLanes<T>) * (taps + 2)) * 0.5);
  parallel_for(size.pixels(), cost, [&](Index begin, Index end) {
    const Index channels = size.channels, columns = size.columns;
    const Window<T>* across = job.across.of;
    Spot<T> spot{.from_down = stride.rows * job.down.dilation,
                 .from_across = stride.columns * job.across.dilation,
                 .to = begin * channels};
    for (Index pixel = begin; pixel < end;) {
      const Index line = pixel / columns, row = line % size.rows, stop = std::min(end, (line + 1) * columns);
      spot.down = job.down.of[row];
      const Index top = line / size.rows * stride.images + spot.down.first * stride.rows;
      for (Index column = pixel - line * columns; pixel < stop; ++pixel, ++column) {
        spot.across = across[column];
        spot.from = top + spot.across.first * stride.columns;
        spot.place = row * columns + column;
        Index left = channels;
        const auto advance = [&](Index count) PN_LAMBDA_INLINE { spot.from += count, spot.to += count, left -= count; };
        for (; left >= 4 * kLanes<T>; advance(4 * kLanes<T>)) body.template operator()<4>(spot, AllLanes<T>{});
        for (; left >= kLanes<T>; advance(kLanes<T>)) body.template operator()<1>(spot, AllLanes<T>{});
        if (left == 0) continue;
        body.template operator()<1>(spot, SpillingLanes<T>{FirstLanes<T>(left), spot.to + kLanes<T> <= end * channels});
        advance(left);
      }
    }
  });
}

template <class T>
void run(const WeightedSums<T>& job) {
  for_each_spot(
      job, [from = job.from.data, to = job.to.data, down_step = job.down.weight_step,
            across_step = job.across.weight_step]<int kVectors>(const Spot<T>& spot, auto lanes) PN_LAMBDA_INLINE {
        Vec<T> sums[kVectors] = {};
        for (Index i = 0; i < spot.down.count; ++i) {
          Vec<T> of_row[kVectors] = {};
          const T* pixel = from + spot.from + i * spot.from_down;
          for (Index j = 0; j < spot.across.count; ++j, pixel += spot.from_across) {
            const Vec<T> weight = splat(spot.across.weights[j * across_step]);
            unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
              of_row[v] = fma(weight, lanes.load(pixel + v * kLanes<T>), of_row[v]);
            });
          }
          const Vec<T> weight = splat(spot.down.weights[i * down_step]);
          unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE { sums[v] = fma(weight, of_row[v], sums[v]); });
        }
        unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE { lanes.store(to + spot.to + v * kLanes<T>, sums[v]); });
      });
}

// Places travel through memory as the bits of a T.
template <class T>
PN_INLINE Bits<Vec<T>> place_vector(Index place) {
  return Bits<Vec<T>>{} + static_cast<Place<T>>(place);
}

template <class T, bool kKeepsPlaces>
void find_maxima(const WindowMaxima<T>& job) {
  for_each_spot(job, [from = job.from.data, to = job.to.data, places = reinterpret_cast<T*>(job.places),
                      columns = job.from.size.columns, down = job.down.dilation,
                      across = job.across.dilation]<int kVectors>(const Spot<T>& spot, auto lanes) PN_LAMBDA_INLINE {
    const Index corner = spot.down.first * columns + spot.across.first;
    Vec<T> best[kVectors];
    Bits<Vec<T>> winner[kVectors];
    unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
      best[v] = splat(-std::numeric_limits<T>::infinity());
      winner[v] = place_vector<T>(corner);
    });
    for (Index i = 0; i < spot.down.count; ++i) {
      const T* pixel = from + spot.from + i * spot.from_down;
      auto place = place_vector<T>(corner + i * down * columns);
      for (Index j = 0; j < spot.across.count; ++j, pixel += spot.from_across, place += static_cast<Place<T>>(across)) {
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
  job.places ? find_maxima<T, true>(job) : find_maxima<T, false>(job);
}

template <class T>
void run(const SumsByPlace<T>& job) {
  for_each_spot(
      job, [from = job.from.data, to = job.to.data, places = reinterpret_cast<const T*>(job.places)]<int kVectors>(
               const Spot<T>& spot, auto lanes) PN_LAMBDA_INLINE {
        const auto own = place_vector<T>(spot.place);
        Vec<T> sums[kVectors] = {};
        for (Index i = 0; i < spot.down.count; ++i) {
          for (Index j = 0, at = spot.from + i * spot.from_down; j < spot.across.count; ++j, at += spot.from_across) {
            unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE {
              const Vec<T> value = lanes.load(from + at + v * kLanes<T>);
              sums[v] += (Bits<Vec<T>>)lanes.load(places + at + v * kLanes<T>) == own ? value : Vec<T>{};
            });
          }
        }
        unroll<kVectors>([&](auto v) PN_LAMBDA_INLINE { lanes.store(to + spot.to + v * kLanes<T>, sums[v]); });
      });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(WeightedSums)
PN_FLOAT_KERNEL(WindowMaxima)
PN_FLOAT_KERNEL(SumsByPlace)
