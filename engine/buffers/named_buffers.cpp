#include "engine/buffers/named_buffers.h"

#include <unistd.h>

#include <cinttypes>

#include "codecs/base/byte_reader.h"
#include "codecs/base/checksum.h"
#include "config/paths.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/encode/compress.h"

namespace hcompress::engine {
namespace {

using tiers::Tiers;

constexpr size_t kSlabsInARecord = 16;
constexpr std::string_view kEnd = ".end";

// The time, and then what tells apart two writers at the same time.
using Generation = std::pair<uint64_t, uint64_t>;

struct BufferFile {
  Generation generation;
  uint64_t index = 0;
  tiers::Tier* tier = nullptr;
  std::string name;
  uint64_t size = 0;

  bool is_end() const { return name.ends_with(kEnd); }
  auto operator<=>(const BufferFile&) const = default;
};

std::string prefix_of(const std::string& name) { return tiers::user_prefix("kept") + codecs::digest(name) + "-"; }

// By generation, then index.
std::vector<BufferFile> files_of(const Tiers& tiers, const std::string& name) {
  const std::string prefix = prefix_of(name);
  std::vector<BufferFile> files;
  for (const auto& tier : tiers) {
    for (const tiers::Entry& entry : tier->list(prefix)) {
      BufferFile file{{}, 0, tier.get(), entry.name, entry.size};
      auto& [time, writer] = file.generation;
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): we wrote the numbers
      if (std::sscanf(&entry.name[prefix.size()], "%" SCNu64 "-%" SCNu64 "-%" SCNu64, &time, &writer, &file.index) == 3)
        files.push_back(file);
    }
  }
  std::ranges::sort(files);
  return files;
}

// Each generation's end goes first, so that what an interruption leaves is not taken for a damaged buffer.
void remove_files(std::vector<BufferFile> files, const std::function<bool(const BufferFile&)>& which) {
  std::ranges::stable_partition(files, &BufferFile::is_end);
  for (const BufferFile& file : files) {
    if (which(file)) file.tier->remove(file.name);
  }
}

Generation generation_after(const std::vector<BufferFile>& files) {
  static std::atomic<uint32_t> count;
  const uint64_t now = std::chrono::system_clock::now().time_since_epoch().count();
  const uint64_t process = std::hash<std::string>()(config::host_name()) + getpid();
  return {std::max(now, files.empty() ? 0 : files.back().generation.first + 1), (process << 32) + count++};
}

struct Record {
  Buffer bytes;
  size_t level = SIZE_MAX;  // the fastest that placement chose for any of it
};

Record encode_record(const ChunkEncoder& encoder, const Adaptation& adaptation) {
  std::vector<Record> slabs(encoder.slab_count());
  encoder.encode(&adaptation, [&](size_t slab, const EncodedPiece& piece) {
    slabs[slab].bytes.append(piece.stored);
    slabs[slab].level = std::min(slabs[slab].level, piece.level);
  });
  Record record{Buffer(sizeof(uint64_t)), std::ranges::min_element(slabs, {}, &Record::level)->level};
  for (const Record& slab : slabs) record.bytes.append(slab.bytes);
  store<uint64_t>(record.bytes.data(), record.bytes.size() - sizeof(uint64_t));
  return record;
}

// Fills the tiers from the record's own down, and then those above. Returns whether there was room.
bool write_record(const Tiers& tiers, const Record& record, bool is_last, const std::string& stem, uint64_t& index) {
  ByteView rest = record.bytes;
  for (size_t step = 0; step < tiers.size() && !rest.empty(); ++step) {
    tiers::Tier& tier = *tiers[(record.level + step) % tiers.size()];
    const uint64_t free = tier.status().free;
    const size_t length = free >= rest.size() ? rest.size() : free / kPlacementUnit * kPlacementUnit;
    const std::string name = stem + std::to_string(index) + std::string(is_last && length == rest.size() ? kEnd : "");
    if (length == 0 || !tier.write_file(name, rest.first(length))) continue;
    ++index;
    rest = rest.subspan(length);
  }
  return rest.empty();
}

std::system_error no_room(const std::string& name, const Tiers& tiers) {
  std::string message = "cannot put '" + name + "' into the tiers; remove other buffers or raise a capacity";
  for (const auto& tier : tiers) {
    if (!tier->status().available)
      message += " ('" + tier->settings().name + "' is failing: " + tier->last_failure() + ")";
  }
  return {std::make_error_code(std::errc::no_space_on_device), message};
}

Buffer read_newest(const std::vector<BufferFile>& files, const std::string& name) {
  const auto end = std::find_if(files.rbegin(), files.rend(), std::mem_fn(&BufferFile::is_end));
  if (end == files.rend()) throw NoSuchBuffer(name);
  Buffer records;
  uint64_t count = 0;
  for (const BufferFile& file : std::ranges::equal_range(files, end->generation, {}, &BufferFile::generation)) {
    if (file.index != count++) throw codecs::DamagedChunk("part of the buffer '" + name + "' is in none of the tiers");
    file.tier->open(file.name)->read(0, {records.extend(file.size), file.size});
  }
  return records;
}

NamedBuffer decode(ByteView records) {
  NamedBuffer buffer;
  std::vector<std::pair<ByteView, size_t>> chunks;
  size_t total = 0;
  codecs::ByteReader in(records, [](const char*) { throw codecs::DamagedChunk("a named buffer is cut short"); });
  do {
    const ByteView stored = in.take(in.get<uint64_t>());
    const codecs::ChunkReader reader(stored);
    // Only then are the size and the label known to be right.
    reader.verify(reader.subtasks().at(0));
    if (chunks.empty()) buffer.label.assign(reader.label().begin(), reader.label().end());
    chunks.emplace_back(stored, reader.raw_size());
    total += reader.raw_size();
  } while (!in.at_end());

  buffer.bytes.reserve(std::max<size_t>(total, 1));
  for (const auto& [stored, size] : chunks) decompress(stored, {buffer.bytes.extend(size), size});
  return buffer;
}

}  // namespace

NamedBuffers::NamedBuffers(const config::Config& config, int rank)
    : learning_(config.learning), monitor_(config, "", rank) {}

void NamedBuffers::put(const std::string& name, ByteView bytes, const codecs::Layout& layout, const Options& options,
                       ByteView label) {
  const Tiers& tiers = monitor_.tiers();
  const Generation generation = generation_after(files_of(tiers, name));
  const Options weighted = with_overridden_weights(options);
  const Adaptation adaptation = Adaptation::to(learning_, [this] { return monitor_.levels(); });
  try {
    const std::string stem =
        prefix_of(name) + std::to_string(generation.first) + "-" + std::to_string(generation.second) + "-";
    uint64_t index = 0;
    const std::vector<codecs::Slab> slabs = codecs::cut_slabs(bytes.size(), layout);
    for (size_t first = 0; first < slabs.size(); first += kSlabsInARecord) {
      const bool is_last = first + kSlabsInARecord >= slabs.size();
      const ByteView chunk =
          bytes.first(is_last ? bytes.size() : slabs[first + kSlabsInARecord].offset).subspan(slabs[first].offset);
      const ChunkEncoder encoder(chunk, layout, weighted, first == 0 ? label : ByteView());
      if (!write_record(tiers, encode_record(encoder, adaptation), is_last, stem, index)) throw no_room(name, tiers);
    }
  } catch (...) {
    remove_files(files_of(tiers, name), [&](const BufferFile& file) { return file.generation == generation; });
    throw;
  }
  remove_files(files_of(tiers, name), [&](const BufferFile& file) { return file.generation < generation; });
}

NamedBuffer NamedBuffers::get(const std::string& name) const {
  std::vector<BufferFile> files = files_of(monitor_.tiers(), name);
  while (true) {
    try {
      return decode(read_newest(files, name));
    } catch (const std::runtime_error&) {
      // Another process may have replaced the buffer meanwhile.
      if (std::exchange(files, files_of(monitor_.tiers(), name)) == files) throw;
    }
  }
}

void NamedBuffers::remove(const std::string& name) {
  const std::vector<BufferFile> files = files_of(monitor_.tiers(), name);
  if (files.empty()) throw NoSuchBuffer(name);
  remove_files(files, [](const BufferFile&) { return true; });
}

}  // namespace hcompress::engine
