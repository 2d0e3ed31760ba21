// A deflate block without matches (RFC 1951), at several times the speed of the libraries, which all search for some.
#pragma once

#include <array>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

class HuffmanBlock {
 public:
  // Counts the bytes, of which there must be 1 to 2^22. They must outlive this.
  explicit HuffmanBlock(ByteView bytes);

  // The entropy, in bytes: a little under what write() gives without its header.
  double least_size() const { return least_size_; }
  // Of the header, roughly.
  size_t overhead() const { return 12 + symbols_ / 4; }
  // Appends whole bytes, so that any block may follow.
  void write(bool is_last, Buffer& out) const;

 private:
  ByteView bytes_;
  std::array<uint32_t, 257> counts_{};  // the last is the end of the block
  uint32_t symbols_ = 0;
  double least_size_ = 0;
};

}  // namespace hcompress::codecs
