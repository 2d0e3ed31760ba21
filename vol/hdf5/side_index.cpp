#include "vol/hdf5/side_index.h"

#include <algorithm>
#include <filesystem>

#include "vol/file_format/superblock.h"
#include "vol/hdf5/atomic_driver.h"
#include "vol/hdf5/native.h"

namespace hcompress::vol {
namespace {

constexpr const char* kAction = "index the ranks' chunks";
// In HDF5's range for testing, as the connector's is.
constexpr H5FD_class_value_t kDriverValue = 467;

// The file as the second opening sees it.
struct View {
  tiers::File& file;
  const engine::AtomicFile& flush;
  engine::HeldWrites writes;
  uint64_t size_on_disk;
  uint64_t least_end;
  uint64_t end = 0;
  const PlacedChunk* next_chunk = nullptr;

  void read(uint64_t address, MutableBytes out) const {
    const uint64_t present = std::clamp(size_on_disk, address, address + out.size()) - address;
    file.read(address, out.first(present));
    std::ranges::fill(out.subspan(present), 0);
    flush.overlay(address, out);
    writes.overlay(address, out);
  }
};

// A file driver of one file. HDF5 lets one thread in at a time.
struct Driver : H5FD_t {
  static inline thread_local View* view = nullptr;

  template <typename Work>
  static herr_t guarded(const Work& work) try {
    work();
    return 0;
  } catch (const std::exception& error) {
    push_error(error.what());
    return -1;
  }

  static H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t /*access*/, haddr_t /*most*/) {
    return new (std::nothrow) Driver{};
  }

  static herr_t close(H5FD_t* driver) {
    delete static_cast<Driver*>(driver);
    return 0;
  }

  static herr_t query(const H5FD_t* /*driver*/, unsigned long* features) {
    *features = H5FD_FEAT_AGGREGATE_METADATA;
    return 0;
  }

  static haddr_t get_eoa(const H5FD_t* /*driver*/, H5FD_mem_t /*type*/) { return view->end; }

  static herr_t set_eoa(H5FD_t* /*driver*/, H5FD_mem_t /*type*/, haddr_t end) {
    view->end = std::max(end, view->least_end);
    return 0;
  }

  static haddr_t alloc(H5FD_t* /*driver*/, H5FD_mem_t type, hid_t /*transfer*/, hsize_t size) {
    if (type == H5FD_MEM_DRAW) {
      const PlacedChunk* chunk = std::exchange(view->next_chunk, nullptr);
      return chunk != nullptr && chunk->size == size ? chunk->address : HADDR_UNDEF;
    }
    view->end = aligned_for(type, view->end) + size;
    return view->end - size;
  }

  static herr_t read(H5FD_t* /*driver*/, H5FD_mem_t /*type*/, hid_t /*transfer*/, haddr_t address, size_t size,
                     void* data) {
    return guarded([&] { view->read(address, {static_cast<uint8_t*>(data), size}); });
  }

  static herr_t write(H5FD_t* /*driver*/, H5FD_mem_t type, hid_t /*transfer*/, haddr_t address, size_t size,
                      const void* data) {
    if (type == H5FD_MEM_DRAW) return 0;
    return guarded([&] { view->writes.add(address, {static_cast<const uint8_t*>(data), size}, false); });
  }

  static Id register_class() {
    H5FD_class_t kind{};
    kind.version = H5FD_CLASS_VERSION;
    kind.value = kDriverValue;
    kind.name = "hcompress index";
    kind.maxaddr = (haddr_t{1} << 63) - 1;
    kind.fc_degree = H5F_CLOSE_STRONG;
    kind.open = open;
    kind.close = close;
    kind.query = query;
    kind.alloc = alloc;
    kind.get_eoa = kind.get_eof = get_eoa;
    kind.set_eoa = set_eoa;
    kind.read = read;
    kind.write = write;
    std::ranges::copy(std::array<H5FD_mem_t, H5FD_MEM_NTYPES>(H5FD_FLMAP_DICHOTOMY), kind.fl_map);
    return {h5().H5FDregister(&kind), kAction};
  }
};

// HDF5 would refuse a file that says that it is open for writing.
void hide_write_flag(View& view, uint64_t base) {
  std::array<uint8_t, kMostFlaggedSuperblockSize> superblock{};
  view.read(base, superblock);
  const std::vector<uint8_t> changed = without_write_flag(superblock);
  if (!changed.empty()) view.writes.add(base, changed, false);
}

void index_dataset(void* file, View& view, const PlacedDataset& placed, ChunkPlaceholder& placeholder) {
  OpenedDataset dataset(file, placed.token);
  for (const PlacedChunk& chunk : placed.chunks) {
    view.next_chunk = &chunk;
    write_chunk(dataset.get(), chunk.origin, placeholder.of_size(chunk.size));
    if (view.next_chunk != nullptr) throw std::logic_error("HDF5 has put a chunk in a place of its own");
  }
  dataset.close();
}

}  // namespace

uint64_t index_on_the_side(const std::string& path, tiers::File& file, engine::AtomicFile& flush, uint64_t base,
                           uint64_t end, std::span<const PlacedDataset> datasets) {
  View view{file, flush, {tiers::posix_storage(), std::filesystem::path(path).parent_path()}, file.status().size,
            end,  end};
  Driver::view = &view;
  hide_write_flag(view, base);
  const ExpectedErrors reported_by_the_caller;
  const Id driver = Driver::register_class();
  const Id access = native_access_properties();
  check(h5().H5Pset_driver(access, driver, nullptr), kAction);
  Id opened(h5().H5Fopen(path.c_str(), kReadWrite, access), kAction);
  ChunkPlaceholder placeholder;
  for (const PlacedDataset& dataset : datasets) index_dataset(h5().H5VLobject(opened), view, dataset, placeholder);
  check(h5().H5Idec_ref(opened.release()), kAction);

  Buffer bytes;
  for (const engine::HeldWrites::Run& run : view.writes.runs(0)) {
    bytes.resize(run.size);
    view.writes.overlay(run.address, bytes);
    flush.write(run.address, bytes, false);
  }
  return view.end;
}

}  // namespace hcompress::vol
