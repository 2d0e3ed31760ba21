// H5Fclose, and the files that a program leaves open at its exit.
#include <algorithm>

#include "vol/callbacks/callbacks.h"
#include "vol/drain/checkpoint.h"
#include "vol/drain/drain.h"
#include "vol/drain/room.h"
#include "vol/file_format/hole_list.h"
#include "vol/file_format/superblock.h"

namespace hcompress::vol {
namespace {

// Objects that stay open keep the file open, and HDF5 then reads and writes it without the connector.
bool stays_open(const File& file) {
  const auto keeps_open = [&] { return has_open_objects(file.handles.front()) ? 1U : 0U; };
  return (file.ranks ? file.ranks->communicator->combine(keeps_open) : keeps_open()) != 0;
}

// The file stays as the last commit left it, whatever HDF5 still writes.
void roll_back(File& file) noexcept try {
  if (!file.atomic_driver) return;
  file.queue().pause();
  engine::AtomicFile& atomic = file.atomic_driver->file();
  atomic.roll_back();
  if (!atomic.is_half_applied()) clear_write_flag(file.staged()->file(), false);
} catch (const std::exception& error) {
  config::log_warning(error.what());
}

// All is committed, so a failure here costs only room. Gives where the list of holes ends.
std::optional<uint64_t> tidy_space(File& file) {
  if (!file.atomic_driver) return list_holes(file);
  try {
    if (file.queue().size() == 0 && !file.defers() && move_chunks_into_holes(file)) checkpoint(file);
    return list_holes(file);
  } catch (const std::exception& error) {
    config::log_warning("cannot compact ", file.name, ": ", error.what());
    roll_back(file);
    return std::nullopt;
  }
}

// HDF5 has let go of the handle, so failing is no longer an option. All that matters was synced before.
void finish_staged(File& file, HeldFlush* held, std::optional<uint64_t> end_of_hole_list) noexcept {
  engine::StagedFile& staged = *file.staged();
  bool has_failed = false;
  try {
    if (held != nullptr) commit_held_flush(file, *held);
    if (AtomicDriver* driver = file.atomic_driver.get(); driver != nullptr && driver->is_closed()) {
      has_failed = driver->has_failed_at_close();
      if (!has_failed && file.queue().size() == 0) file.filter_use.remove_if_idle(staged.file(), file.directory());
    } else if (driver != nullptr) {
      // An open object, or a link from another file, has kept HDF5 from closing it.
      driver->release();
      if (end_of_hole_list) driver->file().write_in_place(*end_of_hole_list - kNoHoleList.size(), kNoHoleList);
    }
    file.filter_use.note_file_size(staged.file().status().size);
  } catch (const std::exception& error) {
    config::log_warning(error.what());
    has_failed = true;
  }
  // The write flag may still be on the disk: an unclosed journal has the next open clear it.
  if (has_failed && file.queue().size() == 0) return staged.hand_over();
  const bool waits_for_command = file.config().drain == config::Drain::manual;
  const bool has_chunks = file.ranks ? file.ranks->has_queued_chunks : file.queue().size() > 0;
  if (waits_for_command && has_chunks && (!file.ranks || file.ranks->hosts.is_leader))
    tiers::watch_file(file.path(), staged.identity(), file.is_first_rank());
  staged.close(!waits_for_command);
}

// They may still ask this rank for chunks.
void wait_for_other_readers(const File& file) {
  if (file.remote_chunks) file.remote_chunks->ranks().agree([] {});
}

herr_t close_last_handle(File& file, hid_t transfer, void** request) {
  void* handle = file.handles.front();
  wait_for_other_readers(file);
  const bool is_staged = file.staged() != nullptr && file.is_ours_to_write();
  const bool may_linger =
      !file.mode.writable && !file.mode.uses_mpi && (file.staged_reads->expects_markers() || file.read_cache);
  const bool has_objects = (is_staged || may_linger) && stays_open(file);
  if (is_staged && has_objects && file.defers())
    config::log_info(file.name, " is drained at its close, since some of its objects are still open");
  commit_for_close(file, file.defers() && !has_objects, !has_objects);
  if (is_staged && file.ranks && file.ranks->has_queued_chunks)
    file.ranks->has_queued_chunks = file.ranks->communicator->bitwise_or(file.queue().size() > 0 ? 1 : 0) != 0;
  std::optional<uint64_t> end_of_hole_list;
  std::optional<HeldFlush> held;
  if (is_staged) {
    file.queue().pause();
    file.staged()->file().keep_open();
    if (file.commits() && !has_objects) file.together([&] { end_of_hole_list = tidy_space(file); });
    if (file.commits() && !file.atomic_driver) held.emplace(file.allocator.driver(), file.directory());
  }
  file.filter_use.note_file_size(file.allocator.size());
  const herr_t result = h5().native().file_cls.close(handle, transfer, request);
  if (result < 0) return result;
  file.handles.clear();
  if (is_staged) finish_staged(file, held ? &*held : nullptr, end_of_hole_list);
  may_linger&& has_objects ? Session::current().limit_lingering_files() : Session::current().remove_file(file.number);
  return result;
}

void commit_at_shutdown(File& file) {
  wait_for_other_readers(file);
  try {
    commit_for_close(file, file.config().drain == config::Drain::manual);
  } catch (const std::exception& error) {
    config::log_warning(file.name, " was left open, and cannot be drained: ", error.what());
    // What can still be committed waits for `hcompress drain`; but never a part of it, nor in a shared segment.
    if (!file.can_reserve() || file.dirty.begin() != file.dirty.end() || file.staging->stager().shares_segments())
      throw;
    checkpoint(file);
  }
  if (file.staged() == nullptr || !file.is_ours_to_write()) return;
  // Closing an object that has no name frees more.
  if (file.atomic_driver && file.commits() && !file.on_disk.may_have_unlinked()) tidy_space(file);
  file.filter_use.note_file_size(file.allocator.size());
  // HDF5 clears it too, but only after the journal, which tells a later open to do so, has gone; and it never syncs.
  const bool is_in_doubt = file.atomic_driver && file.atomic_driver->file().is_half_applied();
  if (file.commits() && !file.mode.uses_mpi && !is_in_doubt) clear_write_flag(file.staged()->file(), false);
  file.staged()->close(false);
}

}  // namespace

// If the commit fails the file stays open, and the program can make room and close it again.
herr_t file_close(void* handle, hid_t transfer, void** request) {
  File* file = Session::current().file_of_handle(handle);
  if (file != nullptr && file->handles.size() == 1) return close_last_handle(*file, transfer, request);
  if (file != nullptr) flush(*file);
  const herr_t result = h5().native().file_cls.close(handle, transfer, request);
  if (file != nullptr && result >= 0) std::erase(file->handles, handle);
  return result;
}

void drain_at_shutdown(void* library) {
  const CalledBy caller(*static_cast<const Hdf5*>(library));
  // While 2.x shuts down, any part of it that the program had not used yet returns success and does nothing.
  bool* is_shutting_down = h5().is_version_2() ? h5().find<bool>("H5_libterm_g") : nullptr;
  if (is_shutting_down != nullptr) *is_shutting_down = false;
  const ExpectedErrors nobody_is_left_to_tell;
  h5().H5Eclear2(H5E_DEFAULT);  // of the program's last call
  Session& session = Session::current();
  for (auto& [number, file] : session.files) {
    try {
      commit_at_shutdown(file);
    } catch (const std::exception& error) {
      config::log_warning("what was written to ", file.name, " since its last flush is lost: ", error.what());
      roll_back(file);
    }
    // HDF5 is about to close the descriptor.
    if (file.staged() != nullptr && file.is_ours_to_write()) file.staged()->finish_drain();
  }
  session.clear();
  if (is_shutting_down != nullptr) *is_shutting_down = true;
}

}  // namespace hcompress::vol
