// What the `hcompress` command asks about staged data. Completing a file needs HDF5, and so is the connector's.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/api/c_barrier.h"
#include "engine/recovery/deleted_files.h"
#include "engine/recovery/staged_reads.h"
#include "tiers/journal/watched_files.h"
#include "tiers/read_cache/cache_file.h"

namespace {

using namespace hcompress;
using namespace hcompress::engine;
using Json = nlohmann::ordered_json;

std::string absolute(const char* file) { return file == nullptr ? "" : std::filesystem::absolute(file).string(); }

// With a file, those for it and those for an earlier one of its name that cannot be found.
JournalReaders readers_of(const config::Config& config, const std::string& file) {
  const tiers::Catalog catalog = catalog_around(config, file);
  JournalReaders all = catalog.readers();
  if (file.empty()) return all;
  const std::optional<tiers::FileStatus> status = tiers::posix_storage().status(file);
  const auto normal = [](const std::string& path) { return std::filesystem::weakly_canonical(path); };
  std::erase_if(all, [&](const std::shared_ptr<tiers::JournalReader>& reader) {
    const tiers::Journal* journal = reader->journal();
    if (journal == nullptr) {
      return !status ||
             !reader->copies().front().ends_with(tiers::journal_name(status->identity.inode, reader->owner()));
    }
    if (status && journal->header.file == status->identity) return false;
    return normal(journal->header.path) != normal(file) || locate(*reader).has_value();
  });
  return all;
}

config::Config load_config(const char* path) { return config::load(path == nullptr ? "" : path); }

std::string state_of(tiers::JournalReader& reader) {
  if (!reader.try_lock()) return reader.is_being_written() ? "open" : "draining";
  reader.unlock();
  if (reader.journal() == nullptr) return "damaged";
  return reader.journal()->is_closed ? "staged" : "interrupted";
}

// How many tiers, and how many hosts, may be lost without any of these chunks. A shared tier outlasts all hosts.
Json losses_survived(const tiers::JournalReader& reader, const config::Config& config) {
  const tiers::Journal& journal = *reader.journal();
  const auto is_shared = [&](const tiers::PartRecord& part) {
    const auto tier = std::ranges::find(config.tiers, journal.segments[part.segment].tier, &config::Tier::name);
    return tier != config.tiers.end() && tier->shared;
  };
  const auto outlasts_hosts = [&](const tiers::ReplicaRecord& replica) {
    return std::ranges::all_of(replica.parts, is_shared);
  };
  constexpr uint64_t kAll = UINT64_MAX;
  uint64_t tiers = kAll;
  uint64_t hosts = kAll;
  for (const auto& [id, chunk] : live_chunks(journal)) {
    if (chunk->copy_of) continue;  // its owner's journal speaks for it
    tiers = std::min(tiers, std::max<uint64_t>(1, chunk->replicas.size() + chunk->partner_copies) - 1);
    if (std::ranges::none_of(chunk->replicas, outlasts_hosts)) hosts = std::min(hosts, chunk->partner_copies);
  }
  return {{"tiers", tiers == kAll ? Json() : Json(tiers)}, {"hosts", hosts == kAll ? Json() : Json(hosts)}};
}

Json describe(tiers::JournalReader& reader, const config::Config& config) {
  Json json{{"state", state_of(reader)}, {"journals", reader.copies()}};
  const tiers::Journal* journal = reader.journal();
  if (journal == nullptr) return json["problem"] = reader.problem(), json;
  const tiers::JournalHeader& header = journal->header;
  const std::optional<std::string> found = locate(reader);
  uint64_t bytes = 0;
  uint64_t copies = 0;
  std::map<std::string, uint64_t> by_tier;
  std::map<std::string, uint64_t> by_dataset;
  const auto chunks = live_chunks(*journal);
  for (const auto& [id, chunk] : chunks) {
    copies += chunk->copy_of ? 1 : 0;
    bytes += chunk->size;
    by_dataset[journal->datasets[chunk->dataset].path] += chunk->size;
    for (const tiers::ReplicaRecord& replica : chunk->replicas) {
      for (const tiers::PartRecord& part : replica.parts) by_tier[journal->segments[part.segment].tier] += part.size;
    }
  }
  json.update({{"file", found.value_or(header.path)},
               {"file_exists", found.has_value()},
               {"host", header.host},
               {"process", header.process},
               {"rank", header.rank},
               {"time", header.time},
               {"chunks", chunks.size()},
               {"partner_copies", copies},
               {"survives", losses_survived(reader, config)},
               {"bytes", bytes},
               {"tiers", by_tier},
               {"datasets", by_dataset}});
  return json;
}

Json describe(const config::Tier& tier) {
  Json json{{"name", tier.name}, {"path", tier.path}, {"capacity", tier.capacity}};
  uint64_t used = 0;
  uint64_t uncommitted = 0;
  uint64_t hot = 0;
  for (const tiers::Place& place : tiers::places_of({tier}, std::nullopt)) {
    try {
      const std::vector<tiers::Entry> entries = tiers::default_storage().list(place.directory, tiers::kFilePrefix);
      std::set<std::optional<tiers::Owner>> journaled;
      for (const tiers::Entry& entry : entries) journaled.insert(tiers::owner_of_journal(entry.name));
      for (const tiers::Entry& entry : entries) {
        if (entry.name.starts_with(tiers::UsageNote::prefix())) continue;
        used += entry.size;
        if (tiers::is_evictable(entry)) hot += entry.size;
        const std::optional<tiers::Owner> owner = tiers::owner_of_scratch(entry.name);
        if (owner && !journaled.contains(owner)) uncommitted += entry.size;
      }
      if (tier.is_server()) tiers::default_storage().free_space(place.directory);  // which refuses one that evicts
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) json["problem"] = error.what();
    }
  }
  json.update({{"used", used}, {"uncommitted", uncommitted}, {"hot", hot}});
  return json;
}

Json verify(const tiers::JournalReader& reader, const tiers::ChunkRecord& chunk) {
  Json json{{"dataset", reader.journal()->datasets[chunk.dataset].path},
            {"start", chunk.origin},
            {"address", chunk.address},
            {"replicas", chunk.replicas.size()},
            {"problems", Json::array()}};
  for (const tiers::ReplicaRecord& replica : chunk.replicas) {
    try {
      reader.require_present(replica);
      Buffer bytes(replica.size());
      reader.read(replica, bytes);
    } catch (const std::runtime_error& error) {
      json["problems"].push_back(error.what());
    }
  }
  return json;
}

std::optional<Buffer> salvage(const tiers::JournalReader& reader, const tiers::ChunkRecord& chunk) try {
  return read_replicas(reader, chunk, false).bytes;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

}  // namespace

int hcompress_staged_status(const char* config, const char* file, char** json) {
  return c_barrier([&] {
    const config::Config settings = load_config(config);
    Json status{{"tiers", Json::array()}, {"staged", Json::array()}};
    for (const auto& reader : readers_of(settings, absolute(file))) {
      Json described = describe(*reader, settings);
      if (!reader->copies().empty()) status["staged"].push_back(std::move(described));
    }
    for (const config::Tier& tier : settings.tiers) status["tiers"].push_back(describe(tier));
    hand_out(status, json);
  });
}

int hcompress_staged_verify(const char* config, const char* file, char** json) {
  return c_barrier([&] {
    non_null(file, "file");
    Json chunks = Json::array();
    for (const auto& reader : readers_of(load_config(config), absolute(file))) {
      if (reader->journal() == nullptr || !locate(*reader)) continue;
      for (const auto& [id, chunk] : live_chunks(*reader->journal())) chunks.push_back(verify(*reader, *chunk));
      reader->close_segments();
    }
    hand_out(chunks, json);
  });
}

int hcompress_staged_export(const char* config, const char* file, hcompress_chunk_sink sink, void* user) {
  return c_barrier([&] {
    non_null(file, "file");
    non_null(sink, "sink");
    const JournalReaders readers = readers_of(load_config(config), absolute(file));
    for (const auto& reader : readers) {
      if (!lock_when_free(*reader)) throw std::runtime_error("the program that writes it still has it open");
      const tiers::Journal* journal = reader->journal();
      if (journal == nullptr) continue;
      for (const auto& [id, chunk] : live_chunks(*journal)) {
        const tiers::DatasetRecord& dataset = journal->datasets[chunk->dataset];
        const Json json{{"file", {journal->header.file.inode, journal->header.file.birth}},
                        {"token", dataset.token},
                        {"dataset", dataset.path},
                        {"shape", dataset.shape},
                        {"chunk_shape", dataset.chunk_shape},
                        {"type", bytes_of(dataset.type)},
                        {"fill", bytes_of(dataset.fill)},
                        {"filters", dataset.filters},
                        {"start", chunk->origin},
                        {"acknowledged", chunk->is_acknowledged}};
        const Buffer stored = salvage(*reader, *chunk).value_or(Buffer());
        const std::string text = json.dump(-1, ' ', false, Json::error_handler_t::replace);
        if (sink(user, text.c_str(), stored.data(), stored.size()) != 0)
          throw std::runtime_error("the export was stopped");
      }
      reader->close_segments();
      reader->unlock();
    }
  });
}

int hcompress_staged_discard(const char* config, const char* file, char** json) {
  return c_barrier([&] {
    const config::Config settings = load_config(config);
    Json discarded = Json::array();
    for (const auto& reader : readers_of(settings, absolute(file))) {
      const bool has_file = reader->journal() != nullptr ? locate(*reader).has_value() : reader->may_be_sound();
      if (file == nullptr && (has_file || !reader->try_lock())) continue;
      reader->unlock();
      Json described = describe(*reader, load_config(config));
      if (!lock_when_free(*reader)) throw std::runtime_error("the program that writes it still has it open");
      if (!reader->copies().empty()) discarded.push_back(std::move(described));
      if (const tiers::Journal* journal = reader->journal())
        tiers::stop_watching(journal->header.path, journal->header.file.inode);
      reader->remove();
    }
    // It may have been waiting for a host that is lost.
    if (const auto named = file == nullptr ? std::nullopt : tiers::posix_storage().status(file))
      tiers::stop_watching(absolute(file), named->identity.inode, true);
    hand_out(discarded, json);
  });
}

int hcompress_staged_reclaim(const char* config) {
  return c_barrier([&] { reclaim_deleted(catalog_around(load_config(config), "")); });
}

int hcompress_staged_sweep(const char* config, const char* file) {
  return c_barrier([&] {
    const config::Config settings = load_config(config);
    catalog_around(settings, absolute(file)).sweep();
    if (file == nullptr)
      tiers::remove_cache_files(settings.tiers, [](const std::string&, bool is_current) { return !is_current; });
  });
}

int hcompress_hot_discard(const char* config, const char* file, size_t* bytes) {
  return c_barrier([&] {
    non_null(bytes, "bytes");
    const std::string named = file == nullptr ? "" : std::filesystem::weakly_canonical(absolute(file)).string();
    *bytes = tiers::remove_cache_files(load_config(config).tiers,
                                       [&](const std::string& path, bool) { return file == nullptr || path == named; });
  });
}

int hcompress_has_writer(const char* file, int* answer) {
  return c_barrier([&] { *non_null(answer, "answer") = tiers::has_writer(non_null(file, "file")) ? 1 : 0; });
}
