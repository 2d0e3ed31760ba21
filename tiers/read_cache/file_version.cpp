#include "tiers/read_cache/file_version.h"

#include <chrono>
#include <filesystem>
#include <thread>

#include "codecs/base/checksum.h"
#include "config/log.h"
#include "config/paths.h"

namespace hcompress::tiers {
namespace {

using namespace std::chrono_literals;

// Linux stamps files from a clock that ticks every 10 ms at worst. Lustre counts whole seconds, and FAT pairs of them.
constexpr std::chrono::nanoseconds kFineTick = 25ms;
constexpr std::chrono::nanoseconds kCoarseTick = 2s + kFineTick;

// Times before 1970 are negative.
std::string state_of(const FileStatus& file) {
  std::string state = std::to_string(file.identity.inode);
  for (const uint64_t number : {file.size, file.identity.birth, file.modified, file.changed})
    state.append(" ").append(std::to_string(static_cast<int64_t>(number)));
  return state;
}

}  // namespace

std::optional<FileVersion> FileVersion::of(const std::string& path) {
  std::error_code error;
  FileVersion version;
  version.path_ = std::filesystem::canonical(path, error);
  const std::optional<FileStatus> found = error ? std::nullopt : fresh_status(version.path_);
  if (!found) return std::nullopt;
  // Nodes that share a tier may each have their own file at one path.
  version.name_of_path_ =
      codecs::digest((is_on_network(path) ? "" : config::host_name()) + version.path_).substr(0, 16) + "-";
  version.status_ = *found;
  return version;
}

std::optional<FileVersion> FileVersion::stable(const std::string& path) {
  std::optional<FileVersion> version = of(path);
  if (!version) return std::nullopt;
  const std::chrono::nanoseconds changed(version->status_.changed);
  const std::chrono::nanoseconds tick = changed % 1ms == 0ns ? kCoarseTick : kFineTick;
  const auto rest = changed + tick - std::chrono::system_clock::now().time_since_epoch();
  if (rest <= kFineTick) {
    std::this_thread::sleep_for(rest);
    // A write that is under way has stamped the file already, and one through a mapping may never do so.
    if (!has_writer(version->path_) && version->is_current()) return version;
  }
  config::log_info(path, " gets no hot replicas now: it is open for writing, or has only just changed");
  return std::nullopt;
}

std::string FileVersion::name() const { return name_of_path_ + codecs::digest(path_ + " " + state_of(status_)) + "-"; }

bool FileVersion::is_current() const {
  const std::optional<FileStatus> found = fresh_status(path_);
  return found && state_of(*found) == state_of(status_);
}

}  // namespace hcompress::tiers
