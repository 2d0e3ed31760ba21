#include "vol/file_format/superblock.h"

#include <array>
#include <bit>
#include <optional>
#include <vector>

#include "codecs/base/bytes.h"

namespace hcompress::vol {
namespace {

// From the HDF5 File Format Specification, version 3 of the superblock.
constexpr std::array<uint8_t, 9> kSignatureAndVersion{0x89, 'H', 'D', 'F', '\r', '\n', 0x1A, '\n', 3};
constexpr size_t kOffsetSizeAt = 9;
constexpr size_t kFlagsAt = 11;
constexpr size_t kFixedSize = 12;
constexpr uint8_t kSwmrFlag = 4;

struct Superblock {
  uint64_t address;
  std::vector<uint8_t> bytes;  // without the checksum
};

std::optional<Superblock> find_flagged(tiers::File& file) {
  const uint64_t size = file.status().size;
  // After a user block, it is at 512 times a power of two.
  for (uint64_t address = 0; address + kFixedSize <= size; address = std::max<uint64_t>(512, 2 * address)) {
    std::vector<uint8_t> bytes(kFixedSize);
    file.read(address, bytes);
    if (!std::equal(kSignatureAndVersion.begin(), kSignatureAndVersion.end() - 1, bytes.begin())) continue;
    if (!std::equal(kSignatureAndVersion.begin(), kSignatureAndVersion.end(), bytes.begin()) || bytes[kFlagsAt] == 0)
      break;
    const size_t length = kFixedSize + size_t{4} * bytes[kOffsetSizeAt];
    if (address + length + sizeof(uint32_t) > size) break;
    bytes.resize(length + sizeof(uint32_t));
    file.read(address, bytes);
    const auto stored = load<uint32_t>(&bytes[length]);
    bytes.resize(length);
    if (stored == lookup3(bytes)) return Superblock{address, std::move(bytes)};
    break;
  }
  return std::nullopt;
}

struct OldSuperblock {
  std::vector<uint8_t> bytes;  // as far as the address of the file's end, or of the checksum if there is one
  size_t end_at;
  bool has_checksum;
};

std::optional<OldSuperblock> find_plainest(tiers::File& file) {
  constexpr size_t kEnough = 48;
  if (file.status().size < kEnough) return std::nullopt;
  std::vector<uint8_t> bytes(kEnough);
  file.read(0, bytes);
  const uint8_t version = bytes[8];
  if (!std::equal(kSignatureAndVersion.begin(), kSignatureAndVersion.end() - 1, bytes.begin()) ||
      (version != 0 && version != 2)) {
    return std::nullopt;
  }
  // The sizes of addresses and of lengths; then the addresses of the base, of the extension and of the end.
  const size_t sizes_at = version == 0 ? 13 : kOffsetSizeAt;
  const size_t base_at = version == 0 ? 24 : kFixedSize;
  if (bytes[sizes_at] != 8 || bytes[sizes_at + 1] != 8 || load<uint64_t>(&bytes[base_at]) != 0 ||
      load<uint64_t>(&bytes[base_at + 8]) != UINT64_MAX) {
    return std::nullopt;
  }
  if (version == 2) bytes.resize(kEnough - sizeof(uint32_t));
  return OldSuperblock{std::move(bytes), base_at + 16, version == 2};
}

void append_checksum(std::vector<uint8_t>& bytes) {
  const auto checksum = std::bit_cast<std::array<uint8_t, 4>>(lookup3(bytes));
  bytes.insert(bytes.end(), checksum.begin(), checksum.end());
}

}  // namespace

// Jenkins' lookup3 with a seed of 0.
uint32_t lookup3(std::vector<uint8_t> bytes) {
  std::array<uint32_t, 3> state{};
  state.fill(0xDEADBEEF + static_cast<uint32_t>(bytes.size()));
  bytes.resize((bytes.size() + sizeof state - 1) / sizeof state * sizeof state);
  for (size_t at = 0; at < bytes.size(); at += sizeof state) {
    for (size_t step = 0; const int turn : {4, 6, 8, 16, 19, 4}) {
      if (at == 0) break;
      uint32_t& target = state[step % 3];
      uint32_t& source = state[(step + 2) % 3];
      target = (target - source) ^ std::rotl(source, turn);
      source += state[++step % 3];
    }
    for (size_t word = 0; word < state.size(); ++word) state[word] += load<uint32_t>(&bytes[at + 4 * word]);
  }
  for (size_t step = 0; const int turn : {14, 11, 25, 16, 4, 14, 24}) {
    const uint32_t source = state[++step % 3];
    uint32_t& target = state[(step + 1) % 3];
    target = (target ^ source) - std::rotl(source, turn);
  }
  return state[2];
}

uint64_t end_of_addresses(tiers::File& file, uint64_t address) {
  const auto head = file.read_value<std::array<uint8_t, 14>>(address);
  const uint8_t version = head[8];
  if (version >= 2) return address + kFixedSize + uint64_t{4} * head[kOffsetSizeAt] + sizeof(uint32_t);
  return address + (version == 0 ? 24 : 28) + uint64_t{4} * head[13];
}

bool can_be_extended(tiers::File& file) {
  const std::optional<OldSuperblock> found = find_plainest(file);
  return found && load<uint64_t>(&found->bytes[found->end_at]) == file.status().size;
}

void take_in_appended_bytes(tiers::File& file) {
  auto [bytes, end_at, has_checksum] = find_plainest(file).value();
  store(&bytes[end_at], file.status().size);
  if (has_checksum) append_checksum(bytes);
  file.write(0, bytes);
}

bool has_write_flag(tiers::File& file) { return find_flagged(file).has_value(); }

void clear_write_flag(tiers::File& file, bool also_for_swmr) {
  std::optional<Superblock> found = find_flagged(file);
  if (!found || ((found->bytes[kFlagsAt] & kSwmrFlag) != 0 && !also_for_swmr)) return;
  auto& [address, bytes] = *found;
  bytes[kFlagsAt] = 0;
  append_checksum(bytes);
  file.write(address, bytes);
  file.sync();
}

std::vector<uint8_t> without_write_flag(ByteView bytes) {
  if (bytes.size() < kFixedSize || !std::ranges::equal(bytes.first(kSignatureAndVersion.size()), kSignatureAndVersion))
    return {};
  const size_t length = kFixedSize + size_t{4} * bytes[kOffsetSizeAt];
  if (bytes[kFlagsAt] == 0 || (bytes[kFlagsAt] & kSwmrFlag) != 0 || bytes.size() < length + sizeof(uint32_t)) return {};
  std::vector<uint8_t> changed(bytes.begin(), bytes.begin() + length);
  changed[kFlagsAt] = 0;
  append_checksum(changed);
  changed.insert(changed.end(), bytes.begin() + changed.size(), bytes.end());
  return changed;
}

}  // namespace hcompress::vol
