#pragma once

namespace pn {

constexpr int kMaxThreads = 256;

// The most threads that a call from this thread may use. It follows set_thread_count() if that was called, and else
// OpenMP's setting and the CPU quota. A lower limit put on OpenMP later, as threadpoolctl does, holds over both.
int thread_count();
void set_thread_count(int count);

// The CPUs that a container's quota allows, or kMaxThreads if there is none.
int cpu_quota();

// The CPUs that the process may run on, even if OMP_PROC_BIND has since pinned this thread to one.
int cpu_count();

// For this many nanoseconds, work of the calling thread that takes less than that is not shared.
void work_alone_for(double nanoseconds);

bool has_openmp();

}  // namespace pn
