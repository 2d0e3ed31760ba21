#include "vol/policy/filter_use.h"

#include <algorithm>

#include "config/log.h"
#include "vol/file_format/filter_removal.h"

namespace hcompress::vol {
namespace {

// A gain below this share of the file is next to nothing.
constexpr uint64_t kSharesOfFile = 32;
// However large the file, since each run may add as much again.
constexpr uint64_t kMostDeclinedBytes = uint64_t{16} << 20;

}  // namespace

bool FilterUse::is_worth_adding(uint64_t bytes, uint64_t file_bytes, const std::function<bool()>& search) {
  if (is_needed_ || origin_ == Origin::created_and_revisable || min_size_ == 0) return true;
  const uint64_t least =
      std::max(min_size_, std::min(std::max(file_bytes, deflated_bytes_) / kSharesOfFile, kMostDeclinedBytes));
  if (bytes >= least - std::min(least, declined_bytes_)) return true;
  if (origin_ == Origin::existing && !std::exchange(has_searched_, true) && search()) return is_needed_ = true;
  if (bytes >= min_size_) declined_bytes_ += bytes;
  return false;
}

void FilterUse::note_dataset(const Token& token, uint64_t expected_bytes, bool is_removable) {
  is_needed_ = true;
  kept_unfiltered_.erase(token);
  new_deflated_.erase(token);
  must_stay_ |= !is_removable || origin_ != Origin::created_and_revisable || min_size_ == 0;
  must_stay_ ? forget_datasets() : void(unwritten_bytes_[token] = expected_bytes);
}

void FilterUse::note_new_deflated(const Token& token, uint64_t bytes, const engine::Accuracy& bound) {
  deflated_bytes_ += std::min(bytes, kSharesOfFile * kMostDeclinedBytes);
  kept_unfiltered_.erase(token);
  unwritten_bytes_.erase(token);
  new_deflated_[token] = bound;
}

engine::Accuracy FilterUse::bound_of(const Token& token) const {
  const auto found = new_deflated_.find(token);
  return found != new_deflated_.end() ? found->second : engine::Accuracy();
}

void FilterUse::note_chunk(const Token& token, size_t raw_size, size_t old_size, size_t size) {
  const int64_t saved = static_cast<int64_t>(old_size == 0 ? raw_size : old_size) - static_cast<int64_t>(size);
  if (new_deflated_.contains(token)) return void(saved_by_deflate_ += saved);
  saved_bytes_ += saved;
  stored_bytes_ += size - old_size;
  if (const auto found = unwritten_bytes_.find(token); found != unwritten_bytes_.end() && old_size == 0)
    found->second -= std::min<uint64_t>(found->second, raw_size);
}

// The compressed chunks stay behind as waste, so they too must be next to nothing.
void FilterUse::remove_if_idle(tiers::File& file, const std::string& directory) {
  if (unwritten_bytes_.empty()) return;
  const uint64_t least = std::max(file.status().size / kSharesOfFile, min_size_ / 8);
  auto gain = static_cast<double>(saved_bytes_);
  std::vector<Token> datasets;
  for (const auto& [token, unwritten] : unwritten_bytes_) {
    gain += static_cast<double>(unwritten);  // a later run may write it
    datasets.push_back(token);
  }
  if (gain > static_cast<double>(least) || stored_bytes_ > least || !remove_filter(file, directory, datasets)) return;
  config::log_info("took the filter off ", datasets.size(), " datasets, where it saved only ", saved_bytes_, " bytes");
  saved_bytes_ = -static_cast<int64_t>(stored_bytes_);
}

}  // namespace hcompress::vol
