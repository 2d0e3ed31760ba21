/* Preloaded into the ranks, it measures what each does from H5Fcreate to the end of H5Fclose, and then prints
   "costs" and a line of JSON. Time within MPI's calls is left out, since a rank that waits there spins. What MPI sends
   by itself within MPI-IO is not seen.

   It includes none of the headers of what it wraps, and passes on as many words as any of those functions takes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#define PARAMETERS long a0, long a1, long a2, long a3, long a4, long a5, long a6, long a7, long a8, long a9
#define CALL(name) ((long (*)(PARAMETERS))dlsym(RTLD_NEXT, #name))(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9)
#define WRAPPER(name)                          \
  long wrap_##name(PARAMETERS) __asm__(#name); \
  long wrap_##name(PARAMETERS)

static bool is_measuring;
static double seconds, message_bytes;
static long messages, collectives, least_memory, most_memory, most_threads;
static atomic_long file_calls, syncs;
static _Thread_local int depth;

static double now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Anonymous memory leaves out what MPI maps of the other ranks'. */
static void sample(void) {
  long memory = 0;
  long threads = 0;
  char line[128];
  FILE* status = fopen("/proc/self/status", "re");
  while (fgets(line, sizeof line, status) != NULL) {
    sscanf(line, "RssAnon: %ld", &memory);  /* NOLINT(cert-err34-c,bugprone-unchecked-string-to-number-conversion) */
    sscanf(line, "Threads: %ld", &threads); /* NOLINT(cert-err34-c,bugprone-unchecked-string-to-number-conversion) */
  }
  fclose(status);
  if (least_memory == 0) least_memory = memory;
  if (memory > most_memory) most_memory = memory;
  if (threads > most_threads) most_threads = threads;
}

static int ask(const char* name, long handle) {
  int answer = 0;
  ((int (*)(long, int*))dlsym(RTLD_DEFAULT, name))(handle, &answer);
  return answer;
}

static double bytes(long count, long type) {
  return (int)count > 0 ? (double)(int)count * ask("PMPI_Type_size", type) : 0;
}
static double ranks(long comm) { return ask("PMPI_Comm_size", comm); }
static double ranks_if_root(long root, long comm) { return ask("PMPI_Comm_rank", comm) == (int)root ? ranks(comm) : 1; }

static double sum(long counts, long type, long comm) {
  double total = 0;
  for (int rank = 0; rank < ranks(comm); ++rank)
    total += bytes(((const int*)counts)[rank], type); /* NOLINT(performance-no-int-to-ptr) */
  return total;
}

enum Kind { WAITS, SENDS, IS_COLLECTIVE };

#define MPI(name, kind, size)                                \
  WRAPPER(MPI_##name) {                                      \
    if (!is_measuring || depth > 0) return CALL(MPI_##name); \
    const double start = now(CLOCK_THREAD_CPUTIME_ID);       \
    sample();                                                \
    messages += (kind) != WAITS;                             \
    collectives += (kind) == IS_COLLECTIVE;                  \
    message_bytes += (size);                                 \
    ++depth;                                                 \
    const long result = CALL(MPI_##name);                    \
    --depth;                                                 \
    seconds -= now(CLOCK_THREAD_CPUTIME_ID) - start;         \
    return result;                                           \
  }

/* clang-format off */
MPI(Send, SENDS, bytes(a1, a2)) MPI(Isend, SENDS, bytes(a1, a2))
MPI(Recv, SENDS, bytes(a1, a2)) MPI(Irecv, SENDS, bytes(a1, a2))
MPI(Bcast, IS_COLLECTIVE, bytes(a1, a2))
MPI(Allreduce, IS_COLLECTIVE, bytes(a2, a3))
MPI(Gather, IS_COLLECTIVE, bytes(a1, a2) * ranks_if_root(a6, a7))
MPI(Scatter, IS_COLLECTIVE, bytes(a4, a5) * ranks_if_root(a6, a7))
MPI(Gatherv, IS_COLLECTIVE, ranks_if_root(a7, a8) > 1 ? sum(a4, a6, a8) : bytes(a1, a2))
MPI(Allgather, IS_COLLECTIVE, bytes(a4, a5) * ranks(a6)) MPI(Allgatherv, IS_COLLECTIVE, sum(a4, a6, a7))
MPI(Alltoall, IS_COLLECTIVE, bytes(a4, a5) * ranks(a6)) MPI(Alltoallv, IS_COLLECTIVE, sum(a5, a7, a8))
MPI(Barrier, IS_COLLECTIVE, 0) MPI(Comm_dup, IS_COLLECTIVE, 0) MPI(Comm_free, WAITS, 0) MPI(Waitall, WAITS, 0)
MPI(File_open, IS_COLLECTIVE, 0) MPI(File_close, IS_COLLECTIVE, 0) MPI(File_sync, IS_COLLECTIVE, 0)
MPI(File_set_size, IS_COLLECTIVE, 0) MPI(File_set_view, IS_COLLECTIVE, 0)
MPI(File_write_at_all, IS_COLLECTIVE, 0) MPI(File_read_at_all, IS_COLLECTIVE, 0)
MPI(File_write_at, WAITS, 0) MPI(File_read_at, WAITS, 0) MPI(File_get_size, WAITS, 0)

#define FILE_CALL(name) WRAPPER(name) { file_calls += is_measuring; return CALL(name); }
#define FILE_CALLS(name) FILE_CALL(name) FILE_CALL(name##64)
#define SYNC(name) WRAPPER(name) { file_calls += is_measuring; syncs += is_measuring; return CALL(name); }
FILE_CALLS(open) FILE_CALLS(openat) FILE_CALLS(pread) FILE_CALLS(pwrite) FILE_CALLS(pwritev) FILE_CALLS(ftruncate)
FILE_CALLS(stat) FILE_CALLS(lstat) FILE_CALLS(fstatat) FILE_CALLS(statfs) FILE_CALLS(statvfs)
FILE_CALL(statx) FILE_CALL(opendir) FILE_CALL(faccessat) FILE_CALL(flock) FILE_CALL(mkdir) FILE_CALL(unlink)
FILE_CALL(sync_file_range) FILE_CALLS(__xstat) FILE_CALLS(__lxstat) FILE_CALLS(__fxstatat) /* before glibc 2.33 */
SYNC(fsync) SYNC(fdatasync)
    /* clang-format on */

    static long world(void) {
  return (long)dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
}

/* A virtual machine pays for the first use of a page, and a small job would find enough that others have just used. */
static void use_memory_once(void) {
  enum { BYTES = 64 << 20 };
  int (*barrier)(long) = (int (*)(long))dlsym(RTLD_DEFAULT, "PMPI_Barrier");
  void* memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  barrier(world());
  munmap(memory, BYTES);
  barrier(world());
}

WRAPPER(H5Fcreate) {
  use_memory_once();
  sample();
  seconds = -now(CLOCK_PROCESS_CPUTIME_ID);
  is_measuring = true;
  return CALL(H5Fcreate);
}

WRAPPER(H5Fclose) {
  const long result = CALL(H5Fclose);
  if (!is_measuring) return result;
  is_measuring = false;
  printf(
      "costs {\"rank\": %d, \"seconds\": %f, \"memory\": %ld, \"threads\": %ld, \"messages\": %ld, "
      "\"collectives\": %ld, \"message_bytes\": %.0f, \"file_calls\": %ld, \"syncs\": %ld}\n",
      ask("PMPI_Comm_rank", world()), seconds + now(CLOCK_PROCESS_CPUTIME_ID), (most_memory - least_memory) * 1024,
      most_threads, messages, collectives, message_bytes, (long)file_calls, (long)syncs);
  fflush(stdout);
  return result;
}
