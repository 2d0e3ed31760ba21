// The connector's own calls on native objects. All throw with HDF5's reason.
#pragma once

#include <functional>
#include <string>

#include "codecs/deflate/pipeline.h"
#include "tiers/store/free_extents.h"
#include "vol/chunks/geometry.h"
#include "vol/chunks/identity.h"
#include "vol/hdf5/library.h"

namespace hcompress::vol {

using codecs::FilterMask;

static_assert(sizeof(Token) == sizeof(H5O_token_t));

struct ObjectInfo {
  ObjectKey key;
  unsigned links = 0;
  H5O_type_t type = H5O_TYPE_UNKNOWN;
  uint64_t attributes = 0;  // only if they were asked for
};

FileNumber file_number(void* object, H5I_type_t type);
ObjectInfo object_info(void* object, H5I_type_t type, unsigned fields = H5O_INFO_BASIC);
// Both give nothing where the location leads nowhere, and the second also for a soft or an external link.
std::optional<ObjectInfo> object_at(void* object, const H5VL_loc_params_t& location);
std::optional<ObjectInfo> hard_link_at(void* object, const H5VL_loc_params_t& location);
// The dataset that the location names, or all those below that group, until `visit` gives false.
void for_each_dataset(void* object, const H5VL_loc_params_t& location,
                      const std::function<bool(const ObjectKey&)>& visit);
H5VL_loc_params_t by_name(H5I_type_t type, const char* name);
std::string object_path(void* object, H5I_type_t type);  // empty where it has none
std::string file_name(void* object, H5I_type_t type);
unsigned file_intent(void* file);
bool has_open_objects(void* file);
Id file_creation_properties(void* file);
Id native_access_properties();
// What HDF5 has free for raw data, counted from `base`. Nothing if that is in very many parts.
tiers::FreeExtents free_sections(void* file, uint64_t base);

Id dataset_properties(void* dataset);
Id dataset_access_properties(void* dataset);
Id dataset_space(void* dataset);
Id dataset_type(void* dataset);
// From the start of the file, user block included.
std::optional<uint64_t> contiguous_address(void* dataset);
inline bool has_contiguous_storage(void* dataset) { return contiguous_address(dataset).has_value(); }
uint64_t storage_size(void* dataset);
void set_extent(void* dataset, const Coords& dims);

// The arguments of H5Dread_chunk and H5Dwrite_chunk, whose layout depends on the host's version and not on the
// headers'.
struct ChunkReadArguments {
  const hsize_t* offset;
  uint32_t filter_mask;
  void* buffer;
  size_t* buffer_size;  // from 2.0
};

struct ChunkWrite {
  const hsize_t* offset;
  uint32_t filter_mask;
  ByteView bytes;
};

ChunkWrite chunk_write_from(const void* arguments);

struct StoredChunk {
  Buffer bytes{};
  FilterMask skipped = 0;
  std::function<Buffer()> staged{};  // gives the bytes instead, on any thread

  bool exists() const { return !bytes.empty() || staged; }
};

size_t stored_size(void* dataset, const Coords& origin);  // 0 if the file has no such chunk
// Into `chunk.bytes`, which has that size.
void read_chunk(void* dataset, const Coords& origin, StoredChunk& chunk);
// From the index itself, by a search of all of it.
FilterMask mask_in_index(void* dataset, const Coords& origin);
void write_chunk(void* dataset, const Coords& origin, ByteView bytes, FilterMask skipped = 0);
// HDF5 remembers the chunk that was last written with the filter mask that it had before.
void forget_written_chunk(void* dataset, const Geometry& geometry, const Coords& origin);
// On 1.14.6, some indexes give wrong origins.
std::vector<Coords> listed_chunks(void* dataset, size_t axes);

// Stands for a chunk's bytes in a call whose write the driver holds back. It is never touched, and so takes no memory.
class ChunkPlaceholder {
 public:
  ByteView of_size(size_t size) {
    if (bytes_.size() < size) bytes_ = Buffer(size + size / 2);
    return ByteView(bytes_).first(size);
  }

 private:
  Buffer bytes_;
};

// A handle of the connector's own, which the program never sees.
class OpenedDataset {
 public:
  OpenedDataset(void* file, const Token& token);
  OpenedDataset(const OpenedDataset&) = delete;
  OpenedDataset& operator=(const OpenedDataset&) = delete;
  ~OpenedDataset();

  void* get() const { return dataset_; }
  // Closing can write, so only a path that is already failing leaves it to the destructor.
  void close();

 private:
  void* dataset_ = nullptr;
};

}  // namespace hcompress::vol
