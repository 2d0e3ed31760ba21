// Under SWMR a chunk that changes its size leaves its old room behind for good, while an unfiltered one stays in place.
// So compressed versions may together take only the room that the rows written so far would have taken unfiltered.
#pragma once

#include <algorithm>
#include <map>

#include "vol/chunks/geometry.h"

namespace hcompress::vol {

class SwmrBudget {
 public:
  // A chunk earns its raw size once, as it is written for the first time.
  void earn(const Coords& origin, bool is_new, size_t written_bytes, size_t raw_size) {
    if (is_new) unearned_[origin] = raw_size;
    const auto left = unearned_.find(origin);
    if (left == unearned_.end()) return;
    const size_t earned = std::min(written_bytes, left->second);
    balance_ += static_cast<int64_t>(earned);
    left->second -= earned;
    if (left->second == 0) unearned_.erase(left);
  }

  bool affords(size_t size) const { return balance_ >= static_cast<int64_t>(size); }
  void spend(size_t size) { balance_ -= static_cast<int64_t>(size); }

 private:
  int64_t balance_ = 0;
  std::map<Coords, size_t> unearned_;
};

}  // namespace hcompress::vol
