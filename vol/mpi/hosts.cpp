#include "vol/mpi/hosts.h"

#include <sched.h>

#include <cmath>
#include <map>

#include "codecs/base/checksum.h"
#include "config/paths.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

constexpr std::array kSettingNames{"`hot_data`", "`drain`", "`sync`", "how to compress", "`datasets`"};
using SettingHashes = std::array<uint64_t, kSettingNames.size()>;

struct Introduction {
  SettingHashes settings;
  cpu_set_t cores;
  bool has_local_tier;
  bool has_own_tier;
};

struct Reply {
  int count;
  int own;
  int running_here;
  size_t cores;
  bool is_leader;
  bool are_tiers_shared;
  bool sees_all_tiers;
};

// What ends up among a dataset's properties, which HDF5 needs to be the same on all ranks, or decides on messages.
void put_compression(Buffer& text, const config::Compression& compression) {
  put(text, compression.format);
  put(text, compression.replicas);
  put(text, compression.priority);
  put(text, compression.weights.value_or(config::Weights{}));
  put_text(text, compression.codec);
  put_text(text, compression.transform);
  put(text, compression.abs_error.value_or(0));
  put(text, compression.significant_bits.value_or(0));
  put_bytes(text, bytes_of(compression.fill_values));
}

SettingHashes hashes_of(const config::Config& config, bool is_for_writing) {
  const uint64_t has_hot_data = config.hot_after_reads > 0 ? 1 : 0;
  if (!is_for_writing) return {has_hot_data};
  Buffer datasets;
  put(datasets, config.datasets.min_size);
  for (const auto* patterns : {&config.datasets.include, &config.datasets.exclude}) {
    put(datasets, patterns->size());
    for (const std::string& pattern : *patterns) put_text(datasets, pattern);
  }
  for (const config::DatasetRule& rule : config.datasets.rules) {
    put_text(datasets, rule.match);
    put_compression(datasets, rule.compression);
  }
  Buffer compression;
  put_compression(compression, config.compression);
  return {0, static_cast<uint64_t>(config.drain), static_cast<uint64_t>(config.sync), codecs::xxh3(compression),
          codecs::xxh3(datasets)};
}

Introduction introduction_of(const config::Config& config, bool is_for_writing) {
  Introduction own{};
  own.settings = hashes_of(config, is_for_writing);
  if (sched_getaffinity(0, sizeof own.cores, &own.cores) != 0) std::memset(&own.cores, 0xff, sizeof own.cores);
  for (const config::Tier& tier : config.tiers) {
    own.has_local_tier |= !tier.shared;
    own.has_own_tier |= !tier.shared && tier.path.find(config::kRankPlaceholder) != std::string::npos;
  }
  return own;
}

void require_agreement(const SettingHashes& first, const SettingHashes& other, size_t rank) {
  const auto setting = static_cast<size_t>(std::ranges::mismatch(first, other).in1 - first.begin());
  if (setting == first.size()) return;
  throw std::runtime_error("ranks 0 and " + std::to_string(rank) + " disagree on " + kSettingNames.at(setting) +
                           ": give all ranks the same configuration and HCOMPRESS_ variables, as `hcompress run` does");
}

struct Host {
  int number;
  size_t first_rank;
  int ranks = 0;
  std::vector<int> users_of_core = std::vector<int>(CPU_SETSIZE);

  int cores() const { return static_cast<int>(CPU_SETSIZE - std::ranges::count(users_of_core, 0)); }
};

Communicator::Messages reply_to(const Communicator::Messages& messages, std::vector<int>& host_of_rank) {
  std::map<std::string, Host> by_name;
  std::vector<std::pair<Introduction, const Host*>> ranks;
  bool has_local_tier = false;
  bool has_own_tier = false;
  for (const Buffer& message : messages) {
    MessageReader reader(message);
    const auto introduction = reader.get<Introduction>();
    Host& host = by_name.try_emplace(reader.get_text(), static_cast<int>(by_name.size()), ranks.size()).first->second;
    if (!ranks.empty()) require_agreement(ranks.front().first.settings, introduction.settings, ranks.size());
    ranks.emplace_back(introduction, &host);
    host_of_rank.push_back(host.number);
    ++host.ranks;
    for (int core = 0; core < CPU_SETSIZE; ++core)
      host.users_of_core[core] += CPU_ISSET(core, &introduction.cores) ? 1 : 0;
    has_local_tier |= introduction.has_local_tier;
    has_own_tier |= introduction.has_own_tier;
  }

  Communicator::Messages replies(ranks.size());
  for (size_t rank = 0; const auto& [introduction, host] : ranks) {
    double cores = 0;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &introduction.cores)) cores += 1.0 / host->users_of_core[core];
    }
    put(replies[rank], Reply{static_cast<int>(by_name.size()), host->number, std::min(host->ranks, host->cores()),
                             static_cast<size_t>(std::max(1L, std::lround(cores))), host->first_rank == rank,
                             !has_local_tier, !has_local_tier || (by_name.size() == 1 && !has_own_tier)});
    ++rank;
  }
  return replies;
}

}  // namespace

Hosts meet(Communicator& ranks, bool is_for_writing, const std::function<const config::Config&()>& configure) {
  const auto introduce = [&] {
    Buffer message;
    put(message, introduction_of(configure(), is_for_writing));
    put_text(message, config::host_name());
    return message;
  };
  std::vector<int> of_rank;
  const Buffer message = ranks.consult(introduce, [&](const auto& messages) { return reply_to(messages, of_rank); });
  const auto [count, own, running_here, cores, is_leader, are_shared, sees_all] = MessageReader(message).get<Reply>();
  return {count, own, running_here, cores, is_leader, are_shared, sees_all, std::move(of_rank)};
}

}  // namespace hcompress::vol
