// A file in memory that knows what a power cut would leave of it.
#pragma once

#include <algorithm>
#include <functional>
#include <random>

#include "tiers/fs/storage.h"

namespace hcompress::testing {

class MemoryFile final : public tiers::File {
 public:
  using Bytes = std::vector<uint8_t>;

  explicit MemoryFile(Bytes start = {}) : bytes(start), synced(std::move(start)) {}

  void write(uint64_t offset, ByteView data) override {
    before_change();
    bytes.resize(std::max<size_t>(bytes.size(), offset + data.size()));
    std::ranges::copy(data, bytes.begin() + offset);
  }
  void read(uint64_t offset, MutableBytes out) override {
    if (offset > bytes.size() || out.size() > bytes.size() - offset)
      throw std::system_error(ENODATA, std::generic_category(), "beyond the end");
    std::copy_n(bytes.begin() + offset, out.size(), out.begin());
  }
  void resize(uint64_t size) override {
    before_change();
    bytes.resize(size);
  }
  void sync() override {
    before_change();
    synced = bytes;
    ++syncs;
  }
  void start_sync(uint64_t, uint64_t) override {}
  tiers::FileStatus status() override { return {{}, bytes.size()}; }
  tiers::Locking try_lock(tiers::Lock) override { return tiers::Locking::taken; }
  void unlock() noexcept override {}
  void keep_open() override {}
  void close() noexcept override {}

  // Each sector, and the size, is either as it was synced or as it is.
  Bytes after_power_cut(std::mt19937& random) const {
    Bytes left(random() % 2 == 0 ? synced.size() : bytes.size());
    for (size_t at = 0; at < left.size(); at += 512) {
      const bool is_new = at >= synced.size() ? random() % 2 == 0 : at < bytes.size() && random() % 2 == 0;
      for (size_t i = at; i < std::min(at + 512, left.size()); ++i) {
        const Bytes& from = is_new && i < bytes.size() ? bytes : synced;
        left[i] = i < from.size() ? from[i] : 0;
      }
    }
    return left;
  }

  Bytes bytes;
  Bytes synced;
  size_t syncs = 0;
  std::function<void()> before_change = [] {};
};

}  // namespace hcompress::testing
