#include "vol/leftovers.h"

#include <algorithm>

#include "config/log.h"
#include "config/paths.h"
#include "engine/closed_files.h"
#include "vol/native_index.h"

namespace hcompress::vol {
namespace {

// Looking beside the file takes long in a large directory.
tiers::Catalog catalog_of(const File& file, std::optional<int> rank = std::nullopt) {
  if (file.config.tiers.empty()) return engine::catalog_around(file.config, file.path);
  return tiers::Catalog(tiers::places_of(file.config.tiers, rank));
}

// Gives what is still missing, or nothing.
std::string recover(const File& file) {
  NativeIndex index(file.path);
  const engine::RecoveryReport report = engine::recover(file.path, catalog_of(file), index, {});
  if (report.filled_chunks > 0)
    config::log_info("drained ", report.filled_chunks, " chunks that were left for ", file.name);
  if (!report.problems.empty()) return report.problems.front();
  return report.missing.empty() ? "" : report.missing.front().dataset + ": " + report.missing.front().cause;
}

void recover_and_warn(const File& file) {
  const std::string missing = recover(file);
  if (!missing.empty()) config::log_warning(file.name, " is incomplete (", missing, "): `hcompress drain` tells more");
}

template <typename Work>
void for_own_drains(const tiers::Identity& identity, const Work& work) {
  for (const std::shared_ptr<engine::Backlog>& backlog : engine::ClosedFiles::all()) {
    if (backlog->identity() == identity) work(*backlog);
  }
}

}  // namespace

Leftovers::Leftovers(const File& file, Communicator* ranks) : file_(file), ranks_(ranks) {
  const auto look = [&] {
    try {
      const std::optional<tiers::FileStatus> status = tiers::posix_storage().status(file.path);
      if (!status) return 0U;
      identity_ = status->identity;
      const std::optional<int> rank =
          ranks != nullptr && ranks->size() > 1 ? std::optional(ranks->rank()) : std::nullopt;
      return catalog_of(file, rank).has_journals(identity_.inode) ? 1U : 0U;
    } catch (const std::system_error&) {
      return 0U;  // HDF5 will say what is wrong with the path
    }
  };
  exist_ = (ranks != nullptr ? ranks->combine(look) : look()) != 0;
}

engine::Deposits Leftovers::deposits() const { return engine::deposits_for(catalog_of(file_), identity_); }

// One after the other, since they may see the same journals.
void Leftovers::on_each_host(const std::function<void()>& work) {
  if (ranks_ == nullptr) return work();
  for (const int rank : ranks_->first_of_each_host()) {
    ranks_->agree([&] {
      if (rank == ranks_->rank()) work();
    });
  }
}

void Leftovers::before_reading() {
  if (!exist_) return;
  const bool are_all_shared = std::ranges::all_of(file_.config.tiers, &config::Tier::shared);
  if (ranks_ != nullptr && ranks_->first_of_each_host().size() > 1 && !are_all_shared) {
    // What this job is still draining, the other nodes cannot see.
    ranks_->agree([&] { for_own_drains(identity_, [](engine::Backlog& backlog) { backlog.conclude(); }); });
  }
  // A lock may not be seen from another host, so the writer is taken for dead only on its own.
  const auto has_died = [](const std::shared_ptr<tiers::Deposit>& deposit) {
    const bool is_unclosed = deposit->journal() != nullptr && !deposit->journal()->is_closed;
    return is_unclosed && deposit->journal()->header.host == config::host_name() && deposit->try_lock();
  };
  on_each_host([&] {
    try {
      const bool needs_recovery = std::ranges::any_of(deposits(), has_died);
      if (needs_recovery) recover_and_warn(file_);
    } catch (const std::runtime_error& error) {
      config::log_warning("cannot recover ", file_.name, ": ", error.what());
    }
  });
}

void Leftovers::before_writing() {
  for_own_drains(identity_, [](engine::Backlog& backlog) { backlog.conclude(); });
  if (!exist_) return;
  on_each_host([&] {
    const bool is_open = std::ranges::any_of(deposits(), [](const auto& one) { return !engine::lock_when_free(*one); });
    if (!is_open) recover_and_warn(file_);
  });
}

void Leftovers::before_replacing() {
  for_own_drains(identity_, [this](engine::Backlog& backlog) {
    backlog.hand_over();
    has_stopped_drain_ = true;
  });
  if (!exist_) return;
  on_each_host([&] {
    for (const auto& deposit : deposits()) engine::lock_when_free(*deposit);
  });
}

void Leftovers::after_refusal() const {
  if (!has_stopped_drain_ || file_.config.drain == config::Drain::manual) return;
  const KeptErrors why_it_was_refused;
  try {
    recover_and_warn(file_);
  } catch (const std::runtime_error& error) {
    config::log_warning(file_.name, " is incomplete until `hcompress drain` has run: ", error.what());
  }
}

void Leftovers::after_replacing() {
  if (!exist_) return;
  on_each_host([&] {
    try {
      for (const auto& deposit : deposits()) {
        if (deposit->try_lock() && engine::is_for(*deposit, file_.path, identity_)) deposit->remove();
      }
    } catch (const std::runtime_error& error) {
      config::log_warning("cannot remove what was staged for the old ", file_.name, ": ", error.what());
    }
  });
}

void complete_from_tiers(File& read_only) {
  if (read_only.writable || !read_only.expects_markers) return;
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
  read_only.expects_markers = false;
}

}  // namespace hcompress::vol
