#include "tiers/journal/journal.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "codecs/base/byte_reader.h"
#include "codecs/base/checksum.h"

namespace hcompress::tiers {
namespace {

enum class Kind : uint8_t { header = 1, dataset, segment, chunk, moved, released, acknowledged, closed };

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
    const std::span<const uint8_t> bytes = take(varint());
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
  const std::span<const uint8_t> start = in.rest();
  const std::span<const uint8_t> body = in.take(in.get<Length>());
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

class Parser {
 public:
  explicit Parser(Journal& journal) : journal_(journal) {}

  void apply(Reader in) {
    switch (in.get<Kind>()) {
      case Kind::dataset:
        return add_dataset(
            {in.get<DatasetToken>(), in.text(), in.coordinates(), in.coordinates(), in.text(), in.text()});
      case Kind::segment:
        return add_segment({in.text(), in.text()});
      case Kind::chunk:
        return add_chunk(in);
      case Kind::moved: {
        ChunkRecord& chunk = known_chunk(in.varint());
        chunk.replicas = read_replicas(in, journal_, chunk.size);
        return;
      }
      case Kind::released:
        known_chunk(in.varint()).is_released = true;
        return;
      case Kind::acknowledged:
        for (ChunkRecord* chunk : std::exchange(unacknowledged_, {})) chunk->is_acknowledged = true;
        return;
      case Kind::closed:
        journal_.is_closed = true;
        return;
      default:
        throw Malformed();
    }
  }

 private:
  void add_dataset(DatasetRecord dataset) {
    if (dataset.shape.size() != dataset.chunk_shape.size()) throw Malformed();
    journal_.datasets.push_back(std::move(dataset));
  }

  void add_segment(SegmentRecord segment) {
    if (owner_of_scratch(segment.name) != journal_.header.owner) throw Malformed();
    journal_.segments.push_back(std::move(segment));
  }

  void add_chunk(Reader& in) {
    const uint64_t id = in.varint();
    ChunkRecord chunk{
        in.index(journal_.datasets.size()), in.coordinates(), in.varint(kMaxOffset), in.varint(kMaxStoredSize), {}};
    chunk.replicas = read_replicas(in, journal_, chunk.size);
    if (chunk.origin.size() != journal_.datasets[chunk.dataset].shape.size()) throw Malformed();
    unacknowledged_.push_back(&(journal_.chunks[id] = std::move(chunk)));
  }

  ChunkRecord& known_chunk(uint64_t id) {
    const auto found = journal_.chunks.find(id);
    return found != journal_.chunks.end() ? found->second : throw Malformed();
  }

  Journal& journal_;
  std::vector<ChunkRecord*> unacknowledged_;
};

}  // namespace

uint64_t ReplicaRecord::size() const {
  uint64_t total = 0;
  for (const PartRecord& part : parts) total += part.size;
  return total;
}

std::optional<Journal> parse_journal(std::span<const uint8_t> bytes) {
  std::optional<Journal> journal;
  try {
    Reader in(bytes);
    JournalHeader header = read_header(next_record(in));
    journal.emplace().header = std::move(header);
    for (Parser parser(*journal);; parser.apply(next_record(in))) journal->length = bytes.size() - in.rest().size();
  } catch (const Malformed&) {
    return journal;
  }
}

class JournalText::Record {
 public:
  explicit Record(Kind kind) : bytes_(sizeof(Length)) { fixed(kind); }

  template <typename T>
  Record& fixed(const T& value) {
    const auto* first = reinterpret_cast<const uint8_t*>(&value);
    bytes_.insert(bytes_.end(), first, first + sizeof value);
    return *this;
  }

  Record& number(uint64_t value) {
    codecs::append_varint(bytes_, value);
    return *this;
  }

  Record& text(const std::string& text) {
    number(text.size());
    bytes_.insert(bytes_.end(), text.begin(), text.end());
    return *this;
  }

  Record& coordinates(const Coordinates& all) {
    number(all.size());
    for (const uint64_t one : all) number(one);
    return *this;
  }

  Record& replicas(const std::vector<ReplicaRecord>& all) {
    number(all.size());
    for (const ReplicaRecord& replica : all) {
      number(replica.is_exact ? 1 : 0).number(replica.parts.size());
      for (const PartRecord& part : replica.parts) {
        number(part.segment).number(part.offset).number(part.size).fixed(part.checksum);
      }
    }
    return *this;
  }

  void append_to(std::vector<uint8_t>& journal) {
    const auto length = static_cast<Length>(bytes_.size() - sizeof(Length));
    std::memcpy(bytes_.data(), &length, sizeof length);
    fixed(codecs::xxh3(bytes_));
    if (journal.size() + bytes_.size() > kMaxJournalSize) throw std::runtime_error("the journal has reached 2 GiB");
    journal.insert(journal.end(), bytes_.begin(), bytes_.end());
  }

 private:
  std::vector<uint8_t> bytes_;
};

JournalText::JournalText(const JournalHeader& header) {
  Record record(Kind::header);
  record.number(kJournalVersion).number(header.owner).number(header.file.inode).number(header.file.birth);
  record.text(header.path).text(header.host).number(header.process).number(header.rank).number(header.time);
  record.number(header.generation);
  record.append_to(bytes_);
}

uint64_t JournalText::index_of(const DatasetRecord& dataset) {
  const auto found = datasets_.find(dataset.token);
  if (found != datasets_.end() && found->second.first == dataset) return found->second.second;
  Record record(Kind::dataset);
  record.fixed(dataset.token).text(dataset.path).coordinates(dataset.shape).coordinates(dataset.chunk_shape);
  record.text(dataset.type).text(dataset.fill).append_to(bytes_);
  datasets_[dataset.token] = {dataset, dataset_count_};
  return dataset_count_++;
}

uint64_t JournalText::index_of(const SegmentRecord& segment) {
  if (const auto found = segments_.find(segment.name); found != segments_.end()) return found->second;
  Record(Kind::segment).text(segment.name).text(segment.tier).append_to(bytes_);
  return segments_.emplace(segment.name, segments_.size()).first->second;
}

void JournalText::add(uint64_t id, const ChunkRecord& chunk) {
  Record record(Kind::chunk);
  record.number(id).number(chunk.dataset).coordinates(chunk.origin).number(chunk.address).number(chunk.size);
  record.replicas(chunk.replicas).append_to(bytes_);
}

void JournalText::move(uint64_t id, const std::vector<ReplicaRecord>& replicas) {
  Record(Kind::moved).number(id).replicas(replicas).append_to(bytes_);
}

void JournalText::release(uint64_t id) { Record(Kind::released).number(id).append_to(bytes_); }

void JournalText::acknowledge() { Record(Kind::acknowledged).append_to(bytes_); }

void JournalText::close() { Record(Kind::closed).append_to(bytes_); }

}  // namespace hcompress::tiers
