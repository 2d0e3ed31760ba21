/* Preloaded, it gives the files under $ODD_FOLDER the habit that $ODD_HABIT names:
     smb        while a file is locked, it cannot be read or written through another open of it
     no-sync    its directories cannot be synced
     contended  the first lock is refused, as if another process had the file just then
     tight      it claims to have 3 MB free */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

enum { MOST_DESCRIPTORS = 128 };

static bool path_has(const char* habit, const char* path) {
  const char* folder = getenv("ODD_FOLDER");
  return strcmp(getenv("ODD_HABIT"), habit) == 0 && strncmp(path, folder, strlen(folder)) == 0;
}

static bool has(const char* habit, int descriptor) {
  char link[32], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && path_has(habit, path);
}

static int refuse(int error) {
  errno = error;
  return -1;
}

int flock(int descriptor, int operation) {
  static bool has_refused;
  if (!has_refused && has("contended", descriptor)) return has_refused = true, refuse(EWOULDBLOCK);
  const int result = REAL(flock)(descriptor, operation);
  /* A label that, like the lock, belongs to the open and is shared by its duplicates. */
  if (result == 0 && has("smb", descriptor)) fcntl(descriptor, F_SETSIG, operation & LOCK_EX ? SIGURG : 0);
  return result;
}

static bool is_locked_by_another_open(int descriptor) {
  struct stat own, other;
  if (!has("smb", descriptor) || fcntl(descriptor, F_GETSIG) == SIGURG || fstat(descriptor, &own) != 0) return false;
  for (int each = 0; each < MOST_DESCRIPTORS; ++each) {
    if (fcntl(each, F_GETSIG) == SIGURG && fstat(each, &other) == 0 && other.st_ino == own.st_ino) return true;
  }
  return false;
}

#define TRANSFER(name, buffer)                                                                              \
  ssize_t name(int descriptor, buffer data, size_t size, off_t at) {                                        \
    return is_locked_by_another_open(descriptor) ? refuse(EACCES) : REAL(name)(descriptor, data, size, at); \
  }
TRANSFER(pread, void*)
TRANSFER(pread64, void*)
TRANSFER(pwrite, const void*)
TRANSFER(pwrite64, const void*)

int fsync(int descriptor) {
  struct stat status;
  const bool is_directory = fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode);
  return is_directory && has("no-sync", descriptor) ? refuse(EINVAL) : REAL(fsync)(descriptor);
}

int statvfs(const char* path, struct statvfs* status) {
  const int result = REAL(statvfs)(path, status);
  if (result == 0 && path_has("tight", path)) status->f_bavail = 3000000 / status->f_frsize;
  return result;
}
