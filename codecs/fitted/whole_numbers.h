// A plane's values as the 32-bit integers that fitted predictors work on.
#pragma once

#include "codecs/streams/mask.h"
#include "codecs/streams/streams.h"

namespace hcompress::codecs {

// Integers with zeros around them: before, for the lags to reach into, and a block after.
class PaddedIntegers {
 public:
  PaddedIntegers(size_t before, size_t count)
      : memory_((before + count + 2 * simd::kStencilBlock) * sizeof(int32_t)),
        data_(memory_.as<int32_t>() + before),
        count_(count) {
    std::fill_n(data_ - before, before, 0);
    std::fill_n(data_ + count, 2 * simd::kStencilBlock, 0);
  }

  int32_t* data() const { return data_; }
  size_t size() const { return count_; }
  uint8_t* bytes() const { return reinterpret_cast<uint8_t*>(data_); }
  MutablePlane plane() const { return {{Kind::signed_integer, 4}, bytes(), count_}; }

 private:
  Scratch memory_;
  int32_t* data_;
  size_t count_;
};

// Writes what else the values need. Absent ones become 0. Returns false, and writes nothing, for integers that span
// more than 32 bits.
bool to_whole_numbers(const Plane& plane, const Mask& mask, const PaddedIntegers& numbers, StreamWriter& out);

// Reads that, to make the values once their numbers are known.
class FromWholeNumbers {
 public:
  FromWholeNumbers(const ValueType& type, StreamReader& in);
  void finish(const PaddedIntegers& numbers, const Mask& mask, const MutablePlane& plane) const;

 private:
  simd::FixedPoint scale_;
  ByteView extra_;
  uint64_t origin_ = 0;
};

}  // namespace hcompress::codecs
