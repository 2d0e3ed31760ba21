#include "engine/commit/destination_file.h"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <system_error>

#include "codecs/base/scratch.h"
#include "config/paths.h"
#include "engine/staging/chunk_format.h"

namespace hcompress::engine {

Head fill_body(tiers::File& file, uint64_t address, ByteView bytes) {
  file.write(address + sizeof(Head), bytes.subspan(sizeof(Head)));
  return load<Head>(bytes.data());
}

std::string host_after_marker(tiers::File& file, uint64_t address, uint64_t size, const MarkerName& name) {
  const uint64_t start = address + sizeof(Head);
  const uint64_t end = std::min({address + size, start + HOST_NAME_MAX + 1, file.status().size});
  if (end <= start) return {};
  Buffer bytes(end - start);
  file.read(start, bytes);
  const std::string host(bytes.begin(), std::ranges::find(bytes, 0));
  return tiers::is_of_host(name.owner, name.id, host) ? host : "";
}

uint64_t DestinationFile::free_space() const try {
  return stager_->storage().free_space(std::filesystem::path(stager_->file()).parent_path());
} catch (const std::system_error&) {
  return UINT64_MAX;
}

Head DestinationFile::marker_of(const QueuedChunk& chunk) const {
  return chunk.copy_of.value_or(MarkerName{stager_->tier_writer().owner(), chunk.id}).marker();
}

void DestinationFile::mark(const QueuedChunk& chunk) {
  Buffer bytes;
  bytes.append(marker_of(chunk));
  bytes.append(bytes_of(config::host_name() + '\0'));
  file_->write(chunk.address, ByteView(bytes).first(std::min<size_t>(bytes.size(), chunk.size)));
}

size_t DestinationFile::fill(std::span<const std::shared_ptr<QueuedChunk>> chunks) {
  const uint64_t start = chunks.front()->address;
  size_t count = 0;
  uint64_t end = start;
  for (const auto& chunk : chunks) {
    if (is_closed_ || chunk->is_marked() || chunk->address != end || chunk->size >= tiers::kLeastEarlySync) break;
    end += chunk->size;
    ++count;
  }
  codecs::Scratch bytes(count > 1 ? end - start : 0);
  try {
    for (const auto& chunk : chunks.first(count > 1 ? count : 0))
      chunk->bytes.read(bytes.bytes().subspan(chunk->address - start, chunk->size));
  } catch (const std::runtime_error&) {
    count = 0;  // each then fails for itself
  }
  if (count < 2) return fill_one(*chunks.front()), 1;
  file_->write(start, bytes.bytes());
  if (end - start >= tiers::kLeastEarlySync) file_->start_sync(start, end - start);
  return count;
}

void DestinationFile::fill_one(QueuedChunk& chunk) {
  Buffer bytes;
  try {
    bytes = chunk.bytes.read();
  } catch (const std::runtime_error&) {
    if (!chunk.is_inherited) throw;
    bytes = read_filled(chunk);
  }
  chunk.head = load<Head>(bytes.data());
  // A head follows its synced body. Or else it is that of a newer chunk, which only looks the same.
  const bool is_there = is_closed_ && require_unchanged(chunk, chunk.head) == chunk.head;
  if (!chunk.is_marked()) {
    file_->write(chunk.address, bytes);
  } else if (!is_there) {
    fill_body(*file_, chunk.address, bytes);
  }
  if (bytes.size() >= tiers::kLeastEarlySync) file_->start_sync(chunk.address, bytes.size());
}

// Creating a file truncates it even where the lock then refuses, and MPI-IO takes no lock.
Head DestinationFile::require_unchanged(const QueuedChunk& chunk, const Head& filled) const {
  Head head{};
  if (file_->status().size >= chunk.address + chunk.size) file_->read(chunk.address, head);
  if (head == marker_of(chunk) || head == filled) return head;
  throw std::system_error(ESTALE, std::generic_category(), "another program has changed " + stager_->file());
}

void DestinationFile::complete(const ChunkList& filled) {
  sync();
  if (std::ranges::none_of(filled, &QueuedChunk::is_marked)) return;
  replace_markers(filled);
  sync();
}

void DestinationFile::replace_markers(const ChunkList& filled) {
  for (const auto& chunk : filled) {
    if (chunk->is_marked() && is_closed_) require_unchanged(*chunk, chunk->head);
    if (chunk->is_marked()) file_->write(chunk->address, chunk->head);
  }
}

void DestinationFile::sync() {
  if (!syncs_) return;
  const auto start = std::chrono::steady_clock::now();
  try {
    file_->sync();
  } catch (const std::system_error&) {
    if (on_failed_sync) on_failed_sync();
    throw;
  }
  sync_seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  try {
    if (!is_named_) stager_->storage().sync_directory(std::filesystem::path(stager_->file()).parent_path());
  } catch (const std::system_error& error) {
    // The directory may be closed to reading, or have another name by now.
    if (error.code() != std::errc::permission_denied && error.code() != std::errc::no_such_file_or_directory) throw;
  }
  is_named_ = true;
}

Buffer DestinationFile::read_filled(const Reservation& chunk) const {
  Buffer bytes(chunk.bytes.size());
  file_->read(chunk.address, bytes);
  if (!is_intact(bytes)) throw std::runtime_error("neither the tiers nor " + stager_->file() + " have a chunk whole");
  return bytes;
}

void DestinationFile::note_close(bool has_chunks) {
  if (has_chunks) accessed_at_close_ = file_->status().accessed;
  is_closed_ = true;
}

bool DestinationFile::was_read_since_close() const try {
  return is_closed_ && file_->status().accessed != accessed_at_close_;
} catch (const std::system_error&) {
  return true;
}

}  // namespace hcompress::engine
