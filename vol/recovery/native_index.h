// A closed file's chunk index, for recovery, through the calling library's native connector.
#pragma once

#include <map>

#include "engine/recovery/recovery.h"
#include "tiers/journal/watched_files.h"
#include "vol/hdf5/chunk_allocator.h"

namespace hcompress::vol {

class NativeIndex final : public engine::ChunkIndex {
 public:
  explicit NativeIndex(std::string path) : path_(std::move(path)) {}

  void clear_write_flag(tiers::File& file, bool is_certain) override;
  void open(bool writable) override;
  void close() override;
  std::optional<Dataset> describe(const Token& token) override;
  std::optional<Extent> find(const engine::ChunkKey& key) override;
  void replace(const engine::ChunkKey& key, ByteView stored) override;
  std::vector<Marked> find_markers(tiers::File& file) override;
  std::vector<std::string> find_damage(tiers::File& file, bool reads_chunks) override;

 private:
  struct Opened {
    Token token;
    Id id;
    void* handle;
    Dataset description;
    size_t raw_size;
  };

  // Null unless that is a dataset with our filter or deflate. Valid until the next call.
  const Opened* dataset(const Token& token);
  void require_sound(const Token& token, tiers::File& file, bool reads_chunks);
  std::map<uint64_t, Coords> origins_by_address(const Opened& opened);

  std::string path_;
  const tiers::KeepsUnread keeps_unread_{path_};
  const ExpectedErrors reported_by_the_caller_;
  Id file_;
  ChunkAllocator space_;
  std::map<Token, std::string> paths_;
  std::string listing_error_;
  std::optional<Opened> opened_;
};

}  // namespace hcompress::vol
