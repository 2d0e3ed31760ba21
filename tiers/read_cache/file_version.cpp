#include "tiers/read_cache/file_version.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <filesystem>
#include <thread>

#include "codecs/base/checksum.h"
#include "config/log.h"
#include "config/paths.h"
#include "tiers/fs/sharing.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

// Linux stamps files from a clock that ticks every 10 ms at worst. Lustre counts whole seconds, and FAT pairs of them.
constexpr std::chrono::nanoseconds kFineTick = 25ms;
constexpr std::chrono::nanoseconds kCoarseTick = 2s + kFineTick;

std::optional<struct statx> examine(const std::string& path) {
  struct statx found{};
  const bool exists = statx(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_BTIME, &found) == 0;
  return exists && S_ISREG(found.stx_mode) ? std::optional(found) : std::nullopt;
}

std::chrono::nanoseconds since_epoch(statx_timestamp time) { return time.tv_sec * 1s + time.tv_nsec * 1ns; }

std::string state_of(const struct statx& file) {
  std::string state = std::to_string(file.stx_ino) + " " + std::to_string(file.stx_size);
  const statx_timestamp birth = (file.stx_mask & STATX_BTIME) != 0 ? file.stx_btime : statx_timestamp{};
  for (const statx_timestamp time : {birth, file.stx_mtime, file.stx_ctime})
    state.append(" ").append(std::to_string(since_epoch(time).count()));
  return state;
}

}  // namespace

std::optional<FileVersion> FileVersion::of(const std::string& path) {
  std::error_code error;
  FileVersion version;
  version.path_ = std::filesystem::canonical(path, error);
  const std::optional<struct statx> found = error ? std::nullopt : examine(version.path_);
  if (!found) return std::nullopt;
  // Nodes that share a tier may each have their own file at one path.
  version.name_of_path_ =
      codecs::digest((is_on_network(path) ? "" : config::host_name()) + version.path_).substr(0, 16) + "-";
  version.state_ = state_of(*found);
  version.size_ = found->stx_size;
  return version;
}

std::optional<FileVersion> FileVersion::stable(const std::string& path) {
  std::optional<FileVersion> version = of(path);
  const std::optional<struct statx> found = examine(path);
  if (!version || !found) return std::nullopt;
  const std::chrono::nanoseconds tick = found->stx_ctime.tv_nsec % 1'000'000 == 0 ? kCoarseTick : kFineTick;
  const auto rest = since_epoch(found->stx_ctime) + tick - std::chrono::system_clock::now().time_since_epoch();
  if (rest <= kFineTick) {
    std::this_thread::sleep_for(rest);
    // A write that is under way has stamped the file already, and one through a mapping may never do so.
    if (!has_writer(version->path_) && version->is_current()) return version;
  }
  config::log_info(path, " gets no hot replicas now: it is open for writing, or has only just changed");
  return std::nullopt;
}

std::string FileVersion::name() const { return name_of_path_ + codecs::digest(path_ + " " + state_) + "-"; }

bool FileVersion::is_current() const {
  const std::optional<struct statx> found = examine(path_);
  return found && state_of(*found) == state_;
}

}  // namespace hcompress::tiers
