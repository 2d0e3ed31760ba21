#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace hcompress::tiers {

uint64_t checksum(std::span<const uint8_t> bytes);
// 32 hexadecimal digits that stand for `text` in a file name.
std::string digest(std::string_view text);

}  // namespace hcompress::tiers
