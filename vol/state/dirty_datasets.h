// The datasets of one file that have chunks for which HDF5 has no room yet.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "vol/state/dataset.h"

namespace hcompress::vol {

class DirtyDatasets {
 public:
  using Map = std::map<Token, std::shared_ptr<Dataset>>;

  Map::const_iterator begin() const { return by_token_.begin(); }
  Map::const_iterator end() const { return by_token_.end(); }
  // These two give null if there is none.
  std::shared_ptr<Dataset> find(const Token& token) const {
    const auto found = by_token_.find(token);
    return found == by_token_.end() ? nullptr : found->second;
  }
  PendingChunk* find(const Token& token, const Coords& origin) const {
    const std::shared_ptr<Dataset> dataset = find(token);
    return dataset ? dataset->find_pending(origin) : nullptr;
  }

  void add(const std::shared_ptr<Dataset>& dataset) { by_token_.try_emplace(dataset->key.token, dataset); }
  void remove(const Token& token) { by_token_.erase(token); }
  // With their pending chunks.
  void clear() {
    for (const auto& [token, dataset] : std::exchange(by_token_, {})) dataset->pending.clear();
  }

  // At the first chance, since they take too much memory.
  bool wants_drain() const { return wants_drain_; }
  void set_wants_drain(bool wants) { wants_drain_ = wants; }

 private:
  Map by_token_;
  bool wants_drain_ = false;
};

// The chunks that were written whole, and so may be drained before the next flush. Oldest first.
class WholeChunks {
 public:
  struct Entry {
    Token dataset;
    Coords origin;
    size_t raw_size;
  };

  size_t raw_bytes() const { return raw_bytes_; }
  const Entry& front() const { return entries_.front(); }
  // The one that follows about that many bytes, which must be fewer than there are.
  const Entry& after(size_t bytes) const { return entries_[bytes * entries_.size() / raw_bytes_]; }
  void push(Entry entry) { raw_bytes_ += entries_.emplace_back(std::move(entry)).raw_size; }
  void pop() {
    raw_bytes_ -= front().raw_size;
    entries_.pop_front();
  }

 private:
  std::deque<Entry> entries_;
  size_t raw_bytes_ = 0;
};

// The chunks that the last flushes changed only a little of.
class SmallUpdates {
 public:
  // For the flush that is under way. Gives whether the two before it had such a chunk of this dataset, and the last
  // one this very chunk unless it is new.
  bool note(const Token& dataset, const Coords& origin, bool is_new) {
    const auto before = last_.find(dataset);
    Streak& streak = present_[dataset];
    streak.flushes = before == last_.end() ? 1 : before->second.flushes + 1;
    streak.origins.insert(origin);
    return streak.flushes > 2 && (is_new || before->second.origins.contains(origin));
  }
  void end_flush() { last_ = std::exchange(present_, {}); }

 private:
  struct Streak {
    uint64_t flushes = 0;
    std::set<Coords> origins;
  };

  std::map<Token, Streak> last_;
  std::map<Token, Streak> present_;
};

}  // namespace hcompress::vol
