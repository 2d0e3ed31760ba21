// The free ranges of a file, with neighbours joined.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace hcompress::tiers {

class FreeExtents {
 public:
  // Sizes by offset.
  const std::map<uint64_t, uint64_t>& all() const { return sizes_; }
  uint64_t bytes() const { return bytes_; }
  bool covers(uint64_t offset, uint64_t size) const;

  void add(uint64_t offset, uint64_t size);
  // The range must be covered.
  void take_at(uint64_t offset, uint64_t size);
  // From the smallest extent that has room, at a multiple of `alignment`.
  std::optional<uint64_t> take(uint64_t size, uint64_t alignment = 1);
  // Takes the extent that ends at `end`, and gives where it starts; `end` if there is none.
  uint64_t take_before(uint64_t end);

 private:
  void insert(uint64_t offset, uint64_t size);
  void erase(uint64_t offset);

  std::map<uint64_t, uint64_t> sizes_;
  std::set<std::pair<uint64_t, uint64_t>> by_size_;  // size, then offset
  uint64_t bytes_ = 0;
};

}  // namespace hcompress::tiers
