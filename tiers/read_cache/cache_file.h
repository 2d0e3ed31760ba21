// The files in which a tier keeps hot replicas and read counts; docs/hot-data.md gives the layout.
#pragma once

#include <compare>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "tiers/fs/storage.h"
#include "tiers/read_cache/file_version.h"

namespace hcompress::tiers {

// A chunk, or a slab of a contiguous dataset, by its place in the HDF5 file.
struct FileRange {
  uint64_t address = 0;
  uint64_t size = 0;

  auto operator<=>(const FileRange&) const = default;
};

// No reader looks at a draft.
enum class CacheFileKind : char { pack = 'p', tally = 't', draft = 'd' };

// Of all this user's.
std::string cache_prefix();
std::string cache_prefix(const FileVersion& version, CacheFileKind kind);
std::string new_cache_name(const FileVersion& version, CacheFileKind kind);
// `prefix` is cache_prefix().
inline bool is_hot(const Entry& entry, std::string_view prefix) {
  return entry.is_ours && entry.name.starts_with(prefix);
}

// How often the hottest data in a file has been read, and when last.
struct Use {
  double reads = 0;
  int64_t time = 0;  // seconds since 1970

  static Use now(double reads);
  // The reads, halved for every six hours since.
  double heat() const;
};

// A table, and after it the bytes that it describes.
struct Batch {
  std::vector<uint8_t> table;
  uint64_t payload_offset = 0;
  uint64_t end = 0;

  template <typename Row>
  std::vector<Row> rows() const {
    std::vector<Row> all(table.size() / sizeof(Row));
    if (!all.empty()) std::memcpy(all.data(), table.data(), all.size() * sizeof(Row));
    return all;
  }
};

template <typename Row>
std::span<const uint8_t> table_of(const std::vector<Row>& rows) {
  return {reinterpret_cast<const uint8_t*>(rows.data()), rows.size() * sizeof(Row)};
}

// Throws as File does. What is damaged, unfinished or of another format version reads as nothing.
class CacheFile {
 public:
  // Every checksum depends on the version in `name`, so a file is of no use under that of another.
  CacheFile(std::unique_ptr<File> file, std::string_view name);

  static uint64_t start_size(const FileVersion& version);
  static uint64_t batch_size(uint64_t table_size, uint64_t payload_size);

  File& file() const { return *file_; }
  // The first batch, whose table is the HDF5 file's path.
  std::optional<Batch> read_start() const;
  std::optional<Batch> read_batch(uint64_t offset) const;
  std::optional<Use> read_use() const;

  void write_start(const FileVersion& version, const Use& use) const;
  void write_batch(uint64_t offset, std::span<const uint8_t> table, std::span<const uint8_t> payload) const;
  void write_use(const Use& use) const;

 private:
  std::unique_ptr<File> file_;
  uint64_t salt_;
};

}  // namespace hcompress::tiers
