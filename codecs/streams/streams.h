// A sub-task's payload: the raw streams, the compressed streams, then a directory of them and of the transforms'
// parameters. Raw bytes come first so that they can be on their way to storage while the rest is compressed.
#pragma once

#include "codecs/base/byte_reader.h"
#include "codecs/base/scratch.h"
#include "codecs/streams/recipe.h"

namespace hcompress::codecs {

class StreamWriter {
 public:
  // The payload is appended to `out`.
  explicit StreamWriter(Buffer& out, std::function<void(ByteView)> on_raw_streams = {})
      : out_(out), start_(out.size()), on_raw_streams_(std::move(on_raw_streams)) {}

  void note(uint64_t number) { append_varint(directory_.buffer(), number); }
  // With the bytes swapped, the zeros that end a round number make its varint short.
  void note_real(double number) { note(__builtin_bswap64(std::bit_cast<uint64_t>(number))); }
  // Stores the bytes as they are where the coder gains too little. The reader must know their number.
  void add(ByteView bytes, const Coder& coder);
  // For a raw stream that is made in place: make(to) writes at most `room` bytes and returns how many. This notes it.
  template <typename Make>
  void add_raw(size_t room, const Make& make) {
    const size_t before = out_.size();
    const size_t size = make(out_.extend(room));
    out_.resize(before + size);
    note(size);
  }
  void add_raw(ByteView bytes) {
    out_.append(bytes);
    note(bytes.size());
  }

  // How much a codec that finds matches has saved so far, over `ans` where that was tried too.
  size_t matched_bytes() const { return matched_bytes_; }

  // The sizes of the three sections, for trying several encodings.
  struct Mark {
    std::array<size_t, 3> sizes{};
    size_t total() const { return sizes[0] + sizes[1] + sizes[2]; }
  };
  Mark mark();
  // Removes what was written between two marks.
  void drop(const Mark& from, const Mark& to);

  void finish();

 private:
  std::array<Buffer*, 3> sections() { return {&out_, &coded_.buffer(), &directory_.buffer()}; }

  Buffer& out_;
  size_t start_;
  size_t matched_bytes_ = 0;
  std::function<void(ByteView)> on_raw_streams_;
  Scratch coded_;
  Scratch directory_;
};

class StreamReader {
 public:
  explicit StreamReader(ByteView payload);

  uint64_t number(uint64_t most = UINT64_MAX) { return directory_.varint(most); }
  double real() { return std::bit_cast<double>(__builtin_bswap64(number())); }
  // The next stream, of memory.size() bytes: where it lies in the payload if it is raw, and else in `memory`.
  ByteView view(MutableBytes memory);
  void read(MutableBytes out);
  // The next stream that add_raw made.
  ByteView view_raw() { return raw_.take(number()); }

  void expect_end() const;

 private:
  ByteReader raw_;
  ByteReader coded_;
  ByteReader directory_;
};

// Whether the bytes are one element of `width` bytes over and over.
inline bool is_constant(ByteView bytes, size_t width = 1) {
  return bytes.size() <= width || std::memcmp(bytes.data(), bytes.data() + width, bytes.size() - width) == 0;
}

}  // namespace hcompress::codecs
