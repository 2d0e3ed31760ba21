#include "engine/transaction/redo_log.h"

#include <algorithm>
#include <stdexcept>

#include "codecs/base/byte_reader.h"
#include "codecs/base/checksum.h"

namespace hcompress::engine {
namespace {

constexpr std::array<uint8_t, 7> kMagic{'H', 'C', 'r', 'e', 'd', 'o', 0};
constexpr uint8_t kVersion = 1;
constexpr uint64_t kMostRecordSize = uint64_t{1} << 20;

using SectorChecksum = uint32_t;

struct RecordHead {
  uint64_t address;
  uint64_t size;

  uint64_t sectors() const { return (address + size - 1) / kSectorSize - address / kSectorSize + 1; }
  uint64_t record_size() const { return sizeof(RecordHead) + sectors() * sizeof(SectorChecksum) + size; }
};

struct Trailer {
  uint64_t start;
  uint64_t end;  // of the records, which is where this is
  uint64_t records_checksum;
  std::array<uint8_t, 7> magic = kMagic;
  uint8_t version = kVersion;
  uint64_t checksum = 0;

  uint64_t right_checksum() const {
    return codecs::xxh3(tiers::bytes_of_value(*this).first(offsetof(Trailer, checksum)));
  }
};

SectorChecksum checksum_of(ByteView part) { return static_cast<SectorChecksum>(codecs::xxh3(part)); }

// Calls visit(offset, length) for the part of the range that lies in each sector.
template <typename Visit>
void for_each_sector(uint64_t address, uint64_t size, const Visit& visit) {
  for (uint64_t offset = 0, length = 0; offset < size; offset += length) {
    length = std::min(size - offset, kSectorSize - (address + offset) % kSectorSize);
    visit(offset, length);
  }
}

}  // namespace

void RedoLogWriter::add(uint64_t address, ByteView before, ByteView after) {
  uint64_t first = after.size();
  uint64_t end = 0;
  for_each_sector(address, after.size(), [&](uint64_t offset, uint64_t length) {
    if (std::memcmp(&before[offset], &after[offset], length) == 0) return;
    ++changed_sectors_;
    first = std::min(first, offset);
    end = offset + length;
  });
  if (first >= end) return;
  const size_t record_at = records_.size();
  records_.append(tiers::bytes_of_value(RecordHead{address + first, end - first}));
  for_each_sector(address + first, end - first, [&](uint64_t offset, uint64_t length) {
    records_.append(tiers::bytes_of_value(checksum_of(before.subspan(first + offset, length))));
  });
  records_.append(after.subspan(first, end - first));
  checksum_ = codecs::xxh3(ByteView(records_).subspan(record_at), checksum_);
  if (records_.size() >= kMostRecordSize) write_out();
}

void RedoLogWriter::write_out() {
  file_.write(start_ + written_, records_);
  written_ += records_.size();
  records_.resize(0);
}

void RedoLogWriter::finish() {
  Trailer trailer{start_, start_ + written_ + records_.size(), checksum_};
  trailer.checksum = trailer.right_checksum();
  records_.append(tiers::bytes_of_value(trailer));
  write_out();
}

SectorChange RedoLogWriter::only_change() const {
  const auto head = load<RecordHead>(records_.data());
  SectorChange change{head.address, {}};
  change.bytes.append(ByteView(records_).last(head.size));
  return change;
}

struct RedoLog::Record {
  uint64_t address;
  ByteView checksums_before;
  ByteView after;
};

std::optional<RedoLog> RedoLog::find(tiers::File& file) {
  const uint64_t size = file.status().size;
  if (size < sizeof(Trailer)) return std::nullopt;
  const auto trailer = file.read_value<Trailer>(size - sizeof(Trailer));
  // A file that is stored within this one has its trailer at another place.
  if (trailer.magic != kMagic || trailer.checksum != trailer.right_checksum() ||
      trailer.end != size - sizeof(Trailer) || trailer.start > trailer.end) {
    return std::nullopt;
  }
  if (trailer.version != kVersion) {
    throw std::runtime_error("it ends in a redo log of format version " + std::to_string(trailer.version) +
                             ", from a newer hcompress: run that one's `hcompress drain` on it");
  }
  RedoLog log;
  log.start_ = trailer.start;
  log.end_ = trailer.end;
  log.checksum_ = trailer.records_checksum;
  return log;
}

bool RedoLog::read_records(tiers::File& file, const std::function<void(const Record&)>& visit) const {
  Buffer window;  // the log from `at` on, as far as it has been read
  uint64_t checksum = 0;
  ByteView ahead;
  const auto look_ahead = [&](uint64_t at, uint64_t size) {
    if (size <= ahead.size()) return;
    window.resize(std::min(end_ - at, std::max(size, kMostRecordSize)));
    file.read(at, window);
    ahead = window;
  };
  for (uint64_t at = start_; at < end_;) {
    if (end_ - at < sizeof(RecordHead)) return false;
    look_ahead(at, sizeof(RecordHead));
    const auto head = load<RecordHead>(ahead.data());
    if (head.size == 0 || head.size > std::min(kMostRecordSize, start_) || head.address > start_ - head.size ||
        head.record_size() > end_ - at) {
      return false;
    }
    look_ahead(at, head.record_size());
    const ByteView record = ahead.first(head.record_size());
    checksum = codecs::xxh3(record, checksum);
    visit({head.address, record.subspan(sizeof head, head.sectors() * sizeof(SectorChecksum)), record.last(head.size)});
    ahead = ahead.subspan(record.size());
    at += record.size();
  }
  return checksum == checksum_;
}

RedoLog::Progress RedoLog::progress(tiers::File& file) const {
  bool has_old = false;
  bool has_new = false;
  bool has_other = false;
  Buffer present;
  const bool is_whole = read_records(file, [&](const Record& record) {
    present.resize(record.after.size());
    file.read(record.address, present);
    codecs::ByteReader checksums(record.checksums_before);
    for_each_sector(record.address, present.size(), [&](uint64_t offset, uint64_t length) {
      const ByteView part = ByteView(present).subspan(offset, length);
      const bool is_old = checksums.get<SectorChecksum>() == checksum_of(part);
      const bool is_new = std::ranges::equal(part, record.after.subspan(offset, length));
      has_old |= is_old && !is_new;
      has_new |= is_new && !is_old;
      has_other |= !is_old && !is_new;
    });
  });
  if (!is_whole || has_other) return Progress::stale;
  return !has_new ? Progress::none : has_old ? Progress::some : Progress::all;
}

void RedoLog::apply(tiers::File& file, ByteRange within) const {
  const auto write = [&](const Record& record) {
    const uint64_t from = std::max(record.address, within.start);
    const uint64_t to = std::min(record.address + record.after.size(), within.end);
    if (from < to) file.write(from, record.after.subspan(from - record.address, to - from));
  };
  if (!read_records(file, write))
    throw std::system_error(EIO, std::generic_category(), "the redo log does not read back as it was written");
}

bool replay_redo_log(tiers::Storage& storage, const std::string& path, bool tidies) {
  using Progress = RedoLog::Progress;
  std::optional<RedoLog> log;
  try {
    const std::unique_ptr<tiers::File> file = storage.open_destination(path, false);
    log = RedoLog::find(*file);
    if (!log || (!tidies && log->progress(*file) != Progress::some)) return false;
  } catch (const std::system_error& error) {
    if (log || error.code() == std::errc::io_error) throw;
    return false;  // HDF5 will say what is wrong with the path
  }
  if (tiers::has_writer(path)) return false;
  const std::unique_ptr<tiers::File> file = storage.open_destination(path, true);
  if (file->try_lock(tiers::Lock::shared) == tiers::Locking::busy) return false;
  log = RedoLog::find(*file);
  const Progress progress = log ? log->progress(*file) : Progress::stale;
  if (progress == Progress::stale) return false;
  if (progress != Progress::none) {
    // Even all of it may be in memory alone. And a writer that does not sync has left the log so too.
    file->sync();
    log->apply(*file);
    file->sync();
  }
  if (tidies) file->resize(log->start());
  return true;
}

}  // namespace hcompress::engine
