// The chunk reader and every decoder. Sizes and checksums are repaired first, or hardly an input would reach a decoder.
#include "codecs/chunk/chunk.h"

#include "codecs/base/byte_reader.h"
#include "codecs/base/checksum.h"
#include "tests/fuzz/target.h"

namespace {

using namespace hcompress;
using namespace hcompress::codecs;

// A valid chunk of a few bytes may hold gigabytes, which would only slow the search.
constexpr size_t kLargestDecoded = size_t{3} << 19;

// So that a mutation may lengthen or shorten the payload of a chunk's only sub-task.
void repair_payload_size(MutableBytes chunk) {
  ByteReader in(chunk);
  const bool labelled = (in.take(3)[2] & 2) != 0;
  const uint64_t raw_size = in.varint();
  for (uint64_t fields = in.varint(); fields > 0; --fields) in.varint();
  if (labelled) in.take(in.varint());
  const size_t rest = in.rest().size();
  uint8_t* const header = chunk.last(rest).data();
  if (rest >= kSubTaskOverhead && load<uint32_t>(header + 4) == raw_size) {
    store(header + 8, static_cast<uint32_t>(rest - kSubTaskOverhead));
  }
}

void repair_checksums(MutableBytes chunk) {
  const ChunkReader reader(chunk);
  const uint64_t seed = xxh3({chunk.data(), reader.subtasks().front().stored.data()}, 0);
  for (const SubTask& subtask : reader.subtasks()) {
    const ByteView covered = subtask.stored.first(subtask.stored.size() - sizeof(uint32_t));
    store(&chunk[covered.data() - chunk.data() + covered.size()], static_cast<uint32_t>(xxh3(covered, seed)));
  }
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::vector<uint8_t> chunk(data, data + size);
  try {
    pending_token(chunk);
    repair_payload_size(chunk);
    repair_checksums(chunk);
    const ChunkReader reader(chunk);
    for (const SubTask& subtask : reader.subtasks()) {
      if (reader.raw_size() > kLargestDecoded) break;
      Buffer slab(subtask.slab.length);
      reader.decode(subtask, slab);
    }
  } catch (const DamagedChunk& error) {
    expect(std::strstr(error.what(), "checksum") == nullptr, "the checksums were mended");
  } catch (const PendingChunk&) {
    expect(size >= sizeof(PendingMarker), "a pending chunk has a whole marker");
  }
  return 0;
}
