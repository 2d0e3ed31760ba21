#include "tiers/journal/journal.h"

#include <catch2/catch_test_macros.hpp>
#include <cstring>

#include "codecs/base/checksum.h"
#include "tests/support/scratch.h"
#include "tiers/journal/catalog.h"

using namespace hcompress::tiers;

namespace {

constexpr Owner kOwner = 0xABCD;

struct JournalFixture {
  JournalFixture() {
    chunk.dataset = text.index_of(DatasetRecord{{7}, "/x", {100, 50}, {10, 50}, "type", ""});
    chunk.replicas = {{true, {{text.index_of(SegmentRecord{new_scratch_name(kOwner), "ram"}), 4096, 300, 77}}}};
  }

  Journal parsed() const { return parse_journal(text.bytes()).value(); }

  JournalText text{{kOwner, {12, 34}, "/data/file.h5", "node1", 99, 3, 1000, 2}};
  ChunkRecord chunk{0, {20, 0}, 2048, 300, {}};
};

}  // namespace

TEST_CASE_METHOD(JournalFixture, "a journal reads back as it was written", "[journal]") {
  text.add(1, chunk);
  text.add(2, chunk);
  text.acknowledge();
  text.add(3, chunk);
  text.release(1);
  chunk.replicas[0].parts[0].offset = 8192;
  text.move(2, chunk.replicas);

  const Journal journal = parsed();
  CHECK(journal.header.file == Identity{12, 34});
  CHECK(journal.header.generation == 2);
  CHECK(journal.header.path == "/data/file.h5");
  CHECK(journal.datasets.at(0).chunk_shape == Coordinates{10, 50});
  CHECK(journal.chunks.at(1).is_released);
  CHECK(journal.chunks.at(2).is_acknowledged);
  CHECK(journal.chunks.at(2).replicas.at(0).parts.at(0).offset == 8192);
  CHECK(!journal.chunks.at(3).is_acknowledged);
  CHECK(!journal.is_closed);
  CHECK(journal.length == text.bytes().size());
}

TEST_CASE_METHOD(JournalFixture, "a journal ends at its first bad byte", "[journal]") {
  text.add(1, chunk);
  text.close();
  const std::vector<uint8_t> whole(text.bytes().begin(), text.bytes().end());
  for (size_t at = 0; at < whole.size(); ++at) {
    std::vector<uint8_t> flipped = whole;
    flipped[at] ^= 1 << (at % 8);
    for (const auto& journal : {parse_journal(flipped), parse_journal(std::span(whole).first(at))}) {
      CHECK((!journal || (journal->length <= at && !journal->is_closed)));
    }
  }
}

TEST_CASE_METHOD(JournalFixture, "a journal can point only to its owner's files", "[journal]") {
  for (const std::string& name :
       {std::string("notes.txt"), new_scratch_name(kOwner + 1), new_scratch_name(kOwner) + "/../x"}) {
    JournalText other = text;
    other.index_of(SegmentRecord{name, "ram"});
    CHECK(parse_journal(other.bytes()).value().segments.size() == 1);
  }
}

TEST_CASE_METHOD(JournalFixture, "a later generation counts before a longer copy", "[journal]") {
  const hcompress::testing::ScratchDirectory directory;
  const auto save = [&](const std::string& name, const JournalText& copy) {
    return directory.write(name, {copy.bytes().begin(), copy.bytes().end()});
  };
  JournalHeader header = parsed().header;
  ++header.generation;
  text.add(1, chunk);
  const std::string stale = save("stale", text);
  const std::string fresh = save("fresh", JournalText(header));
  for (const auto& copies : {std::vector{stale, fresh}, std::vector{fresh, stale}}) {
    const JournalReader reader(kOwner, copies, {}, posix_storage());
    REQUIRE(reader.journal() != nullptr);
    CHECK(reader.journal()->chunks.empty());
  }
}

TEST_CASE("a journal of a newer version is refused, and not taken for damaged", "[journal]") {
  std::vector<uint8_t> bytes{2, 0, 0, 0, 1, kJournalVersion + 1};
  const uint64_t sum = hcompress::codecs::xxh3(bytes);
  bytes.resize(bytes.size() + sizeof sum);
  std::memcpy(&bytes[bytes.size() - sizeof sum], &sum, sizeof sum);
  CHECK_THROWS(parse_journal(bytes));
}
