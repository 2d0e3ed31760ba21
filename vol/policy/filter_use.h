// What our filter saves in one file. Whoever reads that file will need the plugin, so it must be worth it.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/options/accuracy.h"
#include "engine/staging/staging_report.h"
#include "tiers/fs/storage.h"
#include "vol/chunks/geometry.h"
#include "vol/chunks/identity.h"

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
  FilterUse(Origin origin, uint64_t min_size, size_t slab_bytes)
      : origin_(origin), min_size_(min_size), slab_bytes_(slab_bytes) {}

  // For the chunks of a dataset that was asked for as contiguous; 0 where no dataset is to be given the filter.
  size_t slab_bytes() const { return slab_bytes_; }
  // For a dataset whose chunks' addresses the program has been told. The first gives whether that is news.
  bool keep_unfiltered(const Token& token) { return kept_unfiltered_.insert(token).second; }
  bool is_kept_unfiltered(const Token& token) const { return kept_unfiltered_.contains(token); }

  // For a new dataset that is likely to reach `bytes`. `search` tells whether an earlier program's has the filter.
  bool is_worth_adding(uint64_t bytes, uint64_t file_bytes, const std::function<bool()>& search);
  // For each new dataset with the filter. It may be taken off again unless the program or a bound asked for it.
  void note_dataset(const Token& token, uint64_t expected_bytes, bool is_removable);
  // And for each with deflate, whose bound is known only while the file stays open.
  void note_new_deflated(const Token& token, uint64_t bytes, const engine::Accuracy& bound);
  engine::Accuracy bound_of(const Token& token) const;
  // Before it may be deleted; or any may.
  void forget_dataset(const Token& token) { unwritten_bytes_.erase(token); }
  void forget_datasets() { unwritten_bytes_.clear(); }
  // `old_size` is 0 for a new one.
  void note_chunk(const Token& token, size_t raw_size, size_t old_size, size_t size);

  // Once HDF5 has closed the file, and it is complete.
  void remove_if_idle(tiers::File& file, const std::string& directory);
  void note_file_size(uint64_t bytes) { file_bytes_ = bytes; }
  engine::FileOutcome outcome() const {
    return {file_bytes_, saved_bytes_ + saved_by_deflate_, origin_ != Origin::existing};
  }

 private:
  Origin origin_ = Origin::existing;
  uint64_t min_size_ = 0;
  size_t slab_bytes_ = kSlabBytes;
  std::set<Token> kept_unfiltered_;
  uint64_t file_bytes_ = 0;
  bool is_needed_ = false;
  bool has_searched_ = false;
  bool must_stay_ = false;
  uint64_t declined_bytes_ = 0;
  int64_t saved_bytes_ = 0;
  int64_t saved_by_deflate_ = 0;
  uint64_t deflated_bytes_ = 0;  // raw, and perhaps not in the file yet
  uint64_t stored_bytes_ = 0;
  std::map<Token, engine::Accuracy> new_deflated_;
  std::map<Token, uint64_t> unwritten_bytes_;  // of the datasets that it may be taken off
};

}  // namespace hcompress::vol
