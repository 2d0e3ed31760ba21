// The read cache's files in a tier: packs of replicas, and read counts. docs/format-tiers.md gives the layout.
#pragma once

#include "codecs/base/byte_reader.h"
#include "tiers/read_cache/file_version.h"
#include "tiers/store/tier.h"

namespace hcompress::tiers {

// A chunk, or a slab of a contiguous dataset, by its place in the HDF5 file.
struct FileRange {
  uint64_t address = 0;
  uint64_t size = 0;

  auto operator<=>(const FileRange&) const = default;
};

// The tables of a pack, and of read counts.
struct ReplicaRow {
  FileRange range;
  uint64_t size = 0;
  uint64_t checksum = 0;
};
struct CountRow {
  uint64_t address = 0;
  uint64_t bytes = 0;
};

// A table, and after it the bytes that it describes.
struct Batch {
  Buffer table;
  uint64_t payload_offset = 0;
  uint64_t end = 0;

  template <typename Row>
  std::vector<Row> rows() const {
    std::vector<Row> all;
    for (codecs::ByteReader in(table); in.rest().size() >= sizeof(Row);) all.push_back(in.get<Row>());
    return all;
  }
};

// Throws as File does. What is damaged, unfinished or of another format version reads as nothing.
class CacheFile : public EvictableFile {
 public:
  using EvictableFile::EvictableFile;

  static uint64_t batch_size(uint64_t table_size, uint64_t payload_size);
  static uint64_t start_size(const std::string& source) { return kHeaderSize + batch_size(source.size(), 0); }

  // The first batch, whose table is the HDF5 file's path.
  std::optional<Batch> read_start() const;
  std::optional<Batch> read_batch(uint64_t offset) const;
  void write_start(const std::string& source, const Use& use) const;
  void write_batch(uint64_t offset, ByteView table, ByteView payload) const;
};

// No reader looks at a draft.
enum class CacheFileKind : char { pack = 'p', counts = 't', draft = 'd' };

inline std::string cache_prefix(const FileVersion& version, CacheFileKind kind) {
  return evictable_prefix() + version.name() + static_cast<char>(kind);
}
inline std::string new_cache_name(const FileVersion& version, CacheFileKind kind) {
  return cache_prefix(version, kind) + std::to_string(new_owner());
}

// Neither throws: a tier that cannot be listed holds nothing, and a file that stays is evicted some day.
std::vector<Entry> list_cache_files(const Tier& tier, const std::string& prefix);
void remove_cache_file(Tier& tier, const std::string& name);

// By their HDF5 file's path, which is empty where it cannot be read, and whether they are of that file as it is now.
using CacheFileFilter = std::function<bool(const std::string& path, bool is_current)>;
// From the directories of all ranks. Gives their size, and throws as Storage does.
uint64_t remove_cache_files(const std::vector<config::Tier>& tiers, const CacheFileFilter& is_doomed);

}  // namespace hcompress::tiers
