#include "engine/commit/tier_migrator.h"

#include <algorithm>
#include <atomic>

#include "config/fork.h"
#include "config/log.h"

namespace hcompress::engine {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Shorter gaps are part of a burst.
constexpr auto kQuietTime = 100ms;
// One sync of the journal covers this much, and a burst that starts meanwhile waits for no more.
constexpr size_t kBatchBytes = size_t{4} << 20;
constexpr size_t kBatchChunks = 256;

std::atomic<Clock::time_point> last_activity;
std::atomic<int> activities;

bool is_crowded(const Level& level) {
  return level.capacity - std::min(level.free, level.capacity) > level.capacity / 4;
}

// To some milliseconds, for a small share of the cost of a small write.
Clock::time_point rough_now() {
  timespec time{};
  if (clock_gettime(CLOCK_MONOTONIC_COARSE, &time) != 0) return Clock::now();
  return Clock::time_point(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

void note_activity() { last_activity.store(rough_now(), std::memory_order_relaxed); }

}  // namespace

Activity::Activity() { ++activities; }

Activity::~Activity() {
  note_activity();
  --activities;
}

TierMigrator::TierMigrator(std::shared_ptr<Stager> stager, std::shared_ptr<JournalWriter> journal)
    : stager_(std::move(stager)), journal_(std::move(journal)) {}

void TierMigrator::watch(const Staged& chunk) {
  note_activity();
  const bool may_shrink = chunk.may_shrink();
  if (mark_.is_inherited() || (stager_->config().tiers.size() < 2 && !may_shrink)) return;
  const Watched watched = chunk.state();
  const Redundancy& redundancy = chunk.state()->redundancy;
  if (redundancy.wanted > 1) {
    chunk.state()->on_damage = [self = weak_from_this(), watched] {
      if (const auto migrator = self.lock()) migrator->repair_later(watched);
    };
    if (redundancy.is_deferred) repair_later(watched);
  }
  std::unique_lock lock(mutex_);
  if (watched_.size() >= prune_at_) {
    std::erase_if(watched_, [](const Watched& one) { return one.expired(); });
    std::erase_if(to_shrink_, [](const Watched& one) { return one.expired(); });
    prune_at_ = 2 * watched_.size() + kBatchChunks;
  }
  watched_.push_back(watched);
  if (may_shrink) to_shrink_.push_back(watched);
  if (std::exchange(is_awake_, true)) return;
  lock.unlock();
  wake();
}

void TierMigrator::repair_later(const Watched& chunk) {
  if (mark_.is_inherited()) return;
  {
    const std::scoped_lock lock(mutex_);
    to_repair_.push_back(chunk);
  }
  wake();
}

void TierMigrator::wake() {
  Executor::of(Lane::migration).post([self = shared_from_this()] { return self->step(); }, this);
}

bool TierMigrator::has_replicas_to_make() {
  const std::scoped_lock lock(mutex_);
  return !to_repair_.empty();
}

void TierMigrator::make_replicas_now() {
  const std::scoped_lock working(working_);
  while (!is_stopped_ && repair_some()) {
  }
}

void TierMigrator::stop() {
  const std::scoped_lock working(working_);
  is_stopped_ = true;
}

Executor::Next TierMigrator::step() {
  const std::scoped_lock working(working_);
  if (is_stopped_) return std::nullopt;
  if (repair_some()) return 0ms;
  if (activities > 0 || rough_now() < last_activity.load(std::memory_order_relaxed) + kQuietTime) return kQuietTime / 2;
  if (shrink_one()) return 0ms;
  if (to_move_.empty()) {
    const std::scoped_lock lock(mutex_);
    // What came down one tier may have to go down another.
    if (!std::exchange(has_moved_, false) && !std::exchange(is_awake_, false)) return std::nullopt;
    to_move_ = watched_;
  }
  has_moved_ |= move_some();
  return 0ms;
}

bool TierMigrator::repair_some() {
  std::vector<Change> changes;
  size_t count = 0;
  for (size_t bytes = 0; bytes < kBatchBytes && count < kBatchChunks; ++count) {
    std::unique_lock lock(mutex_);
    if (to_repair_.empty()) break;
    const Staged chunk(to_repair_.front().lock());
    to_repair_.pop_front();
    lock.unlock();
    bytes += chunk.size();
    if (auto change = chunk.state() ? repaired(chunk) : std::nullopt) changes.push_back(std::move(*change));
  }
  try {
    if (!changes.empty()) journal_->apply(std::move(changes));
  } catch (const std::runtime_error& error) {
    config::log_info("cannot add replicas for ", stager_->file(), ": ", error.what());
  }
  return count > 0;
}

std::optional<Change> TierMigrator::repaired(const Staged& chunk) {
  if (chunk.overflow() > 0) return std::nullopt;  // it is about to be drained
  Change change{chunk, chunk.replicas(), {}};
  Buffer exact;
  for (const Replica& replica : *change.before) {
    try {
      Buffer bytes(replica.size());
      replica.read(bytes);
      if (replica.is_exact) exact = std::move(bytes);
      change.after.push_back(replica);
    } catch (const std::runtime_error& error) {
      config::log_info("replacing a replica: ", error.what());
    }
  }
  if (change.after.empty()) return std::nullopt;
  if (exact.empty()) {
    Buffer other(change.after.front().size());
    change.after.front().read(other);
    exact = chunk.state()->recode(other);
  }
  stager_->tier_writer().replicate(exact, chunk.state()->redundancy, change.after);
  return change;
}

bool TierMigrator::shrink_one() {
  std::unique_lock lock(mutex_);
  if (to_shrink_.empty()) return false;
  const Staged chunk(to_shrink_.front().lock());
  to_shrink_.pop_front();
  lock.unlock();
  try {
    if (chunk.state()) stager_->compress_harder(chunk, false);
  } catch (const std::runtime_error& error) {
    config::log_warning(error.what());
  }
  return true;
}

// The newest first: the oldest are the next to be drained.
bool TierMigrator::move_some() {
  std::vector<Level> levels = stager_->tier_writer().levels();
  levels.pop_back();
  if (levels.empty() || std::none_of(levels.begin(), levels.end() - 1, is_crowded)) to_move_.clear();
  std::vector<Change> changes;
  for (size_t bytes = 0; bytes < kBatchBytes && changes.size() < kBatchChunks && !to_move_.empty();
       to_move_.pop_back()) {
    const Staged chunk(to_move_.back().lock());
    if (auto change = chunk.state() ? moved_down(chunk, levels) : std::nullopt) {
      bytes += chunk.size();
      changes.push_back(std::move(*change));
    }
  }
  if (changes.empty()) return false;
  journal_->apply(std::move(changes));
  return true;
}

std::optional<Change> TierMigrator::moved_down(const Staged& chunk, std::vector<Level>& levels) {
  if (chunk.overflow() > 0) return std::nullopt;
  Change change{chunk, chunk.replicas(), {}};
  change.after = *change.before;
  const std::vector<config::Tier>& tiers = stager_->config().tiers;
  const auto is_shared = [&](size_t level) { return tiers[level].shared; };
  const auto move = [&](const Replica& replica, Replica::Part& part) {
    if (part.level >= levels.size() || !is_crowded(levels[part.level])) return false;
    for (size_t level = part.level + 1; level < levels.size(); ++level) {
      const auto is_in_the_way = [&](const Replica& other) { return &other != &replica && other.uses(level); };
      if (levels[level].free < part.size() || std::ranges::any_of(change.after, is_in_the_way)) continue;
      if (is_shared(part.level) && !is_shared(level)) continue;
      // The other replicas were placed for this one's failure domain.
      if (change.after.size() > 1 && tiers[part.level].is_server() && !tiers[level].is_failure_domain()) continue;
      Buffer bytes(part.size());
      part.block->read(bytes);
      std::optional<Replica::Part> lower = stager_->tier_writer().store_moved(bytes, level);
      levels[level].free = lower ? levels[level].free - bytes.size() : 0;
      if (!lower) continue;
      levels[part.level].free += bytes.size();
      part = std::move(*lower);
      return true;
    }
    return false;
  };

  bool has_changed = false;
  try {
    for (Replica& replica : change.after) {
      for (Replica::Part& part : replica.parts) has_changed |= move(replica, part);
    }
  } catch (const std::runtime_error& error) {
    config::log_warning(error.what());
    if (chunk.state()->on_damage) chunk.state()->on_damage();
    return std::nullopt;
  }
  return has_changed ? std::optional(std::move(change)) : std::nullopt;
}

}  // namespace hcompress::engine
