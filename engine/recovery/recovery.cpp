#include "engine/recovery/recovery.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/runtime/parallel.h"
#include "engine/transaction/redo_log.h"
#include "tiers/journal/watched_files.h"

namespace hcompress::engine {
namespace {

constexpr size_t kBatchBytes = size_t{64} << 20;
constexpr std::string_view kExportAdvice = "; `hcompress drain --export NEW` saves the staged data to a new file";

struct Entry {
  const tiers::JournalReader* reader;
  MarkerName name;
  const tiers::ChunkRecord* chunk;
  ChunkKey key;
  bool is_marked = false;  // in its own room
  bool is_recovered = false;
  std::string cause;  // why not
  bool needs_rewriting = false;
  Head head{};
};

// Where HDF5 cannot read a part of the file, the rest is still worth saving.
void blaming_metadata(Entry& entry, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::system_error&) {
    throw;
  } catch (const std::runtime_error& error) {
    entry.cause = error.what() + std::string(kExportAdvice);
  }
}

// A power cut can split a head that lies across two pages.
bool is_made_of(const codecs::PendingMarker& head, const codecs::PendingMarker& marker, ByteView chunk) {
  for (size_t at = 0; at < head.size(); ++at) {
    if (head[at] != marker[at] && head[at] != chunk[at]) return false;
  }
  return true;
}

MissingRegion region_of(const ChunkKey& key, ChunkIndex::Dataset dataset, const std::string& cause) {
  tiers::Coordinates count = dataset.chunk_shape;
  for (size_t axis = 0; axis < count.size(); ++axis) {
    if (key.second[axis] < dataset.shape[axis])
      count[axis] = std::min(count[axis], dataset.shape[axis] - key.second[axis]);
  }
  return {std::move(dataset.path), key.second, std::move(count), cause};
}

class Recovery {
 public:
  Recovery(const std::string& path, const tiers::Catalog& catalog, ChunkIndex& index, const RecoveryOptions& options)
      : path_(path),
        catalog_(catalog),
        index_(index),
        options_(options),
        file_(catalog_.storage().open_destination(path, false)),
        identity_(file_->status().identity) {}

  RecoveryReport run() {
    for (const auto& reader : readers_for(catalog_, identity_)) adopt(reader);
    if (is_being_written_ || (readers_.empty() && !options_.is_thorough)) return report_;
    replay();
    if (file_->try_lock(tiers::Lock::draining) == tiers::Locking::busy) {
      throw std::runtime_error("a program has " + path_ + " open for writing");
    }
    open_index();
    // Only a journal that ends with the file's closing is known to be whole.
    if (options_.is_thorough || std::ranges::any_of(readers_, was_left_open)) adopt_owners_of_markers();
    list_entries();
    fill_reserved();
    for (Entry& entry : entries_) blaming_metadata(entry, [&] { judge(entry); });
    rewrite();
    report_missing();
    if (options_.is_thorough || std::ranges::any_of(readers_, was_left_open)) look_for_damage();
    index_.close();
    if (!readers_.empty()) file_->sync();
    file_->unlock();  // before the journals, which is what others wait for
    remove_recovered();
    return report_;
  }

 private:
  static bool was_left_open(const std::shared_ptr<tiers::JournalReader>& reader) {
    return reader->journal() == nullptr || !reader->journal()->is_closed;
  }

  void adopt(const std::shared_ptr<tiers::JournalReader>& reader) {
    if (lock_when_free(*reader)) {
      if (!reader->copies().empty()) readers_.push_back(reader);
    } else if (!std::exchange(is_being_written_, true)) {
      report_.problems.emplace_back("the program that writes it still has it open");
    }
  }

  tiers::File& writable_file() {
    if (writable_) return *writable_;
    writable_ = catalog_.storage().open_destination(path_, true);
    if (writable_->status().identity != identity_) throw std::runtime_error(path_ + " was replaced meanwhile");
    return *writable_;
  }

  void replay() {
    replay_redo_log(catalog_.storage(), path_, false);
    try {
      replay_redo_log(catalog_.storage(), path_, true);
    } catch (const std::system_error& error) {
      // The file reads as it is.
      if (error.code() != std::errc::permission_denied && error.code() != std::errc::read_only_file_system) throw;
    }
  }

  // Without this a file whose metadata was torn could be called complete, and the only other copy of its data removed.
  void look_for_damage() {
    if (!report_.missing.empty() || !report_.problems.empty() || !report_.on_other_hosts.empty()) return;
    try {
      // Where the writer closed the file, only chunks that were staged could be wrong.
      report_.problems = index_.find_damage(*file_, readers_.empty() || std::ranges::any_of(readers_, was_left_open));
    } catch (const std::runtime_error& error) {
      report_.problems.emplace_back(error.what());
    }
    if (report_.problems.empty() || entries_.empty()) return;
    report_.problems.back() += kExportAdvice;
    for (const Entry& entry : entries_) still_needed_.insert(entry.reader->owner());
  }

  void open_index() {
    const bool has_died = std::ranges::any_of(readers_, was_left_open);
    try {
      if (has_died) index_.clear_write_flag(writable_file(), true);
      try {
        index_.open(false);
      } catch (const std::runtime_error&) {
        if (has_died) throw;
        index_.clear_write_flag(writable_file(), false);
        index_.open(false);
      }
    } catch (const std::runtime_error& error) {
      // A writer that died before anything was acknowledged leaves nothing to keep.
      std::erase_if(readers_, [&](const auto& reader) {
        const bool is_empty = reader->journal() && live_chunks(*reader->journal()).empty();
        if (is_empty && dynamic_cast<const std::system_error*>(&error) == nullptr) reader->remove();
        return is_empty;
      });
      throw std::runtime_error(error.what() + std::string(readers_.empty() ? "" : kExportAdvice));
    }
  }

  void adopt_owners_of_markers() {
    try {
      markers_ = index_.find_markers(*file_);
    } catch (const std::runtime_error& error) {
      report_.problems.emplace_back(error.what());
      has_unseen_markers_ = true;
    }
    std::set<tiers::Owner> owners;
    for (const ChunkIndex::Marked& marked : markers_) owners.insert(marked.name.owner);
    for (const auto& reader : readers_) owners.erase(reader->owner());
    for (const tiers::Owner owner : owners) {
      if (const auto reader = catalog_.reader_of(owner)) adopt(reader);
    }
  }

  void list_entries() {
    for (const auto& reader : readers_) {
      if (reader->journal() == nullptr) {
        report_.problems.push_back(reader->problem());
        continue;
      }
      for (const auto& [id, chunk] : live_chunks(*reader->journal())) {
        entries_.push_back(
            {reader.get(), name_of(*reader, id, *chunk), chunk, key_of(*reader->journal(), *chunk), false, false, {}});
      }
    }
    // Their owners may be filling the others just now.
    std::ranges::stable_partition(entries_, [](const Entry& entry) { return !entry.chunk->copy_of; });
    for (const Entry& entry : entries_) by_marker_[{entry.name.owner, entry.name.id}] = &entry;
  }

  codecs::PendingMarker head_at(uint64_t address) const {
    codecs::PendingMarker head{};
    if (address + head.size() <= file_->status().size) file_->read(address, head);
    return head;
  }

  bool is_in_good_order(const ChunkIndex::Extent& extent) const {
    if (!extent.is_filtered) return true;
    if (extent.address + extent.size > file_->status().size || MarkerName::in(head_at(extent.address))) return false;
    Buffer stored(extent.size);
    file_->read(extent.address, stored);
    return is_intact(stored);
  }

  bool awaits_filling(Entry& entry) {
    const std::optional<ChunkIndex::Extent> extent = index_.find(entry.key);
    if (!extent || extent->address != entry.chunk->address || extent->size != entry.chunk->size) return false;
    const std::optional<MarkerName> marker = MarkerName::in(head_at(extent->address));
    entry.is_marked = marker == entry.name;
    if (marker) return entry.is_marked;
    if (!is_ours(entry)) return false;
    if (!is_in_good_order(*extent)) return true;
    // If the sync after it failed, the head may be in memory alone.
    writable_file().write(extent->address, head_at(extent->address));
    entry.is_recovered = true;
    return false;
  }

  bool is_ours(const Entry& entry) const { return is_for(*entry.reader, path_, identity_); }

  void fill_reserved() {
    std::vector<Entry*> waiting;
    uint64_t total = 0;
    for (Entry& entry : entries_) {
      blaming_metadata(entry, [&] {
        if (awaits_filling(entry)) total += waiting.emplace_back(&entry)->chunk->size;
      });
    }
    if (!waiting.empty()) writable_file();
    uint64_t done = 0;
    for (auto next = waiting.begin(); next != waiting.end();) {
      options_.progress(done, total);
      const auto first = next;
      for (const uint64_t start = done; next != waiting.end() && done - start < kBatchBytes; ++next)
        done += (*next)->chunk->size;
      parallel_for(next - first, [&](size_t i) { fill(*first[static_cast<std::ptrdiff_t>(i)]); });
      writable_->sync();
      for (const Entry* entry : std::span(first, next)) {
        if (entry->is_recovered) writable_->write(entry->chunk->address, entry->head);
        entry->reader->close_segments();
      }
    }
    options_.progress(done, total);
    for (const Entry* entry : waiting) count_if_recovered(*entry);
  }

  void fill(Entry& entry) {
    ReplicaBytes found;
    try {
      found = read_replicas(*entry.reader, *entry.chunk, true);
    } catch (const std::runtime_error& error) {
      entry.cause = error.what();
      return;
    }
    const codecs::PendingMarker head = head_at(entry.chunk->address);
    if (!found.is_exact) {
      entry.needs_rewriting = true;
    } else if (entry.is_marked && head == load<Head>(found.bytes.data())) {
      entry.head = head;  // another copy has been quicker
      entry.is_recovered = true;
    } else if (is_made_of(head, entry.name.marker(), found.bytes)) {
      entry.head = fill_body(*writable_, entry.chunk->address, found.bytes);
      writable_->start_sync(entry.chunk->address, found.bytes.size());
      entry.is_recovered = true;
    }
  }

  void count_if_recovered(const Entry& entry) {
    report_.filled_chunks += entry.is_recovered ? 1 : 0;
    report_.filled_bytes += entry.is_recovered ? entry.chunk->size : 0;
  }

  // For an entry that could not simply be filled in.
  void judge(Entry& entry) {
    if (entry.is_recovered || (!entry.is_marked && (entry.needs_rewriting || !entry.cause.empty()))) return;
    const std::optional<ChunkIndex::Extent> extent = index_.find(entry.key);
    if (entry.needs_rewriting || !entry.cause.empty()) {
      // Another copy may have served.
      entry.is_recovered = extent && is_in_good_order(*extent);
      entry.needs_rewriting &= !entry.is_recovered;
    } else if (!extent) {
      // Where there are several copies, the file may have been completed and changed without this one.
      const bool is_one_of_several = entry.chunk->copy_of || entry.chunk->partner_copies > 0;
      entry.is_recovered =
          !entry.chunk->is_acknowledged || (is_one_of_several && entry.reader->journal()->is_closed &&
                                            MarkerName::in(head_at(entry.chunk->address)) != entry.name);
      entry.cause = "the file no longer has this chunk" + std::string(kExportAdvice);
    } else if (is_in_good_order(*extent)) {
      entry.is_recovered = is_ours(entry) || extent->address == entry.chunk->address;
    } else if (is_ours(entry) && !awaits_another(entry, *extent)) {
      // A flush that was cut short may have put markers over the version that it was about to replace.
      entry.needs_rewriting = !entry.chunk->is_acknowledged;
      entry.cause = "the file has a damaged chunk in its place" + std::string(kExportAdvice);
    }
  }

  bool awaits_another(const Entry& entry, const ChunkIndex::Extent& extent) const {
    const std::optional<MarkerName> marker = MarkerName::in(head_at(extent.address));
    if (!marker) return false;
    const auto other = by_marker_.find({marker->owner, marker->id});
    // A damaged journal may have lost the record of a newer version.
    if (other == by_marker_.end()) return marker->owner != entry.name.owner || marker->id > entry.name.id;
    return other->second->key == entry.key && other->second->is_marked;
  }

  // Through HDF5, which needs the file to itself.
  void rewrite() {
    std::map<ChunkKey, Entry*> newest;
    for (Entry& entry : entries_) {
      if (entry.needs_rewriting) newest[entry.key] = &entry;
    }
    if (newest.empty()) return;
    index_.close();
    file_->unlock();
    index_.open(true);
    for (const auto& [key, entry] : newest) {
      ReplicaBytes found;
      try {
        found = read_replicas(*entry->reader, *entry->chunk, true);
      } catch (const std::runtime_error& error) {
        entry->cause = error.what();
        continue;
      }
      index_.replace(key, found.bytes);
      entry->is_recovered = true;
      count_if_recovered(*entry);
    }
    for (Entry& entry : entries_) {
      const auto rewritten = newest.find(entry.key);
      entry.is_recovered |= rewritten != newest.end() && rewritten->second->is_recovered && is_ours(entry);
    }
  }

  void add_missing(const ChunkKey& key, ChunkIndex::Dataset dataset, const std::string& cause) {
    report_.missing.push_back(region_of(key, std::move(dataset), cause));
  }

  void add_elsewhere(const ChunkIndex::Marked& marked) {
    report_.on_other_hosts.push_back(marked);
    if (const auto dataset = index_.describe(marked.key.first))
      report_.elsewhere.push_back(region_of(marked.key, *dataset, marked.host));
  }

  void report_missing() {
    std::set<MarkerName> reported;
    for (const Entry& entry : entries_) {
      if (entry.is_recovered || entry.cause.empty() || !(is_ours(entry) || entry.is_marked)) continue;
      if (!reported.insert(entry.name).second) continue;
      // Its journal may be in a shared tier too.
      const bool is_elsewhere = entry.chunk->copy_of || !entry.reader->is_in_sight(*entry.chunk);
      if (entry.is_marked && !entry.name.is_of_this_host() && is_elsewhere) {
        add_elsewhere(
            {entry.key, entry.name, host_after_marker(*file_, entry.chunk->address, entry.chunk->size, entry.name)});
        continue;
      }
      const tiers::DatasetRecord& recorded = entry.reader->journal()->datasets[entry.chunk->dataset];
      ChunkIndex::Dataset dataset{recorded.path, recorded.shape, recorded.chunk_shape};
      if (entry.is_marked) dataset = index_.describe(entry.key.first).value_or(dataset);
      add_missing(entry.key, dataset, entry.cause);
    }
    for (const auto& [key, name, host] : markers_) {
      const auto entry = by_marker_.find({name.owner, name.id});
      if (entry != by_marker_.end() && entry->second->key == key) continue;
      // Another drain may have filled it since.
      const std::optional<ChunkIndex::Extent> extent = index_.find(key);
      if (!extent || MarkerName::in(head_at(extent->address)) != name) continue;
      const bool has_journal = std::ranges::count(readers_, name.owner, &tiers::JournalReader::owner) > 0;
      if (has_journal) still_needed_.insert(name.owner);
      if (!has_journal && !name.is_of_this_host()) {
        add_elsewhere({key, name, host});
      } else if (const auto dataset = index_.describe(key.first)) {
        add_missing(key, *dataset, "no journal in the configured tiers has it");
      }
    }
  }

  void remove_recovered() {
    std::set<std::pair<std::string, uint64_t>> watched;
    for (const Entry& entry : entries_) {
      if (!entry.is_recovered) still_needed_.insert(entry.reader->owner());
    }
    for (const auto& reader : readers_) {
      if (reader->journal() == nullptr || still_needed_.contains(reader->owner())) continue;
      if (has_unseen_markers_ && !reader->journal()->is_closed && !reader->journal()->chunks.empty()) continue;
      // This may be a copy, whose original needs the data too.
      const tiers::JournalHeader& header = reader->journal()->header;
      if (header.file != identity_ && locate(*reader)) continue;
      // The directory may have another name by now.
      watched.insert({{header.path, header.file.inode}, {path_, header.file.inode}});
      reader->remove();
    }
    if (!still_needed_.empty()) return;
    const bool is_complete = options_.is_thorough && !has_unseen_markers_ && report_.on_other_hosts.empty();
    if (is_complete) watched.emplace(path_, identity_.inode);
    for (const auto& [beside, inode] : watched)
      tiers::stop_watching(beside, inode, is_complete && inode == identity_.inode);
  }

  const std::string& path_;
  const tiers::Catalog& catalog_;
  ChunkIndex& index_;
  const RecoveryOptions& options_;
  const std::unique_ptr<tiers::File> file_;
  const tiers::Identity identity_;
  std::unique_ptr<tiers::File> writable_;

  JournalReaders readers_;
  std::vector<Entry> entries_;
  std::map<std::pair<tiers::Owner, uint64_t>, const Entry*> by_marker_;
  std::vector<ChunkIndex::Marked> markers_;
  std::set<tiers::Owner> still_needed_;
  bool is_being_written_ = false;
  bool has_unseen_markers_ = false;
  RecoveryReport report_;
};

}  // namespace

std::map<std::string, uint64_t> count_by_host(const std::vector<ChunkIndex::Marked>& markers) {
  std::map<tiers::Owner, std::string> hosts;
  for (const auto& [key, name, host] : markers) {
    if (!host.empty()) hosts.emplace(name.owner, host);
  }
  std::map<std::string, uint64_t> counts;
  for (const ChunkIndex::Marked& marked : markers) ++counts[hosts[marked.name.owner]];
  return counts;
}

std::string RecoveryReport::to_json() const {
  nlohmann::ordered_json json{{"filled_chunks", filled_chunks},
                              {"filled_bytes", filled_bytes},
                              {"chunks_on_other_hosts", on_other_hosts.size()},
                              {"other_hosts", count_by_host(on_other_hosts)},
                              {"elsewhere", nlohmann::json::array()},
                              {"missing", nlohmann::json::array()},
                              {"problems", problems}};
  for (const auto& [dataset, start, count, cause] : missing) {
    json["missing"].push_back({{"dataset", dataset}, {"start", start}, {"count", count}, {"cause", cause}});
  }
  for (const auto& [dataset, start, count, host] : elsewhere)
    json["elsewhere"].push_back({{"dataset", dataset}, {"start", start}, {"count", count}, {"host", host}});
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

RecoveryReport recover(const std::string& path, const tiers::Catalog& catalog, ChunkIndex& index,
                       const RecoveryOptions& options) {
  return Recovery(path, catalog, index, options).run();
}

}  // namespace hcompress::engine
