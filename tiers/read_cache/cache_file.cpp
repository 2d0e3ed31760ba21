#include "tiers/read_cache/cache_file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "codecs/base/checksum.h"
#include "tiers/store/owner.h"

namespace hcompress::tiers {
namespace {

constexpr double kHalfLife = 6 * 3600;
constexpr uint64_t kMaxTableSize = uint64_t{1} << 30;

struct Signature {
  std::array<char, 4> magic{'H', 'C', 'h', 't'};
  uint32_t version = 1;

  bool operator==(const Signature&) const = default;
};

struct StoredUse {
  Use use;
  uint64_t checksum = 0;
};

struct BatchHead {
  uint64_t checksum = 0;  // of the rest, and the table
  uint64_t table_size = 0;
  uint64_t payload_size = 0;
};

constexpr uint64_t kFirstBatch = sizeof(Signature) + sizeof(StoredUse);

template <typename T>
std::span<uint8_t> object_bytes(T& value) {
  return {reinterpret_cast<uint8_t*>(&value), sizeof value};
}

uint64_t checksum_of(BatchHead head, std::span<const uint8_t> table) {
  head.checksum = codecs::xxh3(table);
  return codecs::xxh3(object_bytes(head));
}

}  // namespace

std::string cache_prefix() { return std::string(kFilePrefix) + "1-hot-" + std::to_string(geteuid()) + "-"; }

std::string cache_prefix(const FileVersion& version, CacheFileKind kind) {
  return cache_prefix() + version.name() + static_cast<char>(kind);
}

std::string new_cache_name(const FileVersion& version, CacheFileKind kind) {
  return cache_prefix(version, kind) + std::to_string(new_owner());
}

Use Use::now(double reads) { return {reads, std::chrono::system_clock::to_time_t(std::chrono::system_clock::now())}; }

double Use::heat() const {
  const double idle = static_cast<double>(now(0).time) - static_cast<double>(time);
  return reads * std::exp2(-std::max(0.0, idle) / kHalfLife);
}

CacheFile::CacheFile(std::unique_ptr<File> file, std::string_view name)
    : file_(std::move(file)), salt_(codecs::xxh3(bytes_of(name.substr(0, name.rfind('-'))))) {}

uint64_t CacheFile::start_size(const FileVersion& version) {
  return kFirstBatch + batch_size(version.path().size(), 0);
}

uint64_t CacheFile::batch_size(uint64_t table_size, uint64_t payload_size) {
  return sizeof(BatchHead) + table_size + payload_size;
}

std::optional<Batch> CacheFile::read_start() const {
  std::optional<Batch> first = read_batch(kFirstBatch);
  Signature signature;
  if (first) file_->read(0, object_bytes(signature));
  return signature == Signature() ? first : std::nullopt;
}

std::optional<Batch> CacheFile::read_batch(uint64_t offset) const {
  const uint64_t size = file_->status().size;
  const uint64_t table_offset = offset + sizeof(BatchHead);
  if (table_offset > size) return std::nullopt;
  BatchHead head;
  file_->read(offset, object_bytes(head));
  const uint64_t rest = size - table_offset;
  if (head.table_size > std::min(rest, kMaxTableSize) || head.payload_size > rest - head.table_size)
    return std::nullopt;
  const uint64_t payload_offset = table_offset + head.table_size;
  Batch batch{std::vector<uint8_t>(head.table_size), payload_offset, payload_offset + head.payload_size};
  file_->read(table_offset, batch.table);
  if (head.checksum != (checksum_of(head, batch.table) ^ salt_)) return std::nullopt;
  return batch;
}

std::optional<Use> CacheFile::read_use() const {
  StoredUse stored;
  if (file_->status().size < kFirstBatch) return std::nullopt;
  file_->read(sizeof(Signature), object_bytes(stored));
  const bool is_intact =
      stored.checksum == (codecs::xxh3(object_bytes(stored.use)) ^ salt_) && std::isfinite(stored.use.reads);
  return is_intact ? std::optional(stored.use) : std::nullopt;
}

void CacheFile::write_start(const FileVersion& version, const Use& use) const {
  Signature signature;
  file_->write(0, object_bytes(signature));
  write_use(use);
  write_batch(kFirstBatch, bytes_of(version.path()), {});
}

// The head comes last, so that another process finds all of the batch or none.
void CacheFile::write_batch(uint64_t offset, std::span<const uint8_t> table, std::span<const uint8_t> payload) const {
  BatchHead head{0, table.size(), payload.size()};
  head.checksum = checksum_of(head, table) ^ salt_;
  file_->write(offset + sizeof head + table.size(), payload);
  file_->write(offset + sizeof head, table);
  file_->write(offset, object_bytes(head));
}

void CacheFile::write_use(const Use& use) const {
  StoredUse stored{use};
  stored.checksum = codecs::xxh3(object_bytes(stored.use)) ^ salt_;
  file_->write(sizeof(Signature), object_bytes(stored));
}

}  // namespace hcompress::tiers
