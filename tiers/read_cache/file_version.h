// One state of an HDF5 file. Its files in the read cache are named after it, and so are found for no other.
#pragma once

#include "tiers/fs/storage.h"

namespace hcompress::tiers {

class FileVersion {
 public:
  // Nothing if there is no such regular file.
  static std::optional<FileVersion> of(const std::string& path);
  // Also nothing if the file could change without getting another version: it is open for writing, or was changed
  // within the present tick of its clock. Waits for the end of a short tick.
  static std::optional<FileVersion> stable(const std::string& path);

  const std::string& path() const { return path_; }  // without links
  // Two parts of a file name: the first stands for the path, and the second starts with it.
  const std::string& name_of_path() const { return name_of_path_; }
  std::string name() const;
  uint64_t size() const { return status_.size; }
  bool is_current() const;

 private:
  std::string path_;
  std::string name_of_path_;
  FileStatus status_;
};

}  // namespace hcompress::tiers
