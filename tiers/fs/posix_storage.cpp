#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "config/fork.h"
#include "config/log.h"
#include "config/paths.h"
#include "tiers/fs/storage.h"

namespace hcompress::tiers {
namespace {

[[noreturn]] void fail(const char* action, const std::string& path, int error = errno) {
  throw std::system_error(error, std::generic_category(), std::string("cannot ") + action + " " + path);
}

template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

std::optional<FileStatus> status_at(int directory, const char* name, int flags) {
  struct statx found{};
  if (statx(directory, name, flags, STATX_BASIC_STATS | STATX_BTIME, &found) != 0) return std::nullopt;
  errno = EINVAL;
  if (!S_ISREG(found.stx_mode)) return std::nullopt;
  const auto nanoseconds = [](statx_timestamp time) { return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec; };
  return FileStatus{{found.stx_ino, (found.stx_mask & STATX_BTIME) != 0 ? nanoseconds(found.stx_btime) : 0},
                    found.stx_size,
                    nanoseconds(found.stx_ctime),
                    found.stx_nlink > 0,
                    nanoseconds(found.stx_atime),
                    nanoseconds(found.stx_mtime),
                    found.stx_nlink};
}

// Far beyond the end of any file. Locks on ranges have nothing to do with HDF5's on the whole.
struct flock draining_byte(int16_t type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = off_t{1} << 62, .l_len = 1, .l_pid = 0};
}

class PosixFile final : public File {
 public:
  PosixFile(std::string path, int flags)
      : path_(std::move(path)),
        descriptor_(uninterrupted([&] { return open(path_.c_str(), flags | O_CLOEXEC, 0600); })) {
    if (descriptor_ < 0) fail((flags & O_CREAT) != 0 ? "create" : "open", path_);
  }
  // Closes the descriptor only after keep_open().
  PosixFile(int borrowed, std::string path) : path_(std::move(path)), descriptor_(borrowed), is_borrowed_(true) {}
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override { PosixFile::close(); }

  void keep_open() override {
    if (!is_borrowed_) return;
    const int own = fcntl(descriptor_, F_DUPFD_CLOEXEC, 0);
    if (own < 0) fail("keep open", path_);
    descriptor_ = own;
    is_borrowed_ = false;
    leave_access_time();
  }

  void close() noexcept override {
    PosixFile::unlock();
    const int descriptor = descriptor_.exchange(-1);
    if (descriptor >= 0 && !is_borrowed_ && ::close(descriptor) != 0)
      config::log_warning("cannot close ", path_, ": error ", errno);
  }

  void write(uint64_t offset, ByteView bytes) override {
    require_below_limit(offset + bytes.size());
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count =
          uninterrupted([&] { return pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done); });
      if (count <= 0) fail("write", path_, count == 0 ? ENOSPC : errno);
      done += count;
    }
  }

  void read(uint64_t offset, MutableBytes out) override {
    for (size_t done = 0; done < out.size();) {
      const ssize_t count =
          uninterrupted([&] { return pread(descriptor_, &out[done], out.size() - done, offset + done); });
      if (count == 0) fail("read beyond the end of", path_, ENODATA);
      if (count < 0) fail("read", path_);
      done += count;
    }
  }

  void resize(uint64_t size) override {
    require_below_limit(size);
    if (uninterrupted([&] { return ftruncate(descriptor_, static_cast<off_t>(size)); }) != 0) fail("resize", path_);
  }

  // Times of change need not be durable, and leaving them out spares an overwrite the file system's own journal.
  void sync() override { sync_with(fdatasync); }

  void sync_with(int (*call)(int)) {
    if (uninterrupted([&] { return call(descriptor_); }) != 0) fail("sync", path_);
  }

  void start_sync(uint64_t offset, uint64_t size) override {
    // A failure shows at the sync.
    static_cast<void>(
        sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size), SYNC_FILE_RANGE_WRITE));
  }

  FileStatus status() override {
    const std::optional<FileStatus> found = status_at(descriptor_, "", AT_EMPTY_PATH);
    if (!found) fail("examine", path_);
    return *found;
  }

  Locking try_lock(Lock lock) override {
    if (flock(descriptor_, (lock == Lock::exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0) {
      return errno == EWOULDBLOCK ? Locking::busy : Locking::unsupported;
    }
    locker_.emplace();
    struct flock byte = draining_byte(F_RDLCK);
    if (lock == Lock::draining) is_draining_ = control(F_OFD_SETLK, byte);
    return Locking::taken;
  }

  // Who waits for the drain must then find the file free.
  void unlock() noexcept override {
    struct flock byte = draining_byte(F_UNLCK);
    if (locker_ && !locker_->is_inherited() &&
        (flock(descriptor_, LOCK_UN) != 0 || (is_draining_ && !control(F_OFD_SETLK, byte)))) {
      config::log_debug("cannot unlock ", path_);
    }
    locker_.reset();
    is_draining_ = false;
  }

  bool control(int command, struct flock& lock) const { return fcntl(descriptor_, command, &lock) == 0; }

  void drop_cache() const {
    if (const int error = posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED); error != 0)
      fail("refresh", path_, error);
  }

  void leave_access_time() const {
    if (fcntl(descriptor_, F_SETFL, fcntl(descriptor_, F_GETFL) | O_NOATIME) != 0)
      config::log_debug("reading ", path_, " changes its access time");
  }

  bool is_our_regular_file() const {
    struct stat status{};
    return fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid();
  }

 private:
  // Passing `ulimit -f` raises a signal that kills the host program.
  void require_below_limit(uint64_t size) const {
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) fail("grow", path_, EFBIG);
  }

  std::string path_;
  std::atomic<int> descriptor_;
  bool is_borrowed_ = false;
  bool is_draining_ = false;
  std::optional<config::ForkMark> locker_;
};

// Some file systems cannot sync a directory. Their names are as durable as they are ever going to be.
void sync_names_in(const std::string& directory) {
  try {
    PosixFile(directory, O_RDONLY | O_DIRECTORY).sync_with(fsync);
  } catch (const std::system_error& error) {
    const int cause = error.code().value();
    if (cause != EINVAL && cause != EOPNOTSUPP && cause != ENOSYS && cause != EBADF) throw;
  }
}

// Gives the error, or 0. Each new name is synced, or a power cut could take all that is synced below it.
int make_with_parents(const std::filesystem::path& path, mode_t mode) {
  const std::filesystem::path parent = (path.has_filename() ? path : path.parent_path()).parent_path();
  if (mkdir(path.c_str(), mode) != 0) {
    if (errno != ENOENT || !parent.has_relative_path()) return errno;
    if (const int error = make_with_parents(parent, 0777); error != 0 && error != EEXIST) return error;
    if (mkdir(path.c_str(), mode) != 0) return errno;
  }
  try {
    sync_names_in(parent / ".");
  } catch (const std::system_error& error) {
    // A directory that everyone may write to is often closed to reading.
    if (error.code() != std::errc::permission_denied) throw;
  }
  return 0;
}

class PosixStorage final : public Storage {
 public:
  void make_directory(const std::string& path) override {
    const int cause = make_with_parents(path, 0700);
    if (cause == 0) return;
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) fail("make the directory", path, cause);
    if (S_ISLNK(status.st_mode) && status.st_uid != geteuid() && status.st_uid != 0) {
      fail("follow another user's link", path, EPERM);
    }
  }

  void sync_directory(const std::string& path) override { sync_names_in(path); }

  std::vector<Entry> list(const std::string& directory, std::string_view prefix) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
    if (!stream) fail("list", directory);
    std::vector<Entry> entries;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr && errno != 0) fail("list", directory);
      if (entry == nullptr) return entries;
      if (!std::string_view(entry->d_name).starts_with(prefix)) continue;
      struct stat status{};
      if (fstatat(dirfd(stream.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        if (errno != ENOENT && errno != ESTALE) fail("list", directory);
      } else if (S_ISREG(status.st_mode)) {
        entries.push_back({entry->d_name, static_cast<uint64_t>(status.st_size), status.st_uid == geteuid()});
      }
    }
  }

  uint64_t free_space(const std::string& directory) override {
    struct statvfs status{};
    if (statvfs(directory.c_str(), &status) != 0) fail("measure", directory);
    // A file system without a size, such as ramfs, reports no blocks at all.
    return status.f_blocks == 0 ? UINT64_MAX : uint64_t{status.f_bavail} * status.f_frsize;
  }

  std::vector<std::string> directories_of_ranks(const std::string& path) override {
    std::string pattern;
    for (std::string_view rest = path; !rest.empty();) {
      const bool is_rank = rest.starts_with(config::kRankPlaceholder);
      pattern += is_rank ? "[0-9]*" : rest[0] == '/' ? "/" : std::string{'\\', rest[0]};
      rest.remove_prefix(is_rank ? config::kRankPlaceholder.size() : 1);
    }
    glob_t matches{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owned(&matches, globfree);
    const int result = glob(pattern.c_str(), GLOB_ONLYDIR, nullptr, &matches);
    if (result != 0 && result != GLOB_NOMATCH) fail("look for", path, EIO);
    return {matches.gl_pathv, matches.gl_pathv + matches.gl_pathc};
  }

  std::optional<FileStatus> status(const std::string& path) override {
    std::optional<FileStatus> found = status_at(AT_FDCWD, path.c_str(), 0);
    if (!found && errno != ENOENT && errno != ENOTDIR && errno != EINVAL) fail("examine", path);
    return found;
  }

  std::unique_ptr<File> create(const std::string& path) override {
    auto file = std::make_unique<PosixFile>(path, O_RDWR | O_CREAT | O_EXCL);
    // Where locks do not work, abandoned() cannot take one either, and so spares the file.
    if (file->try_lock(Lock::exclusive) != Locking::taken) config::log_debug("cannot lock ", path);
    return file;
  }

  std::unique_ptr<File> open(const std::string& path) override {
    const int mode = faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0 ? O_RDWR : O_RDONLY;
    auto file = std::make_unique<PosixFile>(path, mode | O_NOFOLLOW | O_NONBLOCK);
    if (!file->is_our_regular_file()) fail("use another user's", path, EPERM);
    return file;
  }

  std::unique_ptr<File> open_destination(const std::string& path, bool writable) override {
    // Without O_DSYNC, NFS rounds a write up to whole pages, and so may put zeros over another host's chunk.
    const int mode = !writable ? O_RDONLY : is_on_nfs(path) ? O_RDWR | O_DSYNC : O_RDWR;
    auto file = std::make_unique<PosixFile>(path, mode | O_NONBLOCK);
    file->leave_access_time();
    return file;
  }

  void rename(const std::string& from, const std::string& to) override {
    if (::rename(from.c_str(), to.c_str()) != 0) fail("rename", from);
  }

  void remove(const std::string& path) override {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) fail("remove", path);
  }

  bool abandoned(const std::string& path) override {
    try {
      PosixFile file(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
      // Users lock exclusively. Shared, so that two who ask at once do not take each other for one.
      return file.is_our_regular_file() && file.try_lock(Lock::shared) == Locking::taken;
    } catch (const std::system_error&) {
      return false;
    }
  }
};

}  // namespace

std::unique_ptr<File> borrow_file(int descriptor, const std::string& path) {
  return std::make_unique<PosixFile>(descriptor, path);
}

std::optional<FileStatus> fresh_status(const std::string& path) {
  return status_at(AT_FDCWD, path.c_str(), AT_STATX_FORCE_SYNC);
}

std::unique_ptr<File> open_uncached(const std::string& path) {
  auto file = std::make_unique<PosixFile>(path, O_RDWR | O_DSYNC | O_NOFOLLOW | O_NONBLOCK);
  if (!file->is_our_regular_file()) fail("use another user's", path, EPERM);
  file->drop_cache();
  return file;
}

bool is_being_drained(const std::string& path) try {
  struct flock lock = draining_byte(F_WRLCK);
  return PosixFile(path, O_RDONLY | O_NONBLOCK).control(F_OFD_GETLK, lock) && lock.l_type == F_RDLCK;
} catch (const std::system_error&) {
  return false;
}

bool has_writer(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return true;
  const int descriptor = fileno(file.get());
  // The file's owner gets a lease unless it is open for writing; network file systems refuse for other reasons too.
  // Should a writer come just then, the signal must be one that does not end the program.
  if (!is_on_network(path) && fcntl(descriptor, F_SETSIG, SIGURG) == 0) {
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0) return fcntl(descriptor, F_SETLEASE, F_UNLCK) != 0;
    if (errno == EAGAIN) return true;
  }
  // HDF5's own lock.
  if (flock(descriptor, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  return flock(descriptor, LOCK_UN) != 0;
}

Storage& posix_storage() {
  // Never destroyed: the host may drain from an exit handler.
  static auto* const storage = new PosixStorage;
  return *storage;
}

}  // namespace hcompress::tiers
