#include "tiers/store/free_extents.h"

namespace hcompress::tiers {

bool FreeExtents::covers(uint64_t offset, uint64_t size) const {
  auto found = sizes_.upper_bound(offset);
  if (found == sizes_.begin()) return false;
  --found;
  return found->first + found->second >= offset + size;
}

void FreeExtents::add(uint64_t offset, uint64_t size) {
  uint64_t end = offset + size;
  if (const auto after = sizes_.find(end); after != sizes_.end()) {
    end += after->second;
    erase(after->first);
  }
  offset = take_before(offset);
  insert(offset, end - offset);
}

void FreeExtents::take_at(uint64_t offset, uint64_t size) {
  const auto [start, length] = *std::prev(sizes_.upper_bound(offset));
  erase(start);
  insert(start, offset - start);
  insert(offset + size, start + length - (offset + size));
}

std::optional<uint64_t> FreeExtents::take(uint64_t size, uint64_t alignment) {
  const auto aligned = [alignment](uint64_t offset) { return (offset + alignment - 1) / alignment * alignment; };
  auto fit = by_size_.lower_bound({size, 0});
  if (fit != by_size_.end() && aligned(fit->second) + size > fit->second + fit->first)
    fit = by_size_.lower_bound({size + alignment - 1, 0});
  if (fit == by_size_.end()) return std::nullopt;
  const uint64_t offset = aligned(fit->second);
  take_at(offset, size);
  return offset;
}

uint64_t FreeExtents::take_before(uint64_t end) {
  const auto after = sizes_.lower_bound(end);
  if (after == sizes_.begin()) return end;
  const auto [start, size] = *std::prev(after);
  if (start + size != end) return end;
  erase(start);
  return start;
}

void FreeExtents::insert(uint64_t offset, uint64_t size) {
  if (size == 0) return;
  sizes_.emplace(offset, size);
  by_size_.emplace(size, offset);
  bytes_ += size;
}

void FreeExtents::erase(uint64_t offset) {
  const uint64_t size = sizes_.extract(offset).mapped();
  by_size_.erase({size, offset});
  bytes_ -= size;
}

}  // namespace hcompress::tiers
