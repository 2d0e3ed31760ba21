#include "vol/io/cached_reads.h"

#include "codecs/base/errors.h"
#include "config/log.h"
#include "engine/encode/compress.h"

namespace hcompress::vol {
namespace {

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

std::shared_ptr<CachedReads> CachedReads::of(const File& file) {
  if (file.config().hot_after_reads == 0 || file.config().tiers.empty()) return nullptr;
  auto read_cache = std::make_shared<CachedReads>();
  read_cache->version_ = tiers::FileVersion::stable(file.path());
  Session::current().has_had_read_cache = true;
  return read_cache;
}

void CachedReads::confirm(const File& file) {
  const std::optional<tiers::FileVersion> now = version_ ? tiers::FileVersion::of(file.path()) : std::nullopt;
  if (!now || now->name() != version_.value().name()) version_.reset();
}

void CachedReads::read(const File& file, const std::function<void()>& transfer) {
  if (!version_ || file.staged_reads->expects_markers()) return transfer();
  auto& of_process = cache_ ? *cache_ : cache_.emplace();
  engine::ReadCache& cache = of_process.get(file.config(), *version_, file.staging->stager().rank());
  if (!cache.is_current()) return transfer();
  const auto finish = [&] {
    active_ = nullptr;
    cache.flush();
  };
  active_ = &cache;
  try {
    transfer();
  } catch (const UndecodableReplica& error) {
    config::log_warning("removing the hot replicas of ", file.name, ": ", error.what());
    cache.discard();
    finish();
    return transfer();
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

CachedChunk::CachedChunk(const Access& access, const ChunkPlan& plan)
    : dataset_(*access.dataset), cache_(access.file.read_cache->cache()) {
  if (cache_ != nullptr || dataset_.is_plain) range_ = locate(access, plan.origin);
  std::vector<tiers::FileRange> parts;
  if (range_) {
    const tiers::FileRange whole{0, range_->size};
    parts = dataset_.is_plain ? parts_for(plan, dataset_.geometry.element_size) : std::vector{whole};
    uint64_t wanted = 0;
    for (const tiers::FileRange& part : parts) wanted += part.size;
    if (cache_ != nullptr) visit_ = cache_->visit(*range_, wanted, dataset_.geometry.chunk_bytes());
    if (!visit_.replica.empty()) return;
    if (visit_.target) parts = {whole};
    is_whole_ = parts.front() == whole;
  }

  if (!dataset_.is_plain) {
    filtered_.emplace(dataset_, nullptr).add_file(access.handle, plan.origin);
    if (access.file.staged_reads->expects_markers()) visit_.target.reset();
  } else if (range_) {
    read_plain(access, parts);
  }
}

// Nothing if the chunk was never written, or if HDF5's page buffer has given its bytes instead.
std::optional<tiers::FileRange> CachedChunk::locate(const Access& access, const Coords& origin) {
  if (dataset_.address) return slab_at(dataset_.geometry, *dataset_.address, origin);
  ChunkAllocator::Found found = access.file.allocator.read(access.handle, origin, ChunkAllocator::Reading::nothing);
  const size_t size = found.chunk.bytes.size();
  if (dataset_.is_plain && size > 0) {
    codecs::require_intact(size == dataset_.geometry.chunk_bytes(), "it is stored unfiltered, with a wrong size");
    plain_ = std::move(found.chunk.bytes);
  }
  if (!found.address || size == 0) return std::nullopt;
  return tiers::FileRange{*found.address, size};
}

void CachedChunk::read_plain(const Access& access, std::span<const tiers::FileRange> parts) {
  plain_.resize(dataset_.geometry.chunk_bytes());
  for (const tiers::FileRange& part : parts)
    access.file.allocator.read_bytes(range_.value().address + part.address, {plain_.data() + part.address, part.size});
  // The last slab of a contiguous dataset is shorter than the others.
  if (is_whole_) std::fill(plain_.begin() + range_.value().size, plain_.end(), 0);
}

void CachedChunk::assemble(MutableBytes elements) {
  if (!visit_.target) return decode(elements);
  // `elements` may be the program's memory, and nothing that it does there may get into a replica.
  const Buffer own = assemble();
  std::memcpy(elements.data(), own.data(), own.size());
}

Buffer CachedChunk::assemble() {
  const bool is_read = visit_.replica.empty() && !plain_.empty();
  Buffer elements = is_read ? std::move(plain_) : Buffer(dataset_.geometry.chunk_bytes());
  if (!is_read) decode(elements);
  try {
    if (visit_.target) new_replica_ = cache_->encode(elements, dataset_.layout, *visit_.target);
  } catch (const std::exception& error) {
    config::log_warning("cannot make a hot replica: ", error.what());
  }
  return elements;
}

void CachedChunk::decode(MutableBytes elements) {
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

void CachedChunk::finish() {
  if (range_ && visit_.target && !new_replica_.empty()) cache_->add(*range_, new_replica_, *visit_.target);
}

}  // namespace hcompress::vol
