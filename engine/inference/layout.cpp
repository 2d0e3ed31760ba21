#include <array>
#include <cmath>
#include <numeric>

#include "engine/inference/inference.h"
#include "engine/options/rounding.h"

namespace hcompress::engine {
namespace {

using codecs::Field;
using codecs::Kind;

constexpr size_t kSamples = 512;
constexpr size_t kMaxRecord = 64;

// In bits, for each byte of an element of `width` bytes. Every width is given the same number of samples, so that they
// share the bias of a small sample.
std::vector<double> column_entropies(ByteView bytes, size_t width, size_t samples) {
  const std::vector<size_t> places = sample_places(bytes.size() / width, samples);
  std::vector<double> entropies(width);
  for (size_t column = 0; column < width; ++column) {
    std::array<uint16_t, 256> counts{};
    for (const size_t place : places) ++counts[bytes[place * width + column]];
    for (const uint16_t count : counts) {
      const double share = static_cast<double>(count) / places.size();
      if (count > 0) entropies[column] -= share * std::log2(share);
    }
  }
  return entropies;
}

// The shortest of `widths` at which the byte columns differ, unless a longer one tells them apart clearly better.
size_t period(ByteView bytes, const std::vector<size_t>& widths, double margin) {
  const size_t samples = std::min(kSamples, bytes.size() / widths.back());
  size_t best = widths[0];
  double least = 9;
  for (const size_t width : widths) {
    if (bytes.size() % width != 0) continue;
    const std::vector<double> entropies = column_entropies(bytes, width, samples);
    const double mean = std::reduce(entropies.begin(), entropies.end()) / width;
    if (mean < least - margin * std::min(1.0, least / 4)) {
      best = width;
      least = mean;
    }
  }
  return best;
}

std::vector<double> sample_values(ByteView bytes, const Field& field) {
  std::vector<double> values;
  for (const size_t place : sample_places(bytes.size() / field.width, kSamples)) {
    values.push_back(load_number(&bytes[place * field.width], field));
  }
  return values;
}

// Read as floats, integers are denormal or NaN, and bytes in the wrong order have any exponent at all.
bool looks_like_floats(ByteView bytes, const Field& field) {
  std::vector<double> exponents;
  size_t denormal = 0;
  for (const double value : sample_values(bytes, field)) {
    if (value == 0 || !std::isfinite(value)) continue;
    denormal += std::abs(value) < (field.width == 4 ? 1e-32 : 1e-200) ? 1 : 0;
    exponents.push_back(std::logb(value));
  }
  if (exponents.empty() || denormal > exponents.size() / 4) return false;
  // Half of the values lie close together, whatever the fill value is.
  std::ranges::sort(exponents);
  const size_t half = exponents.size() / 2;
  for (size_t i = 0; i + half < exponents.size(); ++i) {
    if (exponents[i + half] - exponents[i] < (field.width == 4 ? 32 : 128)) return true;
  }
  return false;
}

std::optional<Field> float_field(ByteView bytes, uint8_t width) {
  for (const bool big_endian : {false, true}) {
    const Field field{Kind::floating, width, big_endian};
    if (width >= 4 && looks_like_floats(bytes, field)) return field;
  }
  return std::nullopt;
}

// The reading under which the values are smallest.
Field integer_field(ByteView bytes, uint8_t width) {
  Field best;
  double least = INFINITY;
  for (const bool big_endian : {false, true}) {
    for (const Kind kind : {Kind::unsigned_integer, Kind::signed_integer}) {
      const Field field{kind, width, big_endian};
      double bits = 0;
      for (const double value : sample_values(bytes, field)) bits += std::log2(1 + std::abs(value));
      if (bits >= least) continue;
      best = field;
      least = bits;
    }
  }
  return best;
}

double bits_saved(double before, double after) {
  const double bits = std::log2(std::abs(before / after));
  return std::isnan(bits) ? 0 : std::clamp(bits, -8.0, 8.0);
}

// The divisor of the count at which the row above predicts a value best; 0 if none helps.
size_t row_length(ByteView bytes, const Field& field) {
  const size_t count = bytes.size() / field.width;
  const auto at = [&](size_t index) { return load_number(&bytes[index * field.width], field); };
  const std::vector<size_t> places = sample_places(count / 2, kSamples / 2);
  // In bits for each value, against predicting from the value before alone.
  const auto gain = [&](size_t row) {
    double from_above = 0;
    double from_plane = 0;
    for (const size_t place : places) {
      const size_t i = count - 1 - place;
      const double step = at(i) - at(i - 1);
      from_above += bits_saved(step, at(i) - at(i - row));
      from_plane += bits_saved(step, step - (at(i - row) - at(i - row - 1)));
    }
    return std::max(from_above, from_plane) / places.size();
  };
  size_t best = 0;
  double most = 0.75;
  for (size_t row = 2; row <= std::min<size_t>(count / 4, 1 << 16); ++row) {
    if (count % row != 0) continue;
    if (const double bits = gain(row); bits > most) {
      best = row;
      most = bits + 0.1;
    }
  }
  return best;
}

}  // namespace

double load_number(const uint8_t* at, const Field& field) {
  uint64_t bits = 0;
  for (size_t i = 0; i < field.width; ++i) bits = bits << 8 | at[field.big_endian ? i : field.width - 1 - i];
  const int unused_bits = 64 - 8 * field.width;
  if (field.kind == Kind::signed_integer)
    return static_cast<double>(static_cast<int64_t>(bits << unused_bits) >> unused_bits);
  if (field.kind != Kind::floating) return static_cast<double>(bits);
  return float_at(reinterpret_cast<const uint8_t*>(&bits), std::max<size_t>(2, field.width));
}

std::vector<size_t> sample_places(size_t limit, size_t count) {
  std::vector<size_t> places(std::min(limit, count));
  uint64_t state = 1;
  for (size_t i = 0; i < places.size(); ++i) {
    const size_t start = limit * i / places.size();
    state = state * 6364136223846793005U + 1442695040888963407U;
    places[i] = start + (state >> 33) % (limit * (i + 1) / places.size() - start);
  }
  return places;
}

codecs::Layout infer_layout(ByteView bytes) {
  const Format format = infer_format(bytes);
  if (format == Format::compressed) return {};
  if (format != Format::binary) return {{Field{Kind::text}}, {}};
  if (bytes.size() < 4 * kMaxRecord) return {};

  const auto width = static_cast<uint8_t>(period(bytes, {1, 2, 4, 8}, 0.15));
  std::optional<Field> field = float_field(bytes, width);
  if (!field) {
    std::vector<size_t> widths(kMaxRecord - width + 1);
    std::iota(widths.begin(), widths.end(), width);
    const size_t record = period(bytes, widths, 1);
    if (record != width) return {{Field{Kind::bytes, 1, false, static_cast<uint32_t>(record)}}, {}};
    if (width == 1) return {};
    field = integer_field(bytes, width);
  }
  const size_t row = row_length(bytes, *field);
  const size_t rows = row == 0 ? 0 : bytes.size() / width / row;
  if (rows == 0 || rows > UINT32_MAX) return {{*field}, {}};
  return {{*field}, {static_cast<uint32_t>(rows), static_cast<uint32_t>(row)}};
}

}  // namespace hcompress::engine
