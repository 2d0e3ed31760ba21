#include "config/log.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "config/environment.h"

namespace hcompress::config {
namespace {

constexpr std::array kLevelNames{"off", "warning", "info", "debug"};

const char* setting() { return environment().log.c_str(); }

LogLevel wanted_level() {
  const char* value = setting();
  if (*value == '\0') return LogLevel::off;
  const size_t length = std::strcspn(value, ":");
  const auto is = [&](const char* name) {
    return length == std::strlen(name) && strncasecmp(value, name, length) == 0;
  };
  if (is("0") || is("off") || is("no") || is("false") || is("none")) return LogLevel::off;
  if (is("warning") || is("warn") || is("error")) return LogLevel::warning;
  return is("debug") ? LogLevel::debug : LogLevel::info;
}

}  // namespace

bool log_enabled(LogLevel level) noexcept { return level != LogLevel::off && level <= wanted_level(); }

void write_log(LogLevel level, std::string_view message) noexcept {
  const int callers_errno = errno;
  std::array<char, 64> prefix{};
  const int length = std::snprintf(prefix.data(), prefix.size(), "hcompress[%d] %s: ", getpid(),
                                   kLevelNames[static_cast<size_t>(level)]);
  char newline = '\n';
  // One system call and no lock: lines stay whole among threads and processes, and a fork cannot strand a mutex.
  const std::array<iovec, 3> line{{{prefix.data(), static_cast<size_t>(length)},
                                   {const_cast<char*>(message.data()), message.size()},
                                   {&newline, 1}}};
  const char* colon = std::strchr(setting(), ':');
  const int file = colon == nullptr ? -1 : open(colon + 1, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0 || writev(file, line.data(), line.size()) < 0) {
    // There is nowhere left to report that this failed.
    [[maybe_unused]] const ssize_t written = writev(STDERR_FILENO, line.data(), line.size());
  }
  if (file >= 0) close(file);
  errno = callers_errno;
}

}  // namespace hcompress::config
