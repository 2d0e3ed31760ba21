// The calls on groups, links and objects that can copy or delete a dataset without opening it.
#include <algorithm>

#include "vol/callbacks.h"
#include "vol/commit.h"
#include "vol/drain.h"
#include "vol/leftovers.h"

namespace hcompress::vol {
namespace {

File* file_of(void* object, H5I_type_t type) { return Session::current().find_file(file_number(object, type)); }

// A path can lead into any other file, through an external link or a mount point.
void drain_around(void* object, H5I_type_t type) {
  drain_unshared_files();
  File* file = file_of(object, type);
  if (file != nullptr && file->ranks) drain(*file);
}

// Staged data finds its dataset by a token, which deleting frees for another object.
void prepare_to_unlink(void* object, H5I_type_t type) {
  drain_around(object, type);
  Session::current().cache.clear();
  expect_unlinked(object, type);
  if (File* file = file_of(object, type)) note_freeing(*file);
}

}  // namespace

void expect_unlinked(void* object, H5I_type_t type) {
  Session::current().may_have_unlinked = true;
  if (File* file = file_of(object, type)) file->may_have_unlinked = true;
}

bool closing_deletes(void* object, H5I_type_t type) {
  const Session& session = Session::current();
  if (!session.may_have_unlinked) return false;
  // Under MPI, counting the links may be a collective read, so the ranks must agree to do it.
  for (const auto& [number, file] : session.files) {
    if (file.uses_mpi && !file.may_have_unlinked && file.name == file_name(object, type)) return false;
  }
  return object_info(object, type).links == 0;
}

void* group_create(void* object, const H5VL_loc_params_t* location, const char* name, hid_t link_creation,
                   hid_t creation, hid_t access, hid_t transfer, void** request) {
  if (name == nullptr) expect_unlinked(object, location->obj_type);
  return h5().native().group_cls.create(object, location, name, link_creation, creation, access, transfer, request);
}

herr_t group_specific(void* object, H5VL_group_specific_args_t* arguments, hid_t transfer, void** request) {
  File* mounted =
      arguments->op_type == H5VL_GROUP_MOUNT ? file_of(arguments->args.mount.child_file, H5I_FILE) : nullptr;
  if (mounted != nullptr) drain(*mounted);
  const herr_t result = h5().native().group_cls.specific(object, arguments, transfer, request);
  // Its handles now stand for the parent's root, where its tokens mean other objects.
  if (mounted != nullptr && result >= 0) mounted->pass_through("it is mounted in another file");
  return result;
}

herr_t group_close(void* handle, hid_t transfer, void** request) {
  if (closing_deletes(handle, H5I_GROUP)) prepare_to_unlink(handle, H5I_GROUP);
  return h5().native().group_cls.close(handle, transfer, request);
}

herr_t link_specific(void* object, const H5VL_loc_params_t* location, H5VL_link_specific_args_t* arguments,
                     hid_t transfer, void** request) {
  if (arguments->op_type == H5VL_LINK_DELETE) prepare_to_unlink(object, location->obj_type);
  return h5().native().link_cls.specific(object, location, arguments, transfer, request);
}

void* object_open(void* object, const H5VL_loc_params_t* location, H5I_type_t* type, hid_t transfer, void** request) {
  void* handle = h5().native().object_cls.open(object, location, type, transfer, request);
  if (handle != nullptr && *type == H5I_DATASET) adopt_dataset(handle, transfer);
  return handle;
}

herr_t object_copy(void* source, const H5VL_loc_params_t* source_location, const char* source_name, void* destination,
                   const H5VL_loc_params_t* destination_location, const char* destination_name, hid_t copying,
                   hid_t link_creation, hid_t transfer, void** request) {
  drain_around(destination, destination_location->obj_type);
  File* from = file_of(source, source_location->obj_type);
  if (from != nullptr && from->ranks && from != file_of(destination, destination_location->obj_type)) {
    // The source's ranks may not all be here.
    from->ranks->log.catch_up();
    if (!from->ranks->log.empty())
      throw std::runtime_error("the source file has staged data: call H5Fflush on it first");
    if (from->ranks->has_backlog) throw std::runtime_error("the source file has staged data: close it first");
  }
  if (from != nullptr) complete_from_tiers(*from);
  return h5().native().object_cls.copy(source, source_location, source_name, destination, destination_location,
                                       destination_name, copying, link_creation, transfer, request);
}

herr_t object_specific(void* object, const H5VL_loc_params_t* location, H5VL_object_specific_args_t* arguments,
                       hid_t transfer, void** request) {
  const H5VL_object_specific_t operation = arguments->op_type;
  if (operation == H5VL_OBJECT_CHANGE_REF_COUNT && arguments->args.change_rc.delta < 0) {
    expect_unlinked(object, location->obj_type);
  }
  if ((operation == H5VL_OBJECT_FLUSH || operation == H5VL_OBJECT_REFRESH) && location->obj_type == H5I_DATASET) {
    Session& session = Session::current();
    if (const std::shared_ptr<Dataset> dataset = session.handle(object).dataset) {
      File* file = session.staging_file(*dataset);
      operation == H5VL_OBJECT_FLUSH&& file != nullptr && !file->ranks ? flush(*file) : settle(*dataset);
      session.cache.erase(dataset->key);
    }
  }
  return h5().native().object_cls.specific(object, location, arguments, transfer, request);
}

}  // namespace hcompress::vol
