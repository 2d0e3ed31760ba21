#include "vol/opening.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "config/log.h"
#include "config/paths.h"
#include "vol/commit.h"
#include "vol/drain.h"
#include "vol/hot_data.h"
#include "vol/settings.h"
#include "vol/superblock.h"

namespace hcompress::vol {
namespace {

void commit_at_shutdown(File& file) {
  const bool is_manual = file.config.drain == config::Drain::manual;
  try {
    commit(file, is_manual);
  } catch (const std::exception& error) {
    config::log_warning(file.name, " was left open, and cannot be drained: ", error.what());
    // What can still be committed waits for `hcompress drain`.
    if (!file.can_reserve()) throw;
    checkpoint(file);
  }
  if (file.backlog() == nullptr || file.writer != getpid()) return;
  // HDF5 clears it too, but only after the journal, which tells a later open to do so, has gone; and it never syncs.
  if (file.has_staged && !file.uses_mpi) clear_write_flag(file.backlog()->file(), false);
  file.backlog()->close(false);
}

// HDF5 calls this before it closes what the program left open, at exit or within MPI_Finalize.
void drain_at_shutdown(void* library) {
  const CalledBy caller(*static_cast<const Hdf5*>(library));
  // While 2.x shuts down, any part of it that the program had not used yet returns success and does nothing.
  bool* is_shutting_down = h5().is_version_2() ? h5().find<bool>("H5_libterm_g") : nullptr;
  if (is_shutting_down != nullptr) *is_shutting_down = false;
  Session& session = Session::current();
  for (auto& [number, file] : session.files) {
    try {
      commit_at_shutdown(file);
    } catch (const std::exception& error) {
      config::log_warning("what was written to ", file.name, " since its last flush is lost: ", error.what());
    }
  }
  session.clear();
  if (is_shutting_down != nullptr) *is_shutting_down = true;
}

std::string path_of(std::string_view name, bool uses_mpi) {
  // ROMIO lets a name start with its file system.
  for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"}) {
    if (uses_mpi && name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  std::error_code stays_empty;
  return std::filesystem::absolute(name, stays_empty);
}

}  // namespace

Opening::Opening(const char* name, hid_t access, Purpose purpose)
    : access_(access), purpose_(purpose), features_(driver_features(access)) {
  file_.name = name;
  file_.uses_mpi = (features_ & H5FD_FEAT_HAS_MPI) != 0;
  if (file_.uses_mpi) communicator_ = Communicator::of_file(access);
  together([&] {
    file_.path = path_of(name, file_.uses_mpi);
    file_.config = load_settings(access).for_file(std::filesystem::path(file_.path).lexically_normal().string());
    file_.staging = std::make_shared<Staging>(file_.config, file_.path, communicator_ ? communicator_->rank() : 0);
  });
  Session& session = Session::current();
  if (!session.awaits_shutdown) check(h5().H5atclose(drain_at_shutdown, const_cast<Hdf5*>(&h5())), "prepare for exit");
  session.awaits_shutdown = true;

  // A file in memory need not replace the one of its name.
  if (purpose == Purpose::replace && (features_ & H5FD_FEAT_ALLOW_FILE_IMAGE) != 0) purpose_ = Purpose::create;
  if (purpose_ == Purpose::create) return;
  leftovers_.emplace(file_, communicator_.get());
  if (purpose == Purpose::read) leftovers_->before_reading();
  if (purpose == Purpose::read) file_.hot = HotData::of(file_);
  if (purpose == Purpose::write) leftovers_->before_writing();
  if (purpose == Purpose::replace) leftovers_->before_replacing();
}

void* Opening::finish(void* handle, hid_t transfer) {
  if (handle == nullptr) {
    if (leftovers_) leftovers_->after_refusal();
    return nullptr;
  }
  try {
    adopt(handle);
  } catch (...) {
    h5().native().file_cls.close(handle, transfer, nullptr);
    throw;
  }
  return handle;
}

void Opening::adopt(void* handle) {
  file_.number = file_number(handle, H5I_FILE);
  Session& session = Session::current();
  if (File* known = session.find_file(file_.number)) {
    known->handles.push_back(handle);
    return;
  }

  if (purpose_ == Purpose::replace) leftovers_.value().after_replacing();
  const unsigned intent = file_intent(handle);
  file_.handles = {handle};
  file_.writer = getpid();
  file_.writable = (intent & kReadWrite) != 0;
  file_.expects_markers = purpose_ == Purpose::read && leftovers_.value().exist();
  if ((intent & kSwmr) != 0) {
    file_.pass_through("it is open for SWMR");
  } else if (file_.uses_mpi && !communicator_) {
    file_.pass_through("the connector was not built for this program's MPI, or the driver is not MPI-IO");
  } else if (!file_.uses_mpi &&
             ((features_ & H5FD_FEAT_ALLOW_FILE_IMAGE) != 0 || (features_ & H5FD_FEAT_DATA_SIEVE) == 0)) {
    file_.pass_through("its driver keeps it in memory, or is unknown");
  } else {
    together([&] { file_.space = ChunkSpace(handle, access_); });
    if (file_.writable) prepare_to_write();
  }
  if (file_.writable || !file_.space.is_one_file()) file_.hot.reset();
  if (file_.hot) file_.hot->confirm(file_);
  const tiers::Identity identity = file_.backlog() != nullptr ? file_.backlog()->identity()
                                   : leftovers_               ? leftovers_->identity()
                                                              : tiers::Identity();
  file_.deposits = std::make_shared<engine::DepositReader>(file_.staging->shared_stager(), identity);
  session.files.emplace(file_.number, std::move(file_));
}

void Opening::open_backlog() {
  try {
    if (file_.space.is_one_file()) file_.staging->open_backlog();
  } catch (const std::system_error& error) {
    // Without a descriptor nothing is synced, which a passing failure must not bring about.
    if (error.code() != std::errc::permission_denied && error.code() != std::errc::no_such_file_or_directory) throw;
    config::log_info(file_.name, " is drained by HDF5 at each flush: ", error.what());
  }
}

void Opening::prepare_to_write() {
  together([&] { open_backlog(); });
  if (communicator_ && communicator_->size() > 1) join_ranks();
  if (purpose_ == Purpose::write && !file_.passes_through) protect_metadata(file_);
}

void Opening::join_ranks() {
  try {
    together([&] {
      if (!file_.can_reserve()) throw std::runtime_error("the connector cannot reserve chunks in it");
    });
    const bool is_one_host = file_.defers() && communicator_->first_of_each_host().size() == 1;
    file_.ranks = std::make_unique<Ranks>(file_.path, std::move(communicator_));
    file_.ranks->see_all_tiers = std::ranges::all_of(file_.config.tiers, [&](const config::Tier& tier) {
      return tier.shared || (is_one_host && tier.path.find(config::kRankPlaceholder) == std::string::npos);
    });
  } catch (const std::runtime_error& error) {
    config::log_warning("the ranks cannot stage ", file_.name, ": ", error.what());
    file_.pass_through(error.what());
  }
}

}  // namespace hcompress::vol
