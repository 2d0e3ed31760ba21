#include "engine/buffers/named_buffers.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <sstream>
#include <system_error>

#include "codecs/base/checksum.h"
#include "codecs/base/errors.h"
#include "config/paths.h"
#include "engine/encode/chunk_encoder.h"
#include "engine/encode/compress.h"
#include "engine/runtime/parallel.h"

namespace hcompress::engine {
namespace {

using Tiers = std::vector<std::shared_ptr<tiers::Tier>>;

constexpr size_t kSlabsInARecord = 16;
constexpr std::string_view kEnd = ".end";

// The time, and then what tells apart two writers at the same time.
using Generation = std::pair<uint64_t, uint64_t>;

struct KeptFile {
  Generation generation;
  uint64_t index = 0;
  tiers::Tier* tier = nullptr;
  std::string name;
  uint64_t size = 0;

  bool is_end() const { return name.ends_with(kEnd); }
  auto operator<=>(const KeptFile&) const = default;
};

// By generation, then index.
std::vector<KeptFile> files_of(const Tiers& tiers, const std::string& digest) {
  std::vector<KeptFile> files;
  for (const auto& tier : tiers) {
    for (const tiers::Entry& entry : tier->list_kept(digest)) {
      KeptFile file{{}, 0, tier.get(), entry.name, entry.size};
      char dash = 0;
      std::istringstream numbers(entry.name.substr(digest.size()));
      numbers.imbue(std::locale::classic());
      numbers >> dash >> file.generation.first >> dash >> file.generation.second >> dash >> file.index;
      if (numbers) files.push_back(file);
    }
  }
  std::ranges::sort(files);
  return files;
}

// Each generation's end goes first, so that what an interruption leaves is not taken for a damaged buffer.
template <typename Which>
void remove_files(std::vector<KeptFile> files, const Which& which) {
  std::ranges::stable_partition(files, &KeptFile::is_end);
  for (const KeptFile& file : files) {
    if (which(file)) file.tier->remove_kept(file.name);
  }
}

Generation generation_after(const std::vector<KeptFile>& files) {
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

class GenerationWriter {
 public:
  GenerationWriter(const Tiers& tiers, const std::string& digest, const Generation& generation)
      : tiers_(tiers),
        stem_(digest + "-" + std::to_string(generation.first) + "-" + std::to_string(generation.second) + "-") {}

  // Fills the tiers from the record's own down, and then those above. Returns whether there was room.
  bool write(const Record& record, bool is_last) {
    ByteView rest = record.bytes;
    for (size_t step = 0; step < tiers_.size() && !rest.empty(); ++step) {
      tiers::Tier& tier = *tiers_[(record.level + step) % tiers_.size()];
      const uint64_t free = tier.status().free;
      const size_t length = free >= rest.size() ? rest.size() : free / kPlacementUnit * kPlacementUnit;
      const std::string name =
          stem_ + std::to_string(index_) + std::string(is_last && length == rest.size() ? kEnd : "");
      if (length == 0 || !tier.keep(name, rest.first(length))) continue;
      ++index_;
      rest = rest.subspan(length);
    }
    return rest.empty();
  }

 private:
  const Tiers& tiers_;
  std::string stem_;
  uint64_t index_ = 0;
};

std::system_error no_room(const std::string& name, const Tiers& tiers) {
  std::string message = "cannot put '" + name + "' into the tiers; remove other buffers or raise a capacity";
  for (const auto& tier : tiers) {
    if (!tier->status().available)
      message += " ('" + tier->settings().name + "' is failing: " + tier->last_failure() + ")";
  }
  return {std::make_error_code(std::errc::no_space_on_device), message};
}

Buffer read_newest(const std::vector<KeptFile>& files, const std::string& name) {
  const auto end = std::find_if(files.rbegin(), files.rend(), std::mem_fn(&KeptFile::is_end));
  if (end == files.rend()) throw NoSuchBuffer(name);
  Buffer records;
  uint64_t count = 0;
  for (const KeptFile& file : std::ranges::equal_range(files, end->generation, {}, &KeptFile::generation)) {
    if (file.index != count++) throw codecs::DamagedChunk("part of the buffer '" + name + "' is in none of the tiers");
    file.tier->read_kept(file.name, {records.extend(file.size), file.size});
  }
  return records;
}

NamedBuffer decode(ByteView records) {
  NamedBuffer buffer;
  std::vector<std::pair<ByteView, size_t>> chunks;
  size_t total = 0;
  do {
    const bool whole =
        records.size() >= sizeof(uint64_t) && load<uint64_t>(records.data()) <= records.size() - sizeof(uint64_t);
    codecs::require_intact(whole, "a named buffer is cut short");
    const ByteView stored = records.subspan(sizeof(uint64_t), load<uint64_t>(records.data()));
    records = records.subspan(sizeof(uint64_t) + stored.size());
    const codecs::ChunkReader reader(stored);
    // Only then are the size and the label known to be right.
    reader.verify(reader.subtasks().at(0));
    if (chunks.empty()) buffer.label.assign(reader.label().begin(), reader.label().end());
    chunks.emplace_back(stored, reader.raw_size());
    total += reader.raw_size();
  } while (!records.empty());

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
  const std::string digest = codecs::digest(name);
  const Generation generation = generation_after(files_of(tiers, digest));
  const Options weighted = with_overridden_weights(options);
  const Adaptation adaptation = Adaptation::to(learning_, [this] { return monitor_.levels(); });
  try {
    GenerationWriter writer(tiers, digest, generation);
    const std::vector<codecs::Slab> slabs = codecs::cut_slabs(bytes.size(), layout);
    for (size_t first = 0; first < slabs.size(); first += kSlabsInARecord) {
      const bool is_last = first + kSlabsInARecord >= slabs.size();
      const ByteView chunk =
          bytes.first(is_last ? bytes.size() : slabs[first + kSlabsInARecord].offset).subspan(slabs[first].offset);
      const ChunkEncoder encoder(chunk, layout, weighted, first == 0 ? label : ByteView());
      if (!writer.write(encode_record(encoder, adaptation), is_last)) throw no_room(name, tiers);
    }
  } catch (...) {
    remove_files(files_of(tiers, digest), [&](const KeptFile& file) { return file.generation == generation; });
    throw;
  }
  remove_files(files_of(tiers, digest), [&](const KeptFile& file) { return file.generation < generation; });
}

NamedBuffer NamedBuffers::get(const std::string& name) const {
  const std::string digest = codecs::digest(name);
  std::vector<KeptFile> files = files_of(monitor_.tiers(), digest);
  while (true) {
    try {
      return decode(read_newest(files, name));
    } catch (const std::runtime_error&) {
      // Another process may have replaced the buffer meanwhile.
      if (std::exchange(files, files_of(monitor_.tiers(), digest)) == files) throw;
    }
  }
}

void NamedBuffers::remove(const std::string& name) {
  const std::vector<KeptFile> files = files_of(monitor_.tiers(), codecs::digest(name));
  if (files.empty()) throw NoSuchBuffer(name);
  remove_files(files, [](const KeptFile&) { return true; });
}

}  // namespace hcompress::engine
