#include "vol/state/dataset.h"

#include <algorithm>

#include "config/log.h"
#include "filter/datatype.h"
#include "vol/hdf5/conversion.h"
#include "vol/hdf5/selection.h"
#include "vol/mpi/message.h"
#include "vol/state/stored_chunk.h"

namespace hcompress::vol {
namespace {

constexpr const char* kAction = "read a dataset's properties";
constexpr size_t kLeastCacheBytes = size_t{64} << 20;
// HDF5 serves smaller chunks better, and a replica of a larger one would take too much memory to make.
constexpr uint64_t kLeastChunkBytes = 1 << 10;
constexpr uint64_t kMostChunkBytes = 256 << 20;
// Each rank decodes all of a slab that it reads some of, so they are smaller than the chunks that the connector writes.
constexpr size_t kSlabsPerChunk = 4;

std::vector<uint8_t> fill_element(hid_t properties, hid_t type, size_t size) {
  H5D_fill_value_t status{};
  H5D_fill_time_t time{};
  check(h5().H5Pfill_value_defined(properties, &status), kAction);
  check(h5().H5Pget_fill_time(properties, &time), kAction);
  if (status != H5D_FILL_VALUE_USER_DEFINED || time == H5D_FILL_TIME_NEVER) return {};
  std::vector<uint8_t> fill(size);
  check(h5().H5Pget_fill_value(properties, type, fill.data()), kAction);
  return fill;
}

hid_t predefined_equal_to(hid_t type) {
  const Hdf5& library = h5();
  for (const hid_t* predefined : {library.H5T_IEEE_F32LE_g, library.H5T_IEEE_F64LE_g, library.H5T_STD_I32LE_g,
                                  library.H5T_STD_I64LE_g, library.H5T_STD_I16LE_g, library.H5T_STD_U8LE_g,
                                  library.H5T_STD_U16LE_g, library.H5T_STD_U32LE_g, library.H5T_STD_U64LE_g}) {
    if (check(library.H5Tequal(type, *predefined), kAction) > 0) return *predefined;
  }
  return H5I_INVALID_HID;
}

codecs::Layout layout_of(hid_t type, const Coords& chunk) {
  return {filter::fields_of(h5().host(), type), {chunk.begin(), chunk.end()}};
}

// All but what depends on how it is stored.
std::shared_ptr<Dataset> describe_elements(void* handle, hid_t properties, hid_t type) {
  auto dataset = std::make_shared<Dataset>();
  dataset->key = object_info(handle, H5I_DATASET).key;
  dataset->record->token = dataset->key.token;
  dataset->predefined_type = predefined_equal_to(type);

  Geometry& geometry = dataset->geometry;
  Extent extent = extent_of(dataset_space(handle));
  geometry.dims = std::move(extent.dims);
  geometry.max_dims = std::move(extent.max_dims);
  geometry.element_size = h5().H5Tget_size(type);
  geometry.fill = fill_element(properties, type, geometry.element_size);
  return dataset;
}

}  // namespace

void PendingChunk::replace(std::shared_ptr<StagedChunk> chunk, Stamp stamp) {
  *this = {};
  whole = std::move(chunk);
  whole_stamp = oldest_stamp = newest_stamp = stamp;
}

void PendingChunk::put_partials(Buffer& message) const {
  put<uint64_t>(message, partial_bytes());
  for (const engine::Staged& log : evicted) log.read({message.extend(log.size()), log.size()});
  message.append(partials.bytes());
}

void PendingChunk::put_all(Buffer& message) const {
  put(message, whole_stamp);
  put_bytes(message, whole ? whole->get().read_any() : Buffer());
  put_partials(message);
}

void Dataset::round_to(const engine::Accuracy& bound) {
  if (!deflate || bound == accuracy) return;
  accuracy = bound;
  coding.format = std::make_shared<engine::DeflateFormat>(*deflate, layout, bound);
}

size_t Dataset::cache_limit(void* handle) {
  if (!asked_cache_bytes) {
    size_t asked = 0;
    check(h5().H5Pget_chunk_cache(dataset_access_properties(handle), nullptr, &asked, nullptr), kAction);
    asked_cache_bytes = asked;
  }
  return std::max(*asked_cache_bytes, kLeastCacheBytes);
}

PendingChunk* Dataset::find_pending(const Coords& origin) {
  const auto found = pending.find(origin);
  return found == pending.end() ? nullptr : &found->second;
}

std::shared_ptr<Dataset> describe_dataset(void* handle, hid_t properties) {
  if (check(h5().H5Pget_nfilters(properties), kAction) == 0) return nullptr;
  const Id type = dataset_type(handle);
  const KnownFilters filters = find_known_filters(properties, type);
  if (!filters.own && !filters.deflate) {
    if (config::log_enabled(config::LogLevel::info)) {
      config::log_info(object_path(handle, H5I_DATASET), " passes through: ", filters.obstacle);
    }
    return nullptr;
  }

  std::shared_ptr<Dataset> dataset = describe_elements(handle, properties, type);
  dataset->requested = filters.requested;
  dataset->is_allocated_early = allocation_of(properties) == H5D_ALLOC_TIME_EARLY;
  Geometry& geometry = dataset->geometry;
  geometry.chunk = chunk_of(properties);
  if (geometry.chunk.size() != geometry.dims.size() || !fits_in_chunk(geometry.chunk, geometry.element_size))
    return nullptr;
  // A program without the connector may have copied the flags to a dataset that can grow.
  if (geometry.dims != geometry.max_dims) dataset->requested.is_contiguous = false;
  if (filters.own) {
    const auto& [options, layout, flags] = *filters.own;
    dataset->layout = layout;
    dataset->accuracy = options.accuracy;
    dataset->coding.format = std::make_shared<engine::OwnFormat>(layout, options, filters.requested.hides_filters());
  } else {
    dataset->layout = layout_of(type, geometry.chunk);
    dataset->deflate = filters.deflate;
    dataset->coding.format = std::make_shared<engine::DeflateFormat>(*filters.deflate);
    for (const auto filter : filters.deflate->filters)
      dataset->record->filters.push_back(static_cast<uint64_t>(filter));
  }
  return dataset;
}

std::shared_ptr<Dataset> describe_plain_dataset(void* handle, uint64_t min_size) {
  const Id properties = dataset_properties(handle);
  const Id type = dataset_type(handle);
  if (check(h5().H5Pget_nfilters(properties), kAction) > 0 ||
      check(h5().H5Pget_external_count(properties), kAction) > 0 || !is_self_contained(type)) {
    return nullptr;
  }

  std::shared_ptr<Dataset> dataset = describe_elements(handle, properties, type);
  Geometry& geometry = dataset->geometry;
  const uint64_t elements = product(geometry.dims);
  if (geometry.dims.empty() || elements == 0 || elements < min_size / geometry.element_size) return nullptr;
  dataset->is_plain = true;
  dataset->address = contiguous_address(handle);
  if (check(h5().H5Pget_layout(properties), kAction) == H5D_CHUNKED) {
    geometry.chunk = chunk_of(properties);
  } else if (dataset->address) {
    geometry.chunk = slab_chunk(geometry.dims, kSlabsPerChunk * geometry.element_size);
    geometry.max_dims = geometry.dims;
    dataset->requested.is_contiguous = true;
  }
  if (geometry.chunk.size() != geometry.dims.size() || !fits_in_chunk(geometry.chunk, geometry.element_size) ||
      geometry.chunk_bytes() < kLeastChunkBytes || geometry.chunk_bytes() > kMostChunkBytes) {
    return nullptr;
  }
  dataset->layout = layout_of(type, geometry.chunk);
  return dataset;
}

void note_path(void* handle, Dataset& dataset) {
  if (dataset.record->path.empty()) dataset.record->path = object_path(handle, H5I_DATASET);
}

void update_record(void* handle, Dataset& dataset) {
  tiers::DatasetRecord& record = *dataset.record;
  const Geometry& geometry = dataset.geometry;
  if (record.type.empty()) {
    const Id type = dataset_type(handle);
    size_t size = 0;
    check(h5().H5Tencode(type, nullptr, &size), "describe a type");
    record.type.resize(size);
    check(h5().H5Tencode(type, record.type.data(), &size), "describe a type");
    record.chunk_shape = geometry.chunk;
    record.fill.assign(geometry.fill.begin(), geometry.fill.end());
  }
  record.shape = geometry.dims;
}

ChunkSource::ChunkSource(const Dataset& dataset, PendingChunk* pending)
    : dataset_(&dataset), geometry_(&dataset.geometry) {
  if (pending == nullptr) return;
  if (pending->whole) staged_ = &pending->whole->get();
  staged_stamp_ = pending->whole_stamp;
  evicted_ = pending->evicted;
  if (!pending->partials.bytes().empty()) logs_.push_back(pending->partials.bytes());
}

void ChunkSource::add_from_peer(Buffer message) {
  MessageReader reader(held_.emplace_back(std::move(message)));
  const auto stamp = reader.get<Stamp>();
  const ByteView whole = reader.get_bytes();
  add_log(reader.get_bytes());
  if (whole.empty() || stamp < staged_stamp_) return;
  staged_ = nullptr;
  staged_stamp_ = stamp;
  stored_ = {};
  stored_.bytes.append(whole);
}

void ChunkSource::add_file(void* handle, const Coords& origin) {
  if (staged_ == nullptr && !stored_.exists()) stored_ = fetch_chunk(*dataset_, handle, origin);
}

const engine::Staged* ChunkSource::finished() const { return has_partials() ? nullptr : staged_; }

void ChunkSource::parse_logs() {
  const auto parse = [&](ByteView log) {
    parse_partial_writes(log, geometry_->element_size, geometry_->chunk_elements(), partials_);
  };
  for (const engine::Staged& log : std::exchange(evicted_, {})) parse(held_.emplace_back(log.read()));
  for (const ByteView log : std::exchange(logs_, {})) parse(log);
}

size_t ChunkSource::elements_in_partials() {
  parse_logs();
  ElementMask written(geometry_->chunk_elements());
  written.set(partials_, true);
  return written.count();
}

void ChunkSource::assemble(MutableBytes elements) {
  if (staged_ != nullptr) {
    dataset_->coding.format->decode(staged_->read_any(), 0, elements);
  } else if (stored_.staged) {
    dataset_->coding.format->decode(stored_.staged(), 0, elements);
  } else if (stored_.bytes.empty()) {
    geometry_->fill_bytes(elements);
  } else {
    dataset_->coding.format->decode(stored_.bytes, stored_.skipped, elements);
  }
  apply_partials(elements);
}

std::unique_ptr<engine::LazyChunk> ChunkSource::take_undecoded() {
  const bool is_staged = staged_ != nullptr || stored_.staged;
  if (has_partials() || !exists() || !dataset_->coding.format->has_subtasks(is_staged ? 0 : stored_.skipped))
    return nullptr;
  Buffer stored = staged_ != nullptr ? staged_->read_any() : (is_staged ? stored_.staged() : std::move(stored_.bytes));
  return std::make_unique<engine::LazyChunk>(std::move(stored), geometry_->chunk_bytes());
}

std::pair<size_t, size_t> ChunkSource::range_of_partials() {
  parse_logs();
  size_t first = SIZE_MAX;
  size_t end = 0;
  for (const PartialWrite& partial : partials_) {
    first = std::min<size_t>(first, partial.run.offset);
    end = std::max(end, partial.run.start_of(partial.run.count - 1) + partial.run.length);
  }
  return {first * geometry_->element_size, end * geometry_->element_size};
}

void ChunkSource::apply_partials(MutableBytes elements) {
  parse_logs();
  apply_partial_writes(partials_, staged_stamp_, geometry_->element_size, elements);
}

Buffer ChunkSource::assemble() {
  Buffer elements(geometry_->chunk_bytes());
  assemble(elements);
  return elements;
}

}  // namespace hcompress::vol
