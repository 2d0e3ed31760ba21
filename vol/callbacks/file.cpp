#include "config/log.h"
#include "vol/callbacks/callbacks.h"
#include "vol/callbacks/opening.h"
#include "vol/drain/drain.h"

namespace hcompress::vol {
namespace {

bool looks_at_file_space(int operation) {
  return operation == H5VL_NATIVE_FILE_GET_FILE_IMAGE || operation == H5VL_NATIVE_FILE_GET_FREE_SECTIONS ||
         operation == H5VL_NATIVE_FILE_GET_FREE_SPACE || operation == H5VL_NATIVE_FILE_GET_SIZE ||
         operation == H5VL_NATIVE_FILE_GET_EOA || operation == H5VL_NATIVE_FILE_INCR_FILESIZE ||
         operation == H5VL_NATIVE_FILE_FORMAT_CONVERT || operation == H5VL_NATIVE_FILE_START_SWMR_WRITE;
}

}  // namespace

void* file_create(const char* name, unsigned flags, hid_t creation, hid_t access, hid_t transfer, void** request) {
  Opening opening(name, access, (flags & kTruncate) != 0 ? Opening::Purpose::replace : Opening::Purpose::create);
  return opening.finish(h5().native().file_cls.create(name, flags, creation, opening.access(), transfer, request),
                        transfer);
}

void* file_open(const char* name, unsigned flags, hid_t access, hid_t transfer, void** request) {
  Opening opening(name, access, (flags & kReadWrite) != 0 ? Opening::Purpose::write : Opening::Purpose::read);
  return opening.finish(h5().native().file_cls.open(name, flags, opening.access(), transfer, request), transfer);
}

herr_t file_specific(void* object, H5VL_file_specific_args_t* arguments, hid_t transfer, void** request) {
  // After a failed open, with its errors still on the stack, HDF5 offers the file to every connector on its path.
  if (arguments->op_type == H5VL_FILE_IS_ACCESSIBLE && h5().H5Eget_num(H5E_DEFAULT) > 0) {
    *arguments->args.is_accessible.accessible = false;
    return 0;
  }
  Session& session = Session::current();
  if (arguments->op_type == H5VL_FILE_FLUSH) {
    AtomicDriver::note_change();
    if (File* file = session.find_file(file_number(object, arguments->args.flush.obj_type))) flush(*file);
  }
  // After our own flush HDF5 finds nothing to write, but it also serves mounted files and MPI's own sync.
  const herr_t result =
      calling_back([&] { return h5().native().file_cls.specific(object, arguments, transfer, request); });
  if (result >= 0 && arguments->op_type == H5VL_FILE_REOPEN) {
    if (File* file = session.file_of_handle(object)) file->handles.push_back(*arguments->args.reopen.file);
  }
  return result;
}

herr_t file_get(void* object, H5VL_file_get_args_t* arguments, hid_t transfer, void** request) {
  const File* file = arguments->op_type == H5VL_FILE_GET_FAPL ? Session::current().file_of_handle(object) : nullptr;
  const herr_t result = h5().native().file_cls.get(object, arguments, transfer, request);
  if (result < 0 || file == nullptr || !file->mode.small_data_block_size) return result;
  return h5().H5Pset_small_data_block_size(arguments->args.get_fapl.fapl_id, *file->mode.small_data_block_size);
}

herr_t file_optional(void* object, H5VL_optional_args_t* arguments, hid_t transfer, void** request) {
  constexpr int kSetMpiAtomicity = 27;  // only a parallel HDF5's headers name it
  const int operation = arguments->op_type;
  File* file = nullptr;
  if (looks_at_file_space(operation) || operation == kSetMpiAtomicity) {
    file = Session::current().find_file(file_number(object, H5I_FILE));
  }
  // Asking for a size is not collective, and under MPI tells of the last drain.
  if (file != nullptr && (!file->ranks || operation == kSetMpiAtomicity)) {
    const bool is_size = operation == H5VL_NATIVE_FILE_GET_SIZE || operation == H5VL_NATIVE_FILE_GET_EOA;
    drain(*file, is_size ? Need::index : Need::bytes);
  }

  const bool leaves_to_hdf5 = file != nullptr && file->atomic_driver && operation == H5VL_NATIVE_FILE_START_SWMR_WRITE;
  if (leaves_to_hdf5) {
    commit_for_close(*file, false);
    std::exchange(file->atomic_driver, nullptr)->detach();
  }
  const herr_t result = h5().native().file_cls.optional(object, arguments, transfer, request);
  if (result < 0 && leaves_to_hdf5) attach_atomic_driver(*file);
  if (result < 0 || file == nullptr) return result;
  if (operation == H5VL_NATIVE_FILE_START_SWMR_WRITE) {
    // All is in the file and flushed, and from here on the order of its writes is HDF5's.
    config::log_info(file->name, " is open for SWMR: it is no longer synced, and new datasets pass through");
    file->mode.is_swmr_writer = true;
    file->on_disk.leave_to_hdf5();
  }
  if (operation == kSetMpiAtomicity && file->ranks) file->ranks->atomic = load<bool>(arguments->args);
  return result;
}

}  // namespace hcompress::vol
