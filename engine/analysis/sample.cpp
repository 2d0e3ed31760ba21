#include "engine/analysis/sample.h"

#include "codecs/base/exact_math.h"

namespace hcompress::engine {
namespace {

constexpr size_t kRunLength = 16;
constexpr size_t kFewestRuns = 8;
constexpr size_t kMostRuns = 64;
constexpr size_t kValuesPerRun = 1024;
constexpr size_t kMostBytes = 16384;

// A sample looks more regular than its source: Miller and Madow's correction, and a term for samples too small for it.
double corrected(const codecs::Entropy& entropy, size_t total) {
  const auto n = static_cast<double>(total);
  const double seen = static_cast<double>(entropy.symbols - 1) / n;
  return std::min(8.0, entropy.bits / n + 0.72 * seen * (1 + 1.8 * seen));
}

}  // namespace

double sampled_entropy(std::span<const uint32_t> counts, size_t total) {
  return corrected(codecs::entropy_of(counts), total);
}

double sampled_entropy(ByteView symbols) {
  // Only the counts of the symbols that occur are gathered: a small sample has far fewer than 256.
  std::array<uint16_t, 256> counts{};
  std::array<uint8_t, 257> occurring;
  size_t distinct = 0;
  for (const uint8_t symbol : symbols) {
    occurring[distinct] = symbol;
    distinct += counts[symbol]++ == 0 ? 1 : 0;
  }
  std::array<uint32_t, 256> gathered;
  for (size_t i = 0; i < distinct; ++i) gathered[i] = counts[occurring[i]];
  return corrected(codecs::entropy_of(std::span(gathered).first(distinct)), symbols.size());
}

Sample::Sample(const codecs::Plane& plane)
    : plane_(plane), run_length_(std::clamp<size_t>(kMostBytes / plane.width, 1, std::min(kRunLength, plane.count))) {
  const size_t whole_runs = plane.count / run_length_;
  const size_t affordable = std::max<size_t>(1, kMostBytes / (run_length_ * plane.width));
  starts_.resize(std::min({std::clamp(plane.count / kValuesPerRun, kFewestRuns, kMostRuns), affordable, whole_runs}));
  for (size_t run = 0; run < starts_.size(); ++run)
    starts_[run] = scattered(run, starts_.size(), whole_runs) * run_length_;
  values_.resize(starts_.size() * run_length_ * plane.width);
  copy_earlier(0, 0, values_.data());
}

void Sample::copy_earlier(size_t lag, uint8_t padding, uint8_t* out) const {
  const size_t run_size = run_length_ * plane_.width;
  for (const size_t start : starts_) {
    if (start >= lag) {
      std::memcpy(out, plane_.data + (start - lag) * plane_.width, run_size);
    } else {
      const size_t missing = std::min(run_length_, lag - start) * plane_.width;
      std::memset(out, padding, missing);
      std::memcpy(out + missing, plane_.data, run_size - missing);
    }
    out += run_size;
  }
}

}  // namespace hcompress::engine
