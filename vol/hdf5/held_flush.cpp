#include "vol/hdf5/held_flush.h"

namespace hcompress::vol {

HeldFlush::HeldFlush(H5FD_t* driver, const std::string& directory)
    : class_{*driver->cls, this}, original_(driver->cls), driver_(driver), writes_(tiers::posix_storage(), directory) {
  class_.read = read;
  class_.write = write;
  class_.close = close;
  // Without these HDF5 makes single writes, none of which is collective. And the commit sets the size, and syncs.
  class_.flush = nullptr;
  class_.write_vector = nullptr;
  class_.write_selection = nullptr;
  class_.truncate = nullptr;
  driver->cls = &class_;
}

void HeldFlush::stop() noexcept {
  if (driver_ == nullptr) return;
  file_size_ = original_->get_eoa(driver_, H5FD_MEM_DEFAULT);
  std::exchange(driver_, nullptr)->cls = original_;
}

herr_t HeldFlush::read(H5FD_t* driver, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void* data) try {
  if (of(driver).original_->read(driver, type, transfer, address, size, data) < 0) return -1;
  of(driver).writes_.overlay(address, {static_cast<uint8_t*>(data), size});
  return 0;
} catch (const std::exception& error) {
  push_error(error.what());
  return -1;
}

herr_t HeldFlush::write(H5FD_t* driver, H5FD_mem_t type, hid_t /*transfer*/, haddr_t address, size_t size,
                        const void* data) try {
  if (size > 0) of(driver).writes_.add(address, {static_cast<const uint8_t*>(data), size}, type == H5FD_MEM_DRAW);
  return 0;
} catch (const std::exception& error) {
  push_error(error.what());
  return -1;
}

herr_t HeldFlush::close(H5FD_t* driver) {
  of(driver).stop();
  return driver->cls->close(driver);
}

}  // namespace hcompress::vol
