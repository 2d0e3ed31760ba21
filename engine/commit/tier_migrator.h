// Looks after one file's staged chunks in the background: makes and repairs replicas, and while the program computes,
// compresses harder what was staged in haste and moves data down the tiers, so that its next burst finds room at the
// top.
#pragma once

#include <deque>

#include "engine/commit/journal_writer.h"
#include "engine/runtime/executor.h"

namespace hcompress::engine {

// While this lives, the program is reading or writing, so the tiers are not to be kept busy.
struct Activity {
  Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();
};

// Must be owned by a shared_ptr. Any thread may call any member.
class TierMigrator : public std::enable_shared_from_this<TierMigrator> {
 public:
  TierMigrator(std::shared_ptr<Stager> stager, std::shared_ptr<JournalWriter> journal);

  // Before `chunk` is shared with other threads.
  void watch(const Staged& chunk);
  bool has_replicas_to_make();
  void make_replicas_now();
  // Waits for the step that is under way.
  void stop();

 private:
  using Watched = std::weak_ptr<Staged::State>;

  void wake();
  void repair_later(const Watched& chunk);
  Executor::Next step();
  bool repair_some();
  std::optional<Change> repaired(const Staged& chunk);
  bool shrink_one();
  bool move_some();
  std::optional<Change> moved_down(const Staged& chunk, std::vector<Level>& levels);

  const std::shared_ptr<Stager> stager_;
  const std::shared_ptr<JournalWriter> journal_;
  const config::ForkMark mark_;

  std::mutex mutex_;
  std::vector<Watched> watched_;  // oldest first
  size_t prune_at_ = 0;
  std::deque<Watched> to_repair_;
  std::deque<Watched> to_shrink_;
  bool is_awake_ = false;

  std::mutex working_;  // for the rest
  std::vector<Watched> to_move_;
  bool has_moved_ = false;
  bool is_stopped_ = false;
};

}  // namespace hcompress::engine
