#include "tiers/store/probe.h"

#include <random>

#include "tiers/store/directory.h"

namespace hcompress::tiers {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kBlock = size_t{1} << 20;

}  // namespace

Speed probe(Storage& storage, const std::string& directory, double seconds, uint64_t max_bytes) {
  // Random, since a file system may compress.
  std::vector<uint64_t> noise(kBlock / sizeof(uint64_t));
  std::ranges::generate(noise, std::mt19937_64());
  const ScratchFile file(storage, directory + "/" + new_scratch_name(kNobody));
  uint64_t end = 0;
  const auto time_append = [&](uint64_t size) {
    const auto start = std::chrono::steady_clock::now();
    for (const uint64_t last = end + size; end < last; end = std::min(last, end + kBlock)) {
      file->write(end, bytes_of(noise).first(std::min<uint64_t>(kBlock, last - end)));
    }
    file->sync();
    return std::max(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), 1e-9);
  };

  // The first sync also commits the file's creation.
  const double first = time_append(kPage);
  const double latency = std::min(first, time_append(kPage));
  for (uint64_t size = std::min<uint64_t>(kBlock / 4, max_bytes);; size = std::min(4 * size, max_bytes)) {
    const double taken = time_append(size);
    const double moving = std::max(taken - latency, taken / 2);
    if (moving >= seconds || size == max_bytes) return {size / moving, latency};
  }
}

}  // namespace hcompress::tiers
