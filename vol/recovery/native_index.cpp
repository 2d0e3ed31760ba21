#include "vol/recovery/native_index.h"

#include "vol/file_format/superblock.h"
#include "vol/hdf5/selection.h"
#include "vol/policy/known_filters.h"

namespace hcompress::vol {
namespace {

constexpr const char* kRead = "read the file's metadata";

struct IndexEntry {
  Coords origin;
  uint64_t address;
  uint64_t size;
  bool is_filtered;
};

std::vector<IndexEntry> list_chunks(hid_t dataset, size_t axes) {
  struct Listing {
    size_t axes;
    std::vector<IndexEntry> entries;
  } listing{axes, {}};
  const auto note = [](const hsize_t* offset, unsigned mask, haddr_t address, hsize_t size, void* data) -> int {
    try {
      auto& [axes, entries] = *static_cast<Listing*>(data);
      entries.push_back({{offset, offset + axes}, address, size, mask == 0});
      return H5_ITER_CONT;
    } catch (const std::bad_alloc&) {
      return H5_ITER_ERROR;
    }
  };
  check(h5().H5Dchunk_iter(dataset, H5P_DEFAULT, note, &listing), kRead);
  return std::move(listing.entries);
}

std::optional<engine::MarkerName> marker_at(tiers::File& file, uint64_t file_size, uint64_t address) {
  codecs::PendingMarker head{};
  if (address < file_size && head.size() <= file_size - address) file.read(address, head);
  return engine::MarkerName::in(head);
}

}  // namespace

void NativeIndex::clear_write_flag(tiers::File& file, bool is_certain) { vol::clear_write_flag(file, is_certain); }

void NativeIndex::open(bool writable) {
  const std::string action = "open " + path_;
  const Id access = native_access_properties();
  check(h5().H5Pset_fapl_sec2(access), action.c_str());
  file_ = Id(h5().H5Fopen(path_.c_str(), writable ? kReadWrite : 0, access), action.c_str());
  space_ = ChunkAllocator(h5().H5VLobject(file_), access);
  if (!space_.can_reserve()) throw std::runtime_error("this HDF5 does not let the connector find chunks");

  const auto note = [](hid_t, const char* name, const H5O_info2_t* info, void* paths) -> herr_t {
    try {
      if (info->type != H5O_TYPE_DATASET) return 0;
      static_cast<decltype(paths_)*>(paths)->emplace(load<Token>(&info->token), std::string("/") + name);
      return 0;
    } catch (const std::bad_alloc&) {
      return -1;
    }
  };
  if (h5().H5Ovisit3(file_, H5_INDEX_NAME, H5_ITER_NATIVE, note, &paths_, H5O_INFO_BASIC) < 0) {
    listing_error_ = std::string("cannot ") + kRead + ": " + take_error();
  }
}

void NativeIndex::close() {
  opened_.reset();
  if (file_.valid()) check(h5().H5Idec_ref(file_.release()), "close the file");
}

const NativeIndex::Opened* NativeIndex::dataset(const Token& token) {
  if (opened_ && opened_->token == token) return &*opened_;
  opened_.reset();
  const auto path = paths_.find(token);
  if (path == paths_.end()) return listing_error_.empty() ? nullptr : throw std::runtime_error(listing_error_);

  Id id(h5().H5Oopen_by_token(file_, load<H5O_token_t>(token.data())), kRead);
  const Id properties(h5().H5Dget_create_plist(id), kRead);
  const Id type(h5().H5Dget_type(id), kRead);
  if (const KnownFilters known = find_known_filters(properties, type); !known.own && !known.deflate) return nullptr;
  const Dataset description{path->second, extent_of(Id(h5().H5Dget_space(id), kRead)).dims, chunk_of(properties)};
  void* handle = h5().H5VLobject(id);
  return &opened_.emplace(token, std::move(id), handle, description,
                          product(description.chunk_shape) * h5().H5Tget_size(type));
}

std::optional<NativeIndex::Dataset> NativeIndex::describe(const Token& token) {
  const Opened* opened = dataset(token);
  return opened != nullptr ? std::optional(opened->description) : std::nullopt;
}

std::optional<NativeIndex::Extent> NativeIndex::find(const engine::ChunkKey& key) {
  const Opened* opened = dataset(key.first);
  if (opened == nullptr) return std::nullopt;
  const Dataset& description = opened->description;
  const Geometry geometry{description.shape, description.shape, description.chunk_shape, 0, {}};
  if (key.second.size() != description.shape.size() || !geometry.has_chunk(key.second)) return std::nullopt;
  const ChunkAllocator::Found found = space_.read(opened->handle, key.second, ChunkAllocator::Reading::head);
  if (!found.address) return std::nullopt;
  return Extent{*found.address, found.chunk.bytes.size(), found.chunk.skipped == 0};
}

void NativeIndex::replace(const engine::ChunkKey& key, ByteView stored) {
  const Opened* opened = dataset(key.first);
  space_.write(opened->handle, key.second, stored, opened->raw_size);
}

std::map<uint64_t, Coords> NativeIndex::origins_by_address(const Opened& opened) {
  const Dataset& description = opened.description;
  std::map<uint64_t, Coords> origins;
  for (Coords origin(description.shape.size()); origin.front() < description.shape.front();) {
    if (const auto extent = find({opened.token, origin})) origins[extent->address] = origin;
    for (size_t axis = origin.size(); axis-- > 0;) {
      origin[axis] += description.chunk_shape[axis];
      if (axis == 0 || origin[axis] < description.shape[axis]) break;
      origin[axis] = 0;
    }
  }
  return origins;
}

// Listing is quick, but some versions leave out the user block, and 1.14.6 has wrong coordinates for some indexes.
std::vector<NativeIndex::Marked> NativeIndex::find_markers(tiers::File& file) {
  if (!listing_error_.empty()) throw std::runtime_error(listing_error_);
  const uint64_t file_size = file.status().size;
  std::vector<Marked> markers;
  for (const auto& [token, path] : paths_) {
    const Opened* opened = dataset(token);
    if (opened == nullptr) continue;
    std::map<uint64_t, Coords> origins;
    for (const auto& [listed_origin, listed_address, size, is_filtered] :
         list_chunks(opened->id, opened->description.shape.size())) {
      uint64_t address = listed_address;
      auto name = marker_at(file, file_size, address);
      if (!name && space_.user_block() > 0) name = marker_at(file, file_size, address += space_.user_block());
      if (!name) continue;
      const std::string host = engine::host_after_marker(file, address, size, *name);
      if (const auto extent = find({token, listed_origin}); extent && extent->address == address) {
        markers.push_back({{token, listed_origin}, *name, host});
        continue;
      }
      if (origins.empty()) origins = origins_by_address(*opened);
      if (const auto origin = origins.find(address); origin != origins.end())
        markers.push_back({{token, origin->second}, *name, host});
    }
  }
  return markers;
}

void NativeIndex::require_sound(const Token& token, tiers::File& file, bool reads_chunks) {
  const uint64_t end = std::min(space_.size(), file.status().size);
  const auto is_within = [end](uint64_t address, uint64_t size) { return address <= end && size <= end - address; };
  const Id id(h5().H5Oopen_by_token(file_, load<H5O_token_t>(token.data())), kRead);
  const Id properties(h5().H5Dget_create_plist(id), kRead);
  const H5D_layout_t layout = check(h5().H5Pget_layout(properties), kRead);
  if (layout == H5D_CONTIGUOUS) {
    const FreshContext context;
    const std::optional<uint64_t> address = contiguous_address(h5().H5VLobject(id));
    if (address && !is_within(*address, storage_size(h5().H5VLobject(id))))
      throw std::runtime_error("its data lies beyond the file's end");
  }
  if (layout != H5D_CHUNKED) return;
  const bool is_checked = reads_chunks && dataset(token) != nullptr;
  Buffer stored;
  const auto is_sound_at = [&](uint64_t address, const IndexEntry& chunk) {
    if (!is_within(address, chunk.size)) return false;
    if (!is_checked || !chunk.is_filtered) return true;
    stored.resize(chunk.size);
    file.read(address, stored);
    return engine::is_intact(stored);
  };
  for (const IndexEntry& chunk : list_chunks(id, chunk_of(properties).size())) {
    if (is_sound_at(chunk.address, chunk) || is_sound_at(chunk.address + space_.user_block(), chunk)) continue;
    throw std::runtime_error("its chunk at byte " + std::to_string(chunk.address) + " is damaged");
  }
}

std::vector<std::string> NativeIndex::find_damage(tiers::File& file, bool reads_chunks) {
  if (!listing_error_.empty()) throw std::runtime_error(listing_error_);
  std::vector<std::string> damage;
  for (const auto& [token, path] : paths_) {
    try {
      require_sound(token, file, reads_chunks);
    } catch (const std::runtime_error& error) {
      damage.push_back(path + " does not read: " + error.what());
    }
  }
  return damage;
}

}  // namespace hcompress::vol
