#include <fcntl.h>
#include <algorithm>

#include "config/log.h"
#include "vol/callbacks/callbacks.h"
#include "vol/callbacks/opening.h"
#include "vol/drain/drain.h"

namespace hcompress::vol {
namespace {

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

// Objects that stay open keep the file open, and HDF5 then reads and writes it without the connector.
bool may_close_undrained(const File& file) {
  if (!file.defers() || !file.mode.writable) return false;
  const auto keeps_open = [&] { return has_open_objects(file.handles.front()) ? 1U : 0U; };
  if ((file.ranks ? file.ranks->communicator->combine(keeps_open) : keeps_open()) == 0) return true;
  config::log_info(file.name, " is drained at its close, since some of its objects are still open");
  return false;
}

// An open object, or a link from another file, keeps HDF5 from closing it.
bool is_closed(int descriptor) { return descriptor >= 0 && fcntl(descriptor, F_GETFD) < 0; }

// HDF5 has let go of the handle, so failing is no longer an option. All that matters was synced before.
void close_staged(File& file, int hdf5s_descriptor) noexcept {
  engine::StagedFile& staged = *file.staged();
  try {
    if (file.on_disk.is_synced()) file.together([&] { staged.sync(); });
    if (file.queue().size() == 0 && is_closed(hdf5s_descriptor)) file.filter_use.remove_if_idle(staged.file());
    file.filter_use.note_file_size(staged.file().status().size);
  } catch (const std::exception& error) {
    config::log_warning(error.what());
    // The write flag may still be on the disk: an unclosed journal has the next open clear it.
    if (file.queue().size() == 0) return staged.hand_over();
  }
  staged.close(file.config().drain != config::Drain::manual);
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
    if (File* file = session.find_file(file_number(object, arguments->args.flush.obj_type))) flush(*file);
  }
  const herr_t result =
      calling_back([&] { return h5().native().file_cls.specific(object, arguments, transfer, request); });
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
  if (file != nullptr && (!file->ranks || operation == kSetMpiAtomicity)) {
    const bool is_size = operation == H5VL_NATIVE_FILE_GET_SIZE || operation == H5VL_NATIVE_FILE_GET_EOA;
    drain(*file, is_size ? Need::index : Need::bytes);
  }

  const herr_t result = h5().native().file_cls.optional(object, arguments, transfer, request);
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

// If the commit fails the file stays open, and the program can make room and close it again.
herr_t file_close(void* handle, hid_t transfer, void** request) {
  File* file = file_of_handle(handle);
  const bool is_last = file != nullptr && file->handles.size() == 1;
  if (is_last) {
    commit(*file, may_close_undrained(*file));
  } else if (file != nullptr) {
    flush(*file);
  }
  const bool lingers = is_last && !file->mode.writable && !file->mode.uses_mpi &&
                       (file->staged_reads->expects_markers() || file->read_cache) && has_open_objects(handle);
  const bool is_staged = is_last && file->staged() != nullptr && file->is_ours_to_write();
  const int descriptor = is_staged && !file->mode.uses_mpi ? file->allocator.descriptor() : -1;
  if (is_last) file->filter_use.note_file_size(file->allocator.size());
  if (is_staged) {
    file->queue().pause();
    file->staged()->file().keep_open();
  }
  const herr_t result = h5().native().file_cls.close(handle, transfer, request);
  if (file == nullptr || result < 0) return result;
  std::erase(file->handles, handle);
  if (!is_last) return result;
  if (is_staged) close_staged(*file, descriptor);
  lingers ? Session::current().limit_lingering_files() : Session::current().remove_file(file->number);
  return result;
}

}  // namespace hcompress::vol
