#include <catch2/catch_test_macros.hpp>
#include <cfenv>
#include <cmath>

#include "codecs/entropy/binary_coder.h"
#include "engine/options/rounding.h"
#include "tests/support/slabs.h"

using namespace hcompress;
using namespace hcompress::codecs;
using namespace hcompress::testing;

namespace {

// A wave, with some noise, leaps and gaps, or none.
template <typename F>
Bytes field_of_shape(const std::vector<uint32_t>& shape, std::mt19937_64& random) {
  size_t count = 1;
  for (const uint32_t length : shape) count *= length;
  const double noise = random() % 2 == 0 ? 0 : std::exp2(static_cast<double>(random() % 30) - 3);
  const double offset = random() % 4 == 0 ? std::exp2(random() % 40) : 0;
  const bool has_gaps = random() % 3 == 0;
  std::vector<F> values(count);
  for (size_t i = 0; i < count; ++i) {
    double phase = 0;
    size_t rest = i;
    for (auto length = shape.rbegin(); length != shape.rend(); rest /= *length++)
      phase += 3.0 * (rest % *length) / *length;
    const double value = offset + 200 * std::sin(phase) + (random() % 50 == 0 ? noise : 0);
    values[i] = static_cast<F>(has_gaps && std::sin(5 * phase) > 0.5 ? NAN : value);
  }
  return bytes_of(values);
}

}  // namespace

TEST_CASE("decisions come back, in about their entropy") {
  std::mt19937_64 random(1);
  for (const uint64_t one_in : {1, 2, 10, 1000}) {
    std::vector<bool> bits(100000);
    for (auto&& bit : bits) bit = random() % one_in == 0;
    Bytes stored(bits.size());
    BinaryEncoder encoder(stored.data());
    Odds odds;
    for (const bool bit : bits) encoder.code(odds, bit);
    stored.resize(encoder.finish());
    const double p = 1.0 / one_in;
    const double entropy = one_in == 1 ? 0 : -p * std::log2(p) - (1 - p) * std::log2(1 - p);
    REQUIRE(8.0 * stored.size() < (entropy + 0.006) * bits.size());

    BinaryDecoder decoder(stored);
    odds = {};
    REQUIRE(std::ranges::all_of(bits, [&](bool bit) { return decoder.code(odds, false) == bit; }));
  }
}

TEST_CASE("rounded fields of any shape come back, in the same bytes for each instruction set and rounding mode") {
  std::mt19937_64 random(2);
  engine::Options options;
  options.transform = "context";
  options.accuracy.abs_error = 0.7;
  for (int trial = 0; trial < 120; ++trial) {
    const uint8_t width = trial % 2 == 0 ? 4 : 8;
    Layout layout{{{Kind::floating, width}}, std::vector<uint32_t>(1 + random() % 5)};
    const auto longest = static_cast<uint64_t>(std::pow(trial % 3 == 0 ? 200 : 60000, 1.0 / layout.shape.size()));
    for (uint32_t& length : layout.shape) length = 1 + longest / 3 + random() % longest;
    Bytes raw = width == 4 ? field_of_shape<float>(layout.shape, random) : field_of_shape<double>(layout.shape, random);
    if (trial % 5 == 0) raw.resize(raw.size() - random() % raw.size());
    CAPTURE(trial);

    const Buffer stored = engine::compress(raw, layout, options);
    Buffer memory;
    const ByteView expected = engine::rounded(raw, layout, options.accuracy, memory);
    simd::use_target(simd::targets()[trial % simd::targets().size()]);
    std::fesetround(FE_UPWARD);
    const Buffer again = engine::compress(raw, layout, options);
    const Bytes returned = decoded(stored);
    std::fesetround(FE_TONEAREST);
    simd::use_target("");
    REQUIRE(std::ranges::equal(stored, again));
    REQUIRE(std::ranges::equal(returned, expected));
  }
}
