#include "engine/transaction/atomic_file.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/support/faulty_storage.h"
#include "tests/support/memory_file.h"
#include "tests/support/scratch.h"

using namespace hcompress;
using namespace hcompress::testing;
using engine::AtomicFile;
using engine::RedoLog;
using Bytes = MemoryFile::Bytes;

namespace {

Bytes random_bytes(size_t size, std::mt19937& random) {
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = random();
  return bytes;
}

struct AtomicFixture {
  explicit AtomicFixture(uint32_t seed = 0, size_t size = 20'000) : random(seed), file(random_bytes(size, random)) {}

  void write(uint64_t address, size_t size) {
    const Bytes bytes = random_bytes(size, random);
    wanted.resize(std::max<size_t>(wanted.size(), address + size));
    std::ranges::copy(bytes, wanted.begin() + address);
    atomic.write(address, bytes, random() % 2 == 0);
  }
  void write_some() {
    for (int count = 1 + random() % 5; count > 0; --count) write(random() % wanted.size(), 1 + random() % 3000);
  }
  void commit() {
    atomic.commit({wanted.size(), [this] { return file.sync(), true; }, random() % 2 == 0});
  }
  Bytes seen() {
    Bytes bytes = file.bytes;
    bytes.resize(wanted.size());
    atomic.overlay(0, bytes);
    return bytes;
  }

  std::mt19937 random;
  ScratchDirectory scratch;
  FaultyStorage storage;
  MemoryFile file;
  Bytes wanted = file.bytes;
  AtomicFile atomic{file, file.bytes.size(), scratch / ".", storage};
};

bool starts_with(const Bytes& bytes, const Bytes& start) {
  return bytes.size() >= start.size() && std::equal(start.begin(), start.end(), bytes.begin());
}

// The file as an interrupted commit leaves it, with its first change applied and no other.
MemoryFile half_applied(AtomicFixture& fixture) {
  fixture.write(100, 10);
  fixture.write(15'000, 10);
  const Bytes before = fixture.file.bytes;
  Bytes found;
  fixture.file.before_change = [&] {
    if (found.empty() && !starts_with(fixture.file.bytes, before)) found = fixture.file.bytes;
  };
  fixture.commit();
  fixture.file.before_change = [] {};
  return MemoryFile(found);
}

}  // namespace

TEST_CASE("a power cut at any point of a commit leaves the state before it or after it", "[transaction]") {
  size_t replayed = 0;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    AtomicFixture fixture(seed);
    for (int round = 0; round < 3; ++round) {
      const Bytes before = fixture.wanted;
      fixture.file.before_change = [&] {
        MemoryFile left(fixture.file.after_power_cut(fixture.random));
        if (const auto log = RedoLog::find(left); log && log->progress(left) == RedoLog::Progress::some) {
          log->apply(left);
          ++replayed;
        }
        REQUIRE((starts_with(left.bytes, before) || starts_with(left.bytes, fixture.wanted)));
      };
      fixture.write_some();
      REQUIRE(fixture.seen() == fixture.wanted);
      const size_t syncs = fixture.file.syncs;
      fixture.commit();
      CHECK(fixture.file.syncs - syncs <= 2);
      REQUIRE(fixture.file.bytes == fixture.wanted);
      REQUIRE(starts_with(fixture.file.synced, fixture.wanted));
    }
  }
  CHECK(replayed > 20);
}

TEST_CASE("a commit that fails at any point succeeds when it is repeated, with what was written since",
          "[transaction]") {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    AtomicFixture fixture(seed);
    uint32_t calls = 0;
    fixture.file.before_change = [&] {
      if (calls++ != seed % 10) return;
      // As the system does after a failed sync.
      if (seed % 20 >= 10 && !fixture.atomic.is_half_applied()) {
        std::fill(fixture.file.bytes.begin() + fixture.file.synced.size(), fixture.file.bytes.end(), 0);
        fixture.atomic.note_failed_sync();
      }
      FaultyStorage::fail();
    };
    fixture.write(19'000, 3000);
    fixture.write_some();
    try {
      fixture.commit();
    } catch (const std::system_error&) {
      fixture.write_some();
      REQUIRE(fixture.seen() == fixture.wanted);
      fixture.commit();
    }
    REQUIRE(fixture.file.bytes == fixture.wanted);
  }
}

TEST_CASE("after a failed sync of more than can be written again, the file stays as it was", "[transaction]") {
  AtomicFixture fixture;
  const Bytes before = fixture.wanted;
  fixture.write(10'000, 2 << 20);
  fixture.atomic.note_failed_sync();
  for (int attempt = 0; attempt < 2; ++attempt)
    CHECK_THROWS_WITH(fixture.commit(), Catch::Matchers::ContainsSubstring("a sync has failed"));
  fixture.atomic.roll_back();
  CHECK(fixture.file.bytes == before);
}

TEST_CASE("a log is stale if the file has changed since, or if any of its bytes has", "[transaction]") {
  AtomicFixture fixture;
  const MemoryFile crashed = half_applied(fixture);
  const auto progress_with_flipped = [&](size_t at) {
    MemoryFile file(crashed.bytes);
    file.bytes.at(at) ^= 1;
    const std::optional<RedoLog> log = RedoLog::find(file);
    return log ? log->progress(file) : RedoLog::Progress::stale;
  };
  CHECK(progress_with_flipped(8000) == RedoLog::Progress::some);
  CHECK(progress_with_flipped(15'001) == RedoLog::Progress::stale);
  for (size_t at = fixture.wanted.size(); at < crashed.bytes.size(); ++at)
    REQUIRE(progress_with_flipped(at) == RedoLog::Progress::stale);
}

TEST_CASE("a replay that fails at any operation can be repeated", "[transaction]") {
  AtomicFixture fixture;
  const MemoryFile crashed = half_applied(fixture);
  size_t failures = 0;
  for (int at = 0, calls = 0; calls >= at; ++at) {
    const std::string path = fixture.scratch.write("crashed", {crashed.bytes.begin(), crashed.bytes.end()});
    calls = 0;
    fixture.storage.before = [&](auto, auto&) {
      if (calls++ == at) FaultyStorage::fail();
    };
    try {
      engine::replay_redo_log(fixture.storage, path, true);
    } catch (const std::system_error&) {
      ++failures;
    }
    engine::replay_redo_log(tiers::posix_storage(), path, true);
    REQUIRE(std::ranges::equal(bytes_of(fixture.scratch.read("crashed")), fixture.wanted));
  }
  CHECK(failures > 5);
}

TEST_CASE("what is held beyond the bound on memory goes to a file without a name, or else in place", "[transaction]") {
  for (const bool may_create : {true, false}) {
    AtomicFixture fixture(0, 1);
    fixture.wanted.resize(20 << 20);
    fixture.commit();
    const Bytes before = fixture.wanted;
    size_t spilled = 0;
    fixture.storage.before = [&](std::string_view operation, auto&) {
      if (!may_create) FaultyStorage::fail();
      spilled += operation == "write" ? 1 : 0;
    };
    const Bytes part = random_bytes(1 << 20, fixture.random);
    for (size_t at = 0; at + part.size() <= before.size(); at += part.size() - 1000) {
      std::ranges::copy(part, fixture.wanted.begin() + at);
      fixture.atomic.write(at, part, true);
    }
    CHECK((fixture.file.bytes == before) == may_create);
    CHECK((spilled > 0) == may_create);
    CHECK(fixture.scratch.files().empty());
    CHECK((fixture.seen() == fixture.wanted));
    fixture.commit();
    CHECK((fixture.file.bytes == fixture.wanted));
  }
}

TEST_CASE("after a failed read of metadata the file stays as it was", "[transaction]") {
  AtomicFixture fixture;
  const Bytes before = fixture.wanted;
  fixture.write(100, 3000);
  fixture.atomic.note_failed_read();
  CHECK_THROWS_WITH(fixture.commit(), Catch::Matchers::ContainsSubstring("could not be read"));
  CHECK((fixture.file.bytes == before));
}
