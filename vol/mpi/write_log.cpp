#include "vol/mpi/write_log.h"

#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

// A frame is its notice between two copies of its length.
constexpr size_t kFrameOverhead = 2 * sizeof(uint64_t);

}  // namespace

void WriteLog::describe(Buffer& notice, const Token& dataset, const ChunkPlan& plan, ByteView values) const {
  PartialWriteLog partials;
  partials.append(0, plan, values.data(), values.size() / plan.elements);
  put(notice, dataset);
  put_bytes(notice, bytes_of(plan.origin));
  put(notice, ranks_.rank());
  put<uint8_t>(notice, values.empty() ? 0 : 1);
  put_bytes(notice, partials.bytes());
}

Stamp WriteLog::post(ByteView notice) {
  if (notice.empty()) return 0;
  Buffer frame;
  put_bytes(frame, notice);
  put<uint64_t>(frame, notice.size());
  return log_.append(frame);
}

Stamp WriteLog::post_together(ByteView notice) {
  const Buffer joined = ranks_.join_at_first(notice);
  Buffer stamp;
  ranks_.agree([&] { put(stamp, post(joined)); });
  return MessageReader(ranks_.from_first(stamp)).get<Stamp>();
}

void WriteLog::clear() {
  if (ranks_.rank() == 0) log_.clear();
  notices_.clear();
  read_up_to_ = 0;
}

void WriteLog::catch_up() {
  const Buffer added = log_.read(read_up_to_, std::max(log_.size(), read_up_to_) - read_up_to_);
  // The last frame may still be arriving.
  for (ByteView rest = added;
       rest.size() >= kFrameOverhead && load<uint64_t>(rest.data()) <= rest.size() - kFrameOverhead;) {
    MessageReader frame(rest);
    const ByteView notice = frame.get_bytes();
    if (frame.get<uint64_t>() != notice.size())
      throw std::runtime_error("the ranks' list of writes is damaged: call H5Fflush");
    const size_t size = notice.size() + kFrameOverhead;
    take_in(notice, read_up_to_ + size);
    read_up_to_ += size;
    rest = rest.subspan(size);
  }
}

void WriteLog::take_in(ByteView notice, Stamp stamp) {
  for (MessageReader reader(notice); !reader.at_end();) {
    auto& chunks = notices_[reader.get<Token>()];
    std::vector<Notice>& notices = chunks[reader.get_coords()];
    Notice added{.rank = reader.get<int>(), .stamp = stamp, .has_values = reader.get<uint8_t>() != 0, .partials = {}};
    added.partials.append(reader.get_bytes());
    notices.push_back(std::move(added));
  }
}

std::span<const WriteLog::Notice> WriteLog::notices_of(const Token& dataset, const Coords& origin) const {
  const auto chunks = notices_.find(dataset);
  if (chunks == notices_.end()) return {};
  const auto found = chunks->second.find(origin);
  return found == chunks->second.end() ? std::span<const Notice>() : found->second;
}

std::vector<Coords> WriteLog::chunks_of(const Token& dataset) const {
  std::vector<Coords> origins;
  if (const auto chunks = notices_.find(dataset); chunks != notices_.end()) {
    for (const auto& [origin, notices] : chunks->second) origins.push_back(origin);
  }
  return origins;
}

Stamp WriteLog::newest_of_others(const Token& dataset, const Coords& origin) const {
  const std::span<const Notice> notices = notices_of(dataset, origin);
  const auto is_other = [own = ranks_.rank()](const Notice& notice) { return notice.rank != own; };
  const auto found = std::find_if(notices.rbegin(), notices.rend(), is_other);
  return found == notices.rend() ? 0 : found->stamp;
}

WriteLog::OthersWrites WriteLog::others_writes(const Token& dataset, const Geometry& geometry,
                                               const ChunkPlan& plan) const {
  OthersWrites writes{.newest = newest_of_others(dataset, plan.origin)};
  if (writes.newest == 0) return {};
  ElementMask of_others(geometry.chunk_elements());
  for (const Notice& notice : notices_of(dataset, plan.origin)) {
    std::vector<PartialWrite> partials;
    parse_partial_writes(notice.partials, notice.has_values ? geometry.element_size : 0, geometry.chunk_elements(),
                         partials);
    const bool is_own = notice.rank == ranks_.rank();
    of_others.set(partials, !is_own);
    if (is_own) continue;
    if (!notice.has_values) {
      writes.newest_by_rank[notice.rank] = notice.stamp;
      continue;
    }
    for (const PartialWrite& partial : partials) writes.values.push_back({notice.stamp, partial.run, partial.values});
  }
  return of_others.touches(plan) ? writes : OthersWrites();
}

}  // namespace hcompress::vol
