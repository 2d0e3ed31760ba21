#include "tiers/journal/journal.h"

#include "codecs/base/byte_reader.h"
#include "codecs/base/checksum.h"

namespace hcompress::tiers {
namespace {

enum class Kind : uint8_t { header = 1, dataset, segment, chunk, moved, released, acknowledged, closed, copied };

constexpr uint64_t kMostAxes = 32;
constexpr uint64_t kMostReplicas = 5;
constexpr uint64_t kMaxStoredSize = UINT32_MAX;
constexpr uint64_t kMaxOffset = uint64_t{1} << 62;

using Length = uint32_t;
using Checksum = uint64_t;

struct Malformed : std::exception {};

class Reader : public codecs::ByteReader {
 public:
  explicit Reader(ByteView bytes) : ByteReader(bytes, [](const char*) { throw Malformed(); }) {}

  uint64_t index(size_t count) { return count > 0 ? varint(count - 1) : throw Malformed(); }

  std::string text() {
    const ByteView bytes = take(varint());
    return {bytes.begin(), bytes.end()};
  }

  Coordinates coordinates() {
    Coordinates all(varint(kMostAxes));
    for (uint64_t& one : all) one = varint();
    return all;
  }
};

// Leaves `in` at the next record.
Reader next_record(Reader& in) {
  const ByteView start = in.rest();
  const ByteView body = in.take(in.get<Length>());
  if (in.get<Checksum>() != codecs::xxh3(start.first(sizeof(Length) + body.size()))) throw Malformed();
  return Reader(body);
}

JournalHeader read_header(Reader in) {
  if (in.get<Kind>() != Kind::header) throw Malformed();
  if (const uint64_t version = in.varint(); version != kJournalVersion) {
    throw std::runtime_error("it has format version " + std::to_string(version) + ", from a newer hcompress");
  }
  return {in.varint(), {in.varint(), in.varint()}, in.text(), in.text(), in.varint(INT32_MAX), in.varint(), in.varint(),
          in.varint()};
}

std::vector<ReplicaRecord> read_replicas(Reader& in, const Journal& journal, uint64_t exact_size) {
  std::vector<ReplicaRecord> replicas(in.varint(kMostReplicas));
  for (ReplicaRecord& replica : replicas) {
    replica.is_exact = in.varint(1) != 0;
    replica.parts.resize(in.varint(in.rest().size() / sizeof(Checksum)));
    for (PartRecord& part : replica.parts) {
      part = {in.index(journal.segments.size()), in.varint(kMaxOffset), in.varint(kMaxStoredSize), in.get<Checksum>()};
    }
    if (replica.size() > kMaxStoredSize || (replica.is_exact && replica.size() != exact_size)) throw Malformed();
  }
  return replicas;
}

ChunkRecord& known_chunk(Journal& journal, uint64_t id) {
  const auto found = journal.chunks.find(id);
  return found != journal.chunks.end() ? found->second : throw Malformed();
}

// Changes nothing unless the whole record is valid.
void apply_record(Reader in, Journal& journal, std::vector<ChunkRecord*>& unacknowledged) {
  switch (in.get<Kind>()) {
    case Kind::dataset: {
      DatasetRecord dataset{in.get<DatasetToken>(), in.text(), in.coordinates(),
                            in.coordinates(),       in.text(), in.text()};
      if (!in.at_end()) dataset.filters = in.coordinates();
      if (dataset.shape.size() != dataset.chunk_shape.size()) throw Malformed();
      return journal.datasets.push_back(std::move(dataset));
    }
    case Kind::segment: {
      SegmentRecord segment{in.text(), in.text()};
      if (owner_of_scratch(segment.name) != journal.header.owner) throw Malformed();
      return journal.segments.push_back(std::move(segment));
    }
    case Kind::chunk: {
      const uint64_t id = in.varint();
      ChunkRecord chunk{
          in.index(journal.datasets.size()), in.coordinates(), in.varint(kMaxOffset), in.varint(kMaxStoredSize), {}};
      chunk.replicas = read_replicas(in, journal, chunk.size);
      if (!in.at_end()) chunk.copy_of = std::pair{in.varint(), in.varint()};
      if (chunk.origin.size() != journal.datasets[chunk.dataset].shape.size()) throw Malformed();
      return unacknowledged.push_back(&(journal.chunks[id] = std::move(chunk)));
    }
    case Kind::moved: {
      ChunkRecord& chunk = known_chunk(journal, in.varint());
      chunk.replicas = read_replicas(in, journal, chunk.size);
      return;
    }
    case Kind::copied: {
      ChunkRecord& chunk = known_chunk(journal, in.varint());
      chunk.partner_copies = in.varint(kMostReplicas);
      return;
    }
    case Kind::released:
      known_chunk(journal, in.varint()).is_released = true;
      return;
    case Kind::acknowledged:
      for (ChunkRecord* chunk : std::exchange(unacknowledged, {})) chunk->is_acknowledged = true;
      return;
    case Kind::closed:
      journal.is_closed = true;
      return;
    default:
      throw Malformed();
  }
}

// Encodes each field by its type.
struct Writer {
  Buffer bytes;

  void put(uint64_t number) { codecs::append_varint(bytes, number); }
  void put(ByteView fixed_size) { bytes.append(fixed_size); }
  void put(const std::string& text) { put_all(text.size(), bytes_of(text)); }
  void put(const PartRecord& part) { put_all(part.segment, part.offset, part.size, bytes_of_value(part.checksum)); }
  void put(const ReplicaRecord& replica) { put_all(replica.is_exact ? 1 : 0, replica.parts); }

  template <typename T>
  void put(const std::vector<T>& list) {
    put(list.size());
    for (const T& one : list) put(one);
  }

  template <typename... Fields>
  void put_all(const Fields&... fields) {
    (put(fields), ...);
  }
};

template <typename... Fields>
void append_record(std::vector<uint8_t>& journal, Kind kind, const Fields&... fields) {
  Writer record{Buffer(sizeof(Length))};
  record.put_all(bytes_of_value(kind), fields...);
  store(record.bytes.data(), static_cast<Length>(record.bytes.size() - sizeof(Length)));
  record.put(bytes_of_value(codecs::xxh3(record.bytes)));
  if (journal.size() + record.bytes.size() > kMaxJournalSize) throw std::runtime_error("the journal has reached 2 GiB");
  journal.insert(journal.end(), record.bytes.begin(), record.bytes.end());
}

}  // namespace

uint64_t ReplicaRecord::size() const {
  uint64_t total = 0;
  for (const PartRecord& part : parts) total += part.size;
  return total;
}

std::optional<Journal> parse_journal(ByteView bytes) {
  std::optional<Journal> journal;
  try {
    Reader in(bytes);
    JournalHeader header = read_header(next_record(in));
    journal.emplace().header = std::move(header);
    for (std::vector<ChunkRecord*> unacknowledged;; apply_record(next_record(in), *journal, unacknowledged))
      journal->length = bytes.size() - in.rest().size();
  } catch (const Malformed&) {
    return journal;
  }
}

JournalText::JournalText(const JournalHeader& header) {
  append_record(bytes_, Kind::header, kJournalVersion, header.owner, header.file.inode, header.file.birth, header.path,
                header.host, header.process, header.rank, header.time, header.generation);
}

uint64_t JournalText::index_of(const DatasetRecord& dataset) {
  const auto found = datasets_.find(dataset.token);
  if (found != datasets_.end() && found->second.first == dataset) return found->second.second;
  const auto append = [&](const auto&... more) {
    append_record(bytes_, Kind::dataset, dataset.token, dataset.path, dataset.shape, dataset.chunk_shape, dataset.type,
                  dataset.fill, more...);
  };
  dataset.filters.empty() ? append() : append(dataset.filters);
  datasets_[dataset.token] = {dataset, dataset_count_};
  return dataset_count_++;
}

uint64_t JournalText::index_of(const SegmentRecord& segment) {
  if (const auto found = segments_.find(segment.name); found != segments_.end()) return found->second;
  append_record(bytes_, Kind::segment, segment.name, segment.tier);
  return segments_.emplace(segment.name, segments_.size()).first->second;
}

void JournalText::add(uint64_t id, const ChunkRecord& chunk) {
  const auto append = [&](const auto&... more) {
    append_record(bytes_, Kind::chunk, id, chunk.dataset, chunk.origin, chunk.address, chunk.size, chunk.replicas,
                  more...);
  };
  chunk.copy_of ? append(chunk.copy_of->first, chunk.copy_of->second) : append();
}

void JournalText::note_copies(uint64_t id, uint64_t partner_copies) {
  append_record(bytes_, Kind::copied, id, partner_copies);
}

void JournalText::move(uint64_t id, const std::vector<ReplicaRecord>& replicas) {
  append_record(bytes_, Kind::moved, id, replicas);
}

void JournalText::release(uint64_t id) { append_record(bytes_, Kind::released, id); }

void JournalText::acknowledge() { append_record(bytes_, Kind::acknowledged); }

void JournalText::close() { append_record(bytes_, Kind::closed); }

}  // namespace hcompress::tiers
