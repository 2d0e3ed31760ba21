#include "engine/analysis/byte_statistics.h"

#include "codecs/codec.h"
#include "codecs/entropy/frequencies.h"
#include "codecs/exact_math.h"
#include "codecs/scratch.h"
#include "codecs/simd/kernels.h"

namespace hcompress::engine {
namespace {

constexpr double kNoiseBits = 7.75;
constexpr size_t kMostColumns = 128;

double probe(const codecs::Plane& plane) {
  constexpr size_t kStretches = 4;
  const size_t length = std::min<size_t>(plane.size() / (4 * kStretches), 2048);
  if (length < 64 || (plane.is_number() && plane.width > 1)) return 1;
  codecs::Scratch joined;
  for (size_t i = 0; i < kStretches; ++i)
    joined.buffer().append(plane.bytes().subspan(scattered(i, kStretches, plane.size() - length), length));
  codecs::Scratch packed(kStretches * length);
  const auto size = codecs::codec_of(codecs::CodecId::lz4).compress(joined.bytes(), packed.bytes(), 1);
  return static_cast<double>(size.value_or(kStretches * length)) / static_cast<double>(kStretches * length);
}

// Up to 256 evenly spaced bytes of the column tell whether it is noise, as most columns of floats are.
bool looks_like_noise(ByteView column) {
  std::array<uint8_t, 256> counts{};
  const size_t step = (column.size() + 254) / 255;
  size_t equal_pairs = 0;
  size_t taken = 0;
  for (size_t i = 0; i < column.size(); i += step, ++taken) equal_pairs += counts[column[i]]++;
  return taken >= 64 && equal_pairs * 256 < taken * (taken - 1) * 2 / 3;
}

}  // namespace

ByteStatistics measure_bytes(const Sample& sample) {
  const codecs::Plane values = sample.values();
  const size_t n = values.count;
  const size_t run = sample.run_length();
  const auto neighbours = static_cast<double>(std::max<size_t>(1, n - n / run));
  codecs::Scratch columns(values.size());
  codecs::simd::split_columns(values.width, values.data, n, false, columns.data());

  ByteStatistics sum{0, 0, 0, 0, {}, 0, 0, 0, probe(sample.plane())};
  codecs::Histogram all{};
  codecs::Scratch changed_memory(n);
  uint8_t* const changed = changed_memory.data();
  std::fill_n(changed, n, 0);
  const size_t column_step = (values.width + kMostColumns - 1) / kMostColumns | 1;
  size_t measured = 0;
  for (size_t c = 0; c < values.width; c += column_step, ++measured) {
    const ByteView column = columns.bytes().subspan(c * n, n);
    double bits = 8;
    double delta_bits = 8;
    double change_bits = 8;
    if (looks_like_noise(column)) {
      for (uint32_t& count : all) count += static_cast<uint32_t>((n + 128) / 256);
      std::fill_n(changed, n, 1);
    } else {
      codecs::Histogram counts{};
      codecs::Histogram deltas{};
      for (size_t start = 0; start < n; start += run) {
        ++counts[column[start]];
        for (size_t i = start + 1; i < start + run; ++i) {
          const auto delta = static_cast<uint8_t>(column[i] - column[i - 1]);
          ++counts[column[i]];
          ++deltas[delta];
          changed[i] |= delta;
        }
      }
      for (size_t s = 0; s < all.size(); ++s) all[s] += counts[s];
      bits = sampled_entropy(counts, n);
      delta_bits = run > 1 ? sampled_entropy(deltas, n - n / run) : bits;
      const double changes = 1 - deltas[0] / neighbours;
      change_bits = std::min(bits, changes * (bits + 8 * (1 - changes)));
    }
    sum.column_entropy += bits;
    sum.delta_entropy += delta_bits;
    sum.column_changes += change_bits;
    sum.column_runs += std::min(8.0, 1.9 * change_bits);
    sum.by_column[c % 8] += change_bits;
    if (bits > 0 && bits < kNoiseBits) sum.busy += 8;
  }
  for (double* bits : {&sum.column_entropy, &sum.delta_entropy, &sum.column_changes, &sum.column_runs, &sum.busy}) {
    *bits /= 8 * static_cast<double>(measured);
  }
  for (double& bits : sum.by_column) bits /= 8 * static_cast<double>(measured);
  sum.entropy = sampled_entropy(all, n * measured) / 8;
  for (size_t start = 0; start < n; start += run) changed[start] = 1;
  sum.flat = static_cast<double>(std::count(changed, changed + n, 0)) / neighbours;
  return sum;
}

}  // namespace hcompress::engine
