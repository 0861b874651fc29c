#pragma once

#include <cstdint>

namespace pn {

// Treats denormals as zero on this thread until the end of the scope: arithmetic on them is many times slower.
class FlushDenormals {
 public:
  FlushDenormals() : before_(read()) {
    if (is_change()) write(before_ | kFlush);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  ~FlushDenormals() {
    if (is_change()) write(before_);
  }

 private:
#if defined(__x86_64__)
  using Control = unsigned;
  static constexpr Control kFlush = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero
  static Control read() { return __builtin_ia32_stmxcsr(); }
  static void write(Control control) { __builtin_ia32_ldmxcsr(control); }
#elif defined(__aarch64__)
  using Control = std::uint64_t;
  static constexpr Control kFlush = 1 << 24;  // FPCR.FZ
#ifdef __clang__
  static Control read() { return __builtin_arm_rsr64("fpcr"); }
  static void write(Control control) { __builtin_arm_wsr64("fpcr", control); }
#else
  static Control read() { return __builtin_aarch64_get_fpcr(); }
  static void write(Control control) { __builtin_aarch64_set_fpcr(control); }
#endif
#else
  using Control = unsigned;
  static constexpr Control kFlush = 0;
  static Control read() { return 0; }
  static void write(Control) {}
#endif

  bool is_change() const { return (before_ & kFlush) != kFlush; }

  Control before_;
};

}  // namespace pn
