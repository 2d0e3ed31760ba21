// What happens around the native connector's creating or opening of a file.
#pragma once

#include "vol/mpi/destination.h"
#include "vol/recovery/open_recovery.h"

namespace hcompress::vol {

// For a serial file that the connector commits. Does nothing where HDF5 does not allow it.
void attach_atomic_driver(File& file);

class Opening {
 public:
  enum class Purpose : uint8_t { read, write, create, replace };

  // Throws all that can be refused before the file is touched, since creating it truncates it.
  Opening(const char* name, hid_t access, Purpose purpose);

  // To open the file with.
  hid_t access() const { return changed_access_.valid() ? hid_t{changed_access_} : access_; }
  // `handle` is the native connector's result, and is closed if this throws.
  void* finish(void* handle, hid_t transfer);

 private:
  void together(const std::function<void()>& local) { communicator_ ? communicator_->agree(local) : local(); }
  void meet_ranks(const char* name);
  void recover();
  void adopt(void* handle);
  void configure(const std::string& path);
  bool identify_mpi_file();
  void open_destination();
  void prepare_to_write(void* handle);
  void plan_use_of_space(void* handle);
  void join_ranks();

  hid_t access_;
  Id changed_access_;
  bool is_aligned_ = false;
  Purpose purpose_;
  unsigned long features_;
  std::unique_ptr<Communicator> communicator_;
  Hosts hosts_;
  std::optional<MpiDestination> mpi_destination_;
  File file_;
  std::optional<OpenRecovery> recovery_;
};

}  // namespace hcompress::vol
