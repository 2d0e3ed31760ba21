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
    : ranks_(ranks), paths_{absolute_path(name)} {
  const size_t colon = name.find(':');
  if (colon == name.npos) return;
  paths_.push_back(absolute_path(name.substr(colon + 1)));
  note_descriptors();
  ranks.try_to_open(name, [this] { chosen_ = newly_opened() == 2 ? 1 : 0; });
}

std::map<int, MpiDestination::Opened> MpiDestination::descriptors() const {
  std::map<Inode, size_t> existing;
  struct stat status{};
  for (size_t index = 0; index < paths_.size(); ++index) {
    if (stat(paths_[index].c_str(), &status) == 0 && S_ISREG(status.st_mode))
      existing.emplace(Inode(status.st_dev, status.st_ino), index);
  }
  std::map<int, Opened> found;
  if (existing.empty()) return found;
  std::error_code finds_none;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", finds_none)) {
    const int number = std::stoi(entry.path().filename());
    if (fstat(number, &status) != 0) continue;
    if (const auto file = existing.find({status.st_dev, status.st_ino}); file != existing.end())
      found[number] = {file->second, file->first};
  }
  return found;
}

unsigned MpiDestination::newly_opened() {
  opened_.reset();
  for (const auto& [number, file] : descriptors()) {
    if (const auto earlier = before_.find(number); earlier != before_.end() && earlier->second == file) continue;
    opened_ = file.inode;
    return 1U << file.path;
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
