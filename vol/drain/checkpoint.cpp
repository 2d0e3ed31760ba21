#include "vol/drain/checkpoint.h"

#include "vol/drain/filling.h"
#include "vol/file_format/superblock.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

// The most that HDF5 lets its cache grow to by default.
constexpr size_t kMetadataCacheBytes = size_t{32} << 20;
// Even chunked ones, of some 3 KiB each, then take under half of it.
constexpr size_t kMostUnflushedDatasets = 4096;

void flush_metadata(const File& file) {
  H5VL_file_specific_args_t arguments{.op_type = H5VL_FILE_FLUSH, .args = {.flush = {H5I_FILE, H5F_SCOPE_LOCAL}}};
  const FreshContext context;
  check(h5().native().file_cls.specific(file.handles.front(), &arguments, h5().default_transfer(), nullptr),
        "flush the file's metadata");
}

engine::AtomicFile::Commit commit_of(const File& file, uint64_t size, bool is_only_commit) {
  engine::AtomicFile::Commit commit{size, [&file] { return file.staged()->sync(); }};
  commit.needs_no_log = is_only_commit;
  if (const uint64_t base = file.allocator.user_block(); file.on_disk.has_moved_past_end())
    commit.first = {base, end_of_addresses(file.staged()->file(), base)};
  return commit;
}

bool has_queued_chunks(const File& file) {
  return file.ranks ? file.ranks->has_queued_chunks : file.queue().size() > 0;
}

// A sync covers all that a host has written to the file, so each host's first rank makes it for all. Without `always`
// there is none unless some rank has filled a chunk.
void fill_and_sync_together(File& file, const std::function<void()>& fill, bool always = false) {
  constexpr unsigned kFilled = 1;
  constexpr unsigned kUnderMarkers = 2;
  engine::WriteBackQueue& queue = file.queue();
  const unsigned any = file.ranks->communicator->combine([&] {
    fill();
    const engine::ChunkList filled = queue.in(engine::ChunkState::filled);
    return (filled.empty() ? 0 : kFilled) |
           (std::ranges::any_of(filled, &engine::QueuedChunk::is_marked) ? kUnderMarkers : 0);
  });
  if (any == 0 && !always) return;
  engine::DestinationFile& destination = file.staged()->destination();
  const auto sync = [&] {
    if (file.ranks->hosts.is_leader) destination.sync();
  };
  queue.sync_by([&](const engine::ChunkList& filled) {
    file.together(sync);
    if ((any & kUnderMarkers) == 0) return;
    file.together([&] { destination.replace_markers(filled); });
    file.together(sync);
  });
}

Buffer writes_of(const HeldFlush& held) {
  Buffer message;
  for (const engine::HeldWrites::Run& run : held.writes().runs(0)) {
    put(message, run);
    held.writes().overlay(run.address, {message.extend(run.size), run.size});
  }
  return message;
}

void hold_writes(File& file, ByteView message) {
  for (MessageReader reader(message); !reader.at_end();) {
    const auto run = reader.get<engine::HeldWrites::Run>();
    file.held_flushes->write(run.address, reader.take(run.size), run.is_raw);
  }
}

// Each rank has flushed a share of the metadata. Gives the file's size.
uint64_t hold_writes_of_ranks(File& file, const HeldFlush& held) {
  const std::optional<std::vector<PlacedDataset>> unindexed = std::exchange(file.ranks->unindexed, std::nullopt);
  const auto hold_all = [&](const Communicator::Messages& messages) {
    for (const Buffer& message : messages) hold_writes(file, message);
    Buffer size;
    put(size, unindexed ? index_on_the_side(file.path(), file.staged()->file(), *file.held_flushes,
                                            file.allocator.user_block(), held.file_size(), *unindexed)
                        : held.file_size());
    return size;
  };
  const Buffer answer = file.ranks->communicator->consult_for_all([&] { return writes_of(held); }, hold_all);
  const auto size = load<uint64_t>(answer.data());
  if (unindexed) file.allocator.set_size(size);
  return size;
}

}  // namespace

void stop_evictions(const File& file) {
  H5AC_cache_config_t cache{};
  cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
  H5AC_cache_config_t* argument = &cache;
  const auto call = [&](int operation) {
    H5VL_optional_args_t request{.op_type = operation, .args = static_cast<void*>(&argument)};
    check(h5().native().file_cls.optional(file.handles.front(), &request, h5().default_transfer(), nullptr),
          "size the metadata cache");
  };
  call(H5VL_NATIVE_FILE_GET_MDC_CONF);
  if (!cache.evictions_enabled) return;
  cache.set_initial_size = true;
  cache.initial_size = cache.min_size = cache.max_size = std::max(cache.max_size, kMetadataCacheBytes);
  cache.min_clean_fraction = 0;
  cache.decr_mode = H5C_decr__off;
  cache.dirty_bytes_threshold = kMetadataCacheBytes / 2;  // at which MPI ranks would write it out
  call(H5VL_NATIVE_FILE_SET_MDC_CONFIG);
}

void commit_held_flush(File& file, HeldFlush& held, bool is_only_commit) {
  held.stop();
  uint64_t size = held.file_size();
  if (file.ranks) {
    fill_and_sync_together(file, [] {}, true);
    size = hold_writes_of_ranks(file, held);
  } else {
    file.staged()->sync();
    hold_writes(file, writes_of(held));
  }
  file.together([&] {
    if (file.is_first_rank()) file.held_flushes->commit(commit_of(file, size, is_only_commit));
  });
}

void checkpoint(File& file, bool is_closing) {
  engine::StagedFile& staged = *file.staged();
  engine::WriteBackQueue& queue = staged.queue();
  stop_filling(file);
  queue.pause();
  const bool is_only_commit = is_closing && !file.on_disk.matters();
  const bool stays_staged = queue.has_waiting() || queue.has_failed();
  // Each step waits for all the ranks: none marks before all have recorded, and none writes while HDF5 does.
  file.together([&] {
    if (!stays_staged) return;
    if (!file.ranks) Session::current().for_each_open_dataset(file.number, note_path);
    staged.record(!file.on_disk.has_freed_room());
  });
  file.together([&] { staged.mark(is_only_commit && file.atomic_driver); });
  try {
    if (file.atomic_driver) {
      flush_metadata(file);
      engine::AtomicFile::Commit commit = commit_of(file, file.allocator.size(), is_only_commit);
      commit.may_bridge = !file.defers() && !stays_staged;
      file.atomic_driver->file().commit(commit);
    } else {
      HeldFlush held(file.allocator.driver(), file.directory());
      file.together([&] { flush_metadata(file); });
      commit_held_flush(file, held, is_only_commit);
    }
  } catch (...) {
    if (!file.atomic_driver || file.atomic_driver->file().is_half_applied()) file.space.distrust();
    if (file.ranks) file.ranks->prefill->distrust();
    throw;
  }
  file.space.note_commit(file.allocator.size(), file.space.steers()
                                                    ? free_sections(file.handles.front(), file.allocator.user_block())
                                                    : tiers::FreeExtents());
  file.on_disk.note_flush();
  ++Session::current().commits;
  if (file.ranks) file.ranks->empty_datasets.unfitted.clear();
  const uint64_t owed = file.ranks ? file.ranks->communicator->reduce(queue.owed_bytes(), Communicator::Reduction::sum)
                                   : queue.owed_bytes();
  file.together([&] { staged.acknowledge(owed); });
  if (file.ranks && file.ranks->has_queued_chunks) file.staged_reads->set_expects_markers(true);
}

void fill_all(File& file) {
  if (!has_queued_chunks(file)) return;
  stop_filling(file);
  if (file.on_disk.has_freed_room()) checkpoint(file);
  if (!file.ranks) return file.queue().finish();
  fill_and_sync_together(file, [&] { file.queue().fill_all(); });
  file.queue().release(engine::ChunkState::standby);
  file.ranks->has_queued_chunks = false;
}

void fill_urgent(File& file) {
  if (!has_queued_chunks(file)) return;
  stop_filling(file);
  if (file.on_disk.has_freed_room()) checkpoint(file);
  // An error that a thread met is the program's to hear.
  engine::WriteBackQueue& queue = file.queue();
  if (!file.ranks) return queue.has_failed() ? queue.finish() : file.staged()->finish_urgent();
  fill_and_sync_together(file, [&] { queue.has_failed() ? queue.fill_all() : queue.fill_urgent(file.config().tiers); });
}

void expect_native_change(const Dataset& dataset) {
  Session& session = Session::current();
  session.cache.erase(dataset.key);
  File* file = session.find_file(dataset.key.file);
  if (file == nullptr) return;
  file->on_disk.note_freeing(dataset.key.token);
  if (file->ranks) file->ranks->empty_datasets.forget(dataset.key.token);
}

void commit_deletions(File& file) {
  if (file.atomic_driver || !file.on_disk.is_protected() || !file.on_disk.has_freed_room() ||
      !file.on_disk.may_have_unlinked() || !file.is_ours_to_write())
    return;
  checkpoint(file);
  resume_filling(file);
}

void make_room_for_metadata(File& file) {
  if (file.atomic_driver || !file.on_disk.is_protected() || !file.is_ours_to_write() ||
      file.on_disk.count_dataset() < kMostUnflushedDatasets)
    return;
  checkpoint(file);
  resume_filling(file);
}

void protect_metadata(File& file) {
  file.on_disk.note_existing();
  if (!file.commits()) return;
  file.together([&] {
    if (!file.on_disk.protect()) return;
    if (!file.atomic_driver) stop_evictions(file);
    if (file.is_first_rank() && !file.staging->stager().shares_segments() && has_write_flag(file.staged()->file()))
      file.staged()->hold_open();
  });
}

}  // namespace hcompress::vol
