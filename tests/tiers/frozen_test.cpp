// What a release left in the tiers is still read, and is still written byte for byte.
#include <catch2/catch_test_macros.hpp>
#include <numeric>

#include "codecs/base/checksum.h"
#include "engine/encode/compress.h"
#include "tests/support/scratch.h"
#include "tiers/journal/journal.h"
#include "tiers/read_cache/cache_file.h"

using namespace hcompress;
using namespace hcompress::tiers;
namespace fs = std::filesystem;

namespace {

std::string content_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Under its own name, on which its checksums depend. freeze.py read the numbers 0 to 499, in two chunks, twice.
struct FrozenCacheFile {
  explicit FrozenCacheFile(CacheFileKind kind)
      : path(find(kind)), file(posix_storage().open_destination(path, false), path.filename()) {}

  static fs::path find(CacheFileKind kind) {
    for (const fs::path& path : fs::directory_iterator(HCOMPRESS_FROZEN "/cache-v1")) {
      if (path.string().at(path.string().rfind('-') + 1) == static_cast<char>(kind)) return path;
    }
    throw std::runtime_error("no such sample");
  }

  void check_rewriting() const {
    const testing::ScratchDirectory scratch;
    const CacheFile copy(posix_storage().create(scratch / "copy"), path.filename());
    copy.write_start(source, file.read_use());
    copy.write_batch(CacheFile::start_size(source), batch.table, bytes_of(bytes).subspan(batch.payload_offset));
    CHECK(scratch.read("copy") == bytes);
  }

  fs::path path;
  CacheFile file;
  std::string bytes = content_of(path);
  Batch start = file.read_start().value();
  std::string source{start.table.begin(), start.table.end()};
  Batch batch = file.read_batch(start.end).value();
};

}  // namespace

TEST_CASE("a frozen pack gives its replicas", "[frozen]") {
  const FrozenCacheFile pack(CacheFileKind::pack);
  CHECK(pack.source.ends_with("/file.h5"));
  CHECK(pack.file.read_use().reads == 2);
  codecs::ByteReader payload(bytes_of(pack.bytes).subspan(pack.batch.payload_offset));
  Buffer values;
  for (const ReplicaRow& row : pack.batch.rows<ReplicaRow>()) {
    const ByteView replica = payload.take(row.size);
    CHECK(row.checksum == codecs::xxh3(replica));
    values.append(engine::decompress(replica));
  }
  std::vector<int32_t> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(std::ranges::equal(values, bytes_of(expected)));
  pack.check_rewriting();
}

TEST_CASE("frozen read counts give the reads of the pack's ranges", "[frozen]") {
  const FrozenCacheFile counts(CacheFileKind::counts);
  std::map<uint64_t, uint64_t> found;
  std::map<uint64_t, uint64_t> expected;
  for (const CountRow& row : counts.batch.rows<CountRow>()) found[row.address] = row.bytes;
  for (const ReplicaRow& row : FrozenCacheFile(CacheFileKind::pack).batch.rows<ReplicaRow>())
    expected[row.range.address] = 2 * row.range.size;
  CHECK(found == expected);
  counts.check_rewriting();
}

TEST_CASE("a frozen journal is written again with the same bytes", "[frozen]") {
  const std::string bytes = content_of(HCOMPRESS_FROZEN "/journal-v1/closed.bin");
  const Journal journal = parse_journal(bytes_of(bytes)).value();
  JournalText text(journal.header);
  for (const auto& [id, chunk] : journal.chunks) {
    text.index_of(journal.datasets[chunk.dataset]);
    for (const ReplicaRecord& replica : chunk.replicas) {
      for (const PartRecord& part : replica.parts) text.index_of(journal.segments[part.segment]);
    }
    text.add(id, chunk);
  }
  text.acknowledge();
  text.close();
  CHECK(std::ranges::equal(text.bytes(), bytes_of(bytes)));
}
