// What our filter saves in one file. Whoever reads that file will need the plugin, so it must be worth it.
#pragma once

#include <functional>
#include <map>

#include "engine/staging_report.h"
#include "tiers/storage.h"
#include "vol/identity.h"

namespace hcompress::vol {

// With ranks, each makes the same calls and gets the same answers.
class FilterUse {
 public:
  enum class Origin : uint8_t {
    existing,  // it may have the filter already
    created,
    created_and_revisable,  // remove_filter() can change it, so the filter is tried and judged by its result
  };

  FilterUse() = default;
  FilterUse(Origin origin, uint64_t min_size) : origin_(origin), min_size_(min_size) {}

  // For a new dataset that is likely to reach `bytes`. `search` tells whether an earlier program's has the filter.
  bool is_worth_adding(uint64_t bytes, uint64_t file_bytes, const std::function<bool()>& search);
  // For each new dataset with the filter. It may be taken off again unless the program or a bound asked for it.
  void note_dataset(const Token& token, uint64_t expected_bytes, bool is_removable);
  // Before it may be deleted; or any may.
  void forget_dataset(const Token& token) { unwritten_bytes_.erase(token); }
  void forget_datasets() { unwritten_bytes_.clear(); }
  // `old_size` is 0 for a new one.
  void note_chunk(const Token& token, size_t raw_size, size_t old_size, size_t size);

  // Once HDF5 has closed the file, and it is complete.
  void remove_if_idle(tiers::File& file);
  engine::FileOutcome outcome(uint64_t file_bytes) const {
    return {file_bytes, saved_bytes_, origin_ != Origin::existing};
  }

 private:
  Origin origin_ = Origin::existing;
  uint64_t min_size_ = 0;
  bool is_needed_ = false;
  bool has_searched_ = false;
  bool must_stay_ = false;
  uint64_t declined_bytes_ = 0;
  int64_t saved_bytes_ = 0;
  uint64_t stored_bytes_ = 0;
  std::map<Token, uint64_t> unwritten_bytes_;  // of the datasets that it may be taken off
};

}  // namespace hcompress::vol
