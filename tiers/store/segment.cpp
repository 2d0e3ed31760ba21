#include "tiers/store/segment.h"

namespace hcompress::tiers {

std::optional<uint64_t> Segment::allocate(uint64_t size) {
  if (const auto best_fit = holes_by_size_.lower_bound({size, 0}); best_fit != holes_by_size_.end()) {
    const auto [hole_size, offset] = *best_fit;
    remove_hole(offset, hole_size);
    if (hole_size > size) add_hole(offset + size, hole_size - size);
    used_ += size;
    return offset;
  }
  if (claimed - end_ < size) return std::nullopt;
  used_ += size;
  return std::exchange(end_, end_ + size);
}

void Segment::free(uint64_t offset, uint64_t size) {
  used_ -= size;
  if (const auto after = hole_sizes_.find(offset + size); after != hole_sizes_.end()) {
    size += after->second;
    remove_hole(after->first, after->second);
  }
  if (auto before = hole_sizes_.lower_bound(offset); before != hole_sizes_.begin()) {
    const auto [start, length] = *--before;
    if (start + length == offset) {
      remove_hole(start, length);
      offset = start;
      size += length;
    }
  }
  if (offset + size == end_) {
    end_ = offset;
  } else {
    add_hole(offset, size);
  }
}

void Segment::trim() {
  file()->resize(end_);
  claimed = end_;
}

void Segment::add_hole(uint64_t offset, uint64_t size) {
  hole_sizes_.emplace(offset, size);
  holes_by_size_.emplace(size, offset);
}

void Segment::remove_hole(uint64_t offset, uint64_t size) {
  hole_sizes_.erase(offset);
  holes_by_size_.erase({size, offset});
}

}  // namespace hcompress::tiers
