#include "tiers/store/owner.h"

#include <unistd.h>

#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <random>

#include "codecs/base/checksum.h"
#include "config/paths.h"

namespace hcompress::tiers {
namespace {

constexpr int kHostShift = 48;
constexpr int kHostShiftInId = 40;
constexpr size_t kDigits = 16;

std::string hexadecimal(uint64_t number) {
  char digits[kDigits + 1];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, number);
  return digits;
}

std::optional<uint64_t> parse_hexadecimal(std::string_view digits) {
  uint64_t number = 0;
  if (digits.size() != kDigits || std::from_chars(digits.begin(), digits.end(), number, 16).ptr != digits.end())
    return std::nullopt;
  return number;
}

uint64_t host_hash(std::string_view host = config::host_name()) { return codecs::xxh3(bytes_of(host)); }

uint64_t random_number() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

}  // namespace

Owner new_owner() { return host_hash() >> kHostShift << kHostShift | random_number() >> (64 - kHostShift) | 1; }

uint64_t first_chunk_id() { return host_hash() << kHostShiftInId; }

bool is_of_host(Owner owner, uint64_t chunk_id, std::string_view host) {
  const uint64_t hash = host_hash(host);
  return (owner ^ hash) >> kHostShift == 0 && (chunk_id ^ hash << kHostShiftInId) >> kHostShiftInId == 0;
}

std::string user_prefix(std::string_view kind) {
  return std::string(kFilePrefix).append("1-").append(kind) + "-" + std::to_string(geteuid()) + "-";
}

std::string scratch_prefix(std::string_view host) {
  return std::string(kFilePrefix).append("1-scratch-").append(host).append(host.empty() ? "" : "@");
}

std::string new_scratch_name(Owner owner) {
  return scratch_prefix(config::host_name()) + hexadecimal(owner) + "-" + hexadecimal(random_number());
}

std::optional<Owner> owner_of_scratch(std::string_view name) {
  const size_t at = name.rfind('@');
  if (!name.starts_with(scratch_prefix({})) || at == name.npos ||
      name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
    return std::nullopt;
  }
  return parse_hexadecimal(name.substr(at + 1, kDigits));
}

std::string journal_prefix(std::optional<uint64_t> inode) {
  return std::string(kFilePrefix) + "1-journal-" + (inode ? hexadecimal(*inode) + "-" : "");
}

std::string journal_name(uint64_t inode, Owner owner) { return journal_prefix(inode) + hexadecimal(owner); }

std::optional<Owner> owner_of_journal(std::string_view name) {
  if (!name.starts_with(journal_prefix()) || name.size() != journal_name(0, 0).size()) return std::nullopt;
  return parse_hexadecimal(name.substr(name.size() - kDigits));
}

}  // namespace hcompress::tiers
