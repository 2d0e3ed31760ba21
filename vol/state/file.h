// An open file: one owner for each thing that the connector knows of it.
#pragma once

#include <filesystem>

#include "config/log.h"
#include "engine/recovery/staged_reads.h"
#include "tiers/journal/watched_files.h"
#include "vol/chunks/file_space.h"
#include "vol/hdf5/atomic_driver.h"
#include "vol/hdf5/chunk_allocator.h"
#include "vol/hdf5/write_watch.h"
#include "vol/mpi/ranks.h"
#include "vol/mpi/remote_chunks.h"
#include "vol/policy/filter_use.h"
#include "vol/state/dirty_datasets.h"
#include "vol/state/disk_state.h"

namespace hcompress::vol {

class CachedReads;

// How the program has it open.
struct OpenMode {
  bool writable = false;
  bool uses_mpi = false;
  bool is_swmr_writer = false;
  bool passes_through = false;                   // the connector leaves its data alone
  std::optional<hsize_t> small_data_block_size;  // the program's, where the connector has changed it
  std::string notice;                            // for `hcompress run` to show
};

// Lives while the program has a handle to the file. Objects that outlive those, or that were reached through an
// external link alone, are left to the filter.
struct File {
  FileNumber number = 0;
  std::string name;
  std::vector<void*> handles;
  OpenMode mode;

  std::shared_ptr<Staging> staging;  // the way into the tiers, and on into the file
  DirtyDatasets dirty;
  WholeChunks whole_chunks;
  SmallUpdates small_updates;
  ChunkAllocator allocator;
  FileSpace space;
  DiskState on_disk;
  // A file that the connector commits has one of these: the first if it is serial.
  std::shared_ptr<AtomicDriver> atomic_driver;
  std::unique_ptr<engine::AtomicFile> held_flushes;
  FilterUse filter_use;
  std::unique_ptr<Ranks> ranks;             // null unless several have it open for writing
  std::unique_ptr<WriteWatch> write_watch;  // while threads fill an MPI file
  std::shared_ptr<engine::StagedReads> staged_reads;
  std::shared_ptr<RemoteChunks> remote_chunks;  // null unless ranks read it, and some host has chunks of it staged
  std::shared_ptr<CachedReads> read_cache;      // null unless it is read-only, with `hot_data`
  std::unique_ptr<tiers::KeepsUnread> keeps_unread;

  const config::Config& config() const { return staging->stager().config(); }
  const std::string& path() const { return staging->stager().file(); }
  std::string directory() const { return std::filesystem::path(path()).parent_path(); }
  // Null unless the file is writable, and its driver is HDF5's default or MPI-IO.
  engine::StagedFile* staged() const { return staging->staged_file(); }
  engine::WriteBackQueue& queue() const { return staged()->queue(); }

  // A forked child leaves its parent's writes to the parent.
  bool is_ours_to_write() const { return mode.writable && !staging->is_inherited(); }
  bool can_reserve() const { return staged() != nullptr && allocator.can_reserve() && !mode.is_swmr_writer; }
  bool commits() const { return staged() != nullptr && !mode.is_swmr_writer && !mode.passes_through; }
  bool is_first_rank() const { return !ranks || ranks->communicator->rank() == 0; }
  bool defers() const { return config().drain != config::Drain::close; }
  // Runs `local`. With ranks, it throws on all of them or on none.
  void together(const std::function<void()>& local) const { ranks ? ranks->communicator->agree(local) : local(); }
  void pass_through(const std::string& reason) {
    mode.passes_through = true;
    if (atomic_driver) atomic_driver->release();
    config::log_info(name, " passes through: ", reason);
  }
};

// An open dataset, with its file.
struct Access {
  void* handle;
  const std::shared_ptr<Dataset>& dataset;
  File& file;
};

}  // namespace hcompress::vol
