#include "vol/hdf5/chunk_allocator.h"

#include "codecs/chunk/chunk.h"
#include "vol/hdf5/atomic_driver.h"

namespace hcompress::vol {
namespace {

// Stands in for a file's driver. It holds back the one write that carries `bytes`, and cuts short the read into them.
// Meanwhile nothing is aligned: a program aligns its large arrays, and not each of the small parts that they become.
class DriverHook {
 public:
  DriverHook(H5FD_t* file, ByteView bytes, ChunkAllocator::Reading reading = ChunkAllocator::Reading::head)
      : class_(*file->cls),
        original_(file->cls),
        file_(file),
        alignment_(std::exchange(file->alignment, 1)),
        bytes_(bytes),
        reading_(reading) {
    class_.write = write;
    class_.read = read;
    file_->cls = &class_;
  }
  DriverHook(const DriverHook&) = delete;
  DriverHook& operator=(const DriverHook&) = delete;
  ~DriverHook() {
    file_->cls = original_;
    file_->alignment = alignment_;
  }

  std::optional<haddr_t> address() const { return address_; }

  void steer(ChunkAllocator::Steering& steering) {
    steering_ = &steering;
    is_about_to_free_ = steering.old_end.has_value();
    class_.get_eoa = get_eoa;
    class_.alloc = alloc;
    class_.free = free;
  }

 private:
  bool catches(haddr_t address, size_t size, const void* data) const {
    if (data != bytes_.data() || size != bytes_.size()) return false;
    address_ = address;
    return true;
  }

  // HDF5 hands freed room to the driver only if it is at the end of the file, so for one call it is.
  static haddr_t get_eoa(const H5FD_t* file, H5FD_mem_t type) {
    const auto& hook = *reinterpret_cast<const DriverHook*>(file->cls);
    hook.is_freeing_ = type == H5FD_MEM_DRAW && std::exchange(hook.is_about_to_free_, false);
    return hook.is_freeing_ ? *hook.steering_->old_end : hook.original_->get_eoa(file, type);
  }

  static herr_t free(H5FD_t* file, H5FD_mem_t type, hid_t /*transfer*/, haddr_t address, hsize_t size) {
    const auto& hook = *reinterpret_cast<const DriverHook*>(file->cls);
    if (std::exchange(hook.is_freeing_, false) && address + size == hook.steering_->old_end) {
      hook.steering_->freed_size = size;
      return 0;
    }
    return hook.original_->get_eoa(file, type) == address + size ? hook.original_->set_eoa(file, type, address) : 0;
  }

  static haddr_t alloc(H5FD_t* file, H5FD_mem_t type, hid_t /*transfer*/, hsize_t size) try {
    const auto& hook = *reinterpret_cast<const DriverHook*>(file->cls);
    const haddr_t end = hook.original_->get_eoa(file, type);
    const bool is_chunk = type == H5FD_MEM_DRAW && size == hook.bytes_.size() && !hook.address_;
    const haddr_t address = is_chunk ? hook.steering_->allocate(end) : aligned_for(type, end);
    if (size > file->maxaddr - address) return HADDR_UNDEF;
    return address + size <= end || hook.original_->set_eoa(file, type, address + size) >= 0 ? address : HADDR_UNDEF;
  } catch (const std::bad_alloc&) {
    return HADDR_UNDEF;
  }

  static herr_t write(H5FD_t* file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, const void* data) {
    const auto& hook = *reinterpret_cast<const DriverHook*>(file->cls);
    return hook.catches(address, size, data) ? 0 : hook.original_->write(file, type, transfer, address, size, data);
  }

  static herr_t read(H5FD_t* file, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void* data) {
    const auto& hook = *reinterpret_cast<const DriverHook*>(file->cls);
    if (hook.catches(address, size, data)) {
      if (hook.reading_ == ChunkAllocator::Reading::nothing) return 0;
      const size_t head = std::min(size, sizeof(codecs::PendingMarker));
      const herr_t result = hook.original_->read(file, type, transfer, address, head, data);
      if (result < 0 || hook.reading_ == ChunkAllocator::Reading::head ||
          codecs::pending_token(hook.bytes_.first(head)))
        return result;
    }
    return hook.original_->read(file, type, transfer, address, size, data);
  }

  H5FD_class_t class_;  // first, so that the callbacks can find the rest
  const H5FD_class_t* original_;
  H5FD_t* file_;
  hsize_t alignment_;
  ByteView bytes_;
  ChunkAllocator::Reading reading_;
  ChunkAllocator::Steering* steering_ = nullptr;
  mutable std::optional<haddr_t> address_;
  mutable bool is_about_to_free_ = false;
  mutable bool is_freeing_ = false;
};

}  // namespace

unsigned long driver_features(hid_t access_properties) {
  unsigned long features = 0;
  check(h5().H5FDdriver_query(h5().H5Pget_driver(access_properties), &features), "identify the file driver");
  return features;
}

bool asks_for_alignment(hid_t access_properties) {
  hsize_t threshold = 0;
  hsize_t alignment = 0;
  check(h5().H5Pget_alignment(access_properties, &threshold, &alignment), "read the file's properties");
  return alignment > 1;
}

Id with_packed_chunks(hid_t access_properties) {
  Id packed(h5().H5Pcopy(access_properties), "change the file's properties");
  check(h5().H5Pset_small_data_block_size(packed, 0), "change the file's properties");
  return packed;
}

ChunkAllocator::ChunkAllocator(void* file, hid_t access_properties) {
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
  size_t page_buffer = 0;
  check(h5().H5Pget_page_buffer_size(access_properties, &page_buffer, nullptr, nullptr), "read the file's properties");
  has_page_buffer_ = page_buffer > 0;
  const H5FD_class_t& kind = *driver->cls;
  if (kind.version != H5FD_CLASS_VERSION || (kind.value != H5_VFD_SEC2 && kind.value != H5_VFD_MPIO)) return;
  driver_ = driver;
  user_block_ = driver->base_addr;
}

void ChunkAllocator::set_size(uint64_t size) const {
  check(driver_->cls->set_eoa(driver_, H5FD_MEM_DEFAULT, size), "resize the file");
}

std::optional<haddr_t> ChunkAllocator::reserve(void* dataset, const Coords& origin, ByteView bytes, FilterMask skipped,
                                               Steering* steering) const {
  std::optional<DriverHook> hook;
  if (is_one_file()) hook.emplace(driver_, bytes);
  if (steering != nullptr) hook.value().steer(*steering);
  write_chunk(dataset, origin, bytes, skipped);
  return hook ? hook->address() : std::nullopt;
}

void ChunkAllocator::write(void* dataset, const Coords& origin, ByteView bytes, size_t raw_size) const {
  if (would_keep_mask(dataset, origin, bytes.size(), raw_size)) reserve(dataset, origin, bytes.subspan(1));
  const std::optional<haddr_t> address = reserve(dataset, origin, bytes);
  if (!address) return;
  const ExpectedErrors reported_by_the_caller;
  check(h5().H5FDwrite(driver_, H5FD_MEM_DRAW, H5P_DEFAULT, *address, bytes.size(), bytes.data()),
        "write a chunk to the file");
}

ChunkAllocator::Found ChunkAllocator::read(void* dataset, const Coords& origin, Reading reading) const {
  Found found{{.bytes = Buffer(stored_size(dataset, origin))}, std::nullopt};
  std::optional<DriverHook> hook;
  if (is_one_file() && reading != Reading::all) hook.emplace(driver_, found.chunk.bytes, reading);
  read_chunk(dataset, origin, found.chunk);
  if (hook) found.address = hook->address();
  return found;
}

bool ChunkAllocator::would_keep_mask(void* dataset, const Coords& origin, size_t size, size_t raw_size) const {
  return stored_size(dataset, origin) == size &&
         (size == raw_size || read(dataset, origin, Reading::nothing).chunk.skipped != 0);
}

void ChunkAllocator::read_bytes(haddr_t address, MutableBytes out) const {
  const ExpectedErrors reported_by_the_caller;
  check(h5().H5FDread(driver_, H5FD_MEM_DRAW, H5P_DEFAULT, address, out.size(), out.data()), "read from the file");
}

}  // namespace hcompress::vol
