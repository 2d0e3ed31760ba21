// Arithmetic that gives the same bits on every CPU and in every host program. libm's does not: it picks its code by
// the CPU's features.
#pragma once

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <span>

#ifdef __x86_64__
#include <xmmintrin.h>
#elif defined(__i386__) && !defined(__SSE2_MATH__)
#error "x87 arithmetic would decode other values: compile with -msse2 -mfpmath=sse"
#endif

namespace hcompress::codecs {

// Hosts change the rounding mode, flush denormals and trap on NaN. None of that may reach our values.
class DefaultFloatEnvironment {
 public:
#ifdef __x86_64__
  // Only the SSE unit does our arithmetic, and its one register is far quicker to switch than the whole environment.
  DefaultFloatEnvironment() : saved_(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~DefaultFloatEnvironment() { _mm_setcsr(saved_); }
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
#endif
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
#ifdef __x86_64__
  unsigned saved_;
#else
  std::fenv_t saved_{};
#endif
};

// For positive normal numbers; within 1e-7.
constexpr double portable_log2(double x) {
  constexpr uint64_t kSqrtHalf = 0x3FE6A09E667F3BCD;
  const auto bits = std::bit_cast<uint64_t>(x);
  const int64_t exponent = static_cast<int64_t>(bits - kSqrtHalf) >> 52;
  const auto mantissa = std::bit_cast<double>(bits - (static_cast<uint64_t>(exponent) << 52));
  const double s = (mantissa - 1) / (mantissa + 1);
  const double s2 = s * s;
  const double atanh = s * (1 + s2 * (1.0 / 3 + s2 * (1.0 / 5 + s2 * (1.0 / 7))));
  return static_cast<double>(exponent) + atanh * 2.8853900817779268;
}

// Within 1e-5 of the result.
constexpr double portable_exp2(double x) {
  x = std::clamp(x, -1000.0, 1000.0);
  const auto biased = static_cast<int64_t>(x + 1023.5);
  const double t = (x - static_cast<double>(biased - 1023)) * 0.6931471805599453;
  const double series = 1 + t * (1 + t * (1.0 / 2 + t * (1.0 / 6 + t * (1.0 / 24 + t * (1.0 / 120)))));
  return series * std::bit_cast<double>(biased << 52);
}

// count * log2(count), and 0 for 0.
double count_log2(uint64_t count);

struct Entropy {
  double bits = 0;     // that an ideal order-0 coder spends on all the symbols counted
  size_t symbols = 0;  // that occur
};
Entropy entropy_of(std::span<const uint32_t> counts);

}  // namespace hcompress::codecs
