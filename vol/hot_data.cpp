#include "vol/hot_data.h"

#include "codecs/errors.h"
#include "config/log.h"
#include "engine/compress.h"
#include "filter/datatype.h"
#include "vol/conversion.h"
#include "vol/selection.h"

namespace hcompress::vol {
namespace {

constexpr const char* kAction = "read a dataset's properties";
// HDF5 serves smaller chunks better, and a replica of a larger one would take too much memory to make.
constexpr uint64_t kLeastChunkBytes = 1 << 10;
constexpr uint64_t kMostChunkBytes = 256 << 20;
// Each rank decodes all of a slab that it reads some of, so they are smaller than the chunks that the connector writes.
constexpr size_t kSlabsPerChunk = 4;
// As HDF5's sieve buffer: reading through a smaller gap beats another call.
constexpr uint64_t kLargestGap = 64 << 10;

struct UndecodableReplica : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What has to be read of an unfiltered chunk, counted from its start.
std::vector<tiers::FileRange> parts_for(const ChunkPlan& plan, size_t element_size) {
  std::vector<tiers::FileRange> parts;
  const auto add = [](std::vector<tiers::FileRange>& to, tiers::FileRange part) {
    tiers::FileRange* last = to.empty() ? nullptr : &to.back();
    if (last == nullptr || part.address < last->address || part.address > last->address + last->size + kLargestGap) {
      to.push_back(part);
    } else {
      last->size = std::max(last->size, part.address + part.size - last->address);
    }
  };
  plan.for_each_span(element_size, [&](size_t offset, size_t, size_t, size_t length) { add(parts, {offset, length}); });
  if (std::ranges::is_sorted(parts)) return parts;
  std::ranges::sort(parts);
  std::vector<tiers::FileRange> merged;
  for (const tiers::FileRange& part : parts) add(merged, part);
  return merged;
}

tiers::FileRange slab_at(const Geometry& geometry, uint64_t address, const Coords& origin) {
  uint64_t position = 0;
  for (size_t axis = 0; axis < origin.size(); ++axis) position = position * geometry.dims[axis] + origin[axis];
  return {address + position * geometry.element_size, geometry.usable_elements(origin) * geometry.element_size};
}

}  // namespace

std::shared_ptr<HotData> HotData::of(const File& file) {
  if (file.config.hot_after_reads == 0 || file.config.tiers.empty()) return nullptr;
  auto hot = std::make_shared<HotData>();
  hot->version_ = tiers::FileVersion::settled(file.path);
  Session::current().has_had_hot_data = true;
  return hot;
}

void HotData::confirm(const File& file) {
  const std::optional<tiers::FileVersion> now = version_ ? tiers::FileVersion::of(file.path) : std::nullopt;
  if (!now || now->name() != version_.value().name()) version_.reset();
}

void HotData::read(const File& file, const std::function<void()>& transfer) {
  if (!version_ || file.expects_markers) return transfer();
  auto& of_process = replicas_ ? *replicas_ : replicas_.emplace();
  engine::HotFile& replicas = of_process.get(file.config, *version_, file.staging->stager().rank());
  if (!replicas.is_current()) return transfer();
  const auto finish = [&] {
    active_ = nullptr;
    replicas.flush();
  };
  active_ = &replicas;
  try {
    transfer();
  } catch (const UndecodableReplica& error) {
    config::log_warning("removing the hot replicas of ", file.name, ": ", error.what());
    replicas.discard();
    finish();
    return transfer();
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

std::shared_ptr<Dataset> describe_plain_dataset(void* handle) {
  const File* file = Session::current().find_file(file_number(handle, H5I_DATASET));
  if (file == nullptr || !file->hot) return nullptr;
  const Id properties = dataset_properties(handle);
  const Id type = dataset_type(handle);
  if (check(h5().H5Pget_nfilters(properties), kAction) > 0 ||
      check(h5().H5Pget_external_count(properties), kAction) > 0 || !is_self_contained(type)) {
    return nullptr;
  }

  std::shared_ptr<Dataset> dataset = describe_elements(handle, properties, type);
  Geometry& geometry = dataset->geometry;
  const uint64_t elements = product(geometry.dims);
  if (geometry.dims.empty() || elements == 0 || elements < file->config.datasets.min_size / geometry.element_size)
    return nullptr;
  dataset->is_plain = true;
  dataset->address = contiguous_address(handle);
  if (check(h5().H5Pget_layout(properties), kAction) == H5D_CHUNKED) {
    geometry.chunk = chunk_of(properties);
  } else if (dataset->address) {
    geometry.chunk = slab_chunk(geometry.dims, kSlabsPerChunk * geometry.element_size);
    geometry.max_dims = geometry.dims;
    dataset->disguise.was_contiguous = true;
  }
  if (geometry.chunk.size() != geometry.dims.size() || !fits_in_chunk(geometry.chunk, geometry.element_size) ||
      geometry.chunk_bytes() < kLeastChunkBytes || geometry.chunk_bytes() > kMostChunkBytes) {
    return nullptr;
  }
  dataset->coding.layout = {filter::fields_of(h5().host(), type), {geometry.chunk.begin(), geometry.chunk.end()}};
  return dataset;
}

HotChunk::HotChunk(const Access& access, const ChunkPlan& plan)
    : dataset_(*access.dataset), replicas_(access.file.hot->replicas()) {
  if (replicas_ != nullptr || dataset_.is_plain) range_ = locate(access, plan.origin);
  std::vector<tiers::FileRange> parts;
  if (range_) {
    const tiers::FileRange whole{0, range_->size};
    parts = dataset_.is_plain ? parts_for(plan, dataset_.geometry.element_size) : std::vector{whole};
    uint64_t wanted = 0;
    for (const tiers::FileRange& part : parts) wanted += part.size;
    if (replicas_ != nullptr) visit_ = replicas_->visit(*range_, wanted, dataset_.geometry.chunk_bytes());
    if (!visit_.replica.empty()) return;
    if (visit_.target) parts = {whole};
    is_whole_ = parts.front() == whole;
  }

  if (!dataset_.is_plain) {
    filtered_.emplace(dataset_.geometry, nullptr).add_file(dataset_, access.handle, plan.origin);
    if (access.file.expects_markers) visit_.target.reset();
  } else if (range_) {
    read_plain(access, parts);
  }
}

// Nothing if the chunk was never written, or if HDF5's page buffer has given its bytes instead.
std::optional<tiers::FileRange> HotChunk::locate(const Access& access, const Coords& origin) {
  if (dataset_.address) return slab_at(dataset_.geometry, *dataset_.address, origin);
  ChunkSpace::Found found = access.file.space.read(access.handle, origin, ChunkSpace::Reading::nothing);
  const size_t size = found.chunk.bytes.size();
  if (dataset_.is_plain && size > 0) {
    codecs::require_intact(size == dataset_.geometry.chunk_bytes(), "it is stored unfiltered, with a wrong size");
    plain_ = std::move(found.chunk.bytes);
  }
  if (!found.address || size == 0) return std::nullopt;
  return tiers::FileRange{*found.address, size};
}

void HotChunk::read_plain(const Access& access, std::span<const tiers::FileRange> parts) {
  plain_.resize(dataset_.geometry.chunk_bytes());
  for (const tiers::FileRange& part : parts)
    access.file.space.read_bytes(range_.value().address + part.address, {plain_.data() + part.address, part.size});
  // The last slab of a contiguous dataset is shorter than the others.
  if (is_whole_) std::fill(plain_.begin() + range_.value().size, plain_.end(), 0);
}

void HotChunk::assemble(MutableBytes elements) {
  if (!visit_.target) return decode(elements);
  // `elements` may be the program's memory, and nothing that it does there may get into a replica.
  const Buffer own = assemble();
  std::memcpy(elements.data(), own.data(), own.size());
}

Buffer HotChunk::assemble() {
  const bool is_read = visit_.replica.empty() && !plain_.empty();
  Buffer elements = is_read ? std::move(plain_) : Buffer(dataset_.geometry.chunk_bytes());
  if (!is_read) decode(elements);
  try {
    if (visit_.target) new_replica_ = replicas_->encode(elements, dataset_.coding.layout, *visit_.target);
  } catch (const std::exception& error) {
    config::log_warning("cannot make a hot replica: ", error.what());
  }
  return elements;
}

void HotChunk::decode(MutableBytes elements) {
  if (!visit_.replica.empty()) {
    // It has the right checksum, but may be from a later release with more codecs.
    try {
      engine::decompress(visit_.replica, elements);
    } catch (const std::runtime_error& error) {
      throw UndecodableReplica(error.what());
    }
  } else if (filtered_) {
    filtered_->assemble(elements);
  } else if (plain_.empty()) {
    dataset_.geometry.fill_bytes(elements);
  } else {
    std::memcpy(elements.data(), plain_.data(), elements.size());
  }
}

void HotChunk::finish() {
  if (range_ && visit_.target && !new_replica_.empty()) replicas_->add(*range_, new_replica_, *visit_.target);
}

}  // namespace hcompress::vol
