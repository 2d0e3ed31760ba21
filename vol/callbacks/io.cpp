// H5Dread and H5Dwrite, for one dataset or several: each goes to the connector's own path or to the native one.
#include <algorithm>

#include "engine/commit/background_drains.h"
#include "vol/callbacks/callbacks.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/drain/filling.h"
#include "vol/io/cached_reads.h"
#include "vol/io/fit_chunks.h"
#include "vol/io/transfer.h"
#include "vol/mpi/mpi_library.h"
#include "vol/recovery/open_recovery.h"

namespace hcompress::vol {
namespace {

template <typename Memory>
struct Call {
  size_t count;
  void** handles;
  hid_t* memory_types;
  hid_t* memory_spaces;
  hid_t* file_spaces;
  hid_t transfer;
  Memory** buffers;

  static constexpr bool kWrites = std::is_const_v<Memory>;
};

struct Prepared {
  template <typename Memory>
  Prepared(const Access& access, const Call<Memory>& call, size_t index)
      : asked_type(access.dataset->predefined_type < 0 ? dataset_type(access.handle) : Id()),
        conversion(asked_type.valid() ? hid_t{asked_type} : access.dataset->predefined_type,
                   access.dataset->geometry.element_size, call.memory_types[index], call.transfer),
        selection(select_chunks(access.dataset->geometry, access.dataset->requested.is_contiguous,
                                call.memory_spaces[index], call.file_spaces[index])) {
    if (call.buffers[index] == nullptr && !selection.chunks.empty()) throw std::invalid_argument("no buffer was given");
  }

  Id asked_type;
  Conversion conversion;
  Selection selection;
};

bool in_step(const File& file, hid_t transfer) { return file.ranks && is_collective(transfer); }

// Whether the connector moves this dataset's data. If not, the native connector will find all that it needs in the
// file.
template <typename Memory>
bool takes_over(const Call<Memory>& call, size_t index) {
  Session& session = Session::current();
  const Session::Handle& handle = session.handle(call.handles[index]);
  if (handle.is_virtual) {
    // HDF5 reaches the source datasets without the connector.
    ++session.revelations;
    drain_unshared_files();
    for (const auto& closed : engine::BackgroundDrains::all()) closed->finish_drain();
    if (File* own = session.find_file(file_number(call.handles[index], H5I_DATASET))) complete_from_tiers(*own);
    if (call.kWrites) session.cache.clear();
  }
  if (handle.plain) {
    const File* file = session.find_file(handle.plain->key.file);
    return !call.kWrites && file != nullptr && file->read_cache && call.file_spaces[index] != H5S_PLIST;
  }
  File* file = handle.dataset ? session.staging_file(*handle.dataset) : nullptr;
  if (file == nullptr || (call.kWrites && !file->mode.writable)) return false;

  const Dataset& dataset = *handle.dataset;
  const bool collective = in_step(*file, call.transfer);
  // No function gives a selection back out of a transfer property list.
  const bool is_hidden = call.file_spaces[index] == H5S_PLIST;
  if (file->remote_chunks && is_collective(call.transfer)) {
    if (file->remote_chunks->ranks().bitwise_or(is_hidden ? 1 : 0) == 0) return true;
    complete_from_all_hosts(*file);
    return false;
  }
  if (!collective) {
    if (!is_hidden) return true;
    drain_dataset(dataset);
    complete_from_tiers(*file);
    if (call.kWrites && !file->ranks) expect_native_change(dataset);
    return false;
  }

  if (call.kWrites) return true;  // the ranks find out as they write
  constexpr unsigned kHidden = 1;
  constexpr unsigned kStaged = 2;
  constexpr unsigned kCommitted = 4;
  const unsigned any =
      file->ranks->communicator->bitwise_or((is_hidden ? kHidden : 0) | (dataset.pending.empty() ? 0 : kStaged) |
                                            (file->queue().has_chunks_of(dataset.key.token) ? kCommitted : 0));
  const bool native = (any & kHidden) != 0;
  if (!native && file->defers() && file->ranks->hosts.sees_all_tiers) {
    if ((any & kStaged) != 0) flush(*file);
  } else if ((any & (kStaged | kCommitted)) != 0) {
    drain(*file);
  }
  return !native;
}

Access access_to(void* handle) {
  Session& session = Session::current();
  const Session::Handle& known = session.handle(handle);
  const std::shared_ptr<Dataset>& dataset = known.plain ? known.plain : known.dataset;
  return {handle, dataset, *session.staging_file(*dataset)};
}

void read_one(const Call<void>& call, size_t index) {
  const Access access = access_to(call.handles[index]);
  if (access.file.remote_chunks && !access.dataset->is_plain && is_collective(call.transfer)) {
    std::optional<Prepared> read;
    return read_in_step(access, [&] {
      read.emplace(access, call, index);
      return Read{read->selection, read->conversion, call.buffers[index]};
    });
  }
  Prepared read(access, call, index);
  const auto transfer = [&] { read_chunks(access, read.selection.chunks, read.conversion, call.buffers[index]); };
  access.file.read_cache ? access.file.read_cache->read(access.file, transfer) : transfer();
}

// False if the write is left to HDF5 after all.
bool write_one(const Call<const void>& call, size_t index) {
  void* handle = call.handles[index];
  if (const Access access = access_to(handle); !in_step(access.file, call.transfer)) {
    Prepared write(access, call, index);
    write_selection(access, {write.selection, write.conversion, call.buffers[index]});
    return true;
  }
  fit_chunks(access_to(handle).file, handle, call.file_spaces[index]);
  const Access access = access_to(handle);
  std::optional<Prepared> write;
  const auto prepare = [&]() -> std::optional<Write> {
    if (call.file_spaces[index] == H5S_PLIST) return std::nullopt;
    write.emplace(access, call, index);
    return Write{write->selection, write->conversion, call.buffers[index]};
  };
  if (write_in_step(access, prepare)) return true;
  drain(access.file);
  expect_native_change(*access.dataset);
  return false;
}

template <typename Memory>
herr_t pass_on(const Call<Memory>& call, void** request) {
  const H5VL_dataset_class_t& native = h5().native().dataset_cls;
  const auto send = [&](auto* callback) {
    return calling_back([&] {
      return callback(call.count, call.handles, call.memory_types, call.memory_spaces, call.file_spaces, call.transfer,
                      call.buffers, request);
    });
  };
  if constexpr (Call<Memory>::kWrites) {
    return send(native.write);
  } else {
    return send(native.read);
  }
}

// Passes on the datasets that are not in `taken`, as one call.
template <typename Memory>
herr_t pass_on_rest(const Call<Memory>& call, const std::vector<size_t>& taken, void** request) {
  if (taken.empty()) return pass_on(call, request);
  if (taken.size() == call.count) return 0;
  const auto rest = [&]<typename Item>(Item* items) {
    std::vector<Item> kept;
    for (size_t index = 0; index < call.count; ++index) {
      if (!std::ranges::binary_search(taken, index)) kept.push_back(items[index]);
    }
    return kept;
  };
  auto handles = rest(call.handles);
  auto memory_types = rest(call.memory_types);
  auto memory_spaces = rest(call.memory_spaces);
  auto file_spaces = rest(call.file_spaces);
  auto buffers = rest(call.buffers);
  return pass_on(Call<Memory>{handles.size(), handles.data(), memory_types.data(), memory_spaces.data(),
                              file_spaces.data(), call.transfer, buffers.data()},
                 request);
}

// Spares a large dataset that the connector leaves alone the detour through the redo log. After a deletion its room
// might be another dataset's in the file on disk.
class InPlace {
 public:
  explicit InPlace(void* handle) {
    Session& session = Session::current();
    const Session::Values* values = session.values_of(handle);
    const File* file = values != nullptr ? session.find_file(values->file) : nullptr;
    if (file == nullptr || !file->atomic_driver || file->on_disk.may_have_unlinked()) return;
    if (file->atomic_driver->file().holds_any_of(values->address, values->size)) return;
    driver_ = file->atomic_driver;
    driver_->allow_in_place(values->address, values->size);
  }
  InPlace(const InPlace&) = delete;
  InPlace& operator=(const InPlace&) = delete;
  ~InPlace() {
    if (driver_) driver_->allow_in_place(0, 0);
  }

 private:
  std::shared_ptr<AtomicDriver> driver_;
};

// The dataset's file, if threads fill that and HDF5 writes it through MPI-IO.
File* filled_beside_mpi(void* handle) {
  Session& session = Session::current();
  const auto is_watched = [](const auto& entry) { return entry.second.write_watch != nullptr; };
  File* file =
      std::ranges::any_of(session.files, is_watched) ? session.find_file(file_number(handle, H5I_DATASET)) : nullptr;
  return file != nullptr && file->write_watch ? file : nullptr;
}

template <typename Memory>
std::vector<size_t> taken_over(const Call<Memory>& call) {
  std::vector<size_t> taken;
  for (size_t index = 0; index < call.count; ++index) {
    if (takes_over(call, index)) taken.push_back(index);
  }
  return taken;
}

}  // namespace

// In both, what can fail on one rank alone comes after everything collective.

herr_t dataset_read(size_t count, void* handles[], hid_t memory_types[], hid_t memory_spaces[], hid_t file_spaces[],
                    hid_t transfer, void* buffers[], void** request) {
  const Call<void> call{count, handles, memory_types, memory_spaces, file_spaces, transfer, buffers};
  const std::vector<size_t> taken = taken_over(call);
  if (pass_on_rest(call, taken, request) < 0) return -1;
  std::exception_ptr failure;
  for (const size_t index : taken) {
    try {
      read_one(call, index);
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();  // the other ranks go on to the next
    }
  }
  if (failure) std::rethrow_exception(failure);
  return 0;
}

herr_t dataset_write(size_t count, void* handles[], hid_t memory_types[], hid_t memory_spaces[], hid_t file_spaces[],
                     hid_t transfer, const void* buffers[], void** request) {
  const Call<const void> call{count, handles, memory_types, memory_spaces, file_spaces, transfer, buffers};
  std::vector<size_t> taken;
  for (const size_t index : taken_over(call)) {
    if (write_one(call, index)) taken.push_back(index);
  }
  std::optional<InPlace> in_place;
  if (count == 1 && taken.empty()) in_place.emplace(handles[0]);
  File* file = taken.size() < count ? filled_beside_mpi(handles[0]) : nullptr;
  if (file == nullptr) return pass_on_rest(call, taken, request);
  // HDF5 makes an independent write piece by piece, and the gaps in a contiguous dataset are its own.
  if (!is_collective(transfer) || (count == 1 && has_contiguous_storage(handles[0]))) {
    const WriteWatch::Gapless gapless;
    return pass_on_rest(call, taken, request);
  }
  stop_filling(*file);
  const herr_t result = pass_on_rest(call, taken, request);
  const KeptErrors of_the_write;
  file->together([] {});
  resume_filling(*file);
  return result;
}

}  // namespace hcompress::vol
