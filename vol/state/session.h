// What the connector knows of one HDF5 library's open files and datasets. HDF5 lets one thread in at a time.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "vol/chunks/chunk_cache.h"
#include "vol/state/file.h"

namespace hcompress::vol {

class Session {
 public:
  // The room of a large contiguous dataset that the file on disk has already.
  struct Values {
    FileNumber file;
    uint64_t address;
    uint64_t size;
  };

  struct Handle {
    std::shared_ptr<Dataset> dataset;  // null unless the connector can take over its data
    std::shared_ptr<Dataset> plain;    // instead, for the reads of a file with hot data
    bool is_virtual = false;
    std::optional<uint64_t> examined_at;  // the count of commits at which the next was looked for
    std::optional<Values> values;
  };

  static Session& current();

  File* find_file(FileNumber number);
  // Null unless that is one of the program's own handles to a file.
  File* file_of_handle(void* handle);
  // Null where the dataset's data passes through.
  File* staging_file(const Dataset& dataset);

  // HDF5 opens some datasets behind the connector's back, and this meets them at their first use.
  const Handle& handle(void* dataset);
  const Handle* known_handle(void* dataset) const;
  void add_plain_handle(void* dataset) { (handles_[dataset] = {}).examined_at = commits; }
  // For a dataset that HDF5 is about to write. Null unless a crash may leave any mixture of its old and new bytes.
  const Values* values_of(void* dataset);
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
  ChunkPlaceholder placeholder;
  size_t held_bytes = 0;  // at least the memory that pending chunks take outside the tiers
  uint64_t commits = 0;
  // The calls by which the program may have come to depend on a dataset's token, such as making a reference.
  uint64_t revelations = 0;
  bool awaits_shutdown = false;
  bool has_had_read_cache = false;
  bool may_have_unlinked = false;

 private:
  std::shared_ptr<Dataset> share(std::shared_ptr<Dataset> described);

  std::unordered_map<void*, Handle> handles_;
  std::map<ObjectKey, std::shared_ptr<Dataset>> open_datasets_;
};

}  // namespace hcompress::vol
