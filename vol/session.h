// What the connector knows of one HDF5 library's open files and datasets. HDF5 lets one thread in at a time.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "vol/chunk_cache.h"
#include "vol/chunk_space.h"
#include "vol/dataset.h"
#include "vol/write_log.h"

namespace hcompress::vol {

// For a file that several ranks have open for writing.
struct Ranks {
  Ranks(const std::string& file, std::unique_ptr<Communicator> all)
      : communicator(std::move(all)), log(file, *communicator) {}

  std::unique_ptr<Communicator> communicator;
  WriteLog log;
  bool atomic = false;
};

// Lives while the program has a handle to the file. Objects that outlive those, or that were reached through an
// external link alone, are left to the filter.
struct File {
  FileNumber number = 0;
  std::string name;
  config::Config config;
  std::shared_ptr<Staging> staging;
  ChunkSpace space;
  std::unique_ptr<Ranks> ranks;
  std::vector<void*> handles;
  std::map<Token, std::shared_ptr<Dataset>> dirty;
  pid_t writer = 0;  // a forked child leaves its parent's writes to the parent
  bool writable = false;
  bool uses_mpi = false;
  bool passes_through = false;
  bool wants_drain = false;        // at the first chance
  bool may_have_unlinked = false;  // objects that closing will delete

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

  // Drops whatever is still staged for it.
  void remove_file(FileNumber number) noexcept;
  void clear() noexcept;

  std::map<FileNumber, File> files;  // in the order that they were opened, which ranks agree on
  ChunkCache cache;
  InFlight in_flight;
  size_t held_bytes = 0;  // at least the memory that pending chunks take outside the tiers
  bool awaits_shutdown = false;
  bool may_have_unlinked = false;

 private:
  std::shared_ptr<Dataset> share(std::shared_ptr<Dataset> described);

  std::unordered_map<void*, Handle> handles_;
  std::map<ObjectKey, std::shared_ptr<Dataset>> open_datasets_;
};

}  // namespace hcompress::vol
