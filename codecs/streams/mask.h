#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// One bit for each value of a plane, set where it is present; or no bits, where all are.
class Mask {
 public:
  // Finds the values that differ from `fill`, if there is one, and writes both.
  Mask(const Plane& plane, std::optional<uint64_t> fill, const Coder& coder, StreamWriter& out);
  // Reads them.
  Mask(size_t count, StreamReader& in);

  // Null where all values are present.
  const uint8_t* bits() const { return bits_; }
  size_t present() const { return present_; }
  bool has(size_t index) const { return bits_ == nullptr || (bits_[index / 8] >> index % 8 & 1) != 0; }
  // Puts the fill value back.
  void restore(const MutablePlane& plane) const;

 private:
  Scratch memory_;
  const uint8_t* bits_ = nullptr;
  size_t present_;
  uint64_t fill_ = 0;
};

inline size_t mask_size(size_t count) { return (count + 7) / 8; }
void encode_bits(ByteView bits, const Coder& coder, StreamWriter& out);
// Reads mask_size(count) bytes, and returns how many of the first `count` bits are set.
size_t decode_bits(size_t count, uint8_t* bits, StreamReader& in);

}  // namespace hcompress::codecs
