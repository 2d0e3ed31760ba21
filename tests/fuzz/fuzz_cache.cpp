// The readers of the read cache's files. Checksums are repaired first, so that a changed batch is parsed and not
// dropped.
#include <cmath>

#include "codecs/base/checksum.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"
#include "tiers/read_cache/cache_packs.h"
#include "tiers/read_cache/read_counts.h"

namespace {

using namespace hcompress;
using namespace hcompress::tiers;

// Gives the rows of all the tables, as a pack would have them.
std::vector<ReplicaRow> repair_checksums(MutableBytes bytes, const EvictableFile& file) {
  constexpr size_t kHead = 24;
  std::vector<ReplicaRow> rows;
  if (bytes.size() < EvictableFile::kHeaderSize) return rows;
  store(&bytes[24], file.checksum(bytes.subspan(8, sizeof(Use))));
  for (MutableBytes rest = bytes.subspan(EvictableFile::kHeaderSize); rest.size() >= kHead;) {
    const auto table_size = load<uint64_t>(&rest[8]);
    const auto payload_size = load<uint64_t>(&rest[16]);
    if (table_size > rest.size() - kHead) break;
    const ByteView table = rest.subspan(kHead, table_size);
    store(rest.data(), codecs::xxh3(table));
    store(rest.data(), file.checksum(rest.first(kHead)));
    for (codecs::ByteReader in(table); in.rest().size() >= sizeof(ReplicaRow);) rows.push_back(in.get<ReplicaRow>());
    rest = rest.subspan(kHead + table_size);
    rest = rest.subspan(std::min<uint64_t>(payload_size, rest.size()));
  }
  return rows;
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const testing::ScratchDirectory scratch;
  static const FileVersion version = FileVersion::of(scratch.write("file.h5", "")).value();
  static const testing::ScopedVariable log("HCOMPRESS_LOG", "warning:/dev/null");
  const Tiers tiers{std::make_shared<Tier>(config::Tier{"tier", scratch / ".", 1 << 30, {}}, 0)};

  // The two names differ only after their last dash, so the same checksums hold for both.
  const std::string pack_name = cache_prefix(version, CacheFileKind::pack);
  std::vector<uint8_t> bytes(data, data + size);
  const std::vector<ReplicaRow> rows = repair_checksums(bytes, EvictableFile(nullptr, pack_name));
  for (const std::string& name : {pack_name, cache_prefix(version, CacheFileKind::counts)})
    scratch.write(name, {bytes.begin(), bytes.end()});

  expect(!std::isnan(CacheFile(tiers[0]->open(pack_name), pack_name).read_use().heat()), "files can be sorted by heat");
  expect(ReadCounts(version, tiers).reads({2048, 1}) >= 0, "a count is a number");
  CachePacks packs(version, *tiers[0]);
  packs.refresh();
  for (const ReplicaRow& row : rows) {
    const std::optional<uint64_t> stored = packs.size_of(row.range);
    if (!stored) continue;
    expect(*stored <= size, "a replica lies in its pack");
    Buffer replica(*stored);
    expect(!packs.read(row.range, 1, replica) ||
               std::ranges::count(rows, codecs::xxh3(replica), &ReplicaRow::checksum) > 0,
           "a replica has its checksum");
  }
  return 0;
}
