// Independent multiply-adds on the widest vectors, enough of them to fill every unit.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kSums = 20;
#elif defined(__AVX__)
constexpr int kLanes = 8, kSums = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kSums = 24;
#else
constexpr int kLanes = 4, kSums = 12;
#endif

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// Returns the number of operations done. `total` keeps the compiler from dropping them.
extern "C" double multiply_add(long turns, float decay, float* total) {
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = Vector{} + decay * float(i);
  for (long turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 32
    for (Vector& sum : sums) sum = sum * decay + decay;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kLanes; ++lane) *total += sum[lane];
  }
  return 2.0 * kLanes * kSums * double(turns);
}
