// Picks a method for a convolution, and shares its patches and slabs between threads.
#include "kernels/conv/planar.h"
#include "kernels/conv/winograd.h"

namespace pn::PN_ISA {
namespace {

// Each thread takes a copy, which fetches it from the caller's cache all at once.
template <class T>
struct Plan {
  Convolve<T> job;
  Geometry geometry;
  Slabs<T> slabs;
  Patches patches;
};

// The output pixels of one phase of a patch.
template <class T>
Images<T> output_of(const Plan<T>& plan, const Box& patch, Index row_phase, Index column_phase) {
  const Images<T> all =
      plan.job.output.lattice(row_phase, plan.geometry.down.phases, column_phase, plan.geometry.across.phases);
  const int pools = plan.job.finish.pools;
  return all.part({patch.images,
                   {patch.rows.begin >> pools, std::min(patch.rows.end >> pools, all.size.rows)},
                   {patch.columns.begin >> pools, std::min(patch.columns.end >> pools, all.size.columns)},
                   patch.channels});
}

template <class T, class Method>
void run_tasks(const Plan<T> plan, Range tasks) {
  const auto& [job, geometry, slabs, patches] = plan;
  Method method(job, geometry, patches.largest(slabs.widest()));
  Finisher<T> finisher(job, slabs.widest());
  // Slabs that share their input keep their weights for many patches. The others share cache lines of the images.
  const bool is_slab_major = geometry.groups == 1 && !geometry.is_depthwise;
  const Index row_phases = std::min(geometry.down.phases, job.rows),
              column_phases = std::min(geometry.across.phases, job.columns);
  for (Index task = tasks.begin, last_slab = -1, last_patch = -1, last_input = -1; task < tasks.end; ++task) {
    const Index slab_index = is_slab_major ? task / patches.count() : task % slabs.count();
    const Index patch_index = is_slab_major ? task % patches.count() : task / slabs.count();
    const Slab slab = slabs[slab_index];
    const Box patch = patches.at(patch_index, slab.outputs);
    if (patch_index != last_patch || slab.inputs.begin != last_input) method.take_input(patch, slab.inputs);
    if (slab_index != last_slab) method.take_weights(slab), finisher.take_channels(slab.outputs);
    last_slab = slab_index, last_patch = patch_index, last_input = slab.inputs.begin;
    for (Index row = 0; row < row_phases; ++row) {
      for (Index column = 0; column < column_phases; ++column) {
        method.produce(row, column, finisher, output_of(plan, patch, row, column));
      }
    }
  }
}

template <class T>
void run(Convolve<T> job) {
  if (job.output.size.pixels() * job.output.size.channels == 0) return;
  const Extent& stored = job.input.values.size;
  const Extent input{stored.images, stored.rows << job.input.is_pooled, stored.columns << job.input.is_pooled,
                     stored.channels};
  const Geometry geometry(input, {input.images, job.rows, job.columns, job.output.size.channels}, job.down, job.across,
                          job.groups, job.is_transposed);
  if (geometry.is_depthwise) job.filter.output = job.filter.group;

  Appetite best = direct_appetite<T>(geometry);
  auto run_best = run_tasks<T, Direct<T>>;
  const auto consider = [&](const Appetite& appetite, auto run_method) {
    if (appetite.cycles < 0.95 * best.cycles) best = appetite, run_best = run_method;
  };
  if (!geometry.is_depthwise && geometry.outputs < 2 * kLanes<T>)
    consider(planar_appetite<T>(geometry), run_tasks<T, Planar<T>>);
  consider(winograd_appetite<T>(geometry), run_tasks<T, Winograd<T>>);

  Extent cells = geometry.cells();
  if (job.finish.pools) {
    cells.rows &= -2, cells.columns &= -2;
    best.unit_rows = round_up(best.unit_rows, 2), best.unit_columns = round_up(best.unit_columns, 2);
  }
  Plan<T> plan{job, geometry, {geometry, best.slab_width}, {geometry, cells, best}};
  constexpr Nanoseconds kSettingUp = 1000;  // what each thread does for itself
  const int threads =
      threads_for(best.cycles * double(cells.pixels() * geometry.groups) / kCyclesPerNanosecond - kSettingUp);
  // Threads that share out the patches each pack all the weights. Those that share out the slabs each stage all the
  // input.
  if (geometry.outputs * geometry.taps() > 2 * cells.pixels()) cut_evenly(plan.slabs, plan.patches.count(), threads);
  cut_evenly(plan.patches, plan.slabs.count(), threads);
  const Index tasks = plan.slabs.count() * plan.patches.count();
  const int parts = static_cast<int>(std::min<Index>(threads, tasks));
  parallel_parts(parts, [&plan, run_best, tasks, parts](int part) { run_best(plan, share(tasks, part, parts)); });
}

}  // namespace
}  // namespace pn::PN_ISA

PN_FLOAT_KERNEL(Convolve)
