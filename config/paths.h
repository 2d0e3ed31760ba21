// Paths as the configuration writes them.
#pragma once

#include <string>
#include <string_view>

namespace hcompress::config {

inline constexpr std::string_view kRankPlaceholder = "{rank}";

std::string host_name();

// Expands ~, $VAR, ${VAR} and {host}, and keeps {rank}. Throws std::invalid_argument on an unset variable or an unknown
// placeholder.
std::string expand(std::string_view path);
// Likewise, and takes a relative result from the directory of the file `origin`.
std::string expand_path(std::string_view path, const std::string& origin);

}  // namespace hcompress::config
