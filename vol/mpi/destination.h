// Which file a name stands for under MPI-IO, which gives out no descriptor. ROMIO takes "ufs:out.h5" for out.h5 on a
// file system of that kind, and OMPIO for itself, so the descriptors that an open leaves are what decides.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tiers/fs/storage.h"
#include "vol/mpi/communicator.h"

namespace hcompress::vol {

// Empty if the working directory is gone.
std::string absolute_path(std::string_view name);

class MpiDestination {
 public:
  MpiDestination(const std::string& name, Communicator& ranks);

  // Absolute. Until confirm(), that of the file which MPI would open, if there is one.
  const std::string& path() const { return paths_[chosen_]; }
  // Just before HDF5 opens it, when our own drains of it have ended: MPI may be given a number that they had.
  void note_descriptors() { before_ = descriptors(); }
  // Collective, once HDF5 has opened it. False unless some rank was seen to, and all who did agree.
  bool confirm();
  // Throws std::system_error, also if the path has come to stand for another file than MPI's.
  std::unique_ptr<tiers::File> open() const;

 private:
  using Inode = std::pair<uint64_t, uint64_t>;  // with its device

  struct Opened {
    size_t path = 0;
    Inode inode;

    bool operator==(const Opened&) const = default;
  };

  // Those of `paths_` alone. Another file may be closed at any time, and leave both its number and its inode to ours.
  std::map<int, Opened> descriptors() const;
  // One bit for each path.
  unsigned newly_opened();

  Communicator& ranks_;
  std::vector<std::string> paths_;
  size_t chosen_ = 0;
  std::map<int, Opened> before_;
  std::optional<Inode> opened_;
};

}  // namespace hcompress::vol
