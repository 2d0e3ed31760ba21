#include "tiers/journal/watched_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "config/log.h"
#include "config/paths.h"
#include "tiers/fs/file_systems.h"

namespace hcompress::tiers {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr uint64_t kSecond = 1'000'000'000;
// The fraction of a second in the access time of a file that nothing has read. A read replaces it with the clock's.
constexpr int64_t kUnreadNanoseconds = 467;
// After that long, no host is going to come for a deleted file's data.
constexpr auto kLongestWait = 30 * 24h;

fs::path directory_of_links(const std::string& beside) {
  return fs::path(beside).replace_filename(".hcompress-staged-" + std::to_string(geteuid()));
}

std::string mark_of_host(uint64_t inode) { return std::to_string(inode) + "@" + config::host_name(); }

bool is_unread(const FileStatus& status) { return status.accessed % kSecond == kUnreadNanoseconds; }

// In the past, since `relatime` notes a read only after a change.
void mark_unread(const std::string& path, const Identity& identity) {
  const std::optional<FileStatus> status = posix_storage().status(path);
  if (!status || status->identity != identity) return;
  const std::array<timespec, 2> times{{{time(nullptr) - 2, kUnreadNanoseconds}, {0, UTIME_OMIT}}};
  if (utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0) config::log_debug("cannot set the times of ", path);
}

bool is_own_directory(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

}  // namespace

bool has_watched_files(const std::string& beside) { return is_own_directory(directory_of_links(beside)); }

void watch_file(const std::string& path, const Identity& identity, bool makes_link) noexcept try {
  if (!records_access_times(path)) return;
  const fs::path directory = directory_of_links(path);
  if (mkdir(directory.c_str(), 0700) != 0 && !is_own_directory(directory)) return;
  const fs::path mark = directory / mark_of_host(identity.inode);
  if (!fs::exists(mark)) posix_storage().create(mark);
  if (!makes_link) return;
  const fs::path link = directory / std::to_string(identity.inode);
  if (!fs::exists(link)) fs::create_hard_link(fs::canonical(path), link);
  mark_unread(link, identity);
  if (posix_storage().status(link).value_or(FileStatus()).identity != identity) fs::remove(link);
} catch (const std::exception& error) {
  config::log_info("should ", path, " be deleted, its data stays staged: ", error.what());
}

void stop_watching(const std::string& beside, uint64_t inode, bool is_complete) noexcept try {
  const fs::path directory = directory_of_links(beside);
  if (!is_own_directory(directory)) return;
  posix_storage().remove(directory / mark_of_host(inode));
  for (const Entry& mark : posix_storage().list(directory, std::to_string(inode) + "@")) {
    if (!is_complete) return;
    posix_storage().remove(directory / mark.name);
  }
  posix_storage().remove(directory / std::to_string(inode));
  std::error_code has_others;
  fs::remove(directory, has_others);
} catch (const std::exception& error) {
  config::log_info(error.what());
}

std::vector<Identity> deleted_files(const std::string& beside) {
  std::vector<Identity> deleted;
  std::error_code is_gone;
  for (const fs::directory_entry& link : fs::directory_iterator(directory_of_links(beside), is_gone)) {
    if (link.path().filename().string().find('@') != std::string::npos) continue;
    const std::optional<FileStatus> status = fresh_status(link.path());
    if (!status || status->links != 1) continue;
    if (is_unread(*status) && !may_have_clone(link.path())) deleted.push_back(status->identity);
    if (std::chrono::nanoseconds(status->changed) + kLongestWait < std::chrono::system_clock::now().time_since_epoch())
      stop_watching(beside, status->identity.inode, true);
  }
  return deleted;
}

KeepsUnread::KeepsUnread(std::string path) : path_(std::move(path)) {
  if (const std::optional<FileStatus> status = fresh_status(path_); status && is_unread(*status))
    unread_ = status->identity;
}

KeepsUnread::~KeepsUnread() {
  try {
    if (unread_) mark_unread(path_, *unread_);
  } catch (const std::exception& error) {
    config::log_debug(error.what());
  }
}

}  // namespace hcompress::tiers
