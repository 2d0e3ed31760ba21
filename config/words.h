// Names as people type them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace hcompress::config {

using Names = std::vector<std::string_view>;

std::string_view trimmed(std::string_view text, std::string_view outer = " \t\r\n");

// In lower case, without outer spaces, and with underscores for inner spaces and hyphens.
std::string canonical(std::string_view word);

// The index of `word` in `choices`. Throws std::invalid_argument with the nearest choice; `what` is "key",
// "priority"...
size_t choose(std::string_view word, const Names& choices, std::string_view what);

}  // namespace hcompress::config
