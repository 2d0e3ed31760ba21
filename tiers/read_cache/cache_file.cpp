#include "tiers/read_cache/cache_file.h"

#include "codecs/base/checksum.h"
#include "config/log.h"
#include "tiers/journal/catalog.h"

namespace hcompress::tiers {
namespace {

// Ends with the format version.
constexpr std::array<uint8_t, 8> kSignature{'H', 'C', 'h', 't', 1, 0, 0, 0};
constexpr uint64_t kMaxTableSize = uint64_t{1} << 30;

struct BatchHead {
  uint64_t checksum = 0;  // of the rest, and the table
  uint64_t table_size = 0;
  uint64_t payload_size = 0;

  bool operator==(const BatchHead&) const = default;
};

BatchHead head_for(const CacheFile& file, ByteView table, uint64_t payload_size) {
  BatchHead head{codecs::xxh3(table), table.size(), payload_size};
  head.checksum = file.checksum(bytes_of_value(head));
  return head;
}

std::string source_of(const Tier& tier, const std::string& name) try {
  const std::optional<Batch> start = CacheFile(tier.open(name), name).read_start();
  return start ? std::string(start->table.begin(), start->table.end()) : "";
} catch (const std::system_error&) {
  return "";
}

}  // namespace

uint64_t CacheFile::batch_size(uint64_t table_size, uint64_t payload_size) {
  return sizeof(BatchHead) + table_size + payload_size;
}

std::optional<Batch> CacheFile::read_start() const {
  std::optional<Batch> first = read_batch(kHeaderSize);
  return first && file().read_value<std::array<uint8_t, 8>>(0) == kSignature ? std::move(first) : std::nullopt;
}

std::optional<Batch> CacheFile::read_batch(uint64_t offset) const {
  const uint64_t size = file().status().size;
  const uint64_t table_offset = offset + sizeof(BatchHead);
  if (table_offset > size) return std::nullopt;
  const auto head = file().read_value<BatchHead>(offset);
  const uint64_t rest = size - table_offset;
  if (head.table_size > std::min(rest, kMaxTableSize) || head.payload_size > rest - head.table_size)
    return std::nullopt;
  const uint64_t payload_offset = table_offset + head.table_size;
  Batch batch{Buffer(head.table_size), payload_offset, payload_offset + head.payload_size};
  file().read(table_offset, batch.table);
  if (head != head_for(*this, batch.table, head.payload_size)) return std::nullopt;
  return batch;
}

void CacheFile::write_start(const std::string& source, const Use& use) const {
  file().write(0, kSignature);
  write_use(use);
  write_batch(kHeaderSize, bytes_of(source), {});
}

// The head comes last, so that another process finds all of the batch or none.
void CacheFile::write_batch(uint64_t offset, ByteView table, ByteView payload) const {
  file().write(offset + sizeof(BatchHead) + table.size(), payload);
  file().write(offset + sizeof(BatchHead), table);
  file().write(offset, bytes_of_value(head_for(*this, table, payload.size())));
}

std::vector<Entry> list_cache_files(const Tier& tier, const std::string& prefix) try {
  std::vector<Entry> entries = tier.list(prefix);
  std::erase_if(entries, [](const Entry& entry) { return !entry.is_ours; });
  return entries;
} catch (const std::system_error&) {
  return {};
}

void remove_cache_file(Tier& tier, const std::string& name) try {
  tier.remove(name);
} catch (const std::exception& error) {
  config::log_warning(error.what());
}

uint64_t remove_cache_files(const std::vector<config::Tier>& tiers, const CacheFileFilter& is_doomed) {
  uint64_t removed = 0;
  for (const Place& place : places_of(tiers, std::nullopt)) {
    Tier tier({place.tier, place.directory, kNoLimit, {}}, 0);
    for (const Entry& entry : list_cache_files(tier, evictable_prefix())) {
      const std::string path = source_of(tier, entry.name);
      const std::optional<FileVersion> now = FileVersion::of(path);
      if (!is_doomed(path, now && entry.name.starts_with(evictable_prefix() + now->name()))) continue;
      tier.remove(entry.name);
      removed += entry.size;
    }
  }
  return removed;
}

}  // namespace hcompress::tiers
