#include "codecs/deflate/zlib_stream.h"

#include <libdeflate.h>
#include <zlib.h>

#include <array>
#include <vector>

#include "codecs/base/errors.h"
#include "codecs/base/per_thread.h"
#include "codecs/base/scratch.h"
#include "codecs/deflate/huffman_block.h"
#include "codecs/deflate/matchers.h"

namespace hcompress::codecs {
namespace {

constexpr std::array<uint8_t, 2> kHeader{0x78, 0x5E};
// What one thread takes at a time.
constexpr size_t kTaskBytes = size_t{1} << 20;
// A shorter column would not pay for a code of its own. The longest piece is one stored block.
constexpr size_t kLeastPiece = 1024;
constexpr size_t kMostPiece = 0xFFFF;

// Roughly the share of the bytes that repeat earlier ones, five at a time or more. A run counts up to four times.
double repeated_share(ByteView piece) {
  constexpr size_t kStep = 4;  // between the places that are remembered
  constexpr size_t kGroup = 4 * kStep;
  constexpr unsigned kMostHashBits = 13;
  const unsigned hash_bits = std::clamp<unsigned>(std::bit_width(piece.size() / kStep), 8, kMostHashBits);
  Scratch table(sizeof(uint16_t) << kMostHashBits);
  auto* const seen = table.as<uint16_t>();
  std::fill_n(seen, 1U << hash_bits, 0);
  const auto key_at = [&](size_t at) { return load<uint64_t>(&piece[at]) & 0xFF'FFFF'FFFF; };
  const auto hash_of = [&](uint64_t key) { return key * 0x9E3779B97F4A7C15 >> (64 - hash_bits); };
  size_t hits = 0;
  size_t looks = 0;
  for (size_t at = 0; at + 2 * kGroup <= piece.size(); at += kGroup, ++looks) {
    for (size_t i = 0; i < kGroup; i += kStep) seen[hash_of(key_at(at + i))] = static_cast<uint16_t>(at + i);
    // At an irregular offset, so that any distance has the same chance.
    const uint64_t key = key_at(at + kGroup + (looks * 0x9E37 >> 14) % kStep);
    hits += key_at(seen[hash_of(key)]) == key ? 1 : 0;
  }
  return static_cast<double>(hits * kStep) / static_cast<double>(looks + 1);
}

// Gives each of a run of pieces its kind of block. As in ISOBAR, noise is not worth a search for matches.
class BlockWriter {
 public:
  BlockWriter(int level, bool is_shuffled, Buffer& out) : level_(level), is_shuffled_(is_shuffled), out_(out) {}

  void add(ByteView piece, bool is_last) {
    constexpr double kSurelyRepetitive = 0.6;
    constexpr double kLeastGain = 0.015;
    const double repeated = repeated_share(piece);
    if (repeated > kSurelyRepetitive) return postpone(piece, is_last);
    const auto size = static_cast<double>(piece.size());
    const HuffmanBlock huffman(piece);
    if (gains_by_matches(repeated, 8 * huffman.least_size() / size)) return postpone(piece, is_last);
    write_postponed(false);
    const bool gains = huffman.least_size() + static_cast<double>(huffman.overhead()) < (1 - kLeastGain) * size;
    gains ? huffman.write(is_last, out_) : write_stored(piece, is_last, out_);
  }

  void write_postponed(bool is_last) {
    const ByteView bytes = std::exchange(postponed_, {});
    if (bytes.empty()) return;
    // ISA-L finds no matches of three bytes, and tries only the nearest, which costs more where numbers are whole.
    const bool is_quick = level_ <= (is_shuffled_ ? 4 : 1);
    is_quick ? match_quickly(bytes, is_last, out_) : match_thoroughly(bytes, level_, is_last, out_);
  }

 private:
  bool gains_by_matches(double repeated, double bits_a_byte) const {
    constexpr double kBitsOfMatch = 18;
    constexpr double kLeastShare = 0.04;
    // The bytes of whole numbers repeat in runs too short to be sampled.
    if (!is_shuffled_ && level_ > 1 && bits_a_byte < 7.9) return true;
    // A code has at least a bit.
    return bits_a_byte < 1.5 || repeated * (1 - kBitsOfMatch / (5 * bits_a_byte)) > kLeastShare;
  }

  // A library takes as long to set up a code as to search some kilobytes, so neighbours go to it together.
  void postpone(ByteView piece, bool is_last) {
    postponed_ = postponed_.empty() ? piece : ByteView(postponed_.data(), postponed_.size() + piece.size());
    if (is_last) write_postponed(true);
  }

  int level_;
  bool is_shuffled_;
  Buffer& out_;
  ByteView postponed_;
};

size_t divide_up(size_t number, size_t divisor) { return (number + divisor - 1) / divisor; }

// Where the pieces end.
std::vector<size_t> cut_pieces(size_t size, size_t columns) {
  const size_t column = std::max<size_t>(1, size / columns);
  const size_t stride = column * divide_up(kLeastPiece, column);
  std::vector<size_t> ends;
  for (size_t start = 0; start < size; start = ends.back()) {
    const size_t length = size - start < stride + kLeastPiece ? size - start : stride;
    const size_t parts = divide_up(length, kMostPiece);
    for (size_t part = 1; part <= parts; ++part) ends.push_back(start + length * part / parts);
  }
  return ends;
}

struct FreeDecompressor {
  void operator()(libdeflate_decompressor* decompressor) const { libdeflate_free_decompressor(decompressor); }
};

struct Decompressor {
  std::unique_ptr<libdeflate_decompressor, FreeDecompressor> state{libdeflate_alloc_decompressor()};
};

}  // namespace

Buffer write_zlib_stream(ByteView bytes, size_t columns, int level, const ForEach& for_each) {
  const std::vector<size_t> ends = level > 0 ? cut_pieces(bytes.size(), columns) : std::vector<size_t>();
  const size_t tasks = std::clamp<size_t>(bytes.size() / kTaskBytes, 1, std::max<size_t>(1, ends.size()));
  const auto write_task = [&](size_t task, Buffer& out) {
    BlockWriter writer(level, columns > 1, out);
    for (size_t piece = ends.size() * task / tasks; piece < ends.size() * (task + 1) / tasks; ++piece) {
      const size_t start = piece == 0 ? 0 : ends[piece - 1];
      writer.add(bytes.subspan(start, ends[piece] - start), piece + 1 == ends.size());
    }
    writer.write_postponed(false);
  };
  Buffer stream;
  stream.reserve(std::min(bytes.size(), 2 * kTaskBytes) * 3 / 2 + 1024);
  stream.append(kHeader);
  if (ends.empty()) {
    write_stored(bytes, true, stream);
  } else if (tasks == 1) {
    write_task(0, stream);
  } else {
    std::vector<Buffer> parts(tasks);
    for_each(tasks, [&](size_t task) { write_task(task, parts[task]); });
    for (Buffer& part : parts) stream.append(std::exchange(part, {}));
  }
  store(stream.extend(sizeof(uint32_t)), __builtin_bswap32(libdeflate_adler32(1, bytes.data(), bytes.size())));
  return stream;
}

void pad_zlib_stream(Buffer& stream) {
  Buffer padded;
  padded.append(kHeader);
  write_stored({}, false, padded);
  padded.append(ByteView(stream).subspan(kHeader.size()));
  stream = std::move(padded);
}

void read_zlib_stream(ByteView stream, MutableBytes out) {
  libdeflate_decompressor* decompressor = per_thread<Decompressor>().state.get();
  if (decompressor == nullptr) throw std::bad_alloc();
  const libdeflate_result result =
      libdeflate_zlib_decompress(decompressor, stream.data(), stream.size(), out.data(), out.size(), nullptr);
  require_intact(result != LIBDEFLATE_BAD_DATA, "its deflate stream is invalid, or has a wrong checksum");
  require_intact(result == LIBDEFLATE_SUCCESS, "its deflate stream does not hold one chunk");
}

// With zlib, since libdeflate must be told the size.
std::optional<size_t> zlib_stream_length(ByteView bytes) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  Scratch discarded(kTaskBytes / 8);
  stream.next_in = const_cast<uint8_t*>(bytes.data());
  stream.avail_in = bytes.size();
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = discarded.data();
    stream.avail_out = discarded.bytes().size();
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  return status == Z_STREAM_END ? std::optional(bytes.size() - stream.avail_in) : std::nullopt;
}

}  // namespace hcompress::codecs
