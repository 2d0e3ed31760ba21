// A small, fixed sample of a plane: short runs of neighbours, spread over all of it.
#pragma once

#include <span>
#include <vector>

#include "codecs/values/plane.h"

namespace hcompress::engine {

// A place in the `index`-th of `strata` equal parts of [0, range). It looks random, so as not to keep step with rows.
inline size_t scattered(size_t index, size_t strata, size_t range) {
  const uint64_t mixed = (index + 1) * 0x9E3779B97F4A7C15;
  const uint64_t fraction = ((mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9) >> 48;
  const size_t stride = range / strata;
  return index * stride + (fraction * stride >> 16);
}

// The bits a symbol that an order-0 coder would need for the whole, from the counts of a sample of `total`.
double sampled_entropy(std::span<const uint32_t> counts, size_t total);
// The same from the sample itself.
double sampled_entropy(ByteView symbols);

class Sample {
 public:
  explicit Sample(const codecs::Plane& plane);

  const codecs::Plane& plane() const { return plane_; }
  size_t run_length() const { return run_length_; }
  // The runs, one after the other.
  codecs::Plane values() const { return {plane_, values_.data(), starts_.size() * run_length_}; }
  // The same for the values `lag` places earlier, with `padding` bytes before the plane's start.
  void copy_earlier(size_t lag, uint8_t padding, uint8_t* out) const;

 private:
  codecs::Plane plane_;
  size_t run_length_;
  std::vector<size_t> starts_;
  Buffer values_;
};

// Calls body(T{}) with the unsigned type of a number's width.
template <typename Body>
auto with_unsigned(size_t width, const Body& body) {
  if (width == 1) return body(uint8_t{});
  if (width == 2) return body(uint16_t{});
  return width == 4 ? body(uint32_t{}) : body(uint64_t{});
}

}  // namespace hcompress::engine
