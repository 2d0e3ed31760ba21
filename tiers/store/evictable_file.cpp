#include "tiers/store/evictable_file.h"

#include <chrono>
#include <cmath>

#include "codecs/base/checksum.h"

namespace hcompress::tiers {
namespace {

constexpr double kHalfLife = 6 * 3600;

// Ends the header.
struct StoredUse {
  Use use;
  uint64_t checksum = 0;
};

}  // namespace

Use Use::now(double reads) { return {reads, std::chrono::system_clock::to_time_t(std::chrono::system_clock::now())}; }

double Use::heat() const {
  const double idle = static_cast<double>(now(0).time) - static_cast<double>(time);
  return reads * std::exp2(-std::max(0.0, idle) / kHalfLife);
}

Use EvictableFile::read_use() const {
  if (file_->status().size < kHeaderSize) return {};
  const auto [use, stored] = file_->read_value<StoredUse>(kHeaderSize - sizeof(StoredUse));
  return stored == checksum(bytes_of_value(use)) && std::isfinite(use.reads) ? use : Use();
}

void EvictableFile::write_use(const Use& use) const {
  file_->write(kHeaderSize - sizeof(StoredUse), bytes_of_value(StoredUse{use, checksum(bytes_of_value(use))}));
}

uint64_t EvictableFile::checksum(ByteView bytes) const {
  return codecs::xxh3(bytes) ^ codecs::xxh3(bytes_of(name_).first(std::min(name_.rfind('-'), name_.size())));
}

}  // namespace hcompress::tiers
