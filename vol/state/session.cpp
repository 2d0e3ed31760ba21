#include "vol/state/session.h"

#include <mutex>

#include "config/log.h"
#include "vol/hdf5/conversion.h"

namespace hcompress::vol {

namespace {

// Finding a path can mean searching the file, so that is put off where it can be. Ranks cannot: it may be collective.
void configure(void* handle, Dataset& dataset, const File& file) {
  // Under MPI, HDF5 itself turns an unfiltered dataset's allocation to early.
  if (dataset.deflate && dataset.requested.is_unfiltered && file.mode.uses_mpi)
    dataset.requested.allocation = H5D_ALLOC_TIME_EARLY;
  if (!file.mode.writable) return;
  dataset.round_to(file.filter_use.bound_of(dataset.key.token));
  if (file.ranks || !file.config().datasets.rules.empty()) note_path(handle, dataset);
  dataset.coding.redundancy =
      engine::Redundancy::of(file.config().compression_for(dataset.record->path), file.config().tiers,
                             file.ranks ? file.ranks->partners.targets.size() : 0);
}

}  // namespace

Session& Session::current() {
  thread_local const Hdf5* library = nullptr;
  thread_local Session* session = nullptr;
  if (library != &h5()) [[unlikely]] {
    // Never destroyed: HDF5 closes what is still open after the static destructors have run.
    static auto& mutex = *new std::mutex;
    static auto& sessions = *new std::map<const Hdf5*, Session>;
    const std::lock_guard lock(mutex);
    session = &sessions[&h5()];
    library = &h5();
  }
  return *session;
}

File* Session::find_file(FileNumber number) {
  const auto found = files.find(number);
  return found == files.end() ? nullptr : &found->second;
}

File* Session::file_of_handle(void* handle) {
  File* file = find_file(file_number(handle, H5I_FILE));
  return file != nullptr && std::ranges::count(file->handles, handle) > 0 ? file : nullptr;
}

File* Session::staging_file(const Dataset& dataset) {
  File* file = find_file(dataset.key.file);
  if (file == nullptr || file->mode.passes_through) return nullptr;
  return file->mode.is_swmr_writer && !dataset.requested.is_unfiltered ? nullptr : file;
}

const Session::Handle* Session::known_handle(void* dataset) const {
  const auto found = handles_.find(dataset);
  return found == handles_.end() ? nullptr : &found->second;
}

const Session::Handle& Session::handle(void* dataset) {
  if (const Handle* known = known_handle(dataset)) return *known;
  Handle added;
  if (!has_contiguous_storage(dataset)) {
    const Id properties = dataset_properties(dataset);
    added.is_virtual = check(h5().H5Pget_layout(properties), "read a dataset's layout") == H5D_VIRTUAL;
    if (auto described = describe_dataset(dataset, properties)) {
      added.dataset = share(std::move(described));
      added.dataset->handles.push_back(dataset);
      if (const File* file = find_file(added.dataset->key.file)) configure(dataset, *added.dataset, *file);
    }
  }
  if (has_had_read_cache && !added.dataset && !added.is_virtual) {
    const File* file = find_file(file_number(dataset, H5I_DATASET));
    if (file != nullptr && file->read_cache)
      added.plain = describe_plain_dataset(dataset, file->config().datasets.min_size);
  }
  return handles_[dataset] = std::move(added);
}

const Session::Values* Session::values_of(void* dataset) {
  constexpr uint64_t kLeastBytes = uint64_t{1} << 20;
  Handle& known = handles_.at(dataset);
  if (!known.values && std::exchange(known.examined_at, commits) != commits) {
    const std::optional<uint64_t> address = contiguous_address(dataset);
    const uint64_t size = address ? storage_size(dataset) : 0;
    if (size >= kLeastBytes && is_self_contained(dataset_type(dataset)))
      known.values = {file_number(dataset, H5I_DATASET), *address, size};
  }
  return known.values ? &*known.values : nullptr;
}

std::shared_ptr<Dataset> Session::share(std::shared_ptr<Dataset> described) {
  std::shared_ptr<Dataset>& open = open_datasets_[described->key];
  if (File* file = open ? nullptr : find_file(described->key.file)) open = file->dirty.find(described->key.token);
  if (!open) return open = std::move(described);
  open->geometry.dims = described->geometry.dims;
  open->asked_cache_bytes.reset();
  return open;
}

void Session::remove_handle(void* dataset) noexcept {
  const auto removed = handles_.extract(dataset);
  if (removed.empty() || !removed.mapped().dataset) return;
  Dataset& state = *removed.mapped().dataset;
  std::erase(state.handles, dataset);
  if (state.handles.empty()) open_datasets_.erase(state.key);
}

void Session::for_each_open_dataset(FileNumber file, void (*visit)(void*, Dataset&)) {
  for (auto next = open_datasets_.lower_bound({file, {}}); next != open_datasets_.end() && next->first.file == file;
       ++next) {
    if (next->second->was_written) visit(next->second->handles.front(), *next->second);
  }
}

void Session::remove_file(FileNumber number) noexcept {
  auto removed = files.extract(number);
  if (removed.empty()) return;
  File& file = removed.mapped();
  if (file.ranks && file.is_ours_to_write()) {
    file.ranks->peers->stop();
    file.ranks->prefill->pause();
  }
  if (file.remote_chunks) file.remote_chunks->stop();
  file.dirty.clear();
  in_flight.forget(*file.staging);
  engine::FileOutcome outcome = file.staging->with_flushes(file.filter_use.outcome());
  outcome.notice = std::move(file.mode.notice);
  file.staging->stager().publish_report(outcome);
  cache.clear();
}

void Session::limit_lingering_files() noexcept {
  constexpr std::ptrdiff_t kMost = 32;
  const auto lingers = [](const auto& entry) { return entry.second.handles.empty(); };
  if (std::ranges::count_if(files, lingers) > kMost) remove_file(std::ranges::find_if(files, lingers)->first);
}

void Session::clear() noexcept {
  while (!files.empty()) remove_file(files.begin()->first);
  *this = {};
}

}  // namespace hcompress::vol
