// A file that goes from one commit to the next in a single step, as far as a crash can tell.
//
// What the last commit may point to is changed only through the redo log. All else is written at once.
#pragma once

#include <atomic>
#include <functional>

#include "engine/transaction/held_writes.h"
#include "engine/transaction/redo_log.h"

namespace hcompress::engine {

// One thread at a time calls it, except for note_failed_sync(). All throw std::system_error.
class AtomicFile {
 public:
  struct Commit {
    uint64_t size = 0;
    // Makes all that was written to the file durable, by whomever. Gives false if it did nothing, since a
    // kill is all that has to be survived.
    std::function<bool()> sync;
    // Whether the bytes between two changes stay as they are from now on, so that one write can cover both.
    bool may_bridge = false;
    // For the only commit of a new file, where a crash has nothing to spoil.
    bool needs_no_log = false;
    // Bytes within one sector that must be durable before the others change, at the price of a third sync. Only readers
    // that do not replay the log need that.
    std::optional<ByteRange> first{};
  };

  // `file` must outlive this. Writes that are held and do not fit in memory go to `directory`.
  AtomicFile(tiers::File& file, uint64_t committed_size, const std::string& directory,
             tiers::Storage& storage = tiers::posix_storage());

  // After a commit has failed halfway: its log is still needed, so nothing is written until the next.
  bool is_half_applied() const { return is_half_applied_; }
  uint64_t committed_size() const { return committed_size_; }
  bool holds_any_of(uint64_t address, uint64_t size) const { return logged_.overlaps(address, size); }
  // Puts what the file does not have yet into `out`, which was read from there.
  void overlay(uint64_t address, MutableBytes out) const;

  void write(uint64_t address, ByteView bytes, bool is_raw);
  // For bytes that the last commit does not use, and for values of which a crash may leave either version.
  void write_in_place(uint64_t address, ByteView bytes);
  // That range, which the last commit does not use, is about to be written by other means.
  void note_direct_write(uint64_t address, uint64_t size);
  // The system reports a failed write-back once, and drops the pages.
  void note_failed_sync() { has_failed_sync_ = true; }
  // Its writer has stopped in the middle of a change. Every later commit fails, and the file stays as it is.
  void note_failed_read() { has_failed_read_ = true; }

  // A failure leaves all writes held, for another try.
  void commit(const Commit& commit);
  // From now on every write is held: the file stays as it is.
  void freeze() { is_frozen_ = true; }
  void thaw() { is_frozen_ = false; }
  // Freezes, and cuts off what no commit has used.
  void roll_back();
  // Writes all that is held with no log, as HDF5 alone would have.
  void write_through();

 private:
  void hold(uint64_t address, ByteView bytes, bool is_raw);
  void write_runs(const HeldWrites& held);
  void repeat_lost_writes();
  void apply_changes(ByteRange within = {});
  void cut_off(uint64_t size) noexcept;
  bool commit_changes(const Commit& commit);
  void sync(const Commit& commit);

  tiers::File& file_;
  uint64_t committed_size_;
  HeldWrites logged_;
  HeldWrites repeatable_;        // copies of some of what was written at once, in case that did not arrive
  SectorChange changed_sector_;  // of a commit that needs no log for it
  std::atomic<bool> has_failed_sync_ = false;
  bool has_failed_write_ = false;
  bool has_failed_read_ = false;
  bool has_unrepeatable_ = false;
  bool has_unsynced_ = false;
  bool is_half_applied_ = false;
  bool is_frozen_ = false;
};

}  // namespace hcompress::engine
