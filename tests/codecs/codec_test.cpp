#include "codecs/adapters/codec.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "codecs/base/exact_math.h"
#include "codecs/simd/kernels.h"
#include "codecs/transforms/columns.h"
#include "tests/support/slabs.h"

using namespace hcompress;
using namespace hcompress::codecs;
using namespace hcompress::testing;

namespace {

std::vector<Field> plain_types() {
  std::vector<Field> types;
  for (const size_t width : {1, 2, 4, 8}) {
    for (const Kind kind : {Kind::unsigned_integer, Kind::signed_integer, Kind::floating}) {
      types.push_back(field_of(kind, width, kind == Kind::signed_integer, 1));
    }
  }
  return types;
}

struct ScopedTarget {
  explicit ScopedTarget(const std::string& name) { simd::use_target(name); }
  ScopedTarget(const ScopedTarget&) = delete;
  ScopedTarget& operator=(const ScopedTarget&) = delete;
  ~ScopedTarget() { simd::use_target(""); }
};

}  // namespace

TEST_CASE("every codec returns its input, and keeps within the room given") {
  for (size_t id = 0; id < kCodecNames.size(); ++id) {
    const Codec& codec = codec_of(static_cast<CodecId>(id));
    for (const size_t size : {1, 31, 32, 33, 1000, 40001}) {
      for (const int level : {codec.levels.quick, codec.levels.thorough}) {
        CAPTURE(kCodecNames[id], size, level);
        const Bytes raw = mixed_values(size, 1, size);
        Bytes stored(2 * size + 1000);
        stored.resize(codec.compress(raw, stored, level).value());
        Bytes back(size);
        REQUIRE(codec.decompress(stored, back));
        REQUIRE(back == raw);
        Bytes cramped(size / 2);
        REQUIRE_FALSE(codec.compress(random_bytes(size, 1), cramped, level));
      }
    }
  }
}

TEST_CASE("ans comes within 1% of the entropy, and below it where blocks differ") {
  std::mt19937 random(1);
  Bytes raw(200000);
  std::array<uint32_t, 256> counts{};
  for (uint8_t& byte : raw) ++counts[byte = static_cast<uint8_t>(std::popcount(random()))];
  Bytes stored(raw.size());
  const double ideal = entropy_of(counts).bits / 8;
  REQUIRE(static_cast<double>(codec_of(CodecId::ans).compress(raw, stored, 0).value()) < 1.01 * ideal);
  for (size_t i = 0; i < raw.size(); ++i) raw[i] += i / 320 % 4 * 40;
  REQUIRE(static_cast<double>(codec_of(CodecId::ans).compress(raw, stored, 0).value()) < 1.05 * ideal);
}

TEST_CASE("every method returns any bytes of any type and length") {
  uint64_t seed = 0;
  for (const Field& type : plain_types()) {
    for (const size_t count : {0, 1, 2, 7, 8, 9, 63, 65, 500, 1027, 20011}) {
      Bytes raw = mixed_values(count, type.width, ++seed);
      raw.resize(raw.size() + seed % type.width, 7);  // a partial element
      for (const Method& method : every_method(seed)) {
        CAPTURE(type.kind, type.width, count, name_of(method.transform), name_of(method.coder.codec), method.lags);
        const Bytes stored = encoded(raw, {{type}, {}}, {{method}});
        REQUIRE(stored.size() <= raw.size() + 32);
        REQUIRE((decoded(stored) == raw));
      }
    }
  }
}

TEST_CASE("every SIMD target writes and reads the same bytes as the scalar one") {
  const std::vector<std::string> targets = simd::targets();
  REQUIRE((targets.back() == "SCALAR" || targets.back() == "EMU128"));
  std::vector<Field> types = plain_types();
  types.push_back(field_of(Kind::bytes, 15, false, 1));
  for (const Field& type : types) {
    const Bytes raw = mixed_values(12345 * type.size() / type.width, type.width, type.width);
    for (const Method& method : every_method(type.width + static_cast<int>(type.kind))) {
      const Bytes expected = encoded(raw, {{type}, {}}, {{method}});
      for (const std::string& target : targets) {
        CAPTURE(target, type.width, name_of(method.transform), name_of(method.coder.codec));
        const ScopedTarget scoped(target);
        REQUIRE((encoded(raw, {{type}, {}}, {{method}}) == expected));
        REQUIRE((decoded(expected) == raw));
      }
    }
  }
}

TEST_CASE("every SIMD target undoes differences at lags around its vectors' lengths") {
  for (const std::string& target : simd::targets()) {
    const ScopedTarget scoped(target);
    for (const size_t width : {1, 2, 4, 8}) {
      constexpr size_t kCount = 301;
      const Bytes raw = random_bytes(kCount * width, width);
      const uint64_t flip = ~uint64_t{0} >> (65 - 8 * width);
      for (size_t lag = 1; lag < 70; ++lag) {
        for (const bool twice : {false, true}) {
          CAPTURE(target, width, lag, twice);
          Bytes values(raw.size());
          simd::difference(width, raw.data(), kCount, lag, flip, values.data());
          if (twice) simd::difference(width, values.data(), kCount, 1, 0, values.data());
          simd::accumulate(width, values.data(), kCount, lag, flip, twice);
          REQUIRE((values == raw));
        }
      }
    }
  }
}

TEST_CASE("isobar tells noise from a column worth compressing") {
  Bytes column = random_bytes(100000, 3);
  REQUIRE(is_noise(column));
  for (uint8_t& byte : column) byte &= 0x7F;
  REQUIRE_FALSE(is_noise(column));
}

TEST_CASE("the portable logarithm and power agree with the library's") {
  for (int step = -300; step < 300; ++step) {
    const double x = step * 0.137;
    REQUIRE(std::abs(portable_exp2(x) / std::exp2(x) - 1) < 1e-5);
    REQUIRE(std::abs(portable_log2(std::exp2(x)) - x) < 1e-7);
  }
}
