#include "engine/recovery/deleted_files.h"

#include <filesystem>
#include <ranges>

#include "config/log.h"
#include "tiers/journal/watched_files.h"

namespace hcompress::engine {
namespace {

uint64_t creation_of(const tiers::JournalHeader& header) {
  return header.file.birth != 0 ? header.file.birth : header.time * 1'000'000'000;
}

}  // namespace

void reclaim_deleted(const tiers::Catalog& catalog, const std::string& successor, uint64_t before) {
  for (const tiers::Identity& identity : tiers::deleted_files(successor)) {
    bool is_kept = false;
    for (const auto& reader : readers_for(catalog, identity)) {
      const tiers::JournalHeader* header = reader->journal() != nullptr ? &reader->journal()->header : nullptr;
      const bool may_go = header != nullptr && creation_of(*header) < before;
      if (may_go) config::log_info("discarding what was staged for ", header->path, ", which was deleted");
      if (may_go && reader->try_lock()) {
        reader->remove();
      } else {
        is_kept = true;
      }
    }
    if (!is_kept) tiers::stop_watching(successor, identity.inode);
  }
}

void reclaim_deleted(const tiers::Catalog& catalog) {
  std::map<std::string, std::pair<tiers::JournalHeader, std::string>> newest;  // by directory, with its present path
  for (const auto& reader : catalog.readers()) {
    if (reader->journal() == nullptr || !tiers::has_watched_files(reader->journal()->header.path)) continue;
    const tiers::JournalHeader& header = reader->journal()->header;
    auto& [known, path] = newest[std::filesystem::path(header.path).parent_path()];
    if (const auto found = creation_of(header) > creation_of(known) ? locate(*reader) : std::nullopt)
      known = header, path = *found;
  }
  for (const auto& [header, path] : newest | std::views::values) {
    if (!path.empty()) reclaim_deleted(catalog, path, creation_of(header));
  }
}

}  // namespace hcompress::engine
