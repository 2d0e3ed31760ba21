#include "config/log.h"

#include <fcntl.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/uio.h>
#endif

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

// One system call and no lock: lines stay whole among threads and processes, and a fork cannot strand a mutex.
#ifdef _WIN32
constexpr int kNotInherited = O_NOINHERIT;

bool write_line(int file, std::string_view prefix, std::string_view message) noexcept try {
  const std::string line = std::string(prefix).append(message) + '\n';
  return write(file, line.data(), line.size()) >= 0;
} catch (const std::bad_alloc&) {
  return false;
}
#else
constexpr int kNotInherited = O_CLOEXEC;

bool write_line(int file, std::string_view prefix, std::string_view message) noexcept {
  const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const std::array line{part(prefix), part(message), part("\n")};
  return writev(file, line.data(), line.size()) >= 0;
}
#endif

}  // namespace

bool log_enabled(LogLevel level) noexcept { return level != LogLevel::off && level <= wanted_level(); }

void write_log(LogLevel level, std::string_view message) noexcept {
  const int callers_errno = errno;
  std::array<char, 64> prefix{};
  const int length = std::snprintf(prefix.data(), prefix.size(), "hcompress[%d] %s: ", getpid(),
                                   kLevelNames[static_cast<size_t>(level)]);
  const std::string_view head(prefix.data(), length);
  const char* colon = std::strchr(setting(), ':');
  const int file = colon == nullptr ? -1 : open(colon + 1, O_WRONLY | O_APPEND | O_CREAT | kNotInherited, 0666);
  // There is nowhere left to report that standard error failed too.
  if (file < 0 || !write_line(file, head, message)) write_line(STDERR_FILENO, head, message);
  if (file >= 0) close(file);
  errno = callers_errno;
}

}  // namespace hcompress::config
