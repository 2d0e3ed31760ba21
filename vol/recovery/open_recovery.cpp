#include "vol/recovery/open_recovery.h"

#include <algorithm>

#include "config/log.h"
#include "config/paths.h"
#include "engine/commit/background_drains.h"
#include "engine/recovery/deleted_files.h"
#include "engine/transaction/redo_log.h"
#include "vol/file_format/superblock.h"
#include "vol/recovery/native_index.h"

namespace hcompress::vol {
namespace {

// Looking beside the file takes long in a large directory.
tiers::Catalog catalog_of(const File& file, std::optional<int> rank = std::nullopt) {
  if (file.config().tiers.empty()) return engine::catalog_around(file.config(), file.path());
  return tiers::Catalog(tiers::places_of(file.config().tiers, rank));
}

// Gives what is still missing, or nothing.
std::string recover(const File& file) {
  NativeIndex index(file.path());
  const engine::RecoveryReport report = engine::recover(file.path(), catalog_of(file), index, {});
  if (report.filled_chunks > 0)
    config::log_info("drained ", report.filled_chunks, " chunks that were left for ", file.name);
  if (!report.problems.empty()) return report.problems.front();
  return report.missing.empty() ? "" : report.missing.front().dataset + ": " + report.missing.front().cause;
}

void recover_and_warn(const File& file) {
  const std::string missing = recover(file);
  if (!missing.empty()) config::log_warning(file.name, " is incomplete (", missing, "): `hcompress drain` tells more");
}

// HDF5 sets the flag as it opens a file, and a kill just then leaves no journal to say so.
void clear_flag_of_dead_writer(const std::string& path) try {
  tiers::Storage& storage = tiers::posix_storage();
  if (!has_write_flag(*storage.open_destination(path, false)) || tiers::is_on_network(path) || tiers::has_writer(path))
    return;
  const std::unique_ptr<tiers::File> file = storage.open_destination(path, true);
  if (file->try_lock(tiers::Lock::shared) == tiers::Locking::taken) clear_write_flag(*file, false);
} catch (const std::system_error& error) {
  config::log_debug(error.what());  // HDF5 will say what is wrong
}

template <typename Work>
void for_own_drains(const tiers::Identity& identity, const Work& work) {
  for (const std::shared_ptr<engine::StagedFile>& draining : engine::BackgroundDrains::all()) {
    if (draining->identity() == identity) work(*draining);
  }
}

}  // namespace

OpenRecovery::OpenRecovery(const File& file, Communicator* ranks, const Hosts& hosts)
    : file_(file), ranks_(ranks), hosts_(hosts) {
  const auto look = [&] {
    try {
      const std::optional<tiers::FileStatus> status = tiers::posix_storage().status(file.path());
      if (!status) return 0U;
      identity_ = status->identity;
      const std::optional<int> rank =
          ranks != nullptr && ranks->size() > 1 ? std::optional(ranks->rank()) : std::nullopt;
      return catalog_of(file, rank).has_journals(identity_.inode) ? 1U : 0U;
    } catch (const std::system_error&) {
      return 0U;  // HDF5 will say what is wrong with the path
    }
  };
  has_journals_ = (ranks != nullptr ? ranks->combine(look) : look()) != 0;
}

engine::JournalReaders OpenRecovery::readers() const { return engine::readers_for(catalog_of(file_), identity_); }

// One after the other, since they may see the same journals.
void OpenRecovery::on_each_host(const std::function<void()>& work) {
  if (ranks_ == nullptr) return work();
  for (int host = 0; host < hosts_.count; ++host) {
    ranks_->agree([&] {
      if (hosts_.is_leader && host == hosts_.own) work();
    });
  }
}

// Another host's, whose journals this one cannot see. HDF5 would only say that the file is locked.
void OpenRecovery::wait_for_other_drains() {
  if (identity_.inode != 0 && (ranks_ == nullptr || ranks_->rank() == 0)) engine::wait_while_drained(file_.path());
}

void OpenRecovery::repair_file(bool is_for_writing) {
  const auto replay = [&] {
    if (ranks_ != nullptr && ranks_->rank() != 0) return;
    if (is_for_writing) wait_for_other_drains();
    try {
      if (engine::replay_redo_log(tiers::posix_storage(), file_.path(), is_for_writing))
        config::log_info("recovered ", file_.name, " from a crash during a flush");
      clear_flag_of_dead_writer(file_.path());
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(file_.name +
                               " was left in the middle of a flush, and needs `hcompress drain`: " + error.what());
    }
  };
  ranks_ != nullptr ? ranks_->agree(replay) : replay();
}

void OpenRecovery::before_reading() {
  repair_file(false);
  if (!has_journals_) return;
  if (ranks_ != nullptr && hosts_.count > 1 && !hosts_.are_tiers_shared) {
    // What this job is still draining, the other nodes cannot see.
    ranks_->agree([&] { for_own_drains(identity_, [](engine::StagedFile& draining) { draining.finish_drain(); }); });
  }
  // A lock may not be seen from another host, so the writer is taken for dead only on its own.
  const auto has_died = [](const std::shared_ptr<tiers::JournalReader>& reader) {
    const bool is_unclosed = reader->journal() != nullptr && !reader->journal()->is_closed;
    return is_unclosed && reader->journal()->header.host == config::host_name() && reader->try_lock();
  };
  on_each_host([&] {
    try {
      const bool needs_recovery = std::ranges::any_of(readers(), has_died);
      if (needs_recovery) recover_and_warn(file_);
    } catch (const std::runtime_error& error) {
      config::log_warning("cannot recover ", file_.name, ": ", error.what());
    }
  });
}

void OpenRecovery::before_writing() {
  for_own_drains(identity_, [](engine::StagedFile& draining) { draining.finish_drain(); });
  repair_file(true);
  if (!has_journals_) return;
  on_each_host([&] {
    const bool is_open = std::ranges::any_of(readers(), [](const auto& one) { return !engine::lock_when_free(*one); });
    if (!is_open) recover_and_warn(file_);
  });
}

void OpenRecovery::before_replacing() {
  for_own_drains(identity_, [this](engine::StagedFile& draining) {
    draining.hand_over();
    has_stopped_drain_ = true;
  });
  ranks_ != nullptr ? ranks_->agree([this] { wait_for_other_drains(); }) : wait_for_other_drains();
  if (!has_journals_) return;
  on_each_host([&] {
    for (const auto& reader : readers()) engine::lock_when_free(*reader);
  });
}

void OpenRecovery::after_refusal() const {
  if (!has_stopped_drain_ || file_.config().drain == config::Drain::manual) return;
  const KeptErrors why_it_was_refused;
  try {
    recover_and_warn(file_);
  } catch (const std::runtime_error& error) {
    config::log_warning(file_.name, " is incomplete until `hcompress drain` has run: ", error.what());
  }
}

void OpenRecovery::after_replacing() {
  if (!has_journals_) return;
  on_each_host([&] {
    try {
      for (const auto& reader : readers()) {
        if (reader->try_lock() && engine::is_for(*reader, file_.path(), identity_)) reader->remove();
      }
      tiers::stop_watching(file_.path(), identity_.inode);
    } catch (const std::runtime_error& error) {
      config::log_warning("cannot remove what was staged for the old ", file_.name, ": ", error.what());
    }
  });
}

void reclaim_deleted_files(const File& file) try {
  using Clock = std::chrono::steady_clock;
  static std::atomic<Clock::time_point> next;
  const Clock::time_point start = Clock::now();
  if (start < next.load() || !tiers::has_watched_files(file.path())) return;
  engine::reclaim_deleted(catalog_of(file), file.path());
  // Only among very many staged files does looking take that long.
  if (constexpr std::chrono::milliseconds kLong(20); Clock::now() - start > kLong)
    next = Clock::now() + tiers::pause_after(start, kLong);
} catch (const std::runtime_error& error) {
  config::log_info("cannot look for staged files that were deleted: ", error.what());
}

void complete_from_all_hosts(File& read_only) {
  const RemoteChunks& remote = *read_only.remote_chunks;
  for (int host = 0; host < remote.hosts().count; ++host) {
    remote.ranks().agree([&] {
      if (remote.hosts().is_leader && host == remote.hosts().own) complete_from_tiers(read_only);
    });
  }
}

void complete_from_tiers(File& read_only) {
  if (read_only.mode.writable || !read_only.staged_reads->expects_markers()) return;
  std::string missing;
  try {
    missing = recover(read_only);
  } catch (const std::runtime_error& error) {
    missing = error.what();
  }
  if (!missing.empty()) {
    throw std::runtime_error(read_only.name + " has data that is still staged (" + missing +
                             "): run `hcompress drain` on it");
  }
  read_only.staged_reads->set_expects_markers(false);
}

}  // namespace hcompress::vol
