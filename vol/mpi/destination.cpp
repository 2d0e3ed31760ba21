#include "vol/mpi/destination.h"

#include <sys/stat.h>

#include <filesystem>
#include <system_error>

namespace hcompress::vol {

std::string absolute_path(std::string_view name) {
  std::error_code stays_empty;
  return std::filesystem::absolute(name, stays_empty);
}

MpiDestination::MpiDestination(const std::string& name, Communicator& ranks)
    : ranks_(ranks), paths_{absolute_path(name)}, before_(open_descriptors()) {
  const size_t colon = name.find(':');
  if (colon == name.npos) return;
  paths_.push_back(absolute_path(name.substr(colon + 1)));
  ranks.try_to_open(name, [this] { chosen_ = newly_opened() == 2 ? 1 : 0; });
}

std::map<int, MpiDestination::Inode> MpiDestination::open_descriptors() {
  std::map<int, Inode> descriptors;
  std::error_code finds_none;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", finds_none)) {
    const int number = std::stoi(entry.path().filename());
    struct stat status{};
    if (fstat(number, &status) == 0 && S_ISREG(status.st_mode)) descriptors[number] = {status.st_dev, status.st_ino};
  }
  return descriptors;
}

unsigned MpiDestination::newly_opened() {
  opened_.reset();
  for (const auto& [number, inode] : open_descriptors()) {
    if (const auto earlier = before_.find(number); earlier != before_.end() && earlier->second == inode) continue;
    for (size_t index = 0; index < paths_.size(); ++index) {
      struct stat status{};
      if (stat(paths_[index].c_str(), &status) != 0 || inode != Inode(status.st_dev, status.st_ino)) continue;
      opened_ = inode;
      return 1U << index;
    }
  }
  return 0;
}

// ROMIO may leave the opening to some of the ranks.
bool MpiDestination::confirm() {
  const unsigned seen = ranks_.combine([this] { return newly_opened(); });
  if (!std::has_single_bit(seen)) return false;
  chosen_ = std::countr_zero(seen);
  return true;
}

std::unique_ptr<tiers::File> MpiDestination::open() const {
  std::unique_ptr<tiers::File> file = tiers::posix_storage().open_destination(path(), true);
  if (opened_ && file->status().identity.inode != opened_->second)
    throw std::system_error(ENOENT, std::generic_category(), path() + " was replaced while it was opened");
  return file;
}

}  // namespace hcompress::vol
