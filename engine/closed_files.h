// The files that the program has closed, and that this process still works on. A normal exit waits for them.
#pragma once

#include <memory>
#include <vector>

namespace hcompress::engine {

class Backlog;

class ClosedFiles {
 public:
  // False in a forked child, and once the process is exiting. Waits for the oldest if there are many.
  static bool add(std::shared_ptr<Backlog> backlog);
  static void remove(const Backlog* backlog) noexcept;
  // Oldest first.
  static std::vector<std::shared_ptr<Backlog>> all();
};

}  // namespace hcompress::engine
