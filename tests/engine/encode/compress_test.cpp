#include "engine/encode/compress.h"

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cfenv>
#include <cmath>

#include "engine/learn/training.h"
#include "engine/runtime/parallel.h"
#include "tests/support/scratch.h"
#include "tests/support/slabs.h"

using namespace hcompress;
using namespace hcompress::testing;

namespace {

// Beyond the seeds that the built-in model was fitted to.
constexpr uint64_t kUnseen = 100000;

Bytes compressed(const Bytes& raw, const codecs::Layout& layout, const engine::Options& options = {}) {
  const Buffer stored = engine::compress(raw, layout, options);
  return {stored.begin(), stored.end()};
}

}  // namespace

TEST_CASE("the engine's choice is the same on every SIMD target, and returns the data") {
  for (uint64_t seed = kUnseen; seed < kUnseen + 40; ++seed) {
    const engine::TrainingSlab slab = engine::synthetic_slab(seed);
    engine::Options options;
    options.priority = static_cast<config::Priority>(seed % (slab.bytes.size() < 100000 ? 3 : 2));
    const Bytes expected = compressed(slab.bytes, slab.layout, options);
    REQUIRE((decoded(expected) == slab.bytes));
    for (const std::string& target : codecs::simd::targets()) {
      CAPTURE(seed, slab.kind, target);
      codecs::simd::use_target(target);
      const Bytes stored = compressed(slab.bytes, slab.layout, options);
      codecs::simd::use_target("");
      REQUIRE((stored == expected));
    }
  }
}

TEST_CASE("the analyzer takes any bytes under any layout") {
  std::mt19937 random(9);
  for (int trial = 0; trial < 1500; ++trial) {
    codecs::Layout layout{{}, {static_cast<uint32_t>(random() % 50), static_cast<uint32_t>(random() % 9)}};
    for (size_t fields = random() % 4 == 0 ? 3 : 1; fields > 0; --fields) {
      layout.fields.push_back(codecs::field_of(static_cast<codecs::Kind>(random() % 5), 1 << random() % 4,
                                               random() % 2 == 0, random() % 8 == 0 ? 20 : 1));
    }
    const size_t size = random() % (size_t{2} << random() % 15);
    const Bytes raw = trial % 5 == 0 ? random_bytes(size, trial)
                                     : mixed_values(size / layout.fields[0].width, layout.fields[0].width, trial);
    engine::Options options;
    options.priority = static_cast<config::Priority>(trial % 2);
    if (trial % 3 == 0) options.transform = codecs::kTransformNames[random() % codecs::kTransformNames.size()];
    if (trial % 7 == 0) options.codec = codecs::kCodecNames[random() % codecs::kCodecNames.size()];
    CAPTURE(trial);
    REQUIRE((decoded(compressed(raw, layout, options)) == raw));
  }
}

TEST_CASE("the host's rounding mode and traps change nothing, and are left as they were") {
  std::vector<float> values(30000);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(std::round(1000 * std::sin(0.01 * static_cast<double>(i))) / 100);
  values[77] = std::numeric_limits<float>::signaling_NaN();
  const codecs::Layout layout{{{codecs::Kind::floating, 4}}, {}};
  const Bytes raw = bytes_of(values);
  const Bytes expected = compressed(raw, layout);
  REQUIRE(codecs::ChunkReader(expected).subtasks().front().transform == static_cast<uint8_t>(codecs::Transform::step));
  REQUIRE(exit_status(start_child([&] {
            std::fesetround(FE_UPWARD);
            feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
            const bool same = compressed(raw, layout) == expected && decoded(expected) == raw;
            const volatile double tiny = 1e-300;
            return same && 1 + tiny > 1 ? 0 : 1;
          })) == 0);
}

TEST_CASE("threads change nothing in a large chunk, also in a forked child") {
  const Bytes raw = mixed_values(700000, 8, 4);
  const codecs::Layout layout{{{codecs::Kind::signed_integer, 8}}, {700, 1000}};
  const ScopedVariable one("HCOMPRESS_THREADS", "1");
  const Bytes expected = compressed(raw, layout);
  const ScopedVariable three("HCOMPRESS_THREADS", "3");
  REQUIRE((compressed(raw, layout) == expected));
  REQUIRE((decoded(expected) == raw));
#ifndef __SANITIZE_THREAD__  // which allows no new threads after a fork
  REQUIRE(exit_status(start_child([&] {
            bool same = false;
            engine::submit([&] { same = compressed(raw, layout) == expected; }).get();
            return same ? 0 : 1;
          })) == 0);
#endif
}

TEST_CASE("the pool runs nested loops, and hands exceptions to the caller") {
  const ScopedVariable threads("HCOMPRESS_THREADS", "2");
  std::atomic<size_t> sum = 0;
  engine::parallel_for(10, [&](size_t i) { engine::parallel_for(10, [&](size_t j) { sum += 10 * i + j; }); });
  REQUIRE(sum == 4950);
  const auto fail_at_seven = [](size_t i) {
    if (i == 7) throw std::runtime_error("seven");
  };
  REQUIRE_THROWS_WITH(engine::parallel_for(20, fail_at_seven), "seven");
  REQUIRE_THROWS_WITH(engine::submit([&] { fail_at_seven(7); }).get(), "seven");
  const ScopedVariable bad("HCOMPRESS_THREADS", "many");
  REQUIRE_THROWS_WITH(engine::thread_count(), Catch::Matchers::ContainsSubstring("HCOMPRESS_THREADS"));
}
