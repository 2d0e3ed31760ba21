// The files that the program has closed, and that this process still works on. A normal exit waits for them.
#pragma once

#include <memory>
#include <vector>

namespace hcompress::engine {

class StagedFile;

class BackgroundDrains {
 public:
  // False in a forked child, and once the process is exiting. Waits for the oldest if there are many.
  static bool add(std::shared_ptr<StagedFile> file);
  static void remove(const StagedFile* file) noexcept;
  // Oldest first.
  static std::vector<std::shared_ptr<StagedFile>> all();
};

}  // namespace hcompress::engine
