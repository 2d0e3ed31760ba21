// Making, opening, resizing and closing datasets.
#include <algorithm>

#include "vol/callbacks/callbacks.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/drain/filling.h"
#include "vol/io/cached_reads.h"
#include "vol/io/fit_chunks.h"

namespace hcompress::vol {
namespace {

std::string path_of_new(void* parent, H5I_type_t type, const char* name) {
  if (name != nullptr && name[0] == '/') return name;
  std::string path = object_path(parent, type);
  if (!path.ends_with('/')) path += '/';
  return path + (name == nullptr ? "(no name yet)" : name);
}

Writers writers_of(const File& file) {
  if (!file.ranks) return Writers::one;
  return file.ranks->atomic ? Writers::several_atomically : Writers::several;
}

bool has_dataset_with_filter(const File& file) {
  bool is_found = false;
  for_each_dataset(file.handles.front(), by_name(H5I_FILE, "/"), [&](const ObjectKey& key) {
    if (key.file != file.number) return true;
    OpenedDataset dataset(file.handles.front(), key.token);
    is_found = find_known_filters(dataset_properties(dataset.get()), dataset_type(dataset.get())).own.has_value();
    dataset.close();
    return !is_found;
  });
  return is_found;
}

herr_t resize(void* handle, const std::shared_ptr<Dataset>& dataset, H5VL_dataset_specific_args_t* arguments,
              hid_t transfer, void** request) {
  if (dataset->requested.is_contiguous) throw std::invalid_argument("dataset has contiguous storage");
  Session& session = Session::current();
  Geometry& geometry = dataset->geometry;
  const std::span extent(arguments->args.set_extent.size, geometry.dims.size());
  const bool is_allowed = std::ranges::equal(extent, geometry.max_dims, std::less_equal{});
  if (is_allowed && !std::ranges::equal(extent, geometry.dims, std::greater_equal{})) {
    session.cache.erase(dataset->key);
    File* file = session.staging_file(*dataset);
    if (file != nullptr && file->ranks) {
      shrink_with_ranks({handle, dataset, *file}, Coords(extent.begin(), extent.end()));
      return 0;
    }
    drain_dataset(*dataset);
    expect_native_change(*dataset);
  }
  const herr_t result = h5().native().dataset_cls.specific(handle, arguments, transfer, request);
  if (result >= 0) std::ranges::copy(extent, geometry.dims.begin());
  return result;
}

// Its place in the file is about to be free for other objects.
void discard(Dataset& dataset) {
  Session& session = Session::current();
  session.cache.erase(dataset.key);
  if (File* file = session.find_file(dataset.key.file)) {
    file->filter_use.forget_dataset(dataset.key.token);
    file->space.forget_chunks();
  }
  File* file = session.staging_file(dataset);
  if (file == nullptr) return;
  // For ranks, so that their list of writes forgets it too.
  if (file->ranks) drain(*file);
  if (file->ranks) file->ranks->empty_datasets.forget(dataset.key.token);
  file->on_disk.note_deletion();
  dataset.pending.clear();
  file->dirty.remove(dataset.key.token);
  if (!file->ranks) finish_filling(*file, dataset.key.token);
  file->on_disk.note_freeing(dataset.key.token);
}

// The file may be closing for good with this dataset.
void save_reads_if_file_is_closed(const Session::Handle& handle) {
  const Dataset* dataset = (handle.plain ? handle.plain : handle.dataset).get();
  const File* file = dataset != nullptr ? Session::current().find_file(dataset->key.file) : nullptr;
  if (file != nullptr && file->read_cache && file->handles.empty()) file->read_cache->save();
}

}  // namespace

void adopt_dataset(void* handle, hid_t transfer) {
  // Now, because under MPI describing it reads metadata, which a later independent call may not.
  try {
    Session::current().handle(handle);
  } catch (...) {
    h5().native().dataset_cls.close(handle, transfer, nullptr);
    throw;
  }
}

void* dataset_create(void* object, const H5VL_loc_params_t* location, const char* name, hid_t link_creation, hid_t type,
                     hid_t space, hid_t creation, hid_t access, hid_t transfer, void** request) {
  Session& session = Session::current();
  if (name == nullptr) expect_unlinked(object, location->obj_type);
  File* file = session.find_file(file_number(object, location->obj_type));
  StoredProperties stored;
  Id& changed = stored.properties;
  const bool is_asked_plain = is_plain(creation);
  const bool is_staging =
      file != nullptr && file->mode.writable && !file->mode.passes_through && !file->mode.is_swmr_writer;
  if (is_staging) {
    make_room_for_metadata(*file);
    const auto path = [&] { return path_of_new(object, location->obj_type, name); };
    const auto is_worth = [&](uint64_t bytes) {
      return file->filter_use.is_worth_adding(bytes, file->allocator.size(),
                                              [&] { return has_dataset_with_filter(*file); });
    };
    stored = properties_to_store({type, space, creation, name != nullptr, std::ref(path), file->filter_use.slab_bytes(),
                                  std::bind_front(chunk_for_new, std::cref(*file)), std::ref(is_worth)},
                                 file->config(), writers_of(*file));
    if (changed.valid() || !is_asked_plain) commit_deletions(*file);
  }

  void* handle = h5().native().dataset_cls.create(object, location, name, link_creation, type, space,
                                                  changed.valid() ? changed : creation, access, transfer, request);
  if (handle == nullptr) {
    changed.close_keeping_errors();
  } else if (!changed.valid() && is_asked_plain) {
    session.add_plain_handle(handle);
  } else {
    adopt_dataset(handle, transfer);
    Dataset* dataset = session.handle(handle).dataset.get();
    if (!is_staging || dataset == nullptr) return handle;
    dataset->round_to(stored.rounding);
    note_new_dataset(*file, *dataset);
    const Geometry& geometry = dataset->geometry;
    if (!file->ranks) return handle;
    share_probe(*file, std::max<uint64_t>(1, product(geometry.dims) * geometry.element_size));
    // Ranks that write independently meet only here.
    if (!std::exchange(file->ranks->has_written_in_step, false) &&
        file->ranks->communicator->bitwise_or(wants_prefill(*file) ? 1 : 0) != 0)
      prefill(*file);
  }
  return handle;
}

void* dataset_open(void* object, const H5VL_loc_params_t* location, const char* name, hid_t access, hid_t transfer,
                   void** request) {
  void* handle = h5().native().dataset_cls.open(object, location, name, access, transfer, request);
  if (handle != nullptr) adopt_dataset(handle, transfer);
  return handle;
}

herr_t dataset_specific(void* handle, H5VL_dataset_specific_args_t* arguments, hid_t transfer, void** request) {
  Session& session = Session::current();
  // A copy, since refreshing closes the handle.
  const Session::Handle known = session.handle(handle);
  if (known.is_virtual) drain_unshared_files();
  if (arguments->op_type == H5VL_DATASET_SET_EXTENT) AtomicDriver::note_change();
  if (arguments->op_type == H5VL_DATASET_FLUSH && !known.dataset) flush_if_atomic(handle, H5I_DATASET);
  if (known.plain) session.cache.erase(known.plain->key);
  if (known.dataset) {
    if (arguments->op_type == H5VL_DATASET_SET_EXTENT)
      return resize(handle, known.dataset, arguments, transfer, request);
    File* file = session.staging_file(*known.dataset);
    if (file != nullptr && arguments->op_type == H5VL_DATASET_FLUSH) {
      flush(*file);
    } else if (file == nullptr || !file->ranks) {
      drain_dataset(*known.dataset);
    }
    if (arguments->op_type == H5VL_DATASET_REFRESH) session.cache.erase(known.dataset->key);
  }
  return calling_back([&] { return h5().native().dataset_cls.specific(handle, arguments, transfer, request); });
}

herr_t dataset_close(void* handle, hid_t transfer, void** request) {
  Session& session = Session::current();
  const Session::Handle* known = session.known_handle(handle);
  Dataset* last =
      known != nullptr && known->dataset && known->dataset->handles.size() == 1 ? known->dataset.get() : nullptr;
  if (last != nullptr && closing_deletes(handle, H5I_DATASET)) {
    discard(*last);
  } else if (const File* file = last != nullptr && last->was_written ? session.staging_file(*last) : nullptr) {
    if (!file->ranks) note_path(handle, *last);
    if (file->mode.is_swmr_writer) drain_dataset(*last);
  }
  if (session.has_had_read_cache && known != nullptr) save_reads_if_file_is_closed(*known);
  session.remove_handle(handle);
  return h5().native().dataset_cls.close(handle, transfer, request);
}

}  // namespace hcompress::vol
