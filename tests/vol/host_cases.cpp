// host_cases CASE: what a program does to its own process. Works in the current directory.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <stdexcept>

#include "cases.h"

namespace {

using namespace support;

constexpr hsize_t kRow = 100000;
std::atomic<bool> is_outside_hdf5 = false;
std::atomic<int> lookups_by_other_threads = 0;

void exit_after_a_failed_call() {
  const hid_t file = OK(H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  create_dataset(file, "x", 3 * kRow, kRow);
  const hid_t dataset = OK(H5Dopen2(file, "x", H5P_DEFAULT));
  write(dataset, ramp(kRow));
  OK(H5Fflush(file, H5F_SCOPE_LOCAL));
  write(dataset, ramp(2 * kRow - 10, kRow), kRow);
  write(dataset, ramp(10, 3 * kRow - 10), 3 * kRow - 10);
  OK(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  REQUIRE(H5Aopen(dataset, "absent", H5P_DEFAULT) < 0);
}

// A setenv meanwhile could free what that thread reads.
void no_thread_reads_the_environment() {
  {
    const Id file = create_file("out.h5");
    const Id dataset = create_dataset(file, "x", 30 * kRow, 3 * kRow);
    for (hsize_t first = 0; first < 30 * kRow; first += 3 * kRow) {
      write(dataset, ramp(3 * kRow, first), first);
      is_outside_hdf5 = true;
      usleep(10000);
      is_outside_hdf5 = false;
    }
    OK(H5Fflush(file, H5F_SCOPE_LOCAL));
    REQUIRE(read_all(dataset) == ramp(30 * kRow));
  }
  REQUIRE(lookups_by_other_threads == 0);
}

struct Foreign {};

template <typename Exception, typename... Arguments>
herr_t throws(Arguments...) {
  if constexpr (std::is_same_v<Exception, Foreign>) {
    throw Foreign();
  } else {
    throw Exception("the program's");
  }
}

template <typename Exception>
void exceptions_reach_the_program() {
  const hid_t file = OK(H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  write(create_dataset(file, "x", kRow, kRow / 2), ramp(kRow));
  const hid_t dataset = OK(H5Dopen2(file, "x", H5P_DEFAULT));
  OK(H5Aclose(H5Acreate2(file, "a", H5T_NATIVE_INT, simple_space({1}), H5P_DEFAULT, H5P_DEFAULT)));
  const std::function<void()> calls[] = {
      [&] { H5Literate2(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, throws<Exception>, nullptr); },
      [&] { H5Ovisit3(file, H5_INDEX_NAME, H5_ITER_INC, throws<Exception>, nullptr, H5O_INFO_BASIC); },
      [&] { H5Dchunk_iter(dataset, H5P_DEFAULT, throws<Exception>, nullptr); },
      [&] { H5Aiterate2(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, throws<Exception>, nullptr); }};
  int caught = 0;
  for (const auto& call : calls) {
    try {
      call();
    } catch (const Exception&) {
      ++caught;
    }
  }
  REQUIRE(caught == std::ssize(calls));
  // HDF5 itself promises nothing of its shutdown after that.
  _exit(0);
}

void a_thread_ends_in_a_callback() {
  const auto iterate = [](void*) -> void* {
    const auto end = [](hid_t, const char*, const H5L_info2_t*, void*) -> herr_t { pthread_exit(nullptr); };
    const hid_t file = OK(H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    create_dataset(file, "x", 1);
    H5Literate2(file, H5_INDEX_NAME, H5_ITER_INC, nullptr, end, nullptr);
    _exit(1);
  };
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, nullptr, iterate, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
  _exit(0);
}

void asks_whether_a_file_is_hdf5() {
  create_file("out.h5");
  OK(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  REQUIRE(H5Fopen("absent.h5", H5F_ACC_RDONLY, H5P_DEFAULT) < 0 && error_mentions("errno = 2"));
  REQUIRE(H5Fis_accessible("out.h5", H5P_DEFAULT) > 0);
}

}  // namespace

// Every library in the process calls this one.
char* getenv(const char* name) noexcept {
  if (is_outside_hdf5 && syscall(SYS_gettid) != getpid()) ++lookups_by_other_threads;
  const size_t length = std::strlen(name);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

int main(int /*argc*/, char** argv) {
  run_cases(argv + 1, {},
            {CASE(exit_after_a_failed_call),
             CASE(no_thread_reads_the_environment),
             CASE(a_thread_ends_in_a_callback),
             CASE(asks_whether_a_file_is_hdf5),
             {"foreign_exceptions", exceptions_reach_the_program<Foreign>},
             {"standard_exceptions", exceptions_reach_the_program<std::runtime_error>}});
  return 0;
}
