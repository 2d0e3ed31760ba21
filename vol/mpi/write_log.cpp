#include "vol/mpi/write_log.h"

#include "vol/mpi/message.h"

namespace hcompress::vol {

void WriteLog::describe(Buffer& notice, const Token& dataset, const ChunkPlan& plan, ByteView values) const {
  PartialWriteLog partials;
  partials.append(0, plan, values.data(), values.size() / plan.elements);
  put(notice, dataset);
  put_bytes(notice, bytes_of(plan.origin));
  put(notice, ranks_.rank());
  put<uint8_t>(notice, values.empty() ? 0 : 1);
  put_bytes(notice, partials.bytes());
}

void WriteLog::append(Stamp stamp, ByteView notice) {
  Buffer entry;
  put(entry, stamp);
  put_bytes(entry, notice);
  log_.append(stamp, entry);
}

Stamp WriteLog::post(ByteView notice) {
  const Stamp stamp = log_.next_stamp();
  append(stamp, notice);
  return stamp;
}

void WriteLog::post_for_all(Stamp stamp, const Communicator::Messages& notices) {
  Buffer joined;
  for (const Buffer& notice : notices) joined.append(notice);
  if (!joined.empty()) append(stamp, joined);
}

void WriteLog::clear() {
  notices_.clear();
  log_.clear();
}

void WriteLog::catch_up() {
  log_.catch_up([this](const SharedLog::Part& part) {
    const Buffer entries = log_.read(part);
    for (MessageReader reader(entries); !reader.at_end();) {
      const auto stamp = reader.get<Stamp>();
      take_in(reader.get_bytes(), stamp);
    }
  });
}

void WriteLog::take_in(ByteView notice, Stamp stamp) {
  for (MessageReader reader(notice); !reader.at_end();) {
    auto& chunks = notices_[reader.get<Token>()];
    std::vector<Notice>& notices = chunks[reader.get_coords()];
    Notice added{.rank = reader.get<int>(), .stamp = stamp, .has_values = reader.get<uint8_t>() != 0, .partials = {}};
    added.partials.append(reader.get_bytes());
    notices.insert(std::ranges::upper_bound(notices, stamp, {}, &Notice::stamp), std::move(added));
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

uint64_t WriteLog::version_of_others(const Token& dataset, const Coords& origin) const {
  return std::ranges::count_if(notices_of(dataset, origin),
                               [own = ranks_.rank()](const Notice& notice) { return notice.rank != own; });
}

WriteLog::OthersWrites WriteLog::others_writes(const Token& dataset, const Geometry& geometry,
                                               const ChunkPlan& plan) const {
  OthersWrites writes{.version = version_of_others(dataset, plan.origin)};
  if (writes.version == 0) return {};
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
