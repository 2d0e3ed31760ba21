#include "engine/read_cache/read_cache.h"

#include <catch2/catch_test_macros.hpp>

#include "engine/encode/compress.h"
#include "tests/support/faulty_storage.h"
#include "tests/support/scratch.h"

using namespace hcompress;

namespace {

constexpr uint64_t kRanges = 3;
constexpr uint64_t kRangeSize = 2000;

struct Scene {
  Scene() {
    config.tiers = {{"upper", scratch / "upper", 1 << 20, 5e9}, {"lower", scratch / "lower", 1 << 20, 1e9}};
    config.hot_after_reads = 2;
    config.learning.enabled = false;
  }

  // One opening that reads all. Gives how many ranges came from replicas.
  uint64_t read() {
    engine::ReadCache hot(config, version, 0, &storage);
    uint64_t served = 0;
    for (uint64_t i = 0; i < kRanges; ++i) {
      const tiers::FileRange range{i * kRangeSize, kRangeSize};
      const std::vector<uint8_t> values(kRangeSize, i + 1);
      const engine::ReadCache::Visit visit = hot.visit(range, kRangeSize, kRangeSize);
      if (!visit.replica.empty()) {
        REQUIRE(std::ranges::equal(engine::decompress(visit.replica), values));
        ++served;
      }
      if (visit.target) hot.add(range, hot.encode(values, {}, *visit.target), *visit.target);
    }
    hot.flush();
    return served;
  }

  void empty_tiers() const {
    for (const config::Tier& tier : config.tiers) std::filesystem::remove_all(tier.path);
  }

  testing::ScratchDirectory scratch;
  tiers::FileVersion version = tiers::FileVersion::of(scratch.write("file", "x")).value();
  testing::FaultyStorage storage;
  config::Config config;
};

}  // namespace

TEST_CASE("a failure of any operation on the tiers costs hot data only reads of the file") {
  Scene scene;
  int operations = 0;
  int failing = 0;
  scene.storage.before = [&](auto, auto&) {
    if (operations++ == failing) testing::FaultyStorage::fail();
  };
  for (; failing <= operations; ++failing) {
    CAPTURE(failing);
    scene.empty_tiers();
    operations = 0;
    for (int run = 0; run < 3; ++run) scene.read();
    const int in_three_runs = std::exchange(operations, failing + 1);
    for (int run = 0; run < 2; ++run) scene.read();
    REQUIRE(scene.read() == kRanges);
    operations = in_three_runs;
  }
  CHECK(failing > 100);
}

TEST_CASE("no damaged byte of a hot file gives a wrong value") {
  Scene scene;
  for (int run = 0; run < 2; ++run) scene.read();
  std::map<std::string, std::string> intact;
  for (const auto& path : scene.scratch.files("upper")) {
    const std::string name = "upper" / path.filename();
    intact[name] = scene.scratch.read(name);
  }
  REQUIRE(intact.size() == 2);

  int noticed = 0;
  for (const auto& [damaged, bytes] : intact) {
    for (size_t at = 0; at < bytes.size(); ++at) {
      scene.empty_tiers();
      std::filesystem::create_directory(scene.scratch / "upper");
      for (auto [name, content] : intact) {
        if (name == damaged) content[at] = static_cast<char>(~content[at]);
        scene.scratch.write(name, content);
      }
      noticed += scene.read() < kRanges ? 1 : 0;
    }
  }
  CHECK(noticed > 200);
}

TEST_CASE("the heat of a replica fades while it is not read") {
  tiers::Use use = tiers::Use::now(64);
  CHECK(use.heat() > 63);
  use.time -= int64_t{24} * 3600;
  CHECK(use.heat() > 3.9);
  CHECK(use.heat() <= 4);
}
