#include "vol/hdf5/atomic_driver.h"

#include <dlfcn.h>
#include <filesystem>
#include <unordered_map>

#include "config/log.h"
#include "vol/file_format/superblock.h"

namespace hcompress::vol {
namespace {

// The default driver of one HDF5 library, which lets one thread in at a time.
struct PatchedClass {
  H5FD_class_t original;
  std::unordered_map<const H5FD_t*, std::shared_ptr<AtomicDriver>> files;
  PatchedClass* next;
};

// A list that only grows needs no lock.
std::atomic<PatchedClass*> patched_classes = nullptr;

// By a callback that neither this nor a passing copy of the class replaces.
PatchedClass* patched_class_of(const H5FD_t* driver) {
  PatchedClass* patched = patched_classes;
  while (patched != nullptr && patched->original.open != driver->cls->open) patched = patched->next;
  return patched;
}

struct Changes {
  std::atomic<bool> has_made_any = false;
};

}  // namespace

struct DriverCallbacks {
  // Runs `ours` for a file that has an AtomicDriver, and otherwise `theirs`.
  template <typename Ours, typename Theirs>
  static herr_t dispatch(H5FD_t* driver, const Ours& ours, const Theirs& theirs) {
    PatchedClass& patched = *patched_class_of(driver);
    const auto found = patched.files.find(driver);
    if (found == patched.files.end()) return theirs(patched.original);
    AtomicDriver& atomic = *found->second;
    const CalledBy caller(atomic.library_);
    try {
      return ours(atomic, patched.original);
    } catch (const std::exception& error) {
      config::log_warning(error.what());
      push_error(error.what());
      return -1;
    }
  }

  static herr_t read(H5FD_t* driver, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, void* data) {
    const auto theirs = [&](const H5FD_class_t& original) {
      return original.read(driver, type, transfer, address, size, data);
    };
    const auto ours = [&](AtomicDriver& atomic, const H5FD_class_t& original) {
      // HDF5 may be left halfway through a change, or crash, so its metadata gets a second try.
      const bool is_raw = type == H5FD_MEM_DRAW;
      if (theirs(original) < 0 && (is_raw || theirs(original) < 0)) {
        if (!is_raw) atomic.file_.note_failed_read();
        return -1;
      }
      atomic.file_.overlay(address, {static_cast<uint8_t*>(data), size});
      return 0;
    };
    return dispatch(driver, ours, theirs);
  }

  static herr_t write(H5FD_t* driver, H5FD_mem_t type, hid_t transfer, haddr_t address, size_t size, const void* data) {
    const auto ours = [&](AtomicDriver& atomic, const H5FD_class_t&) {
      atomic.write(address, {static_cast<const uint8_t*>(data), size}, type == H5FD_MEM_DRAW);
      return 0;
    };
    return dispatch(driver, ours, [&](const H5FD_class_t& original) {
      return original.write(driver, type, transfer, address, size, data);
    });
  }

  static haddr_t get_eof(const H5FD_t* driver, H5FD_mem_t type) {
    const PatchedClass& patched = *patched_class_of(driver);
    const auto found = patched.files.find(driver);
    return found == patched.files.end() ? patched.original.get_eof(driver, type) : found->second->size_;
  }

  static haddr_t alloc(H5FD_t* driver, H5FD_mem_t type, hid_t /*transfer*/, hsize_t size) {
    const PatchedClass& patched = *patched_class_of(driver);
    const haddr_t end = patched.original.get_eoa(driver, type);
    const haddr_t address = patched.files.contains(driver) && driver->alignment <= 1 ? aligned_for(type, end) : end;
    if (address > driver->maxaddr || size > driver->maxaddr - address) return HADDR_UNDEF;
    return patched.original.set_eoa(driver, type, address + size) < 0 ? HADDR_UNDEF : address;
  }

  // The commit does it.
  static herr_t truncate(H5FD_t* driver, hid_t transfer, hbool_t is_closing) {
    const auto ours = [&](AtomicDriver& atomic, const H5FD_class_t& original) {
      atomic.size_ = original.get_eoa(driver, H5FD_MEM_DEFAULT);
      return 0;
    };
    return dispatch(driver, ours,
                    [&](const H5FD_class_t& original) { return original.truncate(driver, transfer, is_closing); });
  }

  static herr_t flush(H5FD_t* driver, hid_t transfer, hbool_t is_closing) {
    const auto ours = [&](AtomicDriver& atomic, const H5FD_class_t&) {
      if (!is_closing && (atomic.is_released_ || atomic.mark_.is_inherited())) atomic.commit();
      return 0;
    };
    return dispatch(driver, ours, [&](const H5FD_class_t& original) {
      return original.flush != nullptr ? original.flush(driver, transfer, is_closing) : 0;
    });
  }

  // HDF5 does not survive a failure here, so there is none if the connector has committed all that matters.
  static herr_t close(H5FD_t* driver) {
    const auto ours = [](AtomicDriver& atomic, const H5FD_class_t&) {
      try {
        atomic.commit();
      } catch (const std::exception& error) {
        atomic.has_failed_at_close_ = true;
        atomic.file_.roll_back();
        if (atomic.is_released_) throw;
        config::log_warning(error.what());
      }
      return 0;
    };
    const herr_t committed = dispatch(driver, ours, [](const H5FD_class_t&) { return 0; });
    PatchedClass& patched = *patched_class_of(driver);
    if (const auto entry = patched.files.extract(driver)) entry.mapped()->driver_ = nullptr;
    return std::min(committed, patched.original.close(driver));
  }

  static PatchedClass* install(H5FD_t* driver) {
    // HDF5 keeps its own copy of a registered class. One within a library's image could not be changed.
    if (Dl_info image{}; driver->cls->write != write && dladdr(driver->cls, &image) != 0) return nullptr;
    PatchedClass* patched = patched_class_of(driver);
    if (patched == nullptr) {
      patched = new PatchedClass{*driver->cls, {}, patched_classes};
      while (!patched_classes.compare_exchange_weak(patched->next, patched)) {
      }
    }
    auto& registered = const_cast<H5FD_class_t&>(*driver->cls);
    registered.read = read;
    registered.write = write;
    registered.get_eof = get_eof;
    registered.alloc = alloc;
    registered.truncate = truncate;
    registered.flush = flush;
    registered.close = close;
    return patched;
  }
};

std::shared_ptr<AtomicDriver> AtomicDriver::attach(H5FD_t* driver, int descriptor, const std::string& path) {
  const H5FD_class_t& kind = *driver->cls;
  if ((kind.alloc && kind.alloc != DriverCallbacks::alloc) || kind.read_vector || kind.write_vector ||
      kind.read_selection || kind.write_selection)
    return nullptr;
  PatchedClass* patched = DriverCallbacks::install(driver);
  if (patched == nullptr) return nullptr;
  if (!patched->files.contains(driver))
    patched->files.emplace(driver, std::make_shared<AtomicDriver>(driver, descriptor, path));
  const std::shared_ptr<AtomicDriver>& atomic = patched->files.at(driver);
  atomic->is_released_ = false;
  return atomic;
}

AtomicDriver::AtomicDriver(H5FD_t* driver, int descriptor, const std::string& path)
    : driver_(driver),
      descriptor_(tiers::borrow_file(descriptor, path)),
      file_(*descriptor_, driver->cls->get_eoa(driver, H5FD_MEM_DEFAULT), std::filesystem::path(path).parent_path()),
      size_(driver->cls->get_eof(driver, H5FD_MEM_DEFAULT)) {
  hide_write_flag(path);
}

// The flag warns of a file that may be half written, and has HDF5 refuse it after a kill. This one never is, so the
// flag stays only where it is all that keeps other writers out.
void AtomicDriver::hide_write_flag(const std::string& path) try {
  std::array<uint8_t, kMostFlaggedSuperblockSize> superblock{};
  descriptor_->read(driver_->base_addr, superblock);
  const std::vector<uint8_t> changed = without_write_flag(superblock);
  if (changed.empty() || tiers::is_on_network(path)) return;
  const std::unique_ptr<tiers::File> other = tiers::posix_storage().open_destination(path, false);
  if (other->try_lock(tiers::Lock::shared) != tiers::Locking::busy) return;
  hides_write_flag_ = true;
  descriptor_->write(driver_->base_addr, changed);
  const bool is_new = descriptor_->status().size < file_.committed_size();
  if (!is_new) descriptor_->sync();
} catch (const std::system_error& error) {
  config::log_debug("the write flag stays: ", error.what());
}

void AtomicDriver::detach() {
  H5FD_t* driver = std::exchange(driver_, nullptr);
  patched_class_of(driver)->files.erase(driver);
  // So that the driver knows the file's size again.
  check(driver->cls->truncate(driver, h5().default_transfer(), false), "resize the file");
}

void AtomicDriver::take_over() {
  mark_ = {};
  file_.thaw();
}

void AtomicDriver::note_change() { config::process_wide<Changes>().has_made_any = true; }

// A child's commit would cut off what its parent has added meanwhile, so one that changes files does it as HDF5 alone
// would.
bool AtomicDriver::has_let_go() {
  if (!mark_.is_inherited()) return false;
  file_.freeze();
  if (!config::process_wide<Changes>().has_made_any) return false;
  file_.write_through();
  return true;
}

void AtomicDriver::write(uint64_t address, ByteView bytes, bool is_raw) {
  const uint64_t end = address + bytes.size();
  std::vector<uint8_t> unflagged;
  if (hides_write_flag_ && !is_raw && address == driver_->base_addr) unflagged = without_write_flag(bytes);
  if (!unflagged.empty()) bytes = unflagged;
  if (has_let_go()) {
    descriptor_->write(address, bytes);
  } else if (is_raw && address >= in_place_.first && end <= in_place_.second) {
    file_.write_in_place(address, bytes);
  } else {
    file_.write(address, bytes, is_raw);
  }
  size_ = std::max(size_, end);
}

void AtomicDriver::commit() {
  const uint64_t size = driver_->cls->get_eoa(driver_, H5FD_MEM_DEFAULT);
  if (has_let_go() && descriptor_->status().size < size) descriptor_->resize(size);
  file_.commit({size, [this] { return descriptor_->sync(), true; }});
}

}  // namespace hcompress::vol
