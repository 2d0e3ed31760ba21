// The reader of the list of holes at the end of a file. Its trailer is repaired first, so that the list is parsed.
#include "codecs/base/checksum.h"
#include "tests/fuzz/target.h"
#include "tests/support/memory_file.h"
#include "vol/file_format/hole_list.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hcompress;
  constexpr size_t kTrailerSize = 32;
  if (size < kTrailerSize) return 0;
  testing::MemoryFile file({data, data + size});
  const MutableBytes trailer = MutableBytes(file.bytes).last(kTrailerSize);
  store<uint64_t>(&trailer[8], size);
  if (const auto count = load<uint64_t>(trailer.data()); count <= (size - kTrailerSize) / 16)
    store(&trailer[24], codecs::xxh3(ByteView(file.bytes).first(size - 8).last(16 * count + 24)));
  const tiers::FreeExtents holes = vol::holes_in(vol::take_hole_list(file, size, 0), size, 0);
  uint64_t end = 0;
  for (const auto& [address, length] : holes.all()) {
    expect(address >= end && length > 0 && length <= size - address, "holes are apart, and within the file");
    end = address + length;
  }
  expect(vol::take_hole_list(file, size, 0).empty(), "a list is taken once");
  return 0;
}
