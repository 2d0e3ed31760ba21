// Writes chunks into room at the end of a file before any index knows of them. The chunks stay staged, so this is only
// a head start: whoever reserves one later finds its bytes in place, or else goes on as if there had been none.
#pragma once

#include <condition_variable>
#include <deque>

#include "engine/runtime/executor.h"
#include "engine/staging/staged.h"
#include "tiers/fs/storage.h"

namespace hcompress::engine {

// Must be owned by a shared_ptr, and starts out paused. One thread at a time calls it.
class Prefill : public std::enable_shared_from_this<Prefill> {
 public:
  // Whoever holds the chunk holds this, and drops it with a version that was overwritten.
  struct Room {
    Staged bytes;
    uint64_t address = 0;  // 0 once it has been given up
    bool is_written = false;
  };

  explicit Prefill(std::shared_ptr<tiers::File> file) : file_(std::move(file)) {}

  std::shared_ptr<const Room> add(Staged bytes, uint64_t address);
  void resume();
  // Waits for the write that is under way. A Room may be looked at only after this.
  void pause();
  // False once it has failed, or so much of the room has gone to versions that were overwritten that it should stop.
  bool is_worthwhile();

  // These three while paused. Something else may have written over the rooms; they are not to be used after all; or
  // a drain has taken those that it could.
  void distrust();
  void give_up();
  void clear(uint64_t used_bytes);

 private:
  Executor::Next step();

  const std::shared_ptr<tiers::File> file_;
  std::mutex mutex_;
  std::condition_variable write_ended_;
  std::deque<std::weak_ptr<Room>> rooms_;
  size_t next_ = 0;
  uint64_t listed_bytes_ = 0;
  uint64_t used_bytes_ = 0;
  uint64_t wasted_bytes_ = 0;
  size_t examine_at_ = 0;
  bool is_paused_ = true;
  bool is_writing_ = false;
  bool is_slow_ = false;  // of the thread that writes
  bool has_stopped_ = false;
};

}  // namespace hcompress::engine
