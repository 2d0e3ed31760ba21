#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "config/log.h"
#include "vol/callbacks.h"
#include "vol/drain.h"
#include "vol/settings.h"

namespace hcompress::vol {
namespace {

// HDF5 calls this before it closes what the program left open, at exit or within MPI_Finalize.
void drain_at_shutdown(void* library) {
  const CalledBy caller(*static_cast<const Hdf5*>(library));
  // While 2.x shuts down, any part of it that the program had not used yet returns success and does nothing.
  bool* is_shutting_down = h5().is_version_2() ? h5().find<bool>("H5_libterm_g") : nullptr;
  if (is_shutting_down != nullptr) *is_shutting_down = false;
  Session& session = Session::current();
  for (auto& [number, file] : session.files) {
    try {
      drain(file);
    } catch (const std::exception& error) {
      config::log_warning(file.name, " was left open, and its staged data is lost: ", error.what());
    }
  }
  session.clear();
  if (is_shutting_down != nullptr) *is_shutting_down = true;
}

// What can be refused before the file is touched, since creating it truncates it.
class Opening {
 public:
  Opening(const char* name, hid_t access) : access_(access), features_(driver_features(access)) {
    file_.name = name;
    file_.uses_mpi = (features_ & H5FD_FEAT_HAS_MPI) != 0;
    if (file_.uses_mpi) communicator_ = Communicator::of_file(access);
    together([&] {
      std::error_code stays_empty;
      path_ = std::filesystem::absolute(name, stays_empty);
      file_.config = load_settings(access);
      file_.staging = std::make_shared<Staging>(file_.config, path_, communicator_ ? communicator_->rank() : 0);
    });
    Session& session = Session::current();
    if (!session.awaits_shutdown)
      check(h5().H5atclose(drain_at_shutdown, const_cast<Hdf5*>(&h5())), "prepare for exit");
    session.awaits_shutdown = true;
  }

  // `handle` is the native connector's result, and is closed if this throws.
  void* finish(void* handle, hid_t transfer) {
    if (handle == nullptr) return nullptr;
    try {
      adopt(handle);
    } catch (...) {
      h5().native().file_cls.close(handle, transfer, nullptr);
      throw;
    }
    return handle;
  }

 private:
  void together(const std::function<void()>& local) { communicator_ ? communicator_->agree(local) : local(); }

  void adopt(void* handle) {
    file_.number = file_number(handle, H5I_FILE);
    Session& session = Session::current();
    if (File* known = session.find_file(file_.number)) {
      known->handles.push_back(handle);
      return;
    }

    const unsigned intent = file_intent(handle);
    file_.handles = {handle};
    file_.writer = getpid();
    file_.writable = (intent & kReadWrite) != 0;
    if ((intent & kSwmr) != 0) {
      file_.pass_through("it is open for SWMR");
    } else if (file_.uses_mpi && !communicator_) {
      file_.pass_through("the connector was not built for this program's MPI, or the driver is not MPI-IO");
    } else if (!file_.uses_mpi &&
               ((features_ & H5FD_FEAT_ALLOW_FILE_IMAGE) != 0 || (features_ & H5FD_FEAT_DATA_SIEVE) == 0)) {
      file_.pass_through("its driver keeps it in memory, or is unknown");
    } else if (file_.writable) {
      together([&] { file_.space = ChunkSpace(handle, access_); });
      if (communicator_ && communicator_->size() > 1) join_ranks();
    }
    session.files.emplace(file_.number, std::move(file_));
  }

  void join_ranks() {
    try {
      together([&] {
        if (!file_.space.can_reserve()) throw std::runtime_error("this HDF5 does not let the connector reserve chunks");
      });
      file_.ranks = std::make_unique<Ranks>(path_, std::move(communicator_));
    } catch (const std::runtime_error& error) {
      config::log_warning("the ranks cannot stage ", file_.name, ": ", error.what());
      file_.pass_through(error.what());
    }
  }

  hid_t access_;
  unsigned long features_;
  std::string path_;
  std::unique_ptr<Communicator> communicator_;
  File file_;
};

File* file_of_handle(void* handle) {
  File* file = Session::current().find_file(file_number(handle, H5I_FILE));
  return file != nullptr && std::ranges::count(file->handles, handle) > 0 ? file : nullptr;
}

bool looks_at_file_space(int operation) {
  return operation == H5VL_NATIVE_FILE_GET_FILE_IMAGE || operation == H5VL_NATIVE_FILE_GET_FREE_SECTIONS ||
         operation == H5VL_NATIVE_FILE_GET_FREE_SPACE || operation == H5VL_NATIVE_FILE_GET_SIZE ||
         operation == H5VL_NATIVE_FILE_GET_EOA || operation == H5VL_NATIVE_FILE_INCR_FILESIZE ||
         operation == H5VL_NATIVE_FILE_FORMAT_CONVERT || operation == H5VL_NATIVE_FILE_START_SWMR_WRITE;
}

}  // namespace

void* file_create(const char* name, unsigned flags, hid_t creation, hid_t access, hid_t transfer, void** request) {
  Opening opening(name, access);
  return opening.finish(h5().native().file_cls.create(name, flags, creation, access, transfer, request), transfer);
}

void* file_open(const char* name, unsigned flags, hid_t access, hid_t transfer, void** request) {
  Opening opening(name, access);
  return opening.finish(h5().native().file_cls.open(name, flags, access, transfer, request), transfer);
}

herr_t file_specific(void* object, H5VL_file_specific_args_t* arguments, hid_t transfer, void** request) {
  Session& session = Session::current();
  if (arguments->op_type == H5VL_FILE_FLUSH) {
    if (File* file = session.find_file(file_number(object, arguments->args.flush.obj_type))) drain(*file);
  }
  const herr_t result = h5().native().file_cls.specific(object, arguments, transfer, request);
  if (result >= 0 && arguments->op_type == H5VL_FILE_REOPEN) {
    if (File* file = file_of_handle(object)) file->handles.push_back(*arguments->args.reopen.file);
  }
  return result;
}

herr_t file_optional(void* object, H5VL_optional_args_t* arguments, hid_t transfer, void** request) {
  constexpr int kSetMpiAtomicity = 27;  // only a parallel HDF5's headers name it
  const int operation = arguments->op_type;
  File* file = nullptr;
  if (looks_at_file_space(operation) || operation == kSetMpiAtomicity) {
    file = Session::current().find_file(file_number(object, H5I_FILE));
  }
  // Asking for a size is not collective, and under MPI tells of the last drain.
  if (file != nullptr && (!file->ranks || operation == kSetMpiAtomicity)) drain(*file);

  const herr_t result = h5().native().file_cls.optional(object, arguments, transfer, request);
  if (result < 0 || file == nullptr) return result;
  if (operation == H5VL_NATIVE_FILE_START_SWMR_WRITE) file->pass_through("it is open for SWMR");
  if (operation == kSetMpiAtomicity && file->ranks) file->ranks->atomic = load<bool>(arguments->args);
  return result;
}

// If the drain fails the file stays open, and the program can make room and close it again.
herr_t file_close(void* handle, hid_t transfer, void** request) {
  File* file = file_of_handle(handle);
  if (file != nullptr) drain(*file);
  const herr_t result = h5().native().file_cls.close(handle, transfer, request);
  if (file == nullptr || result < 0) return result;
  std::erase(file->handles, handle);
  if (file->handles.empty()) Session::current().remove_file(file->number);
  return result;
}

}  // namespace hcompress::vol
