#include "engine/staging/stager.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <random>
#include <thread>

#include "engine/encode/compress.h"
#include "tests/support/faulty_storage.h"
#include "tests/support/scratch.h"

using namespace hcompress;
using namespace hcompress::testing;
using Catch::Matchers::ContainsSubstring;
using engine::Staged;
using engine::Stager;

namespace {

constexpr size_t kKiB = 1024;

// A smooth signal with some noise, which compresses about twice.
Buffer signal_of(size_t size, uint32_t seed = 0) {
  Buffer bytes(size);
  std::ranges::fill(bytes, 0);
  std::mt19937 random(seed);
  for (size_t i = 0; i < size / 4; ++i) store<uint32_t>(bytes.data() + 4 * i, 100 * i + random() % 30'000);
  return bytes;
}

codecs::Layout integers(uint32_t count = 1) { return {{{codecs::Kind::unsigned_integer, 4, false, count}}, {}}; }

bool holds(const Staged& staged, ByteView chunk) {
  return std::ranges::equal(engine::decompress(staged.read()), chunk);
}

struct StagerFixture {
  Stager open() { return {settings, scratch / "file.h5", 2, storage}; }

  ScratchDirectory scratch;
  FaultyStorage storage;
  config::Config settings = config::parse(R"(
tiers: [{name: ram, path: "ram/{rank}", capacity: 200KiB}, {name: disk, path: disk, capacity: 2MiB, bandwidth: 5MB/s}]
destination: {bandwidth: 1MB/s}
weights: {compress: 10, decompress: 10, ratio: 1})",
                                          scratch / "config.yaml");
  engine::Options options = engine::options_for(settings, "/x");
};

}  // namespace

TEST_CASE_METHOD(StagerFixture, "a chunk is split over the tiers and reads back whole", "[stager]") {
  const uint32_t values = GENERATE(1, 3, 250);
  const Buffer chunk = signal_of(3'000'002);
  const ScopedVariable report("HCOMPRESS_REPORT", scratch / "report");
  Staged staged;
  {
    Stager stager = open();
    staged = stager.stage(chunk, integers(values), options);
    const engine::StagingReport totals = stager.report();
    stager.publish_report({});
    CHECK(totals.raw_bytes == chunk.size());
    CHECK(totals.stored_bytes == staged.size());
    CHECK(totals.tiers[0].stored_bytes <= 200 * kKiB);
    CHECK(totals.tiers[0].stored_bytes + totals.tiers[1].stored_bytes + staged.overflow() == staged.size());
  }
  CHECK(staged.size() < 0.7 * chunk.size());
  CHECK(holds(staged, chunk));
  if (values == 1) CHECK(scratch.files("ram/2").size() == 1);
  CHECK(scratch.files("disk").size() == 1);
  CHECK_THAT(scratch.read("report"), ContainsSubstring(R"("rank":2,"chunks":1,"raw_bytes":3000002)"));
  staged = {};
  CHECK(scratch.files("ram").empty());
  CHECK(scratch.files("disk").empty());
}

TEST_CASE_METHOD(StagerFixture, "tiny chunks and opaque bytes are staged too", "[stager]") {
  Stager stager = open();
  for (const size_t size : {0, 1, 5, 4096, 4097, 300'000}) {
    const Buffer bytes = signal_of(size);
    CHECK(holds(stager.stage(bytes, integers(), options), bytes));
    const Staged opaque = stager.stage_bytes(bytes);
    CHECK(opaque.overflow() == 0);
    CHECK(std::ranges::equal(opaque.read(), bytes));
  }
}

TEST_CASE_METHOD(StagerFixture, "a chunk can be staged just as the filter would store it", "[stager]") {
  options.codec = "lz4";
  options.transform = "shuffle";
  Stager stager = open();
  for (const size_t size : {0, 100, 2'500'000}) {
    const Buffer chunk = signal_of(size);
    CHECK(std::ranges::equal(stager.stage_as_filter(chunk, integers(), options).read(),
                             engine::compress(chunk, integers(), options)));
  }
  CHECK(stager.report().raw_bytes == 2'500'100);
  CHECK(stager.report().tiers[1].raw_bytes_by_candidate.at("shuffle+lz4") > 2'000'000);
}

TEST_CASE_METHOD(StagerFixture, "full tiers overflow, and the overflow can be spilled", "[stager]") {
  options.codec = "none";
  Stager stager = open();
  const Buffer chunk = signal_of(3000 * kKiB);
  Staged staged = stager.stage(chunk, integers(), options);
  CHECK(staged.size() > chunk.size());
  CHECK(staged.overflow() > 750 * kKiB);
  CHECK(staged.overflow() < chunk.size());
  CHECK(holds(staged, chunk));

  SECTION("beside the destination") {
    const size_t overflow = staged.overflow();
    stager.spill(staged);
    CHECK(staged.overflow() == 0);
    CHECK(stager.report().tiers.back().stored_bytes == overflow);
  }
  SECTION("unless that fails") {
    storage.before = [](std::string_view operation, auto&) {
      if (operation == "write") FaultyStorage::fail();
    };
    CHECK_THROWS_WITH(stager.spill(staged), ContainsSubstring("tiers are full") && ContainsSubstring("injected"));
  }
  CHECK(holds(staged, chunk));
  staged = {};
  CHECK(scratch.files().empty());
}

TEST_CASE_METHOD(StagerFixture, "a piece that turns out too large still fills its tier", "[stager]") {
  // Headers make it just larger than the tier.
  options.codec = "none";
  Stager stager = open();
  const Buffer chunk = signal_of(200 * kKiB);
  const Staged staged = stager.stage(chunk, integers(), options);
  CHECK(stager.report().tiers[0].stored_bytes == 200 * kKiB);
  CHECK(holds(staged, chunk));
}

TEST_CASE_METHOD(StagerFixture, "a failing tier is passed over", "[stager]") {
  storage.before = [](std::string_view operation, const std::string& path) {
    if (operation == "write" && path.find("/ram/") != path.npos) FaultyStorage::fail();
  };
  Stager stager = open();
  const Buffer chunk = signal_of(100 * kKiB);
  const Staged staged = stager.stage(chunk, integers(), options);
  CHECK(stager.report().tiers[1].stored_bytes == staged.size());
  CHECK(holds(staged, chunk));
}

TEST_CASE_METHOD(StagerFixture, "many threads stage, read and release at once", "[stager]") {
  Stager stager = open();
  std::atomic<int> intact = 0;
  const auto work = [&](uint32_t thread) {
    std::array<Staged, 16> held;
    for (uint32_t i = 0; i < 50; ++i) {
      const Buffer chunk = signal_of(90'000, 100 * thread + i);
      held[i % held.size()] = stager.stage(chunk, integers(), options);
      intact += holds(held[i % held.size()], chunk) ? 1 : 0;
    }
  };
  {
    const std::array threads{std::jthread(work, 0), std::jthread(work, 1), std::jthread(work, 2),
                             std::jthread(work, 3)};
  }
  CHECK(intact == 200);
  CHECK(scratch.files().empty());
}

TEST_CASE_METHOD(StagerFixture, "a forked child can stage, and leaves its parent's data alone", "[stager]") {
  auto stager = std::make_unique<Stager>(settings, scratch / "file.h5");
  const Buffer chunk = signal_of(1500 * kKiB);
  Staged staged = stager->stage(chunk, integers(), options);
  const size_t files = scratch.files().size();
  const pid_t child = start_child([&] {
    const Buffer other = signal_of(1500 * kKiB, 1);
    staged = stager->stage(other, integers(), options);
    const bool intact = holds(staged, other);
    staged = {};
    stager.reset();
    return intact ? 0 : 1;
  });
  CHECK(exit_status(child) == 0);
  CHECK(scratch.files().size() == files);
  CHECK(holds(staged, chunk));
}

TEST_CASE_METHOD(StagerFixture, "weights can change while the program runs", "[stager]") {
  Stager stager = open();
  const Buffer chunk = signal_of(64 * kKiB);
  engine::override_weights(config::parse_weights("asynchronous"));
  const size_t hurried = stager.stage(chunk, integers(), options).size();
  CHECK(exit_status(start_child([&] { return stager.stage(chunk, integers(), options).size() == hurried ? 0 : 1; })) ==
        0);
  engine::override_weights(std::nullopt);
  CHECK(hurried > chunk.size());
  CHECK(stager.stage(chunk, integers(), options).size() < 0.7 * chunk.size());
}

TEST_CASE("a stager refuses what it cannot do", "[stager]") {
  CHECK_THROWS_WITH(Stager(config::parse("codec: zsdt"), "f.h5"), ContainsSubstring("unknown codec 'zsdt'"));
  CHECK_THROWS_WITH(Stager(config::parse("datasets: {rules: {match: a, transform: b}}"), "f.h5"),
                    ContainsSubstring("unknown transform"));
}
