// The variables that matter after a file has been opened. A getenv on one thread can crash while another calls setenv,
// so they are copied when the program calls us, and our own threads see only the copy.
#pragma once

#include <cstddef>
#include <string>

namespace hcompress::config {

// An unset variable is empty.
struct Environment {
  std::string log;      // HCOMPRESS_LOG
  std::string report;   // HCOMPRESS_REPORT
  std::string threads;  // HCOMPRESS_THREADS
  size_t cores = 1;     // that the caller may run on, less those of the job's other ranks

  bool operator==(const Environment&) const = default;
};

// The present value, or "". Only on the program's thread.
std::string variable(const char* name);

// On the program's thread, as it opens a file, creates a dataset with the filter, or calls the C API.
void read_environment();
// The last copy, which stays valid. The first call makes one if there is none.
const Environment& environment();

// This process's place in a job, from the variables of mpirun or srun. MPI need not be started.
struct JobRank {
  int index = 0;
  int count = 0;  // 0: not known
  int on_this_host = 1;
};
JobRank job_rank();

}  // namespace hcompress::config
