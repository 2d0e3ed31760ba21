// The reader of the redo log at the end of a file. Its trailer is repaired first, so that the records are parsed.
#include "codecs/base/checksum.h"
#include "engine/transaction/redo_log.h"
#include "tests/fuzz/target.h"
#include "tests/support/memory_file.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hcompress;
  using engine::RedoLog;
  constexpr size_t kTrailerSize = 40;
  if (size < kTrailerSize) return 0;
  testing::MemoryFile file({data, data + size});
  const MutableBytes trailer = MutableBytes(file.bytes).last(kTrailerSize);
  store<uint64_t>(&trailer[8], size - kTrailerSize);
  trailer[31] = 1;
  store(&trailer[32], codecs::xxh3(trailer.first(32)));
  const std::optional<RedoLog> log = RedoLog::find(file);
  if (!log || log->progress(file) == RedoLog::Progress::stale) return 0;
  log->apply(file);
  expect(file.bytes.size() == size &&
             std::equal(data + log->start(), data + size - kTrailerSize, &file.bytes[log->start()]),
         "a log changes nothing of itself");
  return 0;
}
