#include "tiers/store/usage_note.h"

#include <unistd.h>

#include <thread>

#include "codecs/base/checksum.h"
#include "config/log.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

// Its holder may have been stopped.
constexpr auto kLongestPause = 256ms;

struct Contents {
  Usage usage;
  uint64_t checksum;
};

std::string path_in(const std::string& directory) {
  return (directory + "/").append(UsageNote::prefix()) + std::to_string(geteuid());
}

std::optional<Usage> read_from(File& file) try {
  const auto [usage, checksum] = file.read_value<Contents>(0);
  const auto left = usage.expires - std::chrono::system_clock::now().time_since_epoch();
  // The clock may have been set back.
  if (checksum != codecs::xxh3(bytes_of_value(usage)) || left < 0s || left > 5min) return std::nullopt;
  return usage;
} catch (const std::system_error&) {
  return std::nullopt;
}

std::unique_ptr<File> open_or_create(Storage& storage, const std::string& path, bool& is_new) {
  try {
    return storage.open(path);
  } catch (const std::system_error& error) {
    if (!is_absent(error)) throw;
  }
  try {
    std::unique_ptr<File> file = storage.create(path);
    is_new = true;
    return file;
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::file_exists) throw;
  }
  return storage.open(path);
}

}  // namespace

UsageNote::UsageNote(Storage& storage, const std::string& directory) {
  try {
    std::unique_ptr<File> file = open_or_create(storage, path_in(directory), is_new_);
    Locking locking = file->try_lock(Lock::exclusive);
    for (auto pause = 250us; locking == Locking::busy && pause <= kLongestPause; pause *= 2) {
      std::this_thread::sleep_for(pause);
      locking = file->try_lock(Lock::exclusive);
    }
    if (locking == Locking::taken) file_ = std::move(file);
  } catch (const std::system_error& error) {
    config::log_debug(error.what());
  }
}

std::optional<Usage> UsageNote::peek(Storage& storage, const std::string& directory, bool& is_there) try {
  const std::unique_ptr<File> file = storage.open(path_in(directory));
  is_there = true;
  return read_from(*file);
} catch (const std::system_error&) {
  return std::nullopt;
}

void UsageNote::remove(Storage& storage, const std::string& directory) noexcept try {
  storage.remove(path_in(directory));
} catch (const std::exception& error) {
  config::log_debug(error.what());
}

bool UsageNote::is_held() const try { return file_ && file_->status().is_linked; } catch (const std::system_error&) {
  return false;
}

std::optional<Usage> UsageNote::read() const { return file_ ? read_from(*file_) : std::nullopt; }

bool UsageNote::write(const Usage& usage) try {
  if (file_) file_->write(0, bytes_of_value(Contents{usage, codecs::xxh3(bytes_of_value(usage))}));
  return file_ != nullptr;
} catch (const std::system_error&) {
  return false;
}

}  // namespace hcompress::tiers
