// Puts an AtomicFile under HDF5's default driver, for one open file.
//
// HDF5 knows an open file by its driver's class, so a file cannot have a class of its own for long. The callbacks of
// the registered class are replaced instead, and pass on the calls for every other file.
#pragma once

#include "config/fork.h"
#include "engine/transaction/atomic_file.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

// Where new room starts in a file that ends at `end`. Compressed chunks have any size, and metadata that followed one
// directly could have a number in two sectors, which a power cut may tear.
inline haddr_t aligned_for(H5FD_mem_t type, haddr_t end) { return type == H5FD_MEM_DRAW ? end : (end + 7) / 8 * 8; }

class AtomicDriver {
 public:
  // Until HDF5 closes the file. Gives the one that it has already, if any; null if this HDF5 does not allow it.
  static std::shared_ptr<AtomicDriver> attach(H5FD_t* driver, int descriptor, const std::string& path);
  AtomicDriver(H5FD_t* driver, int descriptor, const std::string& path);

  engine::AtomicFile& file() { return file_; }
  // Once the connector no longer sees the file's flushes: those of HDF5 commit.
  void release() { is_released_ = true; }
  // Just after a commit: HDF5 writes by itself again.
  void detach();
  // For a forked child that goes on where its parent stopped.
  void take_over();
  // HDF5's writes within this range, which holds nothing but unfiltered values, need no log. Empty for none.
  void allow_in_place(uint64_t address, uint64_t size) { in_place_ = {address, address + size}; }

  bool is_closed() const { return driver_ == nullptr; }
  bool has_failed_at_close() const { return has_failed_at_close_; }

  // The program is changing a file. A forked child that never does writes nothing to those that it inherited.
  static void note_change();

 private:
  friend struct DriverCallbacks;

  void hide_write_flag(const std::string& path);
  void write(uint64_t address, ByteView bytes, bool is_raw);
  void commit();
  bool has_let_go();

  const Hdf5& library_ = h5();
  H5FD_t* driver_;
  const std::unique_ptr<tiers::File> descriptor_;
  engine::AtomicFile file_;
  config::ForkMark mark_;
  uint64_t size_;  // as HDF5 believes
  std::pair<uint64_t, uint64_t> in_place_;
  bool hides_write_flag_ = false;
  bool is_released_ = false;
  bool has_failed_at_close_ = false;
};

}  // namespace hcompress::vol
