#include "tiers/fs/sharing.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <memory>

namespace hcompress::tiers {

bool is_on_network(const std::string& path) {
  // NFS, CIFS, SMB2, Lustre, GPFS, BeeGFS, Ceph and PanFS.
  constexpr std::array<uint32_t, 8> kTypes{0x6969,     0xFF534D42, 0xFE534D42, 0x0BD00BD0,
                                           0x47504653, 0x19830326, 0x00C36400, 0xAAD7AAEA};
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 && std::ranges::count(kTypes, static_cast<uint32_t>(system.f_type)) > 0;
}

bool has_writer(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return true;
  const int descriptor = fileno(file.get());
  // The file's owner gets a lease unless it is open for writing; network file systems refuse for other reasons too.
  // Should a writer come just then, the signal must be one that does not end the program.
  if (!is_on_network(path) && fcntl(descriptor, F_SETSIG, SIGURG) == 0) {
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0) return fcntl(descriptor, F_SETLEASE, F_UNLCK) != 0;
    if (errno == EAGAIN) return true;
  }
  // HDF5's own lock.
  if (flock(descriptor, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  return flock(descriptor, LOCK_UN) != 0;
}

}  // namespace hcompress::tiers
