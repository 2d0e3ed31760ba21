#include "vol/drain/commit.h"

#include "vol/file_format/superblock.h"

namespace hcompress::vol {
namespace {

// The most that HDF5 lets its cache grow to by default.
constexpr size_t kMetadataCacheBytes = size_t{32} << 20;
// Even chunked ones, of some 3 KiB each, then take under half of it.
constexpr size_t kMostUnflushedDatasets = 4096;

const std::shared_ptr<tiers::DatasetRecord>& record_of(void* handle, Dataset& dataset) {
  tiers::DatasetRecord& record = *dataset.record;
  const Geometry& geometry = dataset.geometry;
  if (record.type.empty()) {
    const Id type = dataset_type(handle);
    size_t size = 0;
    check(h5().H5Tencode(type, nullptr, &size), "describe a type");
    record.type.resize(size);
    check(h5().H5Tencode(type, record.type.data(), &size), "describe a type");
    record.chunk_shape = geometry.chunk;
    record.fill.assign(geometry.fill.begin(), geometry.fill.end());
  }
  record.shape = geometry.dims;
  return dataset.record;
}

void flush_metadata(const File& file) {
  H5VL_file_specific_args_t arguments{.op_type = H5VL_FILE_FLUSH, .args = {.flush = {H5I_FILE, H5F_SCOPE_LOCAL}}};
  const FreshContext context;
  check(h5().native().file_cls.specific(file.handles.front(), &arguments, h5().default_transfer(), nullptr),
        "flush the file's metadata");
}

// Metadata that is evicted between two flushes leaves the file on disk in pieces.
void stop_evictions(void* file) {
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  H5AC_cache_config_t* argument = &cache;
  const auto call = [&](int operation) {
    H5VL_optional_args_t request{.op_type = operation, .args = static_cast<void*>(&argument)};
    check(h5().native().file_cls.optional(file, &request, h5().default_transfer(), nullptr), "size the metadata cache");
  };
  call(H5VL_NATIVE_FILE_GET_MDC_CONF);
  if (!cache.evictions_enabled) return;
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = std::max(cache.max_size, kMetadataCacheBytes);
  cache.min_clean_fraction = 0;
  cache.decr_mode = H5C_decr__off;
  call(H5VL_NATIVE_FILE_SET_MDC_CONFIG);
}

bool has_queued_chunks(const File& file) {
  return file.ranks ? file.ranks->has_queued_chunks : file.queue().size() > 0;
}

}  // namespace

void reserve(File& file, void* handle, const Token& token, const Coords& origin, size_t size, size_t raw_size,
             Dataset* dataset, const engine::Staged* bytes) {
  engine::WriteBackQueue& queue = file.queue();
  file.on_disk.note_stored_chunk();
  if (file.ranks) file.ranks->has_queued_chunks = true;
  const size_t old_size = stored_size(handle, origin);
  if (old_size > 0) file.on_disk.note_freeing(token);
  queue.withdraw({token, origin});

  const Buffer never_read(size);
  const std::optional<haddr_t> address = file.allocator.reserve(handle, origin, never_read, raw_size);
  if (!address) throw std::runtime_error("this HDF5 does not let the connector reserve room for a chunk");
  if (bytes != nullptr) queue.add({record_of(handle, *dataset), origin, *address, *bytes});
  file.filter_use.note_chunk(token, raw_size, old_size, size);
  if (old_size == raw_size && !file.ranks) forget_written_chunk(handle, dataset->geometry, origin);
}

void checkpoint(File& file) {
  engine::StagedFile& staged = *file.staged();
  engine::WriteBackQueue& queue = staged.queue();
  queue.pause();
  // Each step waits for all the ranks: none marks before all have recorded, and none writes while HDF5 does.
  file.together([&] {
    if (!file.ranks) Session::current().for_each_open_dataset(file.number, note_path);
    staged.record(!file.on_disk.has_freed_room());
  });
  file.together([&] { staged.mark(); });
  file.together([&] { flush_metadata(file); });
  const uint64_t owed = file.ranks ? file.ranks->communicator->sum(queue.owed_bytes()) : queue.owed_bytes();
  file.together([&] { staged.acknowledge(owed); });
  if (file.ranks && file.ranks->has_queued_chunks) file.staged_reads->set_expects_markers(true);
  file.on_disk.note_flush();
}

void fill_all(File& file) {
  if (!has_queued_chunks(file)) return;
  if (file.on_disk.has_freed_room()) checkpoint(file);
  file.together([&] { file.queue().finish(); });
  if (file.ranks) file.ranks->has_queued_chunks = false;
}

void fill_unsafe(File& file) {
  if (!has_queued_chunks(file)) return;
  if (file.on_disk.has_freed_room()) checkpoint(file);
  // An error that a thread met is the program's to hear.
  file.together([&] { file.queue().has_failed() ? file.queue().finish() : file.staged()->finish_unsafe(); });
}

void resume_filling(File& file) {
  // ROMIO's collective writes rewrite the gaps between their pieces, so an open MPI file is filled only in step.
  if (!file.mode.uses_mpi && file.config().drain != config::Drain::manual && !file.on_disk.has_freed_room())
    file.queue().resume();
}

void expect_native_change(const Dataset& dataset) {
  Session& session = Session::current();
  session.cache.erase(dataset.key);
  if (File* file = session.find_file(dataset.key.file)) file->on_disk.note_freeing(dataset.key.token);
}

void commit_deletions(File& file) {
  if (!file.on_disk.is_protected() || !file.on_disk.has_freed_room() || !file.on_disk.may_have_unlinked() ||
      !file.is_ours_to_write())
    return;
  checkpoint(file);
  resume_filling(file);
}

void make_room_for_metadata(File& file) {
  if (!file.on_disk.is_protected() || !file.is_ours_to_write() || file.on_disk.count_dataset() < kMostUnflushedDatasets)
    return;
  checkpoint(file);
  resume_filling(file);
}

void protect_metadata(File& file) {
  file.on_disk.note_existing();
  if (file.staged() == nullptr) return;
  file.together([&] {
    if (file.on_disk.protect()) stop_evictions(file.handles.front());
    if ((!file.ranks || file.ranks->communicator->rank() == 0) && has_write_flag(file.staged()->file())) {
      file.staged()->hold_open();
    }
  });
}

}  // namespace hcompress::vol
