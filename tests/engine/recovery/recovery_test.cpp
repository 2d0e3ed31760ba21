#include "engine/recovery/recovery.h"

#include <catch2/catch_test_macros.hpp>

#include "engine/commit/staged_file.h"
#include "tests/support/faulty_storage.h"
#include "tests/support/scratch.h"

using namespace hcompress;
using namespace hcompress::engine;
using namespace hcompress::testing;

namespace {

constexpr uint64_t kAddress = 100;

// A file with one chunk.
struct OneChunk final : ChunkIndex {
  explicit OneChunk(uint64_t size) : size(size) {}

  void clear_write_flag(tiers::File&, bool) override {}
  void open(bool) override {}
  void close() override {}
  std::optional<Dataset> describe(const tiers::DatasetToken&) override { return Dataset{"/x", {5000}, {5000}}; }
  std::optional<Extent> find(const ChunkKey&) override { return Extent{kAddress, size}; }
  void replace(const ChunkKey&, ByteView) override { FAIL("the chunk has its room"); }
  std::vector<Marked> find_markers(tiers::File&) override { return {}; }
  std::vector<std::string> find_damage(tiers::File&, bool) override { return damage; }

  uint64_t size;
  std::vector<std::string> damage;
};

struct RecoveryFixture {
  RecoveryFixture() {
    const auto stager = std::make_shared<Stager>(settings, path);
    const Staged staged = stager->stage_as_filter(std::vector<uint8_t>(5000, 7), {}, {});
    stored = staged.read();
    const auto file = std::make_shared<StagedFile>(stager, tiers::posix_storage().open_destination(path, true));
    const tiers::DatasetRecord dataset{{}, "/x", {5000}, {5000}, "", ""};
    file->queue().add({std::make_shared<tiers::DatasetRecord>(dataset), {0}, kAddress, staged});
    file->record(true);
    file->mark(true);
    file->acknowledge(0);
    file->close(false);
  }

  RecoveryReport run(OneChunk index) { return recover(path, catalog_around(settings, path, storage), index, {true}); }
  bool is_filled() const {
    return std::ranges::equal(bytes_of(scratch.read("file").substr(kAddress, stored.size())), stored);
  }

  ScratchDirectory scratch;
  FaultyStorage storage;
  std::string path = scratch.write("file", std::string(10'000, ' '));
  config::Config settings = config::parse(
      "{tiers: [{name: ram, path: ram, capacity: 1MiB, bandwidth: 1GB/s}], destination: {bandwidth: 1MB/s}}",
      scratch / "config.yaml");
  Buffer stored;
};

}  // namespace

TEST_CASE("a recovery that fails at any operation of the storage can be repeated", "[recovery]") {
  size_t on_the_file = 0;
  for (int at = 0, calls = 0; calls >= at; ++at) {
    RecoveryFixture fixture;
    REQUIRE_FALSE(fixture.is_filled());
    calls = 0;
    fixture.storage.before = [&](auto, const std::string& path) {
      if (calls++ != at) return;
      on_the_file += path == fixture.path ? 1 : 0;
      FaultyStorage::fail();
    };
    try {
      fixture.run(OneChunk(fixture.stored.size()));
    } catch (const std::runtime_error& error) {
      INFO(error.what());
    }
    fixture.storage.before = [](auto, auto&) {};
    CHECK(fixture.run(OneChunk(fixture.stored.size())).missing.empty());
    REQUIRE(fixture.is_filled());
  }
  CHECK(on_the_file > 5);
}

TEST_CASE("staged data stays until the file reads", "[recovery]") {
  RecoveryFixture fixture;
  OneChunk damaged(fixture.stored.size());
  damaged.damage = {"/y does not read"};
  CHECK(fixture.run(damaged).problems.size() == 1);
  CHECK(fixture.scratch.files("ram").size() == 2);
  CHECK(fixture.run(OneChunk(fixture.stored.size())).problems.empty());
  CHECK(fixture.scratch.files("ram").empty());
}
