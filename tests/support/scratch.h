// What tests need from outside the process, undone when they end.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>
#include "config/environment.h"

namespace hcompress::testing {

class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "hcompress-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ / name; }

  std::string write(const std::string& name, const std::string& text) const {
    std::ofstream(path_ / name, std::ios::binary) << text;
    return path_ / name;
  }

  std::string read(const std::string& name) const {
    std::ifstream file(path_ / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  // Under `name`, at any depth, but for a tier's note of its usage.
  std::vector<std::filesystem::path> files(const std::string& name = ".") const {
    std::vector<std::filesystem::path> found;
    if (!std::filesystem::exists(path_ / name)) return found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_ / name)) {
      if (entry.is_regular_file() && entry.path().string().find("-usage-") == std::string::npos)
        found.push_back(entry.path());
    }
    return found;
  }

 private:
  std::filesystem::path path_;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
    config::read_environment();
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_);
    config::read_environment();
  }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// Runs `body` in a forked child, whose exit status is its result, or 255 if it throws.
template <typename Body>
pid_t start_child(Body body) {
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child > 0) return child;
  try {
    _exit(body());
  } catch (...) {
    _exit(255);
  }
}

inline int exit_status(pid_t child) {
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace hcompress::testing
