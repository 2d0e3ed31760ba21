// What the connector knows of one HDF5 library's open files and datasets. HDF5 lets one thread in at a time.
#pragma once

#include <sys/types.h>

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "engine/deposits.h"
#include "engine/threads.h"
#include "vol/chunk_cache.h"
#include "vol/chunk_space.h"
#include "vol/dataset.h"
#include "vol/filter_use.h"
#include "vol/peer_reads.h"
#include "vol/write_log.h"

namespace hcompress::vol {

class HotData;

// For a file that several ranks have open for writing.
struct Ranks {
  Ranks(const std::string& file, std::unique_ptr<Communicator> all)
      : communicator(std::move(all)),
        log(file, *communicator),
        peers(std::make_shared<PeerReads>(file, *communicator)) {}

  std::unique_ptr<Communicator> communicator;
  WriteLog log;
  std::shared_ptr<PeerReads> peers;  // its hold() guards the file's pending chunks
  bool atomic = false;
  bool see_all_tiers = false;  // of the others too
  bool has_backlog = false;    // any of them
};

// How the file on disk, as of its last flush, differs from what HDF5 has in memory.
struct OnDisk {
  bool matters = false;       // it existed, or was flushed
  bool is_protected = false;  // from evictions
  bool has_freed_room = false;
  std::set<Token> lacks{};  // datasets
  size_t datasets_behind = 0;
};

struct WholeChunk {
  Token dataset;
  Coords origin;
  size_t raw_size;
};

// Lives while the program has a handle to the file. Objects that outlive those, or that were reached through an
// external link alone, are left to the filter.
struct File {
  FileNumber number = 0;
  std::string name;
  std::string path;  // absolute
  config::Config config;
  std::shared_ptr<Staging> staging;
  ChunkSpace space;
  std::unique_ptr<Ranks> ranks;
  std::vector<void*> handles;
  std::map<Token, std::shared_ptr<Dataset>> dirty;
  std::deque<WholeChunk> ahead;  // that may be drained before the next flush
  size_t ahead_bytes = 0;
  OnDisk on_disk;
  FilterUse filter_use;
  std::set<Token> kept_unfiltered;  // the datasets whose chunks' addresses the program has been told
  size_t slab_bytes = kSlabBytes;   // 0 where no dataset is to be given the filter
  std::shared_ptr<engine::DepositReader> deposits;
  std::shared_ptr<HotData> hot;  // null unless it is read-only, and may have hot replicas
  pid_t writer = 0;              // a forked child leaves its parent's writes to the parent
  bool writable = false;
  bool uses_mpi = false;
  bool passes_through = false;
  bool is_swmr_writer = false;
  bool has_staged = false;     // ever, and so is synced at each flush
  bool is_in_a_hurry = false;  // during a commit that does not wait for the destination
  bool expects_markers = false;
  bool wants_drain = false;        // at the first chance
  bool may_have_unlinked = false;  // objects that closing will delete
  uint64_t final_size = 0;         // for the report

  bool is_ours_to_write() const { return writable && writer == engine::this_process(); }
  // Null unless the file is writable, and its driver is HDF5's default or MPI-IO.
  engine::Backlog* backlog() const { return staging->backlog(); }
  bool can_reserve() const { return backlog() != nullptr && space.can_reserve() && !is_swmr_writer; }
  bool defers() const { return config.drain != config::Drain::close; }
  // Runs `local`. With ranks, it throws on all of them or on none.
  void together(const std::function<void()>& local) const { ranks ? ranks->communicator->agree(local) : local(); }
  void pass_through(const std::string& reason);
};

// An open dataset, with its file.
struct Access {
  void* handle;
  const std::shared_ptr<Dataset>& dataset;
  File& file;
};

class Session {
 public:
  struct Handle {
    std::shared_ptr<Dataset> dataset;  // null unless the connector can take over its data
    std::shared_ptr<Dataset> plain;    // instead, for the reads of a file with hot data
    bool is_virtual = false;
  };

  static Session& current();

  File* find_file(FileNumber number);
  // Null where the dataset's data passes through.
  File* staging_file(const Dataset& dataset);

  // HDF5 opens some datasets behind the connector's back, and this meets them at their first use.
  const Handle& handle(void* dataset);
  const Handle* known_handle(void* dataset) const;
  void add_plain_handle(void* dataset) { handles_[dataset] = {}; }
  void remove_handle(void* dataset) noexcept;

  // Those that this process has written to.
  void for_each_open_dataset(FileNumber file, void (*visit)(void* handle, Dataset& dataset));

  // A file that is read from the tiers stays known after its close, for its objects that are still open. Nothing says
  // when the last of them goes, so the oldest such files are forgotten.
  void limit_lingering_files() noexcept;
  // Drops whatever is still staged for it.
  void remove_file(FileNumber number) noexcept;
  void clear() noexcept;

  std::map<FileNumber, File> files;  // in the order that they were opened, which ranks agree on
  ChunkCache cache;
  InFlight in_flight;
  size_t held_bytes = 0;  // at least the memory that pending chunks take outside the tiers
  bool awaits_shutdown = false;
  bool has_had_hot_data = false;
  bool may_have_unlinked = false;

 private:
  std::shared_ptr<Dataset> share(std::shared_ptr<Dataset> described);

  std::unordered_map<void*, Handle> handles_;
  std::map<ObjectKey, std::shared_ptr<Dataset>> open_datasets_;
};

}  // namespace hcompress::vol
