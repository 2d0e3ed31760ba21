#include "vol/chunks/file_space.h"

#include <algorithm>
#include <utility>

namespace hcompress::vol {
namespace {

constexpr size_t kMostMovableChunks = size_t{1} << 16;
// Compaction writes chunks a second time, so it must gain this share of the file.
constexpr uint64_t kSharesOfFile = 16;
constexpr uint64_t kLeastGain = 4096;

}  // namespace

bool FileSpace::is_fresh(uint64_t address, uint64_t size) const {
  if (is_in_doubt_) return false;
  const uint64_t old_part = std::clamp(committed_size_, address, address + size) - address;
  return old_part == 0 || given_out_.covers(address, old_part) || free_in_hdf5_.covers(address, old_part);
}

uint64_t FileSpace::allocate(uint64_t size, uint64_t alignment, uint64_t end) {
  if (is_in_doubt_) return end;
  std::optional<uint64_t> address = holes_.take(size, alignment);
  // A deletion has freed the end of the file, and reusing that is worth a detour through the redo log.
  if (!address && end < committed_size_) return end;
  if (!address) {
    const uint64_t start = holes_.take_before(end);
    address = (start + alignment - 1) / alignment * alignment;
    if (*address > start) holes_.add(start, *address - start);
  }
  if (*address < committed_size_) given_out_.add(*address, std::min(size, committed_size_ - *address));
  return *address;
}

void FileSpace::free(uint64_t address, uint64_t size) {
  chunks_.erase(address);
  const uint64_t old_part = std::clamp(committed_size_, address, address + size) - address;
  if (is_in_doubt_ || (old_part > 0 && !given_out_.covers(address, old_part))) return retired_.add(address, size);
  if (old_part > 0) given_out_.take_at(address, old_part);
  holes_.add(address, size);
}

void FileSpace::add_hole(uint64_t address, uint64_t size) {
  is_in_use_ = true;
  holes_.add(address, size);
}

void FileSpace::note_chunk(uint64_t address, Chunk chunk) {
  is_in_use_ = true;
  if (holes_.bytes() + retired_.bytes() == 0) return;  // then there is no hole below it
  chunks_.insert_or_assign(address, std::move(chunk));
  if (chunks_.size() > kMostMovableChunks) chunks_.erase(chunks_.begin());
}

std::vector<FileSpace::Move> FileSpace::plan_compaction(uint64_t end) {
  if (holes_.bytes() < std::max(kLeastGain, end / kSharesOfFile)) return {};
  tiers::FreeExtents left = holes_;
  std::vector<Move> moves;
  const uint64_t trimmed = left.take_before(end);
  uint64_t new_end = trimmed;
  for (auto next = chunks_.rbegin(); next != chunks_.rend(); ++next) {
    const auto& [address, chunk] = *next;
    if (address >= new_end) continue;
    const std::optional<uint64_t> target = address + chunk.size == new_end ? left.take(chunk.size) : std::nullopt;
    if (!target) break;
    moves.push_back({chunk, address, *target});
    new_end = left.take_before(address);
  }
  if (trimmed - new_end < std::max(kLeastGain, end / kSharesOfFile)) return {};
  for (const Move& move : moves) {
    holes_.take_at(move.to, move.chunk.size);
    given_out_.add(move.to, move.chunk.size);
  }
  return moves;
}

void FileSpace::note_commit(uint64_t size, tiers::FreeExtents free_in_hdf5) {
  const tiers::FreeExtents retired = std::exchange(retired_, {});
  for (const auto& [address, length] : retired.all()) holes_.add(address, length);
  given_out_ = {};
  free_in_hdf5_ = std::move(free_in_hdf5);
  committed_size_ = size;
  is_in_doubt_ = false;
}

}  // namespace hcompress::vol
