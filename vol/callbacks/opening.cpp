#include "vol/callbacks/opening.h"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>

#include "config/environment.h"
#include "config/log.h"
#include "config/paths.h"
#include "vol/callbacks/callbacks.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/drain/room.h"
#include "vol/hdf5/settings.h"
#include "vol/io/cached_reads.h"
#include "vol/mpi/mpi_library.h"

namespace hcompress::vol {
namespace {

// HDF5 loads a filter to read, but not to write or to extend, and reaches datasets in ways that we do not see.
void load_filter() {
  const ExpectedErrors reported_when_it_is_needed;
  h5().H5Zfilter_avail(filter::kFilterId);
}

// A file with chunks of its own in the tiers takes up to five descriptors, which are the program's to use too.
bool are_descriptors_scarce() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && Session::current().files.size() >= limit.rlim_cur / 16;
}

}  // namespace

void attach_atomic_driver(File& file) {
  file.atomic_driver = AtomicDriver::attach(file.allocator.driver(), file.allocator.descriptor(), file.path());
  if (!file.atomic_driver) return;
  file.on_disk.note_atomic();
  file.staged()->destination().on_failed_sync = [driver = file.atomic_driver] { driver->file().note_failed_sync(); };
}

Opening::Opening(const char* name, hid_t access, Purpose purpose)
    : access_(access), purpose_(purpose), features_(driver_features(access)) {
  file_.name = name;
  file_.mode.uses_mpi = (features_ & H5FD_FEAT_HAS_MPI) != 0;
  if (file_.mode.uses_mpi) meet_ranks(name);
  if (!communicator_) configure(absolute_path(name));
  load_filter();
  is_aligned_ = purpose != Purpose::read && asks_for_alignment(access);
  if (is_aligned_ ||
      (purpose != Purpose::read && (features_ & (H5FD_FEAT_SUPPORTS_SWMR_IO | H5FD_FEAT_HAS_MPI)) != 0)) {
    check(h5().H5Pget_small_data_block_size(access, &file_.mode.small_data_block_size.emplace()),
          "read the file's properties");
    changed_access_ = with_packed_chunks(access);
  }
  Session& session = Session::current();
  if (!session.awaits_shutdown) check(h5().H5atclose(drain_at_shutdown, const_cast<Hdf5*>(&h5())), "prepare for exit");
  session.awaits_shutdown = true;

  // A file in memory need not replace the one of its name.
  if (purpose == Purpose::replace && (features_ & H5FD_FEAT_ALLOW_FILE_IMAGE) != 0) purpose_ = Purpose::create;
  if (purpose != Purpose::read && hosts_.is_leader) reclaim_deleted_files(file_);
  if (purpose_ != Purpose::create) recover();
  if (purpose == Purpose::read) file_.read_cache = CachedReads::of(file_);
  if (purpose != Purpose::read && mpi_destination_) mpi_destination_->note_descriptors();
}

void Opening::recover() {
  OpenRecovery& recovery = recovery_.emplace(file_, communicator_.get(), hosts_);
  if (purpose_ == Purpose::write) return recovery.before_writing();
  if (purpose_ == Purpose::replace) return recovery.before_replacing();
  if (recovery.has_journals() && (!communicator_ || communicator_->rank() == 0))
    file_.keeps_unread = std::make_unique<tiers::KeepsUnread>(file_.path());
  recovery.before_reading();
}

void Opening::meet_ranks(const char* name) {
  try {
    communicator_ = communicator_of(access_);
  } catch (const UnservedMpi& unserved) {
    static bool has_said = false;
    if (config::job_rank().index != 0 || std::exchange(has_said, true)) return;
    file_.mode.notice = std::string(unserved.what()) + ", so its shared files are left to plain HDF5";
    config::log_warning(file_.mode.notice);
  }
  if (!communicator_) return;
  hosts_ = meet(*communicator_, purpose_ != Purpose::read, [&]() -> const config::Config& {
    configure(mpi_destination_.emplace(name, *communicator_).path());
    return file_.config();
  });
  engine::limit_cores(hosts_.cores);
}

void Opening::configure(const std::string& path) {
  config::Config config = load_settings(access_).for_file(std::filesystem::path(path).lexically_normal().string());
  const bool spares_descriptors = !file_.mode.uses_mpi && are_descriptors_scarce();
  if (spares_descriptors) config.drain = config::Drain::close;
  file_.staging = std::make_shared<Staging>(config, path, communicator_ ? communicator_->rank() : 0);
  if (spares_descriptors) file_.staging->stager().share_segments();
  // The first default tier is memory too, and nothing there is ever acknowledged.
  if (config.has_default_tiers && config.drain == config::Drain::close && !file_.mode.uses_mpi)
    file_.staging->stager().skip_tiers_if_possible();
}

void* Opening::finish(void* handle, hid_t transfer) {
  if (handle == nullptr) {
    changed_access_.close_keeping_errors();
    if (recovery_) recovery_->after_refusal();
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

  const unsigned intent = file_intent(handle);
  file_.handles = {handle};
  file_.mode.writable = (intent & kReadWrite) != 0;
  const bool is_identified = !communicator_ || !file_.mode.writable || identify_mpi_file();
  if (purpose_ == Purpose::replace && is_identified) recovery_.value().after_replacing();
  file_.mode.is_swmr_writer = file_.mode.writable && (intent & kSwmr) != 0;
  if (!file_.mode.writable && (intent & kSwmr) != 0) {
    file_.pass_through("it is open for SWMR");
  } else if (!is_identified) {
    config::log_warning("cannot tell which file MPI has opened as ", file_.name);
    file_.pass_through("it is not known which file that is");
  } else if (file_.mode.uses_mpi && !communicator_) {
    file_.pass_through("the connector cannot serve the program's MPI, or the driver is not MPI-IO");
  } else if (!file_.mode.uses_mpi &&
             ((features_ & H5FD_FEAT_ALLOW_FILE_IMAGE) != 0 || (features_ & H5FD_FEAT_DATA_SIEVE) == 0)) {
    file_.pass_through("its driver keeps it in memory, or is unknown");
  } else {
    together([&] { file_.allocator = ChunkAllocator(handle, access_); });
    if (file_.mode.writable && !file_.mode.is_swmr_writer) prepare_to_write(handle);
  }
  if (file_.mode.writable || !file_.allocator.is_one_file()) file_.read_cache.reset();
  if (file_.read_cache) file_.read_cache->confirm(file_);
  const tiers::Identity identity = file_.staged() != nullptr ? file_.staged()->identity()
                                   : recovery_               ? recovery_->identity()
                                                             : tiers::Identity();
  file_.staged_reads = std::make_shared<engine::StagedReads>(file_.staging->shared_stager(), identity);
  file_.staged_reads->set_expects_markers(purpose_ == Purpose::read && recovery_.value().has_journals());
  if (file_.staged_reads->expects_markers() && hosts_.count > 1 && !hosts_.are_tiers_shared &&
      !file_.mode.passes_through)
    file_.remote_chunks = RemoteChunks::meet(std::move(communicator_), hosts_, file_.path(), file_.staged_reads);
  session.files.emplace(file_.number, std::move(file_));
}

bool Opening::identify_mpi_file() {
  MpiDestination& destination = mpi_destination_.value();
  if (!destination.confirm()) return false;
  together([&] {
    if (destination.path() != file_.path()) configure(destination.path());
  });
  return true;
}

void Opening::open_destination() {
  if (!file_.allocator.is_one_file()) return;
  try {
    file_.staging->open(mpi_destination_ ? mpi_destination_->open()
                                         : tiers::borrow_file(file_.allocator.descriptor(), file_.path()));
  } catch (const std::system_error& error) {
    // Without a descriptor nothing is synced, which a passing failure must not bring about.
    if (error.code() != std::errc::permission_denied && error.code() != std::errc::no_such_file_or_directory) throw;
    config::log_info(file_.name, " is drained by HDF5 at each flush: ", error.what());
    return;
  }
  if (!file_.mode.uses_mpi) attach_atomic_driver(file_);
  if (file_.atomic_driver) return;
  file_.held_flushes =
      std::make_unique<engine::AtomicFile>(file_.staged()->file(), file_.allocator.size(), file_.directory());
}

void Opening::plan_use_of_space(void* handle) {
  constexpr const char* kRead = "read the file's properties";
  // A chunk under a page shares it with others, so small ones waste less of large pages.
  constexpr hsize_t kLargePage = 256 << 10;
  constexpr hsize_t kSlabsPerPage = 8;
  const Id creation = file_creation_properties(handle);
  H5F_fspace_strategy_t strategy{};
  hbool_t persists = false;
  hsize_t page = 0;
  H5F_libver_t oldest_format{};
  check(h5().H5Pget_file_space_strategy(creation, &strategy, &persists, nullptr), kRead);
  check(h5().H5Pget_file_space_page_size(creation, &page), kRead);
  check(h5().H5Pget_libver_bounds(access_, &oldest_format, nullptr), kRead);
  const bool has_large_pages = strategy == H5F_FSPACE_STRATEGY_PAGE && page >= kLargePage;
  size_t slab_bytes = has_large_pages ? std::min<size_t>(kSlabBytes, page / kSlabsPerPage) : kSlabBytes;
  if (is_aligned_ && !file_.allocator.is_one_file()) slab_bytes = 0;
  using Origin = FilterUse::Origin;
  const bool is_revisable = !file_.mode.uses_mpi && file_.can_reserve() && !file_.defers() &&
                            file_.allocator.user_block() == 0 && !persists &&
                            strategy == H5F_FSPACE_STRATEGY_FSM_AGGR && oldest_format <= H5F_LIBVER_V18;
  const Origin created = is_revisable ? Origin::created_and_revisable : Origin::created;
  file_.filter_use = {purpose_ == Purpose::write ? Origin::existing : created, file_.config().datasets.min_size,
                      slab_bytes};
  const uint64_t size = file_.atomic_driver ? file_.atomic_driver->file().committed_size() : file_.allocator.size();
  file_.space = {size, file_.can_reserve() && !persists && strategy != H5F_FSPACE_STRATEGY_PAGE};
}

void Opening::prepare_to_write(void* handle) {
  together([&] {
    open_destination();
    plan_use_of_space(handle);
  });
  if (communicator_ && communicator_->size() > 1) join_ranks();
  if (purpose_ != Purpose::write || file_.mode.passes_through) return;
  protect_metadata(file_);
  adopt_holes(file_);
}

void Opening::join_ranks() {
  try {
    together([&] {
      if (!file_.can_reserve()) throw std::runtime_error("the connector cannot reserve chunks in it");
    });
    file_.ranks = std::make_unique<Ranks>(file_.path(), std::move(communicator_), hosts_);
    file_.queue().share_syncs();
    file_.ranks->prefill = std::make_shared<engine::Prefill>(file_.staged()->destination().file());
    file_.ranks->partners = find_partners(*file_.ranks->communicator, hosts_, file_.config());
    file_.ranks->probe.expected_bytes = file_.allocator.size();
    share_probe(file_, 0);
  } catch (const std::runtime_error& error) {
    config::log_warning("the ranks cannot stage ", file_.name, ": ", error.what());
    file_.pass_through(error.what());
  }
}

}  // namespace hcompress::vol
