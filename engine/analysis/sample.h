// A small, fixed sample of a plane: short runs of neighbours, spread over all of it.
#pragma once

#include <span>
#include <vector>

#include "codecs/values/plane.h"

namespace hcompress::engine {

using codecs::scattered;
using codecs::with_unsigned;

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

}  // namespace hcompress::engine
