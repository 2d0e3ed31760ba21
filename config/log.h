// Messages for whoever asks for them. HCOMPRESS_LOG is warning, info or debug, and then optionally ":FILE" to append to
// a file instead of standard error. Unset, empty, 0 or off, nothing is written.
#pragma once

#include <cstdint>
#include <sstream>
#include <string_view>

namespace hcompress::config {

enum class LogLevel : uint8_t { off, warning, info, debug };

bool log_enabled(LogLevel level) noexcept;
// One whole line, from any thread.
void write_log(LogLevel level, std::string_view message) noexcept;

// Joins `parts` as a stream would. Safe in destructors and C callbacks.
template <typename... Parts>
void log(LogLevel level, const Parts&... parts) noexcept {
  if (!log_enabled(level)) return;
  try {
    std::ostringstream message;
    (message << ... << parts);
    write_log(level, message.str());
  } catch (...) {
    write_log(level, "out of memory for a message");
  }
}

template <typename... Parts>
void log_warning(const Parts&... parts) noexcept {
  log(LogLevel::warning, parts...);
}

template <typename... Parts>
void log_info(const Parts&... parts) noexcept {
  log(LogLevel::info, parts...);
}

template <typename... Parts>
void log_debug(const Parts&... parts) noexcept {
  log(LogLevel::debug, parts...);
}

}  // namespace hcompress::config
