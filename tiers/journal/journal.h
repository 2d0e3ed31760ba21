// The journal of docs/format-tiers.md: which chunks of a file one owner has staged, and where. It is only appended to.
#pragma once

#include <map>

#include "tiers/fs/storage.h"
#include "tiers/store/owner.h"

namespace hcompress::tiers {

inline constexpr uint8_t kJournalVersion = 1;
inline constexpr uint64_t kMaxJournalSize = uint64_t{1} << 31;

using DatasetToken = std::array<uint8_t, 16>;
using Coordinates = std::vector<uint64_t>;

struct JournalHeader {
  Owner owner = kNobody;
  Identity file;
  std::string path;
  std::string host;
  uint64_t process = 0;
  uint64_t rank = 0;
  uint64_t time = 0;        // seconds since 1970
  uint64_t generation = 0;  // an owner starts its journal anew once it is empty, and an old one may resist removal
};

// Enough to make the dataset anew, should its file's metadata be lost.
struct DatasetRecord {
  DatasetToken token{};
  std::string path;
  Coordinates shape;
  Coordinates chunk_shape;
  std::string type;       // opaque here
  std::string fill;       // one element; empty for zeros
  Coordinates filters{};  // HDF5's numbers for them; none for ours

  bool operator==(const DatasetRecord&) const = default;
};

struct SegmentRecord {
  std::string name;  // of a file; never a path
  std::string tier;
};

struct PartRecord {
  uint64_t segment = 0;  // an index into Journal::segments
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t checksum = 0;
};

struct ReplicaRecord {
  bool is_exact = true;  // has the very bytes that room was reserved for, and not the same values coded otherwise
  std::vector<PartRecord> parts;

  uint64_t size() const;
};

struct ChunkRecord {
  uint64_t dataset = 0;  // an index into Journal::datasets
  Coordinates origin;
  uint64_t address = 0;
  uint64_t size = 0;
  std::vector<ReplicaRecord> replicas;
  // For a partner copy: the owner and the ID that the chunk's marker names.
  std::optional<std::pair<Owner, uint64_t>> copy_of{};
  uint64_t partner_copies = 0;  // that other hosts have

  bool is_acknowledged = false;  // the file's own metadata has it too
  bool is_released = false;      // the file has its bytes, or newer ones
};

struct Journal {
  JournalHeader header;
  std::vector<DatasetRecord> datasets;
  std::vector<SegmentRecord> segments;
  std::map<uint64_t, ChunkRecord> chunks;  // by ID; newer ones have higher IDs
  bool is_closed = false;                  // the file was
  size_t length = 0;                       // of the records that were read
};

// Reads up to the first record that is cut short or damaged; nothing if that is the header. Throws std::runtime_error
// on a newer version. Takes memory in proportion to `bytes`.
std::optional<Journal> parse_journal(ByteView bytes);

// Builds a journal's bytes.
class JournalText {
 public:
  explicit JournalText(const JournalHeader& header);

  ByteView bytes() const { return bytes_; }

  // These two give an index, and add a record unless there is an equal one.
  uint64_t index_of(const DatasetRecord& dataset);
  uint64_t index_of(const SegmentRecord& segment);
  void add(uint64_t id, const ChunkRecord& chunk);
  void move(uint64_t id, const std::vector<ReplicaRecord>& replicas);
  void note_copies(uint64_t id, uint64_t partner_copies);
  void release(uint64_t id);
  // All the chunks so far.
  void acknowledge();
  void close();

 private:
  std::vector<uint8_t> bytes_;
  std::map<DatasetToken, std::pair<DatasetRecord, uint64_t>> datasets_;
  uint64_t dataset_count_ = 0;
  std::map<std::string, uint64_t> segments_;
};

}  // namespace hcompress::tiers
