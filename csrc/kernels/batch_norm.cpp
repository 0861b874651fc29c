#include "kernels/batch_norm.h"

#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "kernels/local.h"
#include "parallel/team.h"

namespace pn::PN_ISA {
namespace {

// The matrix as lines of several rows each, so that any number of channels fills whole vectors. The last may be short.
template <class T>
struct Lines {
  Lines(Index rows, Index channel_count) : channels(channel_count), size(rows * channels) {
    constexpr Index kShortest = 4 * kLanes<T>, kLongest = 1024;
    width = std::lcm(channels, Index{kLanes<T>});
    if (width > kLongest) width = channels;
    width = round_up(kShortest, width);
    pitch = round_up(width, kLanes<T>);
    count = ceil_div(size, width);
  }

  Nanoseconds cost(int passes) const { return double(size) * sizeof(T) * passes / 30; }

  // Copies one number for each channel along a line.
  void repeat(const T* numbers, T* line) const {
    for (Index at = 0; at < width; at += channels) std::copy_n(numbers, channels, line + at);
    std::fill(line + width, line + pitch, T{});
  }

  // Calls body.operator()<lines>(the first one's start, the column, lanes) for each vector of some lines.
  template <class Body>
  PN_INLINE void sweep(Range lines, bool in_groups, const Body& body) const {
    constexpr int kAtOnce = 4;
    const Index length = width, whole = std::min(lines.end, size / length);
    Index line = lines.begin;
    for (; in_groups && line + kAtOnce <= whole; line += kAtOnce) {
      for_each_vector<T>(length, [&](Index i, auto lanes)
                                     PN_LAMBDA_INLINE { body.template operator()<kAtOnce>(line * length, i, lanes); });
    }
    for (; line < lines.end; ++line) {
      for_each_vector<T>(std::min(length, size - line * length), [&](Index i, auto lanes) PN_LAMBDA_INLINE {
        body.template operator()<1>(line * length, i, lanes);
      });
    }
  }

  Index channels, size, width, pitch, count;
};

// Numbers for each channel, repeated along a line in the cache of the thread that reads them.
template <class T, int kCount>
class Numbers {
 public:
  using Sources = std::array<const T*, kCount>;
  using Vectors = std::array<Vec<T>, kCount>;

  Numbers(const Lines<T>& lines, const Sources& sources) : values_(kCount * lines.pitch) {
    for (int i = 0; i < kCount; ++i) lines.repeat(sources[i], values_.data() + i * lines.pitch);
  }
  const T* data() const { return values_.data(); }
  PN_INLINE static Vectors at(const T* column, Index pitch) {
    Vectors vectors;
    unroll<kCount>([&](auto i) PN_LAMBDA_INLINE { vectors[i] = load(column + i * pitch); });
    return vectors;
  }

 private:
  Local<T> values_;
};

// to[at] = value(at, the channel's numbers, lanes), for every element.
template <int kCount, class T, class Value>
void map_lines(const Lines<T>& lines, const std::array<const T*, kCount>& sources, T* to, Value value) {
  parallel_for(lines.count, lines.cost(2), [&](Index begin, Index end) {
    const Numbers<T, kCount> own(lines, sources);
    // Long lines go one by one, since reading and writing several far apart slows the memory.
    lines.sweep({begin, end}, lines.width * sizeof(T) <= 512,
                [value, to, numbers = own.data(), pitch = lines.pitch, width = lines.width]<int kLines>(
                    Index start, Index column, auto lanes) PN_LAMBDA_INLINE {
                  const auto held = Numbers<T, kCount>::at(numbers + column, pitch);
                  unroll<kLines>([&](auto line) PN_LAMBDA_INLINE {
                    const Index at = start + line * width + column;
                    lanes.store(to + at, value(at, held, lanes));
                  });
                });
  });
}

// For each channel, the sums of a and of a * b, where {a, b} = terms(at, the channel's numbers, lanes).
// Short stretches are summed in T, and those in double, in chunks that depend on the shape alone.
template <int kCount, class T, class Terms>
void sum_lines(const Lines<T>& lines, const std::array<const T*, kCount>& sources, Terms terms, double* sums,
               double* products) {
  constexpr Index kStretch = 128, kMostChunks = 128;
  const Index channels = lines.channels, pitch = lines.pitch;
  const Index wanted = std::min({lines.count / 64, lines.size >> 14, kMostChunks});
  const Index chunks = Index(std::bit_floor(std::uint64_t(std::max<Index>(wanted, 1))));
  const Scratch<double> of_chunks(chunks * 2 * channels);
  parallel_for(chunks, lines.cost(1), [&](Index first, Index last) {
    const Numbers<T, kCount> own(lines, sources);
    const Local<T> of_stretch(2 * pitch);
    const Local<double> of_chunk(2 * pitch);
    for (Index chunk = first; chunk < last; ++chunk) {
      const Range range = share(lines.count, chunk, chunks);
      std::fill_n(of_chunk.data(), 2 * pitch, 0.0);
      for (Index line = range.begin; line < range.end; line += kStretch) {
        std::fill_n(of_stretch.data(), 2 * pitch, T{});
        lines.sweep({line, std::min(line + kStretch, range.end)}, true,
                    [terms, pitch, totals = of_stretch.data(), numbers = own.data(), width = lines.width]<int kLines>(
                        Index start, Index column, auto lanes) PN_LAMBDA_INLINE {
                      const auto held = Numbers<T, kCount>::at(numbers + column, pitch);
                      Vec<T> sum{}, product{};
                      unroll<kLines>([&](auto i) PN_LAMBDA_INLINE {
                        const std::array<Vec<T>, 2> pair = terms(start + i * width + column, held, lanes);
                        sum += pair[0];
                        product = fma(pair[0], pair[1], product);
                      });
                      lanes.store(totals + column, load(totals + column) + sum);
                      lanes.store(totals + pitch + column, load(totals + pitch + column) + product);
                    });
        for (Index i = 0; i < 2 * pitch; ++i) of_chunk[i] += of_stretch[i];
      }
      for (Index kind = 0; kind < 2; ++kind) {
        double* line = of_chunk.data() + kind * pitch;
        for (Index i = lines.width - 1; i >= channels; --i) line[i - channels] += line[i];
        std::copy_n(line, channels, of_chunks.data() + (2 * chunk + kind) * channels);
      }
    }
  });
  std::fill_n(sums, channels, 0.0), std::fill_n(products, channels, 0.0);
  for (const double* from = of_chunks.data(); from < of_chunks.data() + chunks * 2 * channels; from += 2 * channels) {
    for (Index c = 0; c < channels; ++c) sums[c] += from[c], products[c] += from[channels + c];
  }
}

// One pass, about a guess at the mean, so that a large mean does not swamp the variance.
template <class T>
void run(const ChannelMoments<T>& job) {
  const Index rows = job.rows, channels = job.channels, samples = std::min<Index>(rows, 7);
  const Local<T> guess(channels);
  std::fill_n(guess.data(), channels, T{});
  for (Index sample = 1; sample < samples; ++sample) {
    const T* row = job.x + sample * rows / samples * channels;
    for (Index c = 0; c < channels; ++c) guess[c] += row[c] - job.x[c];
  }
  for (Index c = 0; c < channels; ++c) guess[c] = job.x[c] + guess[c] / T(samples);
  sum_lines<1>(
      Lines<T>(rows, channels), {guess.data()},
      [x = job.x](Index at, const auto& center, auto lanes) PN_LAMBDA_INLINE {
        const Vec<T> distance = lanes.load(x + at) - center[0];
        return std::array{distance, distance};
      },
      job.mean, job.variance);
  for (Index c = 0; c < channels; ++c) {
    const double offset = job.mean[c] / double(rows), variance = job.variance[c] / double(rows) - offset * offset;
    job.mean[c] = guess[c] + offset;
    job.variance[c] = variance < 0 ? 0 : variance;
  }
}

template <class T>
void run(const NormalizeChannels<T>& job) {
  const Vec<T> floor = splat(job.relu ? T{} : -std::numeric_limits<T>::infinity());
  map_lines<3>(Lines<T>(job.rows, job.channels), {job.affine.center, job.affine.scale, job.affine.shift}, job.y,
               [x = job.x, floor](Index at, const auto& affine, auto lanes) PN_LAMBDA_INLINE {
                 return at_least(fma(lanes.load(x + at) - affine[0], affine[1], affine[2]), floor);
               });
}

template <class T>
void run(const NormalizeChannelsGradient<T>& job) {
  const NormalizeChannels<T>& forward = job.forward;
  const Index channels = forward.channels;
  const Lines<T> lines(forward.rows, channels);
  const T *center = forward.affine.center, *scale = forward.affine.scale, *shift = forward.affine.shift;
  // The gradient before ReLU, and x - center. Nothing is at or below a NaN.
  const Vec<T> closed = splat(forward.relu ? T{} : std::numeric_limits<T>::quiet_NaN());
  const auto terms = [x = forward.x, of_y = job.y_gradient, closed](Index at, const auto& affine,
                                                                    auto lanes) PN_LAMBDA_INLINE {
    const Vec<T> distance = lanes.load(x + at) - affine[0], gradient = lanes.load(of_y + at);
    return std::array{fma(distance, affine[1], affine[2]) <= closed ? Vec<T>{} : gradient, distance};
  };
  const Local<T> offset(channels), slope(channels);
  std::fill_n(offset.data(), channels, T{}), std::fill_n(slope.data(), channels, T{});
  if (job.used_batch_moments || job.weight_gradient || job.bias_gradient) {
    const Local<double> sums(channels), products(channels);
    sum_lines<3>(lines, {center, scale, shift}, terms, sums.data(), products.data());
    for (Index c = 0; c < channels; ++c) {
      const double inverse = job.inverse_deviation[c], share = -double(scale[c]) / double(forward.rows);
      if (job.bias_gradient) job.bias_gradient[c] = T(sums[c]);
      if (job.weight_gradient) job.weight_gradient[c] = T(products[c] * inverse);
      if (job.used_batch_moments) offset[c] = T(sums[c] * share), slope[c] = T(products[c] * inverse * inverse * share);
    }
  }
  if (!job.x_gradient) return;
  map_lines<5>(lines, {center, scale, shift, offset.data(), slope.data()}, job.x_gradient,
               [terms](Index at, const auto& numbers, auto lanes) PN_LAMBDA_INLINE {
                 const std::array<Vec<T>, 2> pair = terms(at, numbers, lanes);
                 return fma(pair[0], numbers[1], fma(pair[1], numbers[4], numbers[3]));
               });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(ChannelMoments)
PN_FLOAT_KERNEL(NormalizeChannels)
PN_FLOAT_KERNEL(NormalizeChannelsGradient)
