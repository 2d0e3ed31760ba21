#include "engine/transaction/atomic_file.h"

#include <algorithm>

#include "config/log.h"

namespace hcompress::engine {
namespace {

// A failure to write no more than this waits for the commit, since HDF5 does not survive all its own failures.
constexpr uint64_t kMostRepeatableBytes = uint64_t{1} << 20;
// Fewer writes leave a kill fewer points at which a reader without the connector is confused.
constexpr uint64_t kLargestGap = 4096;

// A record's part of a sector is applied whole, or the log counts as stale.
void split_at(std::vector<HeldWrites::Run>& runs, uint64_t address) {
  const auto run =
      std::ranges::find_if(runs, [&](const HeldWrites::Run& one) { return one.address + one.size > address; });
  if (run == runs.end() || run->address >= address) return;
  const HeldWrites::Run head{run->address, address - run->address, run->is_raw};
  *run = {address, run->size - head.size, run->is_raw};
  runs.insert(run, head);
}

}  // namespace

AtomicFile::AtomicFile(tiers::File& file, uint64_t committed_size, const std::string& directory,
                       tiers::Storage& storage)
    : file_(file), committed_size_(committed_size), logged_(storage, directory), repeatable_(storage, directory) {}

void AtomicFile::overlay(uint64_t address, MutableBytes out) const {
  if (has_failed_write_ || has_failed_sync_) repeatable_.overlay(address, out);
  logged_.overlay(address, out);
}

void AtomicFile::write(uint64_t address, ByteView bytes, bool is_raw) {
  const uint64_t held = is_half_applied_ || is_frozen_
                            ? bytes.size()
                            : std::clamp(committed_size_, address, address + bytes.size()) - address;
  if (held > 0) hold(address, bytes.first(held), is_raw);
  if (held == bytes.size()) return;
  try {
    write_in_place(address + held, bytes.subspan(held));
  } catch (const std::system_error&) {
    if (is_raw) throw;
    hold(address + held, bytes.subspan(held), false);
  }
}

void AtomicFile::hold(uint64_t address, ByteView bytes, bool is_raw) {
  try {
    logged_.add(address, bytes, is_raw);
  } catch (const std::system_error& error) {
    if (is_half_applied_ || is_frozen_) throw;
    config::log_warning("the next flush is not atomic: ", error.what());
    write_through();
    file_.write(address, bytes);
  }
}

void AtomicFile::write_in_place(uint64_t address, ByteView bytes) {
  if (is_half_applied_ || is_frozen_ || logged_.overlaps(address, bytes.size())) return hold(address, bytes, true);
  has_unsynced_ = true;
  if (repeatable_.memory() + bytes.size() > kMostRepeatableBytes) {
    has_unrepeatable_ = true;
    repeatable_.erase(address, bytes.size());
    return file_.write(address, bytes);
  }
  repeatable_.add(address, bytes, true);
  try {
    file_.write(address, bytes);
  } catch (const std::system_error&) {
    has_failed_write_ = true;
  }
}

void AtomicFile::note_direct_write(uint64_t address, uint64_t size) {
  logged_.erase(address, size);
  repeatable_.erase(address, size);
  has_unsynced_ = true;
}

void AtomicFile::write_runs(const HeldWrites& held) {
  Buffer bytes;
  for (const HeldWrites::Run& run : held.runs(0)) {
    bytes.resize(run.size);
    held.overlay(run.address, bytes);
    file_.write(run.address, bytes);
    has_unsynced_ = true;
  }
}

void AtomicFile::write_through() {
  if (has_failed_write_ || has_failed_sync_) write_runs(repeatable_);
  repeatable_.clear();
  has_unrepeatable_ = has_unsynced_ = true;
  write_runs(logged_);
  logged_.clear();
}

void AtomicFile::repeat_lost_writes() {
  if (has_failed_sync_ && has_unrepeatable_) {
    throw std::system_error(
        EIO, std::generic_category(),
        "a sync has failed, so what was written since the last flush may be lost, and the file stays as it was then");
  }
  if (has_failed_sync_.exchange(false)) has_failed_write_ = true;
  if (has_failed_write_) write_runs(repeatable_);
  has_failed_write_ = false;
}

void AtomicFile::sync(const Commit& commit) {
  bool is_durable = false;
  try {
    is_durable = commit.sync();
  } catch (const std::system_error&) {
    note_failed_sync();
    throw;
  }
  has_unsynced_ = has_unrepeatable_ = !is_durable;
}

void AtomicFile::apply_changes(ByteRange within) {
  if (!changed_sector_.bytes.empty()) return file_.write(changed_sector_.address, changed_sector_.bytes);
  const std::optional<RedoLog> log = RedoLog::find(file_);
  if (!log) throw std::system_error(ESTALE, std::generic_category(), "another program has changed the file's end");
  log->apply(file_, within);
}

// Gives whether there were any.
bool AtomicFile::commit_changes(const Commit& commit) {
  const uint64_t end = std::max(commit.size, committed_size_);
  std::vector<HeldWrites::Run> runs = logged_.runs(commit.may_bridge ? kLargestGap : 0);
  if (commit.first) split_at(runs, commit.first->end);
  // For readers that meet it half applied: the data, then the superblock, and then what points to both.
  std::ranges::stable_partition(runs, &HeldWrites::Run::is_raw);
  if (file_.status().size != end) {
    file_.resize(end);
    has_unsynced_ = true;
  }
  RedoLogWriter log(file_, end);
  Buffer before;
  Buffer after;
  for (const HeldWrites::Run& run : runs) {
    before.resize(run.size);
    file_.read(run.address, before);
    after.resize(0);
    after.append(before);
    logged_.overlay(run.address, after);
    log.add(run.address, before, after);
  }
  if (log.changed_sectors() == 0) return false;
  const bool is_logged = log.changed_sectors() > 1;
  if (is_logged) log.finish();
  if (is_logged || has_unsynced_) sync(commit);
  repeatable_.clear();
  committed_size_ = end;
  changed_sector_ = is_logged ? SectorChange() : log.only_change();
  is_half_applied_ = true;
  if (is_logged && commit.first) {
    apply_changes(*commit.first);
    sync(commit);
  }
  apply_changes();
  return true;
}

void AtomicFile::commit(const Commit& commit) {
  if (is_frozen_) return;
  if (has_failed_read_) {
    throw std::system_error(EIO, std::generic_category(),
                            "some of the file's metadata could not be read, so it stays as the last flush left it");
  }
  if (is_half_applied_) {
    apply_changes();
    sync(commit);
    file_.resize(committed_size_);
    is_half_applied_ = false;
  }
  logged_.erase(commit.size, UINT64_MAX - commit.size);
  repeatable_.erase(commit.size, UINT64_MAX - commit.size);
  try {
    repeat_lost_writes();
    if (commit.needs_no_log) write_runs(logged_);
    const bool has_changes = commit_changes(commit);
    if (has_changes || has_unsynced_) sync(commit);
  } catch (...) {
    // HDF5 takes what lies beyond the file's end for zeros.
    if (!is_half_applied_) cut_off(std::max(commit.size, committed_size_));
    throw;
  }
  is_half_applied_ = false;
  logged_.clear();
  repeatable_.clear();
  committed_size_ = commit.size;
  if (file_.status().size != commit.size) file_.resize(commit.size);
}

void AtomicFile::cut_off(uint64_t size) noexcept {
  try {
    if (file_.status().size > size) file_.resize(size);
  } catch (const std::system_error& error) {
    config::log_info(error.what());
  }
}

void AtomicFile::roll_back() {
  freeze();
  if (!is_half_applied_) cut_off(committed_size_);
}

}  // namespace hcompress::engine
