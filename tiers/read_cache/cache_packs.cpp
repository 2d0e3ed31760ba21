#include "tiers/read_cache/cache_packs.h"

#include <set>

#include "codecs/base/checksum.h"
#include "config/log.h"

namespace hcompress::tiers {
namespace {

constexpr uint64_t kBatchSize = 1 << 20;
constexpr size_t kMostOpen = 4;
constexpr int64_t kSecondsBetweenUses = 60;

bool is_gone(const std::system_error& error) { return error.code() == std::errc::no_such_file_or_directory; }

}  // namespace

void CachePacks::refresh() {
  std::set<std::string> present;
  for (const Entry& entry : list_cache_files(tier_, cache_prefix(version_, CacheFileKind::pack))) {
    const auto pack = packs_.try_emplace(entry.name).first;
    try {
      if (pack->second.scanned < entry.size) scan(pack);
      present.insert(entry.name);
    } catch (const std::system_error& error) {
      config::log_debug(error.what());
    }
  }
  for (auto pack = packs_.begin(); pack != packs_.end();)
    pack = present.contains(pack->first) ? std::next(pack) : forget(pack);
}

std::optional<uint64_t> CachePacks::size_of(const FileRange& range) const {
  const auto found = index_.find(range);
  return found == index_.end() ? std::nullopt : std::optional(found->second.row.size);
}

bool CachePacks::read(const FileRange& range, double reads, MutableBytes out) {
  const Location location = index_.at(range);
  const std::string& name = location.pack->first;
  try {
    open(name).file().read(location.offset, out);
    if (codecs::xxh3(out) == location.row.checksum) {
      note_use(location.pack, reads);
      return true;
    }
    config::log_warning("removing ", name, " from the tier '", tier_.settings().name, "': it has a wrong checksum");
  } catch (const std::system_error& error) {
    if (!is_gone(error)) config::log_warning("removing a hot replica: ", error.what());
  }
  remove_cache_file(tier_, name);
  forget(location.pack);
  return false;
}

bool CachePacks::add(const FileRange& range, double reads, ByteView replica) try {
  // A pack is evicted whole, so a tier is cut into several.
  if (own_ && own_->end + pending_size() > std::max(kBatchSize, tier_.settings().capacity / 32)) flush(true);
  if (!claim(sizeof(ReplicaRow) + replica.size(), reads)) return false;
  rows_.push_back({range, replica.size(), codecs::xxh3(replica)});
  payload_.insert(payload_.end(), replica.begin(), replica.end());
  most_reads_ = std::max(most_reads_, reads);
  if (payload_.size() >= kBatchSize) write_pending();
  return true;
} catch (const std::system_error& error) {
  abandon(error);
  return false;
}

void CachePacks::flush(bool should_seal) {
  try {
    write_pending();
    if (should_seal && own_ && own_->size > own_->end) open(own_->name).file().resize(own_->end);
  } catch (const std::system_error& error) {
    abandon(error);
  }
  if (should_seal) own_.reset();
  payload_.shrink_to_fit();
  open_.clear();
}

const CacheFile& CachePacks::open(const std::string& name) {
  if (const auto found = open_.find(name); found != open_.end()) return found->second;
  if (open_.size() >= kMostOpen) open_.clear();
  return open_.emplace(name, CacheFile(tier_.open(name), name)).first->second;
}

void CachePacks::scan(Packs::iterator pack) {
  const CacheFile& file = open(pack->first);
  uint64_t& scanned = pack->second.scanned;
  if (scanned == 0) scanned = file.read_start().value_or(Batch()).end;
  if (scanned == 0) return;
  while (const std::optional<Batch> batch = file.read_batch(scanned)) {
    uint64_t offset = batch->payload_offset;
    for (const ReplicaRow& row : batch->rows<ReplicaRow>()) {
      if (row.size > batch->end - offset) break;
      index_.insert_or_assign(row.range, Location{pack, offset, row});
      offset += row.size;
    }
    scanned = batch->end;
  }
}

CachePacks::Packs::iterator CachePacks::forget(Packs::iterator pack) {
  std::erase_if(index_, [&](const auto& entry) { return entry.second.pack == pack; });
  open_.erase(pack->first);
  return packs_.erase(pack);
}

// Seldom, since it is a write. A tier that takes none can still be read.
void CachePacks::note_use(Packs::iterator pack, double reads) try {
  Use& known = pack->second.use;
  const Use now = Use::now(reads);
  if (reads < 1.2 * known.reads && now.time < known.time + kSecondsBetweenUses) return;
  const CacheFile& file = open(pack->first);
  known = {std::max(reads, file.read_use().heat()), now.time};
  file.write_use(known);
} catch (const std::system_error& error) {
  config::log_debug(error.what());
}

bool CachePacks::claim(uint64_t more, double reads) {
  const uint64_t start = CacheFile::start_size(version_.path());
  const uint64_t end = (own_ ? own_->end : start) + pending_size() + more;
  const uint64_t size = own_ ? own_->size : 0;
  if (end <= size) return true;
  if (tier_.evictable_room(end - size, reads) < end - size) return false;
  if (!own_) {
    own_ = {new_cache_name(version_, CacheFileKind::pack), start};
    open_.emplace(own_->name, CacheFile(tier_.create(own_->name), own_->name));
  }
  const uint64_t granted = tier_.claim(open(own_->name), end - size, reads);
  own_->size += granted;
  if (size == 0 && granted > 0) open(own_->name).write_start(version_.path(), Use::now(reads));
  if (size == 0 && granted == 0) remove_cache_file(tier_, std::exchange(own_, std::nullopt)->name);
  // Only a pack that is finished can yield to hotter data of its own process.
  if (granted == 0) flush(true);
  return granted > 0;
}

void CachePacks::write_pending() {
  if (!own_ || rows_.empty()) return;
  tier_.time_write(payload_.size(), [&] { open(own_->name).write_batch(own_->end, bytes_of(rows_), payload_); });
  own_->end += pending_size();
  rows_.clear();
  payload_.clear();
  const auto pack = packs_.try_emplace(own_->name).first;
  scan(pack);
  note_use(pack, std::exchange(most_reads_, 0));
}

// A pack that is gone was evicted, which is no failure.
void CachePacks::abandon(const std::system_error& error) {
  if (!is_gone(error)) tier_.fail_evictable(error);
  if (own_) remove_cache_file(tier_, own_->name);
  own_.reset();
  rows_.clear();
  payload_.clear();
  open_.clear();
}

}  // namespace hcompress::tiers
