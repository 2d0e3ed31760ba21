#include "config/default_tiers.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "config/environment.h"

namespace hcompress::config {
namespace {

namespace fs = std::filesystem;

// Files in shared memory count against a batch job's limit, and the job is killed on reaching it.
uint64_t memory_limit() {
  uint64_t limit = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const auto lower_to = [&](const fs::path& file) {
    if (uint64_t bytes = 0; std::ifstream(file) >> bytes) limit = std::min(limit, bytes);
  };
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::/");
    if (!unified && line.find(":memory:/") == line.npos) continue;
    fs::path group = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (const fs::path& step : fs::path("." + line.substr(line.find('/')))) {
      group /= step;
      lower_to(group / (unified ? "memory.max" : "memory.limit_in_bytes"));
    }
  }
  return limit;
}

void add_tier(std::vector<Tier>& tiers, const std::string& name, const fs::path& parent) {
  static const uint64_t memory = memory_limit();
  struct statfs system{};
  if (statfs(parent.c_str(), &system) != 0) return;
  const uint64_t bound = system.f_type == TMPFS_MAGIC ? memory / 8 : uint64_t{64} << 30;
  Tier tier;
  tier.name = name;
  tier.path = (parent / ("hcompress-" + std::to_string(geteuid()))).lexically_normal();
  tier.capacity = std::min<uint64_t>(bound, system.f_blocks * system.f_bsize / 4);
  if (tiers.empty() || tiers.back().path != tier.path) tiers.push_back(tier);
}

}  // namespace

std::vector<Tier> default_tiers() {
  std::vector<Tier> tiers;
  add_tier(tiers, "ram", "/dev/shm");
  const std::string temporary = variable("TMPDIR");
  add_tier(tiers, "tmp", temporary.starts_with('/') ? temporary : "/tmp");
  return tiers;
}

}  // namespace hcompress::config
