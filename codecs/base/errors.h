#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace hcompress::codecs {

class DamagedChunk : public std::runtime_error {
 public:
  explicit DamagedChunk(const std::string& cause) : std::runtime_error("damaged chunk: " + cause) {}
};

class PendingChunk : public std::runtime_error {
 public:
  PendingChunk() : std::runtime_error("this chunk is still staged in the tiers: run `hcompress drain` on the file") {}
};

class MissingCodec : public std::runtime_error {
 public:
  explicit MissingCodec(std::string_view codec)
      : std::runtime_error("this data needs the codec " + std::string(codec) +
                           ", which this build of hcompress leaves out: add its library to HCOMPRESS_CODECS") {}
};

inline void require_intact(bool holds, const char* cause) {
  if (!holds) [[unlikely]] {
    throw DamagedChunk(cause);
  }
}

}  // namespace hcompress::codecs
