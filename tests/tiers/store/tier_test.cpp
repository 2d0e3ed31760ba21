#include "tiers/store/tier.h"

#include <sys/resource.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <random>
#include <thread>

#include "tests/support/faulty_storage.h"
#include "tests/support/scratch.h"
#include "tiers/store/probe.h"

using namespace hcompress;
using namespace hcompress::testing;
using namespace std::chrono_literals;
using Catch::Matchers::ContainsSubstring;
using tiers::Block;
using tiers::Tier;
namespace fs = std::filesystem;

namespace {

using Bytes = std::vector<uint8_t>;
constexpr size_t kKiB = 1024;

struct TierFixture {
  std::shared_ptr<Tier> open(uint64_t capacity, tiers::Storage& storage = tiers::posix_storage()) const {
    return config::make_process_owned<Tier>(config::Tier{"nvme", scratch / "tier/{rank}", capacity, {}}, 3, storage);
  }

  uint64_t bytes_on_disk() const {
    uint64_t total = 0;
    for (const fs::path& file : scratch.files("tier")) total += fs::file_size(file);
    return total;
  }

  ScratchDirectory scratch;
};

Bytes read(const Block& block) {
  Bytes bytes(block.size());
  block.read(bytes);
  return bytes;
}

std::vector<Block> fill(Tier& tier, size_t block_size) {
  std::vector<Block> blocks;
  while (auto block = tier.write(Bytes(block_size, 1))) blocks.push_back(std::move(*block));
  return blocks;
}

}  // namespace

TEST_CASE_METHOD(TierFixture, "blocks come and go in a few private files", "[tiers]") {
  constexpr uint64_t kCapacity = 10'000 * kKiB;
  const auto tier = open(kCapacity);
  std::mt19937 random(1);
  std::vector<std::pair<Block, Bytes>> held;
  size_t refused = 0;
  for (int step = 0; step < 3000; ++step) {
    if (random() % 5 < 3 || held.empty()) {
      const Bytes bytes(1 + random() % (64 * kKiB), static_cast<uint8_t>(step));
      std::optional<Block> block = tier->write(bytes);
      if (block) held.emplace_back(std::move(*block), bytes);
      refused += block ? 0 : 1;
    } else {
      std::swap(held[random() % held.size()], held.back());
      REQUIRE((read(held.back().first) == held.back().second));
      held.pop_back();
    }
    REQUIRE(bytes_on_disk() <= kCapacity);
  }
  CHECK(refused > 0);
  CHECK(scratch.files().size() <= 3);
  CHECK(fs::status(scratch / "tier/3").permissions() == fs::perms::owner_all);
  CHECK(fs::status(scratch.files().at(0)).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  held.clear();
  CHECK(scratch.files().empty());
  CHECK(tier->status().free == kCapacity);
}

TEST_CASE_METHOD(TierFixture, "users of one directory share its capacity", "[tiers]") {
  std::vector<std::vector<Block>> held(4);
  {
    std::vector<std::jthread> users;
    users.reserve(held.size());
    for (auto& blocks : held) users.emplace_back([&] { blocks = fill(*open(1000 * kKiB), kKiB); });
  }
  held.push_back(fill(*open(1000 * kKiB), kKiB));
  size_t count = 0;
  for (const auto& blocks : held) count += blocks.size();
  CHECK(count <= 1000);
  CHECK(count >= 995);
  CHECK(exit_status(start_child([&] { return open(1000 * kKiB)->write(Bytes(8 * kKiB)) ? 1 : 0; })) == 0);
}

TEST_CASE_METHOD(TierFixture, "the room of a dead process is taken back", "[tiers]") {
  const pid_t child = start_child([&] {
    const auto blocks = fill(*open(100 * kKiB), kKiB);
    _exit(static_cast<int>(blocks.size()));
    return 0;
  });
  REQUIRE(exit_status(child) == 100);
  REQUIRE(bytes_on_disk() == 100 * kKiB);
  scratch.write("tier/3/notes.txt", "not ours");
  CHECK(fill(*open(100 * kKiB), kKiB).size() == 100);
  CHECK(scratch.files().size() == 1);
}

TEST_CASE_METHOD(TierFixture, "a forked child leaves its parent's blocks alone", "[tiers]") {
  const Bytes bytes(kKiB, 7);
  std::optional<Block> block = open(100 * kKiB)->write(bytes);
  const pid_t child = start_child([&] {
    const bool readable = read(*block) == bytes;
    block.reset();
    return readable && fill(*open(100 * kKiB), kKiB).size() == 99 ? 0 : 1;
  });
  CHECK(exit_status(child) == 0);
  CHECK(scratch.files().size() == 1);
  CHECK(read(*block) == bytes);
}

TEST_CASE_METHOD(TierFixture, "damage to staged bytes is an error", "[tiers]") {
  const std::optional<Block> block = open(100 * kKiB)->write(Bytes(kKiB, 7));
  const fs::path file = scratch.files().at(0);
  std::fstream(file, std::ios::in | std::ios::out).put(8);
  CHECK_THROWS_WITH(read(*block), ContainsSubstring("'nvme' has lost") && ContainsSubstring("checksum"));
  fs::resize_file(file, 10);
  CHECK_THROWS_WITH(read(*block), ContainsSubstring("beyond the end"));
}

TEST_CASE_METHOD(TierFixture, "any operation may fail, at the cost of one warning", "[tiers]") {
  const ScopedVariable log("HCOMPRESS_LOG", "warning:" + scratch / "log");
  const Bytes bytes(4 * kKiB, 7);
  for (int failing = 0;; ++failing) {
    CAPTURE(failing);
    scratch.write("log", "");
    FaultyStorage storage;
    int operations = 0;
    storage.before = [&](std::string_view operation, auto&) {
      if (operation != "read" && operation != "remove" && operations++ >= failing) FaultyStorage::fail();
    };
    const auto tier = open(100 * kKiB, storage);
    std::vector<Block> blocks;
    for (int i = 0; i < 3; ++i) {
      if (auto block = tier->write(bytes)) blocks.push_back(std::move(*block));
    }
    if (blocks.size() == 3) break;
    CHECK(!tier->status().available);
    CHECK(std::ranges::count(scratch.read("log"), '\n') == 1);
    for (const Block& block : blocks) CHECK(read(block) == bytes);
    blocks.clear();
    CHECK(scratch.files("tier").empty());
  }
}

TEST_CASE_METHOD(TierFixture, "a limit on file size does not kill the program", "[tiers]") {
  const pid_t child = start_child([&] {
    const rlimit limit{kKiB, kKiB};
    return setrlimit(RLIMIT_FSIZE, &limit) == 0 && !open(100 * kKiB)->write(Bytes(2 * kKiB)) ? 0 : 1;
  });
  CHECK(exit_status(child) == 0);
}

TEST_CASE_METHOD(TierFixture, "named files outlive their tier and count against its capacity", "[tiers]") {
  const std::string prefix = tiers::user_prefix("kept");
  CHECK(open(10 * kKiB)->list(prefix).empty());
  const Bytes bytes(6 * kKiB, 7);
  REQUIRE(open(10 * kKiB)->write_file(prefix + "a", bytes));
  const auto tier = open(10 * kKiB);
  CHECK(!tier->write_file(prefix + "b", bytes));
  REQUIRE(tier->list(prefix).size() == 1);
  Bytes back(tier->list(prefix + "a").at(0).size);
  tier->open(prefix + "a")->read(0, back);
  CHECK(back == bytes);
  tier->remove(prefix + "a");
  CHECK(tier->write_file(prefix + "b", bytes));
}

TEST_CASE_METHOD(TierFixture, "evictable files yield to much hotter ones and to blocks, coldest first", "[tiers]") {
  const auto tier = open(100 * kKiB);
  const auto add = [&](const std::string& ending, double reads) {
    const std::string name = tiers::evictable_prefix() + ending;
    const tiers::EvictableFile file(tier->create(name), name);
    const bool has_room = tier->claim(file, 40 * kKiB, reads) > 0;
    has_room ? file.write_use(tiers::Use::now(reads)) : tier->remove(name);
    return has_room;
  };
  const auto has = [&](const std::string& ending) { return !tier->list(tiers::evictable_prefix() + ending).empty(); };
  REQUIRE((add("a", 4) && add("b", 2)));
  CHECK(!add("c", 4));
  CHECK(add("d", 5));
  CHECK((has("a") && !has("b")));

  CHECK(tier->status().free == 100 * kKiB);
  const std::optional<Block> block = tier->write(Bytes(50 * kKiB));
  CHECK((block && !has("a") && has("d")));
  CHECK(tier->evictable_room(100 * kKiB, tiers::kHottest) == 50 * kKiB);
}

TEST_CASE_METHOD(TierFixture, "evictable files are limited in number", "[tiers]") {
  const auto tier = open(100 * kKiB);
  REQUIRE(tier->status().available);
  for (int i = 0; i < 1024; ++i) scratch.write("tier/3/" + tiers::evictable_prefix() + std::to_string(i), "");
  open(100 * kKiB)->create(tiers::evictable_prefix() + "new");
  CHECK(scratch.files().size() == 961);
}

TEST_CASE_METHOD(TierFixture, "the probe sees a slow directory and leaves nothing in it", "[tiers]") {
  FaultyStorage storage;
  storage.before = [](std::string_view operation, auto&) {
    if (operation == "write") std::this_thread::sleep_for(10ms);
  };
  const tiers::Speed speed = tiers::probe(storage, scratch / ".", 0.02, 4 << 20);
  CHECK(speed.latency >= 0.01);
  CHECK(speed.bandwidth < 250e6);
  CHECK(scratch.files().empty());
}

TEST_CASE("the monitor follows a tier that slows down and recovers", "[tiers]") {
  tiers::Monitor::Clock::time_point now(1h);
  tiers::Monitor monitor(1e9, 0);
  const auto write_megabyte = [&](auto duration) {
    monitor.start_write(1'000'000);
    CHECK(monitor.queued_bytes() == 1'000'000);
    monitor.finish_write(1'000'000, now, now + duration);
    now += duration;
    return std::lround(monitor.bandwidth(now).value() / 1e6);
  };
  CHECK(write_megabyte(100us) == 1000);
  CHECK(write_megabyte(100ms) == 1000);
  CHECK(write_megabyte(100ms) == 10);
  CHECK(monitor.bandwidth(now += 3s) == 1e9);
  CHECK(write_megabyte(100ms) == 10);
  now += 3s;
  CHECK(write_megabyte(2ms) == 500);

  monitor = tiers::Monitor(std::nullopt, 0);
  for (const auto end : {10ms, 20ms, 30ms}) {
    monitor.start_write(1'000'000);
    monitor.finish_write(1'000'000, now, now + end);
  }
  CHECK(std::lround(monitor.bandwidth(now += 30ms).value() / 1e6) == 100);  // three at once

  monitor = tiers::Monitor(std::nullopt, 0);
  CHECK(!monitor.bandwidth(now));
  CHECK(write_megabyte(4ms) == 250);

  CHECK(monitor.fail(now));
  CHECK(!monitor.available(now + 900ms));
  CHECK(monitor.available(now += 1s));
  CHECK(!monitor.fail(now));
  CHECK(!monitor.available(now + 1900ms));
}

TEST_CASE_METHOD(TierFixture, "processes claim room without listing the tier, until some is freed", "[tiers]") {
  FaultyStorage storage;
  size_t listings = 0;
  const auto first = open(1 << 30, storage);
  std::vector<Block> blocks;
  blocks.push_back(first->write(Bytes(kKiB, 1)).value());
  storage.before = [&](std::string_view operation, auto&) { listings += operation == "list" ? 1 : 0; };
  for (int process = 0; process < 20; ++process)
    blocks.push_back(open(1 << 30, storage)->write(Bytes(kKiB, 1)).value());
  // A note lasts a second at least.
  CHECK(listings <= 2);
  const uint64_t free = open(1 << 30, storage)->status().free;
  CHECK(free == (1 << 30) - bytes_on_disk());

  blocks.pop_back();
  CHECK(open(1 << 30, storage)->status().free == free + kKiB);
  blocks.clear();
  CHECK(fs::is_empty(scratch / "tier/3"));
}
