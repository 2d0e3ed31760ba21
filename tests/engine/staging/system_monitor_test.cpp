#include "engine/staging/system_monitor.h"

#include <catch2/catch_test_macros.hpp>
#include <thread>

#include "tests/support/faulty_storage.h"
#include "tests/support/scratch.h"

using namespace hcompress;
using namespace hcompress::testing;
using namespace std::chrono_literals;

namespace {

struct MonitorFixture {
  engine::SystemMonitor open() { return {settings, scratch / ".", 0, storage}; }

  static size_t next_level(engine::SystemMonitor& monitor) {
    std::vector<engine::Level> levels = monitor.levels();
    engine::set_prices(levels);
    const std::vector<engine::Estimate> raw{{0, 1, 1e11, 1e11}};
    return engine::place({4096, engine::kPlacementUnit, raw, {1, 1, 1}}, levels).pieces.at(0).level;
  }

  // The monitor looks at a directory again after a moment.
  static bool settles_on(engine::SystemMonitor& monitor, size_t level) {
    for (int tries = 0; tries < 1000 && next_level(monitor) != level; ++tries) std::this_thread::sleep_for(5ms);
    return next_level(monitor) == level;
  }

  ScratchDirectory scratch;
  FaultyStorage storage;
  config::Config settings = config::parse(R"(
tiers: [{path: a, capacity: 1MiB, bandwidth: 1GB/s}, {path: b, capacity: 1MiB, bandwidth: 500MB/s}]
destination: {bandwidth: 1MB/s})",
                                          scratch / "config.yaml");
};

}  // namespace

TEST_CASE_METHOD(MonitorFixture, "a tier that slows down changes the next placement", "[monitor]") {
  engine::SystemMonitor monitor = open();
  CHECK(next_level(monitor) == 0);
  storage.before = [](std::string_view operation, auto&) {
    if (operation == "write") std::this_thread::sleep_for(50ms);
  };
  for (int i = 0; i < 2; ++i) REQUIRE(monitor.tiers()[0]->write(std::vector<uint8_t>(256 << 10)));
  CHECK(next_level(monitor) == 1);
}

TEST_CASE_METHOD(MonitorFixture, "so does one that another user fills", "[monitor]") {
  engine::SystemMonitor monitor = open();
  CHECK(next_level(monitor) == 0);
  std::optional<tiers::Block> block = open().tiers()[0]->write(std::vector<uint8_t>(1 << 20));
  CHECK(settles_on(monitor, 1));
  block.reset();
  CHECK(settles_on(monitor, 0));
}

TEST_CASE_METHOD(MonitorFixture, "so does one that vanishes", "[monitor]") {
  engine::SystemMonitor monitor = open();
  CHECK(next_level(monitor) == 0);
  std::filesystem::remove_all(scratch / "a");
  CHECK(settles_on(monitor, 1));
  std::filesystem::remove_all(scratch / "b");
  CHECK(settles_on(monitor, 2));
}

TEST_CASE_METHOD(MonitorFixture, "a tier no faster than the destination is skipped", "[monitor]") {
  settings.destination_bandwidth = 500e6;
  const std::vector<engine::Level> levels = open().levels();
  CHECK(levels[0].free == 1 << 20);
  CHECK(levels[1].free == 0);
}

TEST_CASE_METHOD(MonitorFixture, "a destination without a bandwidth is measured once", "[monitor]") {
  settings.destination_bandwidth.reset();
  const pid_t child = start_child([&] {
    storage.before = [](std::string_view operation, auto&) {
      if (operation == "write") std::this_thread::sleep_for(20ms);
    };
    engine::SystemMonitor monitor = open();
    if (monitor.levels().back().bandwidth > 30e6) return 1;
    storage.before = [](auto, auto&) {};
    return open().levels().back().bandwidth == monitor.levels().back().bandwidth ? 0 : 2;
  });
  CHECK(exit_status(child) == 0);
  CHECK(scratch.files().empty());
}
