#include "vol/mpi/shared_log.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "config/paths.h"
#include "vol/mpi/message.h"

namespace hcompress::vol {
namespace {

template <typename Result>
Result check_system(Result result, const char* action) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(),
                            std::string("cannot ") + action + " the ranks' list of writes");
  }
  return result;
}

bool is_on_nfs(int descriptor) {
  struct statfs system{};
  check_system(fstatfs(descriptor, &system), "place");
  return system.f_type == NFS_SUPER_MAGIC;
}

}  // namespace

SharedLog::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

SharedLog::SharedLog(const std::string& file, Communicator& ranks) {
  constexpr int kFlags = O_APPEND | O_CLOEXEC;
  const bool is_first = ranks.rank() == 0;
  std::string path = std::filesystem::path(file).replace_filename(".hcompress-writes-XXXXXX");
  Buffer place;
  ranks.agree([&] {
    if (!is_first) return;
    put_bytes(place, bytes_of(config::host_name()));
    log_.number = check_system(mkostemp(path.data(), kFlags), "create");
    put_bytes(place, bytes_of(path));
  });

  const auto remove_name = [&] {
    if (is_first) unlink(path.c_str());
  };
  try {
    place = ranks.from_first(place);
    ranks.agree([&] {
      if (is_first) return;
      MessageReader reader(place);
      const bool is_beside_first = std::ranges::equal(reader.get_bytes(), bytes_of(config::host_name()));
      const ByteView name = reader.get_bytes();
      path.assign(name.begin(), name.end());
      log_.number = check_system(open(path.c_str(), O_RDWR | O_NOFOLLOW | kFlags), "open");
      if (!is_beside_first && is_on_nfs(log_.number))
        throw std::runtime_error("NFS cannot order the appends of several nodes");
    });
  } catch (...) {
    remove_name();
    throw;
  }
  remove_name();
}

uint64_t SharedLog::append(ByteView bytes) const {
  const ssize_t written = TEMP_FAILURE_RETRY(write(log_.number, bytes.data(), bytes.size()));
  if (static_cast<size_t>(check_system(written, "add to")) != bytes.size()) {
    throw std::runtime_error("cannot add to the ranks' list of writes: the destination is full");
  }
  return check_system(lseek(log_.number, 0, SEEK_CUR), "add to");
}

uint64_t SharedLog::size() const {
  struct stat status{};
  check_system(fstat(log_.number, &status), "read");
  return status.st_size;
}

Buffer SharedLog::read(uint64_t offset, size_t size) const {
  Buffer bytes(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(log_.number, bytes.data() + done, size - done, offset + done));
    if (check_system(count, "read") == 0) throw std::runtime_error("the ranks' list of writes is cut short");
    done += count;
  }
  return bytes;
}

void SharedLog::clear() const {
  if (size() > 0) check_system(ftruncate(log_.number, 0), "empty");
}

}  // namespace hcompress::vol
