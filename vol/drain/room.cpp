#include "vol/drain/room.h"

#include "vol/file_format/hole_list.h"
#include "vol/state/stored_chunk.h"

namespace hcompress::vol {
namespace {

// No number is then split between two sectors.
constexpr uint64_t kAlignmentForUpdates = 16;

struct Request {
  size_t size;
  FilterMask skipped = 0;
  uint64_t alignment = 1;
  std::optional<uint64_t> target{};
};

std::optional<uint64_t> end_of_old_room(const File& file, void* handle, const Coords& origin) {
  const ChunkAllocator::Found old = file.allocator.read(handle, origin, ChunkAllocator::Reading::nothing);
  if (!old.address) return std::nullopt;
  const uint64_t end = *old.address + old.chunk.bytes.size();
  const tiers::FreeExtents in_hdf5 = free_sections(file.handles.front(), file.allocator.user_block());
  const auto next = in_hdf5.all().find(end);
  return next == in_hdf5.all().end() ? end : end + next->second;
}

uint64_t allocate_once(File& file, void* handle, const Coords& origin, bool exists, const Request& request) {
  ChunkAllocator::Steering steering;
  if (exists && file.space.steers()) steering.old_end = end_of_old_room(file, handle, origin);
  steering.allocate = [&](uint64_t end) {
    return request.target ? *request.target : file.space.allocate(request.size, request.alignment, end);
  };
  const ByteView never_read = Session::current().placeholder.of_size(request.size);
  const std::optional<haddr_t> address =
      file.allocator.reserve(handle, origin, never_read, request.skipped, file.space.steers() ? &steering : nullptr);
  if (!address) throw std::runtime_error("this HDF5 does not let the connector reserve room for a chunk");
  if (steering.freed_size > 0) file.space.free(*steering.old_end - steering.freed_size, steering.freed_size);
  return *address;
}

uint64_t allocate(File& file, void* handle, FileSpace::Chunk chunk, size_t old_size, const Request& request) {
  if (old_size == request.size &&
      (file.space.steers() || file.allocator.would_keep_mask(handle, chunk.origin, old_size, chunk.raw_size)))
    allocate_once(file, handle, chunk.origin, true, {request.size > 1 ? 1U : 2U});
  const uint64_t address = allocate_once(file, handle, chunk.origin, old_size > 0, request);
  if (old_size > 0 && file.on_disk.has(chunk.dataset) && address + request.size > file.space.committed_size())
    file.on_disk.note_move_past_end();
  file.filter_use.note_chunk(chunk.dataset, chunk.raw_size, old_size, request.size);
  if (file.atomic_driver && file.space.is_fresh(address, request.size))
    file.atomic_driver->file().note_direct_write(address, request.size);
  file.space.note_chunk(address, std::move(chunk));
  return address;
}

void write_now(File& file, uint64_t address, ByteView bytes) {
  engine::AtomicFile& atomic = file.atomic_driver->file();
  file.space.is_fresh(address, bytes.size()) ? atomic.write_in_place(address, bytes)
                                             : atomic.write(address, bytes, true);
}

}  // namespace

void reserve(File& file, void* handle, const FileSpace::Chunk& chunk, Dataset* dataset, const engine::Staged* bytes,
             const RoomHints& hints) {
  const auto& [token, origin, size, raw_size] = chunk;
  if (file.ranks) file.ranks->has_queued_chunks = true;
  const size_t old_size = hints.is_new ? 0 : stored_size(handle, origin);
  const bool was_only_staged = file.queue().withdraw({token, origin});
  const uint64_t address =
      allocate(file, handle, chunk, old_size,
               {size, 0, hints.alignment, hints.address != 0 ? std::optional(hints.address) : std::nullopt});
  const bool is_as_planned = address == hints.address;
  if (!file.ranks && old_size > 0) forget_replaced_chunk(*dataset, handle, origin, old_size);
  if (!is_as_planned && !file.space.is_fresh(address, size)) {
    if (file.atomic_driver) return write_now(file, address, bytes->read());
    file.on_disk.note_freeing();
  } else if (old_size > 0 && !file.space.steers()) {
    file.on_disk.note_freeing(token);  // for whatever HDF5 puts there next
  }
  if (bytes == nullptr) return;
  update_record(handle, *dataset);
  const bool replaces_drained = old_size > 0 && !was_only_staged && file.on_disk.has(token);
  file.queue().add(
      {dataset->record, origin, address, *bytes, replaces_drained, hints.is_urgent, is_as_planned && hints.is_written});
}

uint64_t store_for_updates(File& file, void* handle, Dataset& dataset, const Coords& origin, ByteView elements) {
  const size_t size = elements.size();
  file.queue().withdraw({dataset.key.token, origin});
  const uint64_t address = allocate(file, handle, {dataset.key.token, origin, size, size}, stored_size(handle, origin),
                                    {size, dataset.coding.format->all_filters(), kAlignmentForUpdates});
  forget_written_chunk(handle, dataset.geometry, origin);
  write_now(file, address, elements);
  return address;
}

bool move_chunks_into_holes(File& file) {
  const std::vector<FileSpace::Move> moves = file.space.plan_compaction(file.allocator.size());
  std::map<Token, std::vector<const FileSpace::Move*>> by_dataset;
  for (const FileSpace::Move& move : moves) by_dataset[move.chunk.dataset].push_back(&move);
  for (const auto& [token, of_dataset] : by_dataset) {
    OpenedDataset dataset(file.handles.front(), token);
    for (const FileSpace::Move* move : of_dataset) {
      const auto& [chunk, from, to] = *move;
      const ChunkAllocator::Found found =
          file.allocator.read(dataset.get(), chunk.origin, ChunkAllocator::Reading::unless_marked);
      // HDF5 itself may have replaced it since.
      const bool is_there = found.address == from && found.chunk.bytes.size() == chunk.size &&
                            chunk.size != chunk.raw_size && found.chunk.skipped == 0;
      const uint64_t address =
          is_there ? allocate(file, dataset.get(), chunk, chunk.size, {chunk.size, 0, 1, to}) : from;
      if (is_there) write_now(file, address, found.chunk.bytes);
      if (address != to) file.space.free(to, chunk.size);
    }
    dataset.close();
  }
  return !moves.empty();
}

void adopt_holes(File& file) {
  if (!file.space.steers()) return;
  const uint64_t end = file.allocator.size();
  Buffer list;
  file.together([&] {
    if (file.is_first_rank()) list = take_hole_list(file.staged()->file(), end, file.allocator.user_block());
  });
  if (file.ranks) list = file.ranks->communicator->from(0, list);
  const tiers::FreeExtents holes = holes_in(list, end, file.allocator.user_block());
  for (const auto& [address, size] : holes.all()) file.space.add_hole(address, size);
}

std::optional<uint64_t> list_holes(File& file) {
  if (!file.space.steers() || !file.space.is_in_use()) return std::nullopt;
  const uint64_t base = file.allocator.user_block();
  const uint64_t end = file.space.trim(file.allocator.size());
  tiers::FreeExtents holes = file.space.holes();
  const tiers::FreeExtents in_hdf5 = free_sections(file.handles.front(), base);
  for (const auto& [address, size] : in_hdf5.all()) holes.add(address, size);
  const Buffer list = hole_list(holes, end, base);
  engine::AtomicFile& atomic = file.atomic_driver ? file.atomic_driver->file() : *file.held_flushes;
  if (!list.empty() && file.is_first_rank()) atomic.write_in_place(end, list);
  file.allocator.set_size(end + list.size());
  return list.empty() ? std::nullopt : std::optional(end + list.size());
}

}  // namespace hcompress::vol
