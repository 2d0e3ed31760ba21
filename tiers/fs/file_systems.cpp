#include "tiers/fs/file_systems.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>

#include "codecs/base/bytes.h"

namespace hcompress::tiers {
namespace {

enum Type : uint32_t {
  kNfs = 0x6969,
  kCifs = 0xFF534D42,
  kSmb2 = 0xFE534D42,
  kLustre = 0x0BD00BD0,
  kGpfs = 0x47504653,
  kBeeGfs = 0x19830326,
  kCeph = 0x00C36400,
  kPanFs = 0xAAD7AAEA,
  kZfs = 0x2FC12FC1,
};

bool is_on_any(const std::string& path, std::initializer_list<Type> types) {
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 && std::ranges::count(types, static_cast<uint32_t>(system.f_type)) > 0;
}

// 0 beyond the end.
template <typename Number>
Number number_at(ByteView bytes, uint64_t offset) {
  return offset + sizeof(Number) <= bytes.size() ? load<Number>(&bytes[offset]) : 0;
}

}  // namespace

bool is_on_network(const std::string& path) {
  return is_on_any(path, {kNfs, kCifs, kSmb2, kLustre, kGpfs, kBeeGfs, kCeph, kPanFs});
}

bool is_on_nfs(const std::string& path) { return is_on_any(path, {kNfs}); }

bool is_coherent_between_hosts(const std::string& path) { return is_on_any(path, {kLustre, kGpfs}); }

// A client that caches the data need not tell its server of a read.
bool records_access_times(const std::string& path) {
  struct statvfs system{};
  return statvfs(path.c_str(), &system) == 0 && (system.f_flag & ST_NOATIME) == 0 && !is_on_network(path);
}

// A copy shares the first block too. ZFS clones, but does not tell.
bool may_have_clone(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  alignas(fiemap) std::array<uint8_t, sizeof(fiemap) + sizeof(fiemap_extent)> request{};
  auto& map = *reinterpret_cast<fiemap*>(request.data());
  map.fm_length = FIEMAP_MAX_OFFSET;
  map.fm_extent_count = 1;
  if (!file || ioctl(fileno(file.get()), FS_IOC_FIEMAP, &map) != 0) return is_on_any(path, {kZfs});
  return (load<fiemap_extent>(&request[sizeof(fiemap)]).fe_flags & FIEMAP_EXTENT_SHARED) != 0;
}

// The attribute is a lov_user_md of lustre_user.h, or a lov_comp_md_v1 with one of those for each part of the file.
uint64_t stripe_size(const std::string& path) {
  constexpr std::array<uint32_t, 2> kPlain{0x0BD10BD0, 0x0BD30BD0};
  constexpr uint32_t kComposite = 0x0BD60BD0;
  if (!is_on_any(path, {kLustre})) return 0;
  Buffer layout(XATTR_SIZE_MAX);
  layout.resize(std::max<ssize_t>(0, getxattr(path.c_str(), "lustre.lov", layout.data(), layout.size())));
  uint64_t start = 0;
  if (const uint64_t parts = number_at<uint16_t>(layout, 14); number_at<uint32_t>(layout, 0) == kComposite && parts > 0)
    start = number_at<uint32_t>(layout, 32 + 48 * (parts - 1) + 24);
  return std::ranges::count(kPlain, number_at<uint32_t>(layout, start)) > 0 ? number_at<uint32_t>(layout, start + 24)
                                                                            : 0;
}

}  // namespace hcompress::tiers
