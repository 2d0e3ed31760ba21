#include "vol/file_format/hole_list.h"

#include "codecs/base/checksum.h"

namespace hcompress::vol {
namespace {

constexpr std::array<uint8_t, 8> kMagicAndVersion{'H', 'C', 'h', 'o', 'l', 'e', 0, 1};
constexpr uint64_t kMostHoles = uint64_t{1} << 20;

struct Hole {
  uint64_t address;
  uint64_t size;
};

struct Trailer {
  uint64_t count;
  uint64_t end;  // its own
  std::array<uint8_t, 8> magic;
  uint64_t checksum;
};

uint64_t checksum_of(ByteView list) { return codecs::xxh3(list.first(list.size() - sizeof(uint64_t))); }

}  // namespace

Buffer hole_list(const tiers::FreeExtents& holes, uint64_t address, uint64_t base) {
  Buffer list;
  uint64_t listed_bytes = 0;
  for (const auto& [start, size] : holes.all()) {
    if (list.size() == kMostHoles * sizeof(Hole)) break;
    list.append(tiers::bytes_of_value(Hole{start - base, size}));
    listed_bytes += size;
  }
  const uint64_t size = list.size() + sizeof(Trailer);
  if (listed_bytes < 4 * size) return {};
  list.append(tiers::bytes_of_value(Trailer{list.size() / sizeof(Hole), address + size - base, kMagicAndVersion, 0}));
  store(list.end() - sizeof(uint64_t), checksum_of(list));
  return list;
}

Buffer take_hole_list(tiers::File& file, uint64_t end, uint64_t base) {
  if (end - base < sizeof(Trailer) || end > file.status().size) return {};
  const auto trailer = file.read_value<Trailer>(end - sizeof(Trailer));
  if (trailer.magic != kMagicAndVersion || trailer.end != end - base || trailer.count > kMostHoles) return {};
  const uint64_t size = trailer.count * sizeof(Hole) + sizeof(Trailer);
  if (size > end - base) return {};
  Buffer list(size);
  file.read(end - size, list);
  if (checksum_of(list) != trailer.checksum) return {};
  file.write(end - kNoHoleList.size(), kNoHoleList);
  return list;
}

tiers::FreeExtents holes_in(ByteView list, uint64_t end, uint64_t base) {
  tiers::FreeExtents holes;
  if (list.empty()) return holes;
  const uint64_t own_start = end - base - list.size();
  for (uint64_t at = 0, least = 1; at + sizeof(Trailer) < list.size(); at += sizeof(Hole)) {
    const auto hole = load<Hole>(&list[at]);
    if (hole.address < least || hole.address >= own_start || hole.size == 0 || hole.size > own_start - hole.address)
      return {};
    holes.add(base + hole.address, hole.size);
    least = hole.address + hole.size;
  }
  holes.add(base + own_start, list.size());
  return holes;
}

}  // namespace hcompress::vol
