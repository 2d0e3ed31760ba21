// Preloaded, it counts and records every storage operation under FAULTS_ROOT, and makes number FAULTS_AT go wrong.
// FAULTS_KIND says how:
//   EIO     that operation fails
//   ENOSPC  from then on, whatever needs room in that operation's directory fails; only such operations count
// All processes share the count and the trace, beside the root. page_cache.py works out from the trace what a kill or a
// power cut leaves.
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace {

// As in disk.py.
enum class Kind : int64_t { other, create, write, truncate, sync, rename, unlink, mkdir, answer };
enum class Outcome : int64_t { done, refused, injected };

struct Record {
  Kind kind;
  Outcome outcome;
  int64_t offset;
  int64_t path_size;
  int64_t data_size;
};

struct Shared {
  int64_t count;
  char full_directory[PATH_MAX];
};

struct Operation {
  Kind kind;
  std::string path;
  int file = -1;
  int64_t offset = 0;
  std::string_view data{};
};

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  _exit(125);
}

// One of the injector's own files, which it reaches by system calls so as not to intercept itself.
class OwnFile {
 public:
  OwnFile(const char* suffix, int flags) {
    const std::string path = std::getenv("FAULTS_ROOT") + std::string(suffix);
    descriptor_ = syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CREAT | O_CLOEXEC, 0600);
    require(descriptor_ >= 0, suffix);
  }
  OwnFile(const OwnFile&) = delete;
  OwnFile& operator=(const OwnFile&) = delete;
  ~OwnFile() { syscall(SYS_close, descriptor_); }

  long get() const { return descriptor_; }

 private:
  long descriptor_;
};

std::string path_of(int file) {
  char path[PATH_MAX];
  const ssize_t length = readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path, sizeof path);
  return {path, static_cast<size_t>(length > 0 ? length : 0)};
}

bool is_watched(const std::string& path) {
  const char* root = std::getenv("FAULTS_ROOT");
  // The second names of staged files hold no data, and page_cache.py knows no hard links.
  if (path.find("/.hcompress-staged-") != path.npos) return false;
  return root != nullptr && (path + "/").starts_with(std::string(root) + "/");
}

void record(const Operation& operation, Outcome outcome) {
  const Record header{operation.kind, outcome, operation.offset, std::ssize(operation.path),
                      std::ssize(operation.data)};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(operation.path).append(operation.data);
  const OwnFile trace(".trace", O_WRONLY | O_APPEND);
  require(syscall(SYS_write, trace.get(), bytes.data(), bytes.size()) == std::ssize(bytes), "trace");
}

bool needs_room(const Operation& operation) {
  struct stat status{};
  if (operation.kind == Kind::truncate) return fstat(operation.file, &status) == 0 && operation.offset > status.st_size;
  return operation.kind == Kind::write || operation.kind == Kind::create || operation.kind == Kind::mkdir;
}

// The error that the operation is to fail with, or 0.
int decide(const Operation& operation, Shared& shared) {
  const char* at = std::getenv("FAULTS_AT");
  const std::string_view fault = at == nullptr ? "" : std::getenv("FAULTS_KIND");
  const int64_t due = at == nullptr ? INT64_MAX : std::strtoll(at, nullptr, 10);
  const bool counts = fault != "ENOSPC" || needs_room(operation);
  const bool is_due = counts && ++shared.count == due;
  if (fault == "EIO" && is_due) return EIO;
  const std::string directory = operation.path.substr(0, operation.path.rfind('/'));
  if (fault == "ENOSPC" && is_due) std::snprintf(shared.full_directory, PATH_MAX, "%s", directory.c_str());
  return directory == shared.full_directory && needs_room(operation) ? ENOSPC : 0;
}

// One at a time, so that the trace has the true order.
template <typename Call>
long perform(Operation operation, Call call) {
  if (!is_watched(operation.path)) return call();
  long result = -1;
  int error = 0;
  {
    const OwnFile counter(".count", O_RDWR);
    while (syscall(SYS_flock, counter.get(), LOCK_EX) != 0) require(errno == EINTR, "lock");
    Shared shared{};
    require(syscall(SYS_pread64, counter.get(), &shared, sizeof shared, 0) >= 0, "count");
    error = decide(operation, shared);
    require(syscall(SYS_pwrite64, counter.get(), &shared, sizeof shared, 0) > 0, "count");
    if (error != 0) {
      record(operation, Outcome::injected);
    } else {
      result = call();
      error = errno;
      if (operation.kind == Kind::write && result >= 0) operation.data = operation.data.substr(0, result);
      record(operation, result < 0 ? Outcome::refused : Outcome::done);
    }
  }
  errno = error;
  return result;
}

int open_file(const char* path, int flags, mode_t mode) {
  Kind kind = (flags & O_TRUNC) != 0 ? Kind::truncate : Kind::other;
  if ((flags & O_CREAT) != 0 && access(path, F_OK) != 0) kind = Kind::create;
  return perform({kind, path}, [&] { return syscall(SYS_openat, AT_FDCWD, path, flags, mode); });
}

}  // namespace

#define ON_FILE(kind, ...) {Kind::kind, path_of(file), file, __VA_ARGS__}
#define ALIAS(name, of) extern "C" decltype(of) name __attribute__((alias(#of)))

extern "C" {

int open(const char* path, int flags, ...) {
  va_list more;
  va_start(more, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
  va_end(more);
  return open_file(path, flags, mode);
}

int __open_2(const char* path, int flags) { return open_file(path, flags, 0); }

ssize_t pread(int file, void* data, size_t size, off_t at) {
  return perform(ON_FILE(other), [&] { return syscall(SYS_pread64, file, data, size, at); });
}

ssize_t __pread_chk(int file, void* data, size_t size, off_t at, size_t /*room*/) {
  return pread(file, data, size, at);
}

ssize_t pwrite(int file, const void* data, size_t size, off_t at) {
  return perform(ON_FILE(write, at, {static_cast<const char*>(data), size}),
                 [&] { return syscall(SYS_pwrite64, file, data, size, at); });
}

ssize_t pwritev(int file, const iovec* parts, int count, off_t at) {
  std::string data;
  for (int i = 0; i < count; ++i) data.append(static_cast<const char*>(parts[i].iov_base), parts[i].iov_len);
  return perform(ON_FILE(write, at, data), [&] { return syscall(SYS_pwrite64, file, data.data(), data.size(), at); });
}

int ftruncate(int file, off_t size) noexcept {
  return perform(ON_FILE(truncate, size), [&] { return syscall(SYS_ftruncate, file, size); });
}

// The trace says what is durable, so the real disk need not wait.
int fsync(int file) {
  return perform(ON_FILE(sync), [&] { return is_watched(path_of(file)) ? 0 : syscall(SYS_fsync, file); });
}

int sync_file_range(int file, off64_t /*at*/, off64_t /*size*/, unsigned /*flags*/) {
  return perform(ON_FILE(other), [] { return 0; });
}

// A lock that may wait is taken afterwards, since its holder's operations must go on meanwhile.
int flock(int file, int how) noexcept {
  return perform(ON_FILE(other), [] { return 0; }) < 0 ? -1 : syscall(SYS_flock, file, how);
}

int rename(const char* from, const char* to) noexcept {
  return perform({Kind::rename, from, -1, 0, to},
                 [&] { return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0); });
}

int unlink(const char* path) noexcept {
  return perform({Kind::unlink, path}, [&] { return syscall(SYS_unlinkat, AT_FDCWD, path, 0); });
}

int mkdir(const char* path, mode_t mode) noexcept {
  return perform({Kind::mkdir, path}, [&] { return syscall(SYS_mkdirat, AT_FDCWD, path, mode); });
}

// The workload calls it, so that the trace shows what had been acknowledged at each point.
void note_answer(bool succeeded) {
  if (std::getenv("FAULTS_ROOT") != nullptr) record({Kind::answer, ""}, succeeded ? Outcome::done : Outcome::refused);
}

}  // extern "C"

ALIAS(open64, open);
ALIAS(pread64, pread);
ALIAS(pwrite64, pwrite);
ALIAS(ftruncate64, ftruncate);
ALIAS(fdatasync, fsync);
