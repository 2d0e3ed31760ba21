#include "vol/hdf5/native.h"

#include <algorithm>
#include <stdexcept>

#include "config/log.h"

namespace hcompress::vol {
namespace {

template <typename Size>
struct ChunkWriteArguments {
  const hsize_t* offset;
  uint32_t filter_mask;
  Size size;
  const void* buffer;
};

H5VL_loc_params_t self(H5I_type_t type) { return {.obj_type = type, .type = H5VL_OBJECT_BY_SELF, .loc_data = {}}; }

void object_get(void* object, H5I_type_t type, H5VL_object_get_args_t arguments) {
  const H5VL_loc_params_t location = self(type);
  check(h5().native().object_cls.get(object, &location, &arguments, h5().default_transfer(), nullptr),
        "identify an object");
}

void file_get(void* object, H5VL_file_get_args_t arguments) {
  check(h5().native().file_cls.get(object, &arguments, h5().default_transfer(), nullptr), "identify a file");
}

Id dataset_get(void* dataset, H5VL_dataset_get_t what) {
  H5VL_dataset_get_args_t arguments{.op_type = what, .args = {}};
  check(h5().native().dataset_cls.get(dataset, &arguments, h5().default_transfer(), nullptr), "describe a dataset");
  // Each of these answers is a struct of one identifier.
  return {load<hid_t>(&arguments.args), "describe a dataset"};
}

herr_t dataset_optional(void* dataset, int operation, void* arguments) {
  H5VL_optional_args_t request{.op_type = operation, .args = arguments};
  const FreshContext context;
  return h5().native().dataset_cls.optional(dataset, &request, h5().default_transfer(), nullptr);
}

template <typename Size>
herr_t write_chunk_as(void* dataset, const Coords& origin, ByteView bytes, FilterMask skipped) {
  ChunkWriteArguments<Size> arguments{origin.data(), skipped, static_cast<Size>(bytes.size()), bytes.data()};
  return dataset_optional(dataset, H5VL_NATIVE_DATASET_CHUNK_WRITE, &arguments);
}

template <typename Size>
ChunkWrite chunk_write_as(const void* arguments) {
  const auto write = load<ChunkWriteArguments<Size>>(arguments);
  return {write.offset, write.filter_mask, {static_cast<const uint8_t*>(write.buffer), write.size}};
}

// Lets one of HDF5's iterations call a function that may throw, and that gives false to stop.
template <typename... Arguments>
struct Visitor {
  std::function<bool(Arguments...)> visit;
  std::exception_ptr failure{};

  static herr_t call(Arguments... arguments, void* data) noexcept {
    auto& self = *static_cast<Visitor*>(data);
    try {
      return self.visit(arguments...) ? H5_ITER_CONT : H5_ITER_STOP;
    } catch (...) {
      self.failure = std::current_exception();
      return H5_ITER_STOP;
    }
  }

  void finish(herr_t result, const char* action) const {
    if (failure) std::rethrow_exception(failure);
    check(result, action);
  }
};

ObjectInfo info_from(const H5O_info2_t& info) {
  return {{info.fileno, load<Token>(&info.token)}, info.rc, info.type, info.num_attrs};
}

H5D_chunk_index_t index_type(void* dataset) {
  H5D_chunk_index_t type{};
  H5D_chunk_index_t* arguments = &type;
  check(dataset_optional(dataset, H5VL_NATIVE_DATASET_GET_CHUNK_INDEX_TYPE, &arguments), "describe a dataset");
  return type;
}

}  // namespace

FileNumber file_number(void* object, H5I_type_t type) {
  if (type != H5I_FILE) return object_info(object, type).key.file;
  FileNumber number = 0;
  file_get(object, {.op_type = H5VL_FILE_GET_FILENO, .args = {.get_fileno = {&number}}});
  return number;
}

ObjectInfo object_info(void* object, H5I_type_t type, unsigned fields) {
  H5O_info2_t info{};
  object_get(object, type, {.op_type = H5VL_OBJECT_GET_INFO, .args = {.get_info = {fields, &info}}});
  return info_from(info);
}

std::optional<ObjectInfo> object_at(void* object, const H5VL_loc_params_t& location) {
  H5O_info2_t info{};
  H5VL_object_get_args_t arguments{.op_type = H5VL_OBJECT_GET_INFO, .args = {.get_info = {H5O_INFO_BASIC, &info}}};
  if (h5().native().object_cls.get(object, &location, &arguments, h5().default_transfer(), nullptr) >= 0)
    return info_from(info);
  take_error();
  return std::nullopt;
}

std::optional<ObjectInfo> hard_link_at(void* object, const H5VL_loc_params_t& location) {
  H5L_info2_t link{};
  H5VL_link_get_args_t arguments{.op_type = H5VL_LINK_GET_INFO, .args = {.get_info = {&link}}};
  if (h5().native().link_cls.get(object, &location, &arguments, h5().default_transfer(), nullptr) < 0) {
    take_error();
    return std::nullopt;
  }
  return link.type == H5L_TYPE_HARD ? object_at(object, location) : std::nullopt;
}

void for_each_dataset(void* object, const H5VL_loc_params_t& location,
                      const std::function<bool(const ObjectKey&)>& visit) {
  Visitor<hid_t, const char*, const H5O_info2_t*> visitor{[&](hid_t, const char*, const H5O_info2_t* info) {
    return info->type != H5O_TYPE_DATASET || visit(info_from(*info).key);
  }};
  H5VL_object_specific_args_t arguments{
      .op_type = H5VL_OBJECT_VISIT,
      .args = {.visit = {H5_INDEX_NAME, H5_ITER_NATIVE, H5O_INFO_BASIC, visitor.call, &visitor}}};
  visitor.finish(h5().native().object_cls.specific(object, &location, &arguments, h5().default_transfer(), nullptr),
                 "list the datasets");
}

H5VL_loc_params_t by_name(H5I_type_t type, const char* name) {
  return {.obj_type = type,
          .type = H5VL_OBJECT_BY_NAME,
          .loc_data = {.loc_by_name = {name, *h5().H5P_LST_LINK_ACCESS_ID_g}}};
}

std::string object_path(void* object, H5I_type_t type) {
  size_t length = 0;
  object_get(object, type, {.op_type = H5VL_OBJECT_GET_NAME, .args = {.get_name = {0, nullptr, &length}}});
  std::string path(length, '\0');
  object_get(object, type, {.op_type = H5VL_OBJECT_GET_NAME, .args = {.get_name = {length + 1, path.data(), &length}}});
  return path;
}

std::string file_name(void* object, H5I_type_t type) {
  size_t length = 0;
  file_get(object, {.op_type = H5VL_FILE_GET_NAME, .args = {.get_name = {type, 0, nullptr, &length}}});
  std::string name(length, '\0');
  file_get(object, {.op_type = H5VL_FILE_GET_NAME, .args = {.get_name = {type, length + 1, name.data(), &length}}});
  return name;
}

unsigned file_intent(void* file) {
  unsigned flags = 0;
  file_get(file, {.op_type = H5VL_FILE_GET_INTENT, .args = {.get_intent = {&flags}}});
  return flags;
}

bool has_open_objects(void* file) {
  size_t count = 0;
  constexpr unsigned kKinds = H5F_OBJ_DATASET | H5F_OBJ_GROUP | H5F_OBJ_DATATYPE | H5F_OBJ_ATTR;
  file_get(file, {.op_type = H5VL_FILE_GET_OBJ_COUNT, .args = {.get_obj_count = {kKinds, &count}}});
  return count > 0;
}

Id file_creation_properties(void* file) {
  H5VL_file_get_args_t arguments{.op_type = H5VL_FILE_GET_FCPL, .args = {}};
  check(h5().native().file_cls.get(file, &arguments, h5().default_transfer(), nullptr), "read the file's properties");
  return {arguments.args.get_fcpl.fcpl_id, "read the file's properties"};
}

Id native_access_properties() {
  constexpr const char* kAction = "select the native connector";
  Id access(h5().H5Pcreate(*h5().H5P_CLS_FILE_ACCESS_ID_g), kAction);
  const Id native(h5().H5VLget_connector_id_by_value(H5_VOL_NATIVE), kAction);
  check(h5().H5Pset_vol(access, native, nullptr), kAction);
  return access;
}

Id dataset_properties(void* dataset) { return dataset_get(dataset, H5VL_DATASET_GET_DCPL); }

Id dataset_access_properties(void* dataset) { return dataset_get(dataset, H5VL_DATASET_GET_DAPL); }

Id dataset_space(void* dataset) { return dataset_get(dataset, H5VL_DATASET_GET_SPACE); }

Id dataset_type(void* dataset) { return dataset_get(dataset, H5VL_DATASET_GET_TYPE); }

std::optional<uint64_t> contiguous_address(void* dataset) {
  haddr_t address = HADDR_UNDEF;
  haddr_t* arguments = &address;
  check(dataset_optional(dataset, H5VL_NATIVE_DATASET_GET_OFFSET, &arguments), "describe a dataset");
  return address == HADDR_UNDEF ? std::nullopt : std::optional<uint64_t>(address);
}

tiers::FreeExtents free_sections(void* file, uint64_t base) {
  constexpr size_t kMost = 1024;
  size_t count = 0;
  H5VL_native_file_get_free_sections_t arguments{
      .type = H5FD_MEM_DRAW, .sect_info = nullptr, .nsects = 0, .sect_count = &count};
  H5VL_optional_args_t request{.op_type = H5VL_NATIVE_FILE_GET_FREE_SECTIONS, .args = &arguments};
  const auto ask = [&] {
    check(h5().native().file_cls.optional(file, &request, h5().default_transfer(), nullptr),
          "list the file's free room");
  };
  ask();
  tiers::FreeExtents extents;
  if (count == 0 || count > kMost) return extents;
  std::vector<H5F_sect_info_t> sections(count);
  arguments.sect_info = sections.data();
  arguments.nsects = count;
  ask();
  for (const H5F_sect_info_t& section : sections) extents.add(base + section.addr, section.size);
  return extents;
}

uint64_t storage_size(void* dataset) {
  hsize_t size = 0;
  H5VL_dataset_get_args_t arguments{.op_type = H5VL_DATASET_GET_STORAGE_SIZE, .args = {.get_storage_size = {&size}}};
  check(h5().native().dataset_cls.get(dataset, &arguments, h5().default_transfer(), nullptr), "describe a dataset");
  return size;
}

void set_extent(void* dataset, const Coords& dims) {
  H5VL_dataset_specific_args_t arguments{.op_type = H5VL_DATASET_SET_EXTENT, .args = {.set_extent = {dims.data()}}};
  check(h5().native().dataset_cls.specific(dataset, &arguments, h5().default_transfer(), nullptr), "resize a dataset");
}

ChunkWrite chunk_write_from(const void* arguments) {
  return h5().is_version_2() ? chunk_write_as<size_t>(arguments) : chunk_write_as<uint32_t>(arguments);
}

// The calls that report a missing chunk without failing search the whole index.
size_t stored_size(void* dataset, const Coords& origin) {
  hsize_t size = 0;
  H5VL_native_dataset_get_chunk_storage_size_t arguments{.offset = origin.data(), .size = &size};
  if (dataset_optional(dataset, H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE, &arguments) >= 0) return size;
  const std::string cause = take_error();
  // The second is for a chunk that HDF5 had cached as all fill values.
  if (cause.find("not allocated") != cause.npos || cause.find("address isn't defined") != cause.npos) return 0;
  throw std::runtime_error("cannot look up a chunk: " + cause);
}

void read_chunk(void* dataset, const Coords& origin, StoredChunk& chunk) {
  size_t size = chunk.bytes.size();
  if (size == 0) return;
  ChunkReadArguments arguments{origin.data(), 0, chunk.bytes.data(), &size};
  check(dataset_optional(dataset, H5VL_NATIVE_DATASET_CHUNK_READ, &arguments), "read a chunk");
  chunk.skipped = arguments.filter_mask;
}

FilterMask mask_in_index(void* dataset, const Coords& origin) {
  unsigned mask = 0;
  haddr_t address = HADDR_UNDEF;
  hsize_t size = 0;
  H5VL_native_dataset_get_chunk_info_by_coord_t arguments{origin.data(), &mask, &address, &size};
  check(dataset_optional(dataset, H5VL_NATIVE_DATASET_GET_CHUNK_INFO_BY_COORD, &arguments), "look up a chunk");
  return mask;
}

void write_chunk(void* dataset, const Coords& origin, ByteView bytes, FilterMask skipped) {
  check(h5().is_version_2() ? write_chunk_as<size_t>(dataset, origin, bytes, skipped)
                            : write_chunk_as<uint32_t>(dataset, origin, bytes, skipped),
        "write a chunk to the file");
}

// It remembers one chunk, so looking up any other does it.
void forget_written_chunk(void* dataset, const Geometry& geometry, const Coords& origin) {
  Coords other(origin.size());
  if (other == origin) {
    const auto axis = std::ranges::mismatch(geometry.max_dims, geometry.chunk, std::less_equal{}).in2;
    const size_t index = (axis - geometry.chunk.begin()) % other.size();
    // A fixed array must not be asked for more than it holds.
    if (axis == geometry.chunk.end() && index_type(dataset) == H5D_CHUNK_IDX_FARRAY) return;
    other[index] = geometry.chunk[index];
  }
  stored_size(dataset, other);
}

std::vector<Coords> listed_chunks(void* dataset, size_t axes) {
  std::vector<Coords> origins;
  const auto note = [&](const hsize_t* offset, unsigned, haddr_t, hsize_t) {
    origins.emplace_back(offset, offset + axes);
    return true;
  };
  Visitor<const hsize_t*, unsigned, haddr_t, hsize_t> visitor{note};
  H5VL_native_dataset_optional_args_t arguments{.chunk_iter = {.op = visitor.call, .op_data = &visitor}};
  visitor.finish(dataset_optional(dataset, H5VL_NATIVE_DATASET_CHUNK_ITER, &arguments), "list the chunks");
  return origins;
}

OpenedDataset::OpenedDataset(void* file, const Token& token) {
  auto address = load<H5O_token_t>(token.data());
  const H5VL_loc_params_t location{
      .obj_type = H5I_FILE, .type = H5VL_OBJECT_BY_TOKEN, .loc_data = {.loc_by_token = {&address}}};
  H5I_type_t type = H5I_BADID;
  const FreshContext context;
  dataset_ = h5().native().object_cls.open(file, &location, &type, h5().default_transfer(), nullptr);
  if (dataset_ == nullptr) throw_error("open a dataset to drain it");
  if (type != H5I_DATASET) throw std::logic_error("data is staged for an object that is no dataset");
}

OpenedDataset::~OpenedDataset() {
  try {
    close();
  } catch (const std::exception& error) {
    config::log_warning(error.what());
  }
}

void OpenedDataset::close() {
  if (dataset_ == nullptr) return;
  const FreshContext context;
  check(h5().native().dataset_cls.close(std::exchange(dataset_, nullptr), h5().default_transfer(), nullptr),
        "close a drained dataset");
}

}  // namespace hcompress::vol
