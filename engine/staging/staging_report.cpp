#include "engine/staging/staging_report.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "config/environment.h"
#include "config/log.h"

namespace hcompress::engine {
namespace {

void append_line(const std::string& path, const std::string& line) {
  // Unbuffered, so that the line is one write and stays whole among other processes'.
  std::ofstream file;
  file.rdbuf()->pubsetbuf(nullptr, 0);
  file.open(path, std::ios::app);
  if (!(file << line + "\n")) config::log_warning("cannot append to ", path, ", which HCOMPRESS_REPORT names");
}

}  // namespace

std::string StagingReport::to_json(const std::string& file, int rank) const {
  nlohmann::ordered_json json{{"version", 1},
                              {"file", file},
                              {"rank", rank},
                              {"chunks", chunks},
                              {"raw_bytes", raw_bytes},
                              {"stored_bytes", stored_bytes},
                              {"saved_later_bytes", saved_later_bytes},
                              {"file_bytes", outcome.file_bytes},
                              {"file_saved_bytes", outcome.saved_bytes},
                              {"file_is_new", outcome.is_new},
                              {"flushes", outcome.flushes},
                              {"flush_sync_seconds", outcome.sync_seconds},
                              {"analysis_seconds", seconds.analysis},
                              {"placement_seconds", seconds.placement},
                              {"encoding_seconds", seconds.encoding},
                              {"feedback_seconds", seconds.feedback}};
  if (!outcome.notice.empty()) json["notice"] = outcome.notice;
  for (const TierUse& tier : tiers) {
    json["tiers"].push_back({{"name", tier.name},
                             {"stored_bytes", tier.stored_bytes},
                             {"replica_bytes", tier.replica_bytes},
                             {"moved_in_bytes", tier.moved_in_bytes},
                             {"early_bytes", tier.early_bytes},
                             {"write_seconds", tier.write_seconds},
                             {"candidates", tier.raw_bytes_by_candidate}});
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void StagingReport::publish(const std::string& file, int rank) const {
  const std::string& path = config::environment().report;
  const bool to_file = !path.empty();
  if (!to_file && !config::log_enabled(config::LogLevel::info)) return;
  // The first rank speaks for the whole file, even if it has staged nothing itself.
  if (std::ranges::none_of(tiers, &TierUse::stored_bytes) && (rank != 0 || !outcome.is_notable())) return;

  const std::string line = to_json(file, rank);
  config::log_info("staged: ", line);
  if (to_file) append_line(path, line);
}

}  // namespace hcompress::engine
