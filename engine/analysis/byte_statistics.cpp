#include "engine/analysis/measures.h"

#include <numeric>

#include "codecs/base/scratch.h"
#include "codecs/streams/streams.h"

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

// One byte of each value, from each column in turn.
ByteView scattered_bytes(ByteView bytes, MutableBytes out) {
  size_t at = 0;
  const size_t width = bytes.size() / out.size();
  for (size_t i = 0; i < out.size(); ++i, at = at + 1 == width ? 0 : at + 1) out[i] = bytes[i * width + at];
  return out;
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

// The shares of a column's runs that change at all, and in each bit.
struct Changes {
  Changes(ByteView column, size_t run) {
    std::array<uint16_t, 9> counts{};
    for (size_t start = 0; start < column.size(); start += run) {
      uint8_t changes = 0;
      for (const uint8_t byte : column.subspan(start, run)) changes |= byte ^ column[start];
      for (size_t bit = 0; bit < by_bit.size(); ++bit) counts[bit] += changes >> bit & 1;
      counts.back() += changes != 0 ? 1 : 0;
    }
    const double share = static_cast<double>(run) / static_cast<double>(column.size());
    for (size_t bit = 0; bit < by_bit.size(); ++bit) by_bit[bit] = counts[bit] * share;
    at_all = counts.back() * share;
  }

  // A bit plane shrinks only where it stays the same for several runs. Floats that stay the same do so in regions.
  double bits_in_planes(bool of_floats) const {
    double bits = 0;
    for (const double changing : by_bit)
      bits += of_floats ? std::min(at_all, 1.3 * changing) : std::min(1.0, 2 * changing);
    return bits;
  }

  std::array<double, 8> by_bit{};
  double at_all = 0;
};

}  // namespace

ByteStatistics measure_bytes(const Sample& sample) {
  const codecs::Plane values = sample.values();
  const size_t n = values.count;
  const size_t run = sample.run_length();
  const auto neighbours = static_cast<double>(std::max<size_t>(1, n - n / run));
  codecs::Scratch columns(values.size());
  codecs::simd::split_columns(values.width, values.data, n, false, columns.data());

  ByteStatistics sum{0, 0, 0, 0, {}, 0, 0, 0, 0, 0, probe(sample.plane())};
  codecs::Scratch memory(2 * n);
  uint8_t* const changed = memory.data();
  uint8_t* const deltas = changed + n;
  std::fill_n(changed, n, 0);
  const size_t column_step = (values.width + kMostColumns - 1) / kMostColumns | 1;
  size_t measured = 0;
  for (size_t c = 0; c < values.width; c += column_step, ++measured) {
    const ByteView column = columns.bytes().subspan(c * n, n);
    double bits = 8;
    double delta_bits = 8;
    double change_bits = 8;
    double plane_bits = 8;
    double run_bits = 8;
    double packed_bits = 8;
    if (codecs::is_constant(column)) {
      bits = delta_bits = change_bits = plane_bits = run_bits = packed_bits = 0;
    } else if (looks_like_noise(column)) {
      std::fill_n(changed, n, 1);
    } else {
      codecs::simd::difference(1, column.data(), n, 1, 0, deltas);
      // A run's first byte has none above it, and takes the second one's difference.
      for (size_t start = 0; start + 1 < n && run > 1; start += run) deltas[start] = deltas[start + 1];
      uint16_t unchanged = 0;
      for (size_t i = 0; i < n; ++i) {
        changed[i] |= deltas[i];
        unchanged += deltas[i] == 0 ? 1 : 0;
      }
      bits = sampled_entropy(column);
      // The Lorenzo predictor takes differences of numbers better.
      delta_bits = values.is_number() ? bits : sampled_entropy(ByteView(deltas, n));
      const double changes = 1 - static_cast<double>(unchanged) / static_cast<double>(n);
      change_bits = std::min(bits, changes * (bits + 8 * (1 - changes)));
      packed_bits = std::bit_width(std::accumulate(column.begin(), column.end(), uint8_t{0}, std::bit_or<uint8_t>()));
      const Changes in_runs(column, run);
      plane_bits = run > 1 ? in_runs.bits_in_planes(values.kind == codecs::Kind::floating) : 8;
      run_bits = std::min(run > 1 ? 8 * in_runs.at_all : 8, 1.9 * change_bits);
    }
    sum.bit_planes += plane_bits;
    sum.packed += packed_bits;
    sum.column_entropy += bits;
    sum.delta_entropy += delta_bits;
    sum.column_changes += change_bits;
    sum.column_runs += run_bits;
    sum.by_column[c % 8] += change_bits;
    if (bits > 0 && bits < kNoiseBits) sum.busy += 8;
  }
  for (double* bits : {&sum.column_entropy, &sum.delta_entropy, &sum.column_changes, &sum.column_runs, &sum.busy,
                       &sum.bit_planes, &sum.packed}) {
    *bits /= 8 * static_cast<double>(measured);
  }
  for (double& bits : sum.by_column) bits /= 8 * static_cast<double>(measured);
  sum.entropy = sampled_entropy(scattered_bytes(values.bytes(), {deltas, n})) / 8;
  for (size_t start = 0; start < n; start += run) changed[start] = 1;
  sum.flat = static_cast<double>(std::count(changed, changed + n, 0)) / neighbours;
  return sum;
}

}  // namespace hcompress::engine
