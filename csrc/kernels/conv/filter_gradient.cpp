// The gradients of a convolution's weights and bias. The sum over the batch is cut into chunks that depend on the
// shapes alone. Each task sums one slab over one chunk, and the chunks are then added in order.
#include <bit>

#include "kernels/conv/winograd.h"

namespace pn::PN_ISA {
namespace {

template <class T>
struct Plan {
  const FilterGradient<T>& job;
  const Geometry& geometry;
  Slabs<T> slabs;
  Patches patches;
  Index chunks;
  T *later_filters, *later_biases;  // of the chunks after the first

  Index channels() const { return geometry.groups * geometry.outputs; }
  Index weights() const { return geometry.depth() * channels(); }
};

// Adds up the pixels, which hold whole vectors.
template <class T>
void add_pixels(const Images<const T> pixels, T* sums) {
  const Index step = pixels.stride.columns, columns = pixels.size.columns;
  for (Index c = 0; c < pixels.size.channels; c += kLanes<T>) {
    Vec<T> even{}, odd{};
    for (Index image = 0; image < pixels.size.images; ++image) {
      for (Index row = 0; row < pixels.size.rows; ++row) {
        const T* from = pixels.at(image, row) + c;
        Vec<T> first{}, second{};
        for (Index column = 1; column < columns; column += 2)
          first += load(from + (column - 1) * step), second += load(from + column * step);
        if (columns % 2) first += load(from + (columns - 1) * step);
        even += first, odd += second;
      }
    }
    store(sums + c, load(sums + c) + (even + odd));
  }
}

template <class T, class Method>
void run_tasks(const Plan<T>& plan, Range tasks) {
  const auto& [job, geometry, slabs, patches, chunks, later_filters, later_biases] = plan;
  Method method(job, geometry, patches.largest(slabs.widest()));
  const Index pitch = round_up(slabs.widest(), kLanes<T>);
  const Local<T> bias(pitch);
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    const Index chunk = task / slabs.count();
    const Slab slab = slabs[task % slabs.count()];
    const Range own = share(patches.count(), chunk, chunks);
    std::fill_n(bias.data(), pitch, T{});
    for (Index patch = own.begin; patch < own.end; ++patch) {
      const Images<const T> gradient = method.add(patches.at(patch, slab.outputs), slab.inputs, patch == own.begin);
      if (job.bias_gradient) add_pixels(gradient, bias.data());
    }
    const Matrix<const T> total = method.total(slab.outputs.size());
    const Extent size{1, 1, geometry.depth(), slab.outputs.size()};
    T* filter = chunk ? later_filters + (chunk - 1) * plan.weights() : job.filter_gradient;
    copy_images<T>({total.data, size, {0, 0, total.row_stride, 1}},
                   {filter + slab.outputs.begin, size, {0, 0, plan.channels(), 1}});
    if (!job.bias_gradient) continue;
    std::copy_n(bias.data(), size.channels,
                (chunk ? later_biases + (chunk - 1) * plan.channels() : job.bias_gradient) + slab.outputs.begin);
  }
}

template <class T>
void add_chunks(T* first, const T* later, Index later_count, Index size) {
  constexpr Index kBlock = 1024;
  parallel_for(later_count ? size : 0, double(later_count * size) * sizeof(T) / 20, kCacheLine / sizeof(T),
               [=](Index begin, Index end) {
                 for (; begin < end; begin += kBlock) {
                   for (Index chunk = 0; chunk < later_count; ++chunk) {
                     for_each_vector<T>(std::min(kBlock, end - begin), [&](Index i, auto lanes) PN_LAMBDA_INLINE {
                       lanes.store(first + begin + i,
                                   lanes.load(first + begin + i) + lanes.load(later + chunk * size + begin + i));
                     });
                   }
                 }
               });
}

template <class T>
struct Choice {
  Choice(const FilterGradient<T>& job, const Extent& input, const Extent& output)
      : geometry(input, output, job.down, job.across, job.groups, false), appetite(direct_appetite<T>(geometry)) {
    appetite.area = kDirectArea, appetite.slab_width = 8 * Slabs<T>::kUnit;
    // Transforming the sums back costs as much as some tens of cells do by the direct method.
    const double back = 40 / double(geometry.cells().pixels());
    if (const Appetite other = winograd_appetite<T>(geometry); other.cycles < (0.95 - back) * appetite.cycles) {
      appetite = other;
      run_tasks = PN_ISA::run_tasks<T, WinogradGradient<T>>;
    }
  }
  Nanoseconds cost() const {
    return appetite.cycles * double(geometry.cells().pixels() * geometry.groups) / kCyclesPerNanosecond;
  }

  // The product walks a cache line of the input and one of the gradient for each cell, and should find them in L1.
  static constexpr Index kDirectArea = 192;

  Geometry geometry;
  Appetite appetite;
  void (*run_tasks)(const Plan<T>&, Range) = PN_ISA::run_tasks<T, DirectGradient<T>>;
};

template <class T>
void sum_chunks(const FilterGradient<T>& job, const Choice<T>& choice) {
  const Geometry& geometry = choice.geometry;
  const Appetite& appetite = choice.appetite;
  Plan<T> plan{job, geometry, {geometry, appetite.slab_width}, {geometry, geometry.cells(), appetite}};
  // Each chunk costs a pass over the weights, and with Winograd's method a transform of them too.
  constexpr Index kMostTasks = 128;
  const Index pixels = geometry.cells().pixels(), least_pixels = appetite.unit_columns == 1 ? 512 : 2048;
  const Index worthwhile = std::max(pixels / least_pixels, std::min(pixels / 256, 2 / plan.slabs.count()));
  const Index most = std::min({worthwhile, kMostTasks / plan.slabs.count(), Index(choice.cost() / (4 * kLeastShare))});
  plan.chunks = Index(std::bit_floor(std::uint64_t(std::max<Index>(most, 1))));
  cut_evenly(plan.patches, 1, plan.chunks);
  plan.chunks = std::min(plan.chunks, plan.patches.count());

  const int threads = threads_for(choice.cost());
  cut_evenly(plan.slabs, plan.chunks, threads);
  const Index tasks = plan.slabs.count() * plan.chunks, later = plan.chunks - 1;
  const Scratch<T> later_filters(later * plan.weights()), later_biases(later * plan.channels());
  plan.later_filters = later_filters.data(), plan.later_biases = later_biases.data();
  const int parts = static_cast<int>(std::min<Index>(threads, tasks));
  parallel_parts(parts, [&](int part) { choice.run_tasks(plan, share(tasks, part, parts)); });
  add_chunks(job.filter_gradient, plan.later_filters, later, plan.weights());
  if (job.bias_gradient) add_chunks(job.bias_gradient, plan.later_biases, later, plan.channels());
}

// With few outputs and no stride, the input and the gradient trade places, so that vectors run along the inputs.
// That gives the filter's gradient mirrored and transposed. False if it would not pay.
template <class T>
bool sum_swapped(const FilterGradient<T>& job, const Extent& input, const Extent& output, Nanoseconds cost) {
  if (job.down.stride * job.across.stride > 1 || job.groups > 1 || output.channels >= kLanes<T>) return false;
  const Index taps = job.down.taps * job.across.taps, size = input.channels * output.channels;
  const Scratch<T> mirrored(taps * size);
  FilterGradient<T> swapped{job.output_gradient, job.input,     job.down,        job.across, 1,
                            input.rows,          input.columns, mirrored.data(), nullptr};
  for (Axis* axis : {&swapped.down, &swapped.across}) axis->padding = axis->span() - 1 - axis->padding;
  const Choice<T> choice(swapped, output, input);
  if (choice.cost() > 0.6 * cost) return false;
  sum_chunks(swapped, choice);
  const Extent extent{1, taps, input.channels, output.channels};
  copy_images<T>({mirrored.data() + (taps - 1) * size, extent, {0, -size, 1, input.channels}},
                 {job.filter_gradient, extent, pixel_strides(extent, output.channels)});
  if (job.bias_gradient) {  // comes with the cheapest filter there is
    FilterGradient<T> for_bias{job.output_gradient, job.output_gradient, {}, {}, output.channels, job.rows, job.columns,
                               mirrored.data(),     job.bias_gradient};
    sum_chunks(for_bias, Choice<T>(for_bias, output, output));
  }
  return true;
}

template <class T>
void run(const FilterGradient<T>& job) {
  const Extent input = job.input.values.size,
               output{input.images, job.rows, job.columns, job.output_gradient.values.size.channels};
  const Choice<T> choice(job, input, output);
  if (!sum_swapped(job, input, output, choice.cost())) sum_chunks(job, choice);
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(FilterGradient)
