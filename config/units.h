// Quantities as people type them. Letter case and spaces do not matter. kB, MB, GB and TB are powers of 1000; KiB, MiB,
// GiB and TiB, and the bare K, M, G and T, are powers of 1024. The parsers throw std::invalid_argument with the cause.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hcompress::config {

// "4GiB", "4 GB", "4g", "4096": in bytes.
uint64_t parse_size(std::string_view text);
// "100MB/s", "2 GiB/s", "10Gbit/s", "1e8": in bytes a second, above zero.
double parse_bandwidth(std::string_view text);
// "50us", "2 ms", "0.1s": in seconds.
double parse_duration(std::string_view text);

// "1.5 MiB", for messages.
std::string format_size(double bytes);

}  // namespace hcompress::config
