// Holds back all that HDF5 writes during one flush or close, where no AtomicDriver can stay under it.
//
// Under MPI a rank may read what another has written, so nothing can be held for longer than that.
#pragma once

#include "engine/transaction/held_writes.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

class HeldFlush {
 public:
  HeldFlush(H5FD_t* driver, const std::string& directory);
  HeldFlush(const HeldFlush&) = delete;
  HeldFlush& operator=(const HeldFlush&) = delete;
  ~HeldFlush() { stop(); }

  void stop() noexcept;
  // These two after stop().
  const engine::HeldWrites& writes() const { return writes_; }
  uint64_t file_size() const { return file_size_; }

 private:
  struct Class : H5FD_class_t {
    HeldFlush* owner;
  };

  static HeldFlush& of(const H5FD_t* driver) { return *static_cast<const Class*>(driver->cls)->owner; }
  static herr_t read(H5FD_t* driver, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void* data);
  static herr_t write(H5FD_t* driver, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, const void* data);
  static herr_t close(H5FD_t* driver);

  Class class_;
  const H5FD_class_t* original_;
  H5FD_t* driver_;
  engine::HeldWrites writes_;
  uint64_t file_size_ = 0;
};

}  // namespace hcompress::vol
