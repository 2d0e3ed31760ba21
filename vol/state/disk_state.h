// How a file on disk, as of its last flush, differs from what HDF5 has in memory: what a crash would leave.
#pragma once

#include <set>
#include <utility>

#include "vol/chunks/identity.h"

namespace hcompress::vol {

class DiskState {
 public:
  // Whether it may have this dataset, where a new version of a chunk frees room that it points to.
  bool has(const Token& dataset) const { return matters_ && !new_datasets_.contains(dataset); }
  void note_new(const Token& dataset) {
    if (matters_) new_datasets_.insert(dataset);
  }

  // Room that it may still point to must not be filled before the next checkpoint. A file that is written atomically
  // has none: what goes there is held back.
  bool has_freed_room() const { return has_freed_room_; }
  void note_freeing() { has_freed_room_ |= matters_ && !is_atomic_; }
  void note_freeing(const Token& dataset) { has_freed_room_ |= has(dataset) && !is_atomic_; }
  void note_atomic() { is_atomic_ = true; }

  // A chunk that it has is moving past its end, where no reader finds it until the superblock says so.
  bool has_moved_past_end() const { return has_moved_past_end_; }
  void note_move_past_end() { has_moved_past_end_ = true; }

  // Objects that closing will delete.
  bool may_have_unlinked() const { return may_have_unlinked_; }
  void note_unlinking() { may_have_unlinked_ = true; }

  bool has_deleted() const { return has_deleted_; }
  void note_deletion() { has_deleted_ = true; }

  // From HDF5's evicting metadata between two flushes. The second gives whether that is news.
  bool is_protected() const { return is_protected_; }
  bool protect() { return !std::exchange(is_protected_, true); }
  // Gives how many have been created since the last flush.
  size_t count_dataset() { return ++unflushed_datasets_; }

  bool matters() const { return matters_; }
  void note_existing() { matters_ = true; }
  void note_flush() {
    matters_ = true;
    has_freed_room_ = has_moved_past_end_ = false;
    new_datasets_.clear();
    unflushed_datasets_ = 0;
  }
  // Under SWMR the order of the writes is HDF5's.
  void leave_to_hdf5() {
    note_flush();
    matters_ = is_protected_ = false;
  }

 private:
  std::set<Token> new_datasets_;
  size_t unflushed_datasets_ = 0;
  bool matters_ = false;  // it existed, or was flushed
  bool has_freed_room_ = false;
  bool has_moved_past_end_ = false;
  bool may_have_unlinked_ = false;
  bool has_deleted_ = false;
  bool is_atomic_ = false;
  bool is_protected_ = false;
};

}  // namespace hcompress::vol
