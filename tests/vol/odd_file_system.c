/* Preloaded, it gives the files under $ODD_FOLDER the habit that $ODD_HABIT names:
     smb        while a file is locked, it cannot be read or written through another open of it
     no-sync    its directories cannot be synced
     contended  the first lock is refused, as if another process had the file just then
     tight      it claims to have 3 MB free
     beegfs     it says that it is, and no other host sees what is written until the file is closed or synced
     nfs        likewise
     lustre     it says that it is, with stripes of 64 KiB
     slow       writes take a microsecond a byte, times the rank
     fatal      before the write, sync or message number $ODD_AT of rank $ODD_RANK, process $ODD_VICTIM is killed,
                or else that rank; one that lives to its exit prints how many there were
   With the habit standard-abi, MPI says that it has MPI 5's binary interface. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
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

static long number_in(const char* variable) {
  const char* text = getenv(variable);
  return text == NULL ? -1 : strtol(text, NULL, 10);
}

static atomic_long steps;

static void step(void) {
  if (strcmp(getenv("ODD_HABIT"), "fatal") != 0 || number_in("OMPI_COMM_WORLD_RANK") != number_in("ODD_RANK")) return;
  if (++steps == number_in("ODD_AT"))
    kill(number_in("ODD_VICTIM") > 0 ? (pid_t)number_in("ODD_VICTIM") : getpid(), SIGKILL);
}

__attribute__((destructor)) static void print_steps(void) {
  if (steps > 0) fprintf(stderr, "steps: %ld\n", (long)steps);
}

/* MPI's own messages are not Redis commands. */
ssize_t send(int descriptor, const void* data, size_t size, int flags) {
  if (size > 0 && *(const char*)data == '*') step();
  return REAL(send)(descriptor, data, size, flags);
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

/* Only the connector's own files are held back. One write for each is enough to show a missing close. */
static struct {
  size_t size;
  off_t at;
  char data[64];
} held[MOST_DESCRIPTORS];

static void write_back(int descriptor) {
  if (descriptor < 0 || descriptor >= MOST_DESCRIPTORS || held[descriptor].size == 0) return;
  REAL(pwrite)(descriptor, held[descriptor].data, held[descriptor].size, held[descriptor].at);
  held[descriptor].size = 0;
}

static bool holds_back(int descriptor, const void* data, size_t size, off_t at) {
  char link[32], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  write_back(descriptor);
  if (descriptor >= MOST_DESCRIPTORS || size > sizeof held[0].data || readlink(link, path, sizeof path - 1) < 0 ||
      strstr(path, "hcompress-v") == NULL || !(path_has("beegfs", path) || path_has("nfs", path))) {
    return false;
  }
  memcpy(held[descriptor].data, data, size);
  held[descriptor].size = size;
  held[descriptor].at = at;
  return true;
}

int close(int descriptor) {
  write_back(descriptor);
  return REAL(close)(descriptor);
}

ssize_t pread(int descriptor, void* data, size_t size, off_t at) {
  return is_locked_by_another_open(descriptor) ? refuse(EACCES) : REAL(pread)(descriptor, data, size, at);
}

ssize_t pwrite(int descriptor, const void* data, size_t size, off_t at) {
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  step();
  if (rank != NULL && has("slow", descriptor)) usleep(size * strtol(rank, NULL, 10));
  if (is_locked_by_another_open(descriptor)) return refuse(EACCES);
  return holds_back(descriptor, data, size, at) ? (ssize_t)size : REAL(pwrite)(descriptor, data, size, at);
}

__typeof__(pread) pread64 __attribute__((alias("pread")));
__typeof__(pwrite) pwrite64 __attribute__((alias("pwrite")));

int fdatasync(int descriptor) {
  step();
  write_back(descriptor);
  return REAL(fdatasync)(descriptor);
}

int statfs(const char* path, struct statfs* status) {
  const int result = REAL(statfs)(path, status);
  if (strstr(path, ".h5") == NULL) return result;
  if (path_has("beegfs", path)) status->f_type = 0x19830326;
  if (path_has("nfs", path)) status->f_type = 0x6969;
  if (path_has("lustre", path)) status->f_type = 0x0BD00BD0;
  return result;
}

/* A composite layout of two parts, of which the second has the stripes. */
ssize_t getxattr(const char* path, const char* name, void* value, size_t size) {
  if (!path_has("lustre", path) || strcmp(name, "lustre.lov") != 0) return REAL(getxattr)(path, name, value, size);
  const uint32_t layout[48] = {[0] = 0x0BD60BD0,  [3] = 2 << 16, [14] = 128,        [26] = 160,
                               [32] = 0x0BD10BD0, [38] = 4096,   [40] = 0x0BD10BD0, [46] = 65536};
  memcpy(value, layout, sizeof layout);
  return sizeof layout;
}

int MPI_Abi_get_version(int* major, int* minor) {
  *major = *minor = strcmp(getenv("ODD_HABIT"), "standard-abi") == 0 ? 1 : -1;
  return 0;
}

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
