/* Slows directories for the benchmarks. Preloaded, it makes every read and write of a file or socket in one of them
   last as long as the directory's rate demands. The budgets are in a file that hierarchy.py makes and all processes
   map. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum direction { READING, WRITING };

struct budget {
  char directory[PATH_MAX]; /* ends with a slash */
  double bytes_per_second;
  _Atomic int64_t busy_until; /* nanoseconds */
  _Atomic int64_t bytes[2];   /* by direction */
};

/* A large call takes turns with others, slice by slice. A directory may catch up on a moment of idleness, or else each
   small call would cost a whole wake-up. */
enum { SLICE = 256 << 10, CATCH_UP_NANOSECONDS = 500000, SECOND = 1000000000 };

static struct budget* budgets;
static size_t budget_count;

__attribute__((constructor)) static void map_budgets(void) {
  const char* path = getenv("THROTTLE_BUDGETS");
  const int file = path == NULL ? -1 : open(path, O_RDWR | O_CLOEXEC);
  struct stat status;
  const bool is_open = file >= 0 && fstat(file, &status) == 0;
  budgets = is_open ? mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  if (budgets == MAP_FAILED) {
    perror("throttle: cannot map the file that THROTTLE_BUDGETS names");
    _exit(125);
  }
  budget_count = status.st_size / sizeof *budgets;
  close(file);
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * SECOND + time.tv_nsec;
}

/* Asking the kernel each time costs a microsecond or two, and misses no way to get a descriptor. */
static struct budget* budget_of(int descriptor) {
  char link[32];
  char path[PATH_MAX];
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  ssize_t length = readlink(link, path, sizeof path);
  struct sockaddr_un peer = {0};
  socklen_t size = sizeof peer;
  if (length > 0 && path[0] != '/' && getpeername(descriptor, &peer, &size) == 0 && peer.sun_family == AF_UNIX)
    length = snprintf(path, sizeof path, "%.*s", (int)sizeof peer.sun_path, peer.sun_path);
  for (size_t i = 0; i < budget_count; ++i) {
    const ssize_t prefix = (ssize_t)strlen(budgets[i].directory);
    if (length > prefix && memcmp(path, budgets[i].directory, prefix) == 0) return &budgets[i];
  }
  return NULL;
}

/* Returns when the directory would have moved `bytes` for a call that began at `start`. */
static void pay(int descriptor, enum direction direction, int64_t bytes, int64_t start) {
  const int error = errno;
  struct budget* budget = bytes > 0 ? budget_of(descriptor) : NULL;
  if (budget != NULL) budget->bytes[direction] += bytes;
  for (int64_t end = start - CATCH_UP_NANOSECONDS; budget != NULL && bytes > 0; bytes -= SLICE) {
    const int64_t earliest = end;
    const int64_t cost = (int64_t)((double)(bytes < SLICE ? bytes : SLICE) * SECOND / budget->bytes_per_second) + 1;
    int64_t busy_until = budget->busy_until;
    do {
      end = (busy_until > earliest ? busy_until : earliest) + cost;
    } while (!atomic_compare_exchange_weak(&budget->busy_until, &busy_until, end));
    const struct timespec wake = {.tv_sec = end / SECOND, .tv_nsec = end % SECOND};
    while (now() < end) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
  }
  errno = error;
}

/* Defines `name` as the C library's function followed by `payment`, which sees `result` and `start`. */
#define SLOWED(type, name, parameters, arguments, payment)   \
  type name parameters {                                     \
    static void* _Atomic real;                               \
    if (real == NULL) real = dlsym(RTLD_NEXT, #name);        \
    const int64_t start = now();                             \
    const type result = ((type(*) parameters)real)arguments; \
    payment;                                                 \
    return result;                                           \
  }
#define TRANSFER(name, direction, parameters, arguments) \
  SLOWED(ssize_t, name, parameters, arguments, pay(file, direction, result, start))
#define COPY(name, parameters, arguments) \
  SLOWED(ssize_t, name, parameters, arguments, (pay(from, READING, result, start), pay(to, WRITING, result, start)))
/* The C library carries these out with calls that cannot be intercepted, so they pay when they are submitted. */
#define SUBMIT(name, direction, block)                   \
  SLOWED(int, name, (struct block * request), (request), \
         pay(request->aio_fildes, direction, result == 0 ? (int64_t)request->aio_nbytes : 0, start))

#define TRANSFERS(verb, direction, buffer)                                                                     \
  TRANSFER(verb, direction, (int file, buffer data, size_t size), (file, data, size))                          \
  TRANSFER(p##verb, direction, (int file, buffer data, size_t size, off_t at), (file, data, size, at))         \
  TRANSFER(p##verb##64, direction, (int file, buffer data, size_t size, off64_t at), (file, data, size, at))   \
  TRANSFER(verb##v, direction, (int file, const struct iovec* parts, int count), (file, parts, count))         \
  TRANSFER(p##verb##v, direction, (int file, const struct iovec* parts, int count, off_t at),                  \
           (file, parts, count, at))                                                                           \
  TRANSFER(p##verb##v64, direction, (int file, const struct iovec* parts, int count, off64_t at),              \
           (file, parts, count, at))                                                                           \
  TRANSFER(p##verb##v2, direction, (int file, const struct iovec* parts, int count, off_t at, int flags),      \
           (file, parts, count, at, flags))                                                                    \
  TRANSFER(p##verb##v64v2, direction, (int file, const struct iovec* parts, int count, off64_t at, int flags), \
           (file, parts, count, at, flags))                                                                    \
  SUBMIT(aio_##verb, direction, aiocb)                                                                         \
  SUBMIT(aio_##verb##64, direction, aiocb64)

TRANSFER(send, WRITING, (int file, const void* data, size_t size, int flags), (file, data, size, flags))
TRANSFER(recv, READING, (int file, void* data, size_t size, int flags), (file, data, size, flags))
TRANSFERS(read, READING, void*)
TRANSFERS(write, WRITING, const void*)
TRANSFER(__read_chk, READING, (int file, void* data, size_t size, size_t room), (file, data, size, room))
TRANSFER(__pread_chk, READING, (int file, void* data, size_t size, off_t at, size_t room), (file, data, size, at, room))
TRANSFER(__pread64_chk, READING, (int file, void* data, size_t size, off64_t at, size_t room),
         (file, data, size, at, room))
COPY(sendfile, (int to, int from, off_t* at, size_t size), (to, from, at, size))
COPY(sendfile64, (int to, int from, off64_t* at, size_t size), (to, from, at, size))
COPY(copy_file_range, (int from, off64_t* from_at, int to, off64_t* to_at, size_t size, unsigned flags),
     (from, from_at, to, to_at, size, flags))
