// The journal reader. Checksums are repaired first, so that a changed record is parsed and not just dropped.
#include "tiers/journal/journal.h"

#include "codecs/base/checksum.h"
#include "tests/fuzz/target.h"

namespace {

using namespace hcompress;
using namespace hcompress::tiers;

void repair_checksums(MutableBytes rest) {
  while (rest.size() >= sizeof(uint32_t)) {
    const size_t covered = sizeof(uint32_t) + load<uint32_t>(rest.data());
    if (covered + sizeof(uint64_t) > rest.size()) return;
    store(&rest[covered], codecs::xxh3(rest.first(covered)));
    rest = rest.subspan(covered + sizeof(uint64_t));
  }
}

// What recovery relies on without looking again.
void check(const Journal& journal) {
  for (const SegmentRecord& segment : journal.segments) {
    expect(segment.name.find('/') == std::string::npos && segment.name.starts_with(kFilePrefix),
           "a segment is one of our files");
  }
  for (const auto& [id, chunk] : journal.chunks) {
    expect(chunk.dataset < journal.datasets.size(), "a chunk's dataset is known");
    expect(chunk.origin.size() == journal.datasets[chunk.dataset].chunk_shape.size(), "a chunk has its dataset's axes");
    for (const ReplicaRecord& replica : chunk.replicas) {
      expect(replica.size() <= UINT32_MAX && (!replica.is_exact || replica.size() == chunk.size), "a replica fits");
      for (const PartRecord& part : replica.parts) {
        expect(part.segment < journal.segments.size() && part.offset + part.size <= INT64_MAX,
               "a part lies in a segment");
      }
    }
  }
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> bytes(data, data + size);
  repair_checksums(bytes);
  std::optional<Journal> journal;
  try {
    journal = parse_journal(bytes);
  } catch (const std::runtime_error& error) {
    expect(std::strstr(error.what(), "format version") != nullptr, "only another version is an error");
  }
  if (!journal) return 0;
  check(*journal);
  expect(journal->length <= size, "it read no more than there is");
  const std::optional<Journal> again = parse_journal(ByteView(bytes).first(journal->length));
  expect(again && again->length == journal->length && again->chunks.size() == journal->chunks.size(),
         "a damaged record changes nothing");
  return 0;
}
