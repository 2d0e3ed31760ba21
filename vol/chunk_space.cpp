#include "vol/chunk_space.h"

namespace hcompress::vol {
namespace {

// Stands in for a file's driver, and holds back the one write that carries `bytes`.
class WriteTrap {
 public:
  WriteTrap(H5FD_t* file, ByteView bytes) : class_(*file->cls), original_(file->cls), file_(file), bytes_(bytes) {
    class_.write = write;
    file_->cls = &class_;
  }
  WriteTrap(const WriteTrap&) = delete;
  WriteTrap& operator=(const WriteTrap&) = delete;
  ~WriteTrap() { file_->cls = original_; }

  std::optional<haddr_t> address() const { return address_; }

 private:
  static herr_t write(H5FD_t* file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, const void* data) {
    const auto& trap = *reinterpret_cast<const WriteTrap*>(file->cls);
    if (data != trap.bytes_.data() || size != trap.bytes_.size()) {
      return trap.original_->write(file, type, transfer, address, size, data);
    }
    trap.address_ = address;
    return 0;
  }

  H5FD_class_t class_;  // first, so that write() can find the rest
  const H5FD_class_t* original_;
  H5FD_t* file_;
  ByteView bytes_;
  mutable std::optional<haddr_t> address_;
};

}  // namespace

unsigned long driver_features(hid_t access_properties) {
  unsigned long features = 0;
  check(h5().H5FDdriver_query(h5().H5Pget_driver(access_properties), &features), "identify the file driver");
  return features;
}

ChunkSpace::ChunkSpace(void* file, hid_t access_properties) {
  const unsigned long features = driver_features(access_properties);
  if ((features & H5FD_FEAT_DEFAULT_VFD_COMPATIBLE) == 0) return;
  if ((features & (H5FD_FEAT_SUPPORTS_SWMR_IO | H5FD_FEAT_HAS_MPI)) == 0) return;

  void* handle = nullptr;
  H5VL_native_file_get_vfd_handle_t arguments{.fapl_id = access_properties, .file_handle = &handle};
  H5VL_optional_args_t request{.op_type = H5VL_NATIVE_FILE_GET_VFD_HANDLE, .args = &arguments};
  check(h5().native().file_cls.optional(file, &request, h5().default_transfer(), nullptr), "reach the file driver");

  // Both drivers keep the handle right after their public part. Should that change, the numbers will not match.
  H5FD_t* driver = static_cast<H5FD_t*>(handle) - 1;
  if (driver->driver_id != h5().H5Pget_driver(access_properties) || driver->fileno != file_number(file, H5I_FILE))
    return;
  const H5FD_class_t& kind = *driver->cls;
  if (kind.version == H5FD_CLASS_VERSION && (kind.value == H5_VFD_SEC2 || kind.value == H5_VFD_MPIO)) driver_ = driver;
}

std::optional<haddr_t> ChunkSpace::reserve(void* dataset, const Coords& origin, ByteView bytes, size_t raw_size) const {
  // A chunk that keeps its size keeps its filter mask too, and one of this size may have been stored unfiltered.
  if (bytes.size() == raw_size) reserve_once(dataset, origin, bytes.first(raw_size - 1));
  return reserve_once(dataset, origin, bytes);
}

std::optional<haddr_t> ChunkSpace::reserve_once(void* dataset, const Coords& origin, ByteView bytes) const {
  std::optional<WriteTrap> trap;
  if (can_reserve()) trap.emplace(driver_, bytes);
  write_chunk(dataset, origin, bytes);
  return trap ? trap->address() : std::nullopt;
}

void ChunkSpace::fill(haddr_t address, ByteView bytes) const {
  const ExpectedErrors reported_by_the_caller;
  check(h5().H5FDwrite(driver_, H5FD_MEM_DRAW, H5P_DEFAULT, address, bytes.size(), bytes.data()),
        "write a chunk to the file");
}

void ChunkSpace::write(void* dataset, const Coords& origin, ByteView bytes, size_t raw_size) const {
  if (const auto address = reserve(dataset, origin, bytes, raw_size)) fill(*address, bytes);
}

}  // namespace hcompress::vol
