// The writes that put markers and chunks into the room that HDF5 has reserved in a native file.
#pragma once

#include <atomic>

#include "engine/commit/queued_chunks.h"

namespace hcompress::engine {

// A chunk's head is written once its body is synced: for as long as the head is a marker, readers know to wait. What
// lies under the marker may be an older version, whose checksums hold.
Head fill_body(tiers::File& file, uint64_t address, ByteView bytes);

// The name that follows a pending marker where the chunk has room for it. Empty if there is none, or no longer.
std::string host_after_marker(tiers::File& file, uint64_t address, uint64_t size, const MarkerName& name);

// A failure of the file throws std::system_error, and one of a tier std::runtime_error.
class DestinationFile {
 public:
  DestinationFile(std::shared_ptr<Stager> stager, std::shared_ptr<tiers::File> file)
      : stager_(std::move(stager)), file_(std::move(file)), identity_(file_->status().identity) {}

  const std::shared_ptr<tiers::File>& file() const { return file_; }
  const tiers::Identity& identity() const { return identity_; }
  uint64_t free_space() const;

  void mark(const QueuedChunk& chunk);
  // Fills the first chunk, and those of the next that are small and adjoin it. Gives how many. Leaves a marker in
  // place. Any thread may call it.
  size_t fill(std::span<const std::shared_ptr<QueuedChunk>> chunks);
  // Syncs what was filled, and then replaces the markers.
  void complete(const ChunkList& filled);
  void replace_markers(const ChunkList& filled);
  void sync();
  // While they are off, sync() does nothing.
  bool syncs() const { return syncs_; }
  void set_syncs(bool syncs) { syncs_ = syncs; }
  double sync_seconds() const { return sync_seconds_; }
  // Set before threads use this. The failure may have cost others' writes too.
  std::function<void()> on_failed_sync;
  // A parent frees its staged bytes once it has drained them, whether or not a forked child knows.
  Buffer read_filled(const Reservation& chunk) const;

  // From now on other programs can get at the file.
  void note_close(bool has_chunks);
  bool is_closed() const { return is_closed_; }
  // Moving a file to another file system is reading it, markers and all, and then removing it.
  bool was_read_since_close() const;

 private:
  void fill_one(QueuedChunk& chunk);
  Head marker_of(const QueuedChunk& chunk) const;
  Head require_unchanged(const QueuedChunk& chunk, const Head& filled) const;

  const std::shared_ptr<Stager> stager_;
  const std::shared_ptr<tiers::File> file_;
  const tiers::Identity identity_;
  uint64_t accessed_at_close_ = 0;
  bool is_closed_ = false;
  std::atomic<bool> syncs_ = true;
  std::atomic<double> sync_seconds_ = 0;
  std::atomic<bool> is_named_ = false;  // durably
};

}  // namespace hcompress::engine
