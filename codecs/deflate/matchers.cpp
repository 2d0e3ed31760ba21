#include "codecs/deflate/matchers.h"

#include <isa-l/igzip_lib.h>
#include <libdeflate.h>
#include <zlib.h>

#include <array>
#include <stdexcept>

#include "codecs/base/per_thread.h"
#include "codecs/base/scratch.h"

namespace hcompress::codecs {
namespace {

constexpr size_t kMostStoredBytes = 0xFFFF;

struct QuickMatcher {
  isal_zstream stream{};
  // Its size sets that of a block, and short ones follow the data better.
  Buffer tables{ISAL_DEF_LVL2_MIN + (size_t{24} << 10)};
};

struct FreeCompressor {
  void operator()(libdeflate_compressor* compressor) const { libdeflate_free_compressor(compressor); }
};

struct ThoroughMatchers {
  std::array<std::unique_ptr<libdeflate_compressor, FreeCompressor>, 13> by_level;
};

// Walks the blocks of a raw deflate stream.
class BlockFinder {
 public:
  BlockFinder() {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  BlockFinder(const BlockFinder&) = delete;
  BlockFinder& operator=(const BlockFinder&) = delete;
  ~BlockFinder() { inflateEnd(&stream_); }

  // Where the last block starts and ends, in bits.
  std::pair<size_t, size_t> find_last(MutableBytes blocks, size_t raw_size) {
    constexpr int kIsLast = 64;
    constexpr int kIsAtBorder = 128;
    Scratch raw(raw_size + 1);
    inflateReset(&stream_);
    stream_.next_in = blocks.data();
    stream_.avail_in = blocks.size();
    stream_.next_out = raw.data();
    stream_.avail_out = raw_size + 1;
    for (size_t start = 0; inflate(&stream_, Z_BLOCK) == Z_OK;) {
      if ((stream_.data_type & kIsAtBorder) == 0) continue;
      const size_t end = 8 * stream_.total_in - stream_.data_type % kIsLast;
      if ((stream_.data_type & kIsLast) != 0) return {start, end};
      start = end;
    }
    throw std::logic_error("zlib does not read what libdeflate wrote");
  }

 private:
  z_stream stream_{};
};

// libdeflate always ends its stream, and does not say where the flag for that is.
void reopen(size_t offset, size_t raw_size, Buffer& out) {
  const auto [start, end] = per_thread<BlockFinder>().find_last(MutableBytes(out).subspan(offset), raw_size);
  uint8_t* blocks = out.data() + offset;
  blocks[start / 8] &= ~(1U << start % 8);
  // An empty stored block, whose three bits may fit the padding.
  if (end % 8 != 0) blocks[end / 8] &= (1U << end % 8) - 1;
  if (end % 8 == 0 || end % 8 > 5) *out.extend(1) = 0;
  store(out.extend(sizeof(uint32_t)), uint32_t{0xFFFF0000});
}

}  // namespace

void write_stored(ByteView bytes, bool is_last, Buffer& out) {
  do {
    const ByteView block = bytes.first(std::min(bytes.size(), kMostStoredBytes));
    bytes = bytes.subspan(block.size());
    *out.extend(1) = is_last && bytes.empty() ? 1 : 0;
    store(out.extend(sizeof(uint32_t)), static_cast<uint32_t>(block.size() | ~block.size() << 16));
    out.append(block);
  } while (!bytes.empty());
}

void match_quickly(ByteView bytes, bool is_last, Buffer& out) {
  auto& [stream, tables] = per_thread<QuickMatcher>();
  const size_t start = out.size();
  isal_deflate_stateless_init(&stream);
  stream.level = 2;
  stream.level_buf = tables.data();
  stream.level_buf_size = tables.size();
  stream.flush = is_last ? NO_FLUSH : FULL_FLUSH;
  stream.end_of_stream = is_last ? 1 : 0;
  stream.next_in = const_cast<uint8_t*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.avail_out = bytes.size() + bytes.size() / 64 + 1024;
  stream.next_out = out.extend(stream.avail_out);
  const bool fits = isal_deflate_stateless(&stream) == COMP_OK;
  out.resize(fits ? stream.next_out - out.data() : start);
  if (!fits) write_stored(bytes, is_last, out);
}

void match_thoroughly(ByteView bytes, int level, bool is_last, Buffer& out) {
  auto& compressor = per_thread<ThoroughMatchers>().by_level.at(level);
  if (!compressor) compressor.reset(libdeflate_alloc_compressor(level));
  if (!compressor) throw std::bad_alloc();
  const size_t start = out.size();
  const size_t room = libdeflate_deflate_compress_bound(compressor.get(), bytes.size());
  const size_t size = libdeflate_deflate_compress(compressor.get(), bytes.data(), bytes.size(), out.extend(room), room);
  if (size == 0) throw std::logic_error("libdeflate needs more room than it said");
  out.resize(start + size);
  if (!is_last) reopen(start, bytes.size(), out);
}

}  // namespace hcompress::codecs
