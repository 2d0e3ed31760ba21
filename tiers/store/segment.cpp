#include "tiers/store/segment.h"

namespace hcompress::tiers {

std::optional<uint64_t> Segment::allocate(uint64_t size) {
  if (const std::optional<uint64_t> offset = holes_.take(size)) return offset;
  if (claimed - end_ < size) return std::nullopt;
  return std::exchange(end_, end_ + size);
}

void Segment::free(uint64_t offset, uint64_t size) {
  holes_.add(offset, size);
  end_ = holes_.take_before(end_);
}

void Segment::trim() {
  file()->resize(end_);
  claimed = end_;
}

}  // namespace hcompress::tiers
