// The calls on groups, links and objects that can copy or delete a dataset without opening it.
#include <algorithm>

#include "vol/callbacks/callbacks.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/recovery/open_recovery.h"

namespace hcompress::vol {
namespace {

File* file_of(void* object, H5I_type_t type) { return Session::current().find_file(file_number(object, type)); }

// With a lookup by index, the datasets of a group are not known.
std::optional<std::vector<ObjectKey>> datasets_of(const ObjectInfo& target, void* object,
                                                  const H5VL_loc_params_t& location) {
  std::vector<ObjectKey> keys;
  if (target.type == H5O_TYPE_DATASET) keys.push_back(target.key);
  if (target.type != H5O_TYPE_GROUP) return keys;
  if (location.type != H5VL_OBJECT_BY_NAME) return std::nullopt;
  for_each_dataset(object, location, [&](const ObjectKey& key) { return keys.push_back(key), true; });
  return keys;
}

// Collective, if the file has ranks.
void drain_datasets(File& file, const std::vector<ObjectKey>& keys) {
  if (!file.ranks) {
    for (const ObjectKey& key : keys) drain_dataset(key);
    return;
  }
  const auto is_staged = [&](const ObjectKey& key) {
    return file.dirty.find(key.token) || file.queue().has_chunks_of(key.token);
  };
  if (file.ranks->communicator->bitwise_or(std::ranges::any_of(keys, is_staged) ? 1 : 0) != 0) drain(file);
}

// Staged data finds its dataset by a token, which deleting frees for another object. Nothing stands for any dataset.
void prepare_to_delete(File& file, const std::optional<std::vector<ObjectKey>>& keys) {
  Session& session = Session::current();
  file.on_disk.note_unlinking();
  file.on_disk.note_deletion();
  if (keys) {
    drain_datasets(file, *keys);
    for (const ObjectKey& key : *keys) {
      session.cache.erase(key);
      file.filter_use.forget_dataset(key.token);
    }
  } else {
    drain(file);
    session.cache.clear();
    file.filter_use.forget_datasets();
  }
  if (file.ranks) file.ranks->empty_datasets.forget_all();
  file.on_disk.note_freeing();
  file.space.forget_chunks();
}

herr_t delete_link(void* object, const H5VL_loc_params_t& location, const std::function<herr_t()>& delete_natively) {
  Session& session = Session::current();
  expect_unlinked(object, location.obj_type);
  // The path can lead into another file, through an external link or a mount point.
  const std::optional<ObjectInfo> target = hard_link_at(object, location);
  File* file = target ? session.find_file(target->key.file) : nullptr;
  if (target && file == nullptr) session.cache.clear();
  if (file == nullptr || target->links > 1) return delete_natively();
  if (file->ranks || target->type != H5O_TYPE_DATASET) {
    prepare_to_delete(*file, datasets_of(*target, object, location));
    return delete_natively();
  }

  // What is staged for a dataset that goes need never be stored. One that is open goes only when it is closed.
  const Token& token = target->key.token;
  finish_filling(*file, token);
  const std::shared_ptr<Dataset> dirty = file->dirty.find(token);
  file->dirty.remove(token);
  prepare_to_delete(*file, std::vector{target->key});
  const herr_t result = delete_natively();
  if (dirty && (result < 0 || !dirty->handles.empty())) file->dirty.add(dirty);
  return result;
}

// The source's ranks may not all be here, unless they are those of the destination.
void prepare_to_copy(File& from, const File* to, const std::vector<ObjectKey>& keys) {
  if (!from.ranks || (to != nullptr && to->ranks && from.ranks->communicator->has_same_ranks(*to->ranks->communicator)))
    return drain_datasets(from, keys);
  for (const ObjectKey& key : keys) drain_dataset(key);
  if (from.ranks->has_queued_chunks) throw std::runtime_error("the source file has staged data: close it first");
}

}  // namespace

void expect_unlinked(void* object, H5I_type_t type) {
  AtomicDriver::note_change();
  Session::current().may_have_unlinked = true;
  if (File* file = file_of(object, type)) file->on_disk.note_unlinking();
}

// Only a commit puts anything into such a file.
void flush_if_atomic(void* object, H5I_type_t type) {
  AtomicDriver::note_change();
  if (File* file = file_of(object, type); file != nullptr && file->atomic_driver) flush(*file);
}

bool closing_deletes(void* object, H5I_type_t type) {
  const Session& session = Session::current();
  if (!session.may_have_unlinked) return false;
  // Under MPI, counting the links may be a collective read, so the ranks must agree to do it.
  for (const auto& [number, file] : session.files) {
    if (file.mode.uses_mpi && !file.on_disk.may_have_unlinked() && file.name == file_name(object, type)) return false;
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
  if (arguments->op_type == H5VL_GROUP_FLUSH) flush_if_atomic(object, H5I_GROUP);
  const herr_t result = h5().native().group_cls.specific(object, arguments, transfer, request);
  // Its handles now stand for the parent's root, where its tokens mean other objects.
  if (mounted != nullptr && result >= 0) mounted->pass_through("it is mounted in another file");
  return result;
}

herr_t group_close(void* handle, hid_t transfer, void** request) {
  if (closing_deletes(handle, H5I_GROUP)) {
    File* file = file_of(handle, H5I_GROUP);
    file != nullptr ? prepare_to_delete(*file, std::nullopt) : Session::current().cache.clear();
  }
  return h5().native().group_cls.close(handle, transfer, request);
}

herr_t link_specific(void* object, const H5VL_loc_params_t* location, H5VL_link_specific_args_t* arguments,
                     hid_t transfer, void** request) {
  if (arguments->op_type != H5VL_LINK_EXISTS) ++Session::current().revelations;
  const auto pass_on = [&] {
    return calling_back(
        [&] { return h5().native().link_cls.specific(object, location, arguments, transfer, request); });
  };
  return arguments->op_type == H5VL_LINK_DELETE ? delete_link(object, *location, pass_on) : pass_on();
}

void* object_open(void* object, const H5VL_loc_params_t* location, H5I_type_t* type, hid_t transfer, void** request) {
  void* handle = h5().native().object_cls.open(object, location, type, transfer, request);
  if (handle != nullptr && *type == H5I_DATASET) adopt_dataset(handle, transfer);
  return handle;
}

herr_t object_copy(void* source, const H5VL_loc_params_t* source_location, const char* source_name, void* destination,
                   const H5VL_loc_params_t* destination_location, const char* destination_name, hid_t copying,
                   hid_t link_creation, hid_t transfer, void** request) {
  constexpr unsigned kFollows =
      H5O_COPY_EXPAND_SOFT_LINK_FLAG | H5O_COPY_EXPAND_EXT_LINK_FLAG | H5O_COPY_EXPAND_REFERENCE_FLAG;
  unsigned options = 0;
  check(h5().H5Pget_copy_object(copying, &options), "read the options for copying");
  if ((options & kFollows) != 0) drain_unshared_files();
  const H5VL_loc_params_t location = by_name(source_location->obj_type, source_name);
  const std::optional<ObjectInfo> target = object_at(source, location);
  if (File* from = target ? Session::current().find_file(target->key.file) : nullptr) {
    if (from->mode.writable) {
      const bool reaches_all = from->ranks && (options & kFollows) != 0;
      const ObjectInfo top = reaches_all ? ObjectInfo{.key = {}, .type = H5O_TYPE_GROUP} : *target;
      prepare_to_copy(*from, file_of(destination, destination_location->obj_type),
                      datasets_of(top, source, reaches_all ? by_name(location.obj_type, "/") : location).value());
    }
    complete_from_tiers(*from);
  }
  return h5().native().object_cls.copy(source, source_location, source_name, destination, destination_location,
                                       destination_name, copying, link_creation, transfer, request);
}

herr_t object_specific(void* object, const H5VL_loc_params_t* location, H5VL_object_specific_args_t* arguments,
                       hid_t transfer, void** request) {
  const H5VL_object_specific_t operation = arguments->op_type;
  if (operation == H5VL_OBJECT_CHANGE_REF_COUNT && arguments->args.change_rc.delta < 0) {
    expect_unlinked(object, location->obj_type);
  }
  if (operation == H5VL_OBJECT_FLUSH) flush_if_atomic(object, location->obj_type);
  if ((operation == H5VL_OBJECT_FLUSH || operation == H5VL_OBJECT_REFRESH) && location->obj_type == H5I_DATASET) {
    Session& session = Session::current();
    if (const std::shared_ptr<Dataset> dataset = session.handle(object).dataset) {
      File* file = session.staging_file(*dataset);
      if (operation == H5VL_OBJECT_REFRESH || file == nullptr || file->ranks) {
        drain_dataset(*dataset);
      } else if (!file->atomic_driver) {
        flush(*file);
      }
      session.cache.erase(dataset->key);
    }
  }
  return calling_back(
      [&] { return h5().native().object_cls.specific(object, location, arguments, transfer, request); });
}

}  // namespace hcompress::vol
