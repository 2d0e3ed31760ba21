// decode_chunks CHUNKS RESULTS: decodes each record of one file into two of the other, its status and then its bytes or
// its message.
#include <hcompress_decoder.h>

#include <string>

#include "records.h"

namespace {

using hcompress::testing::Records;

constexpr size_t kLargestDecoded = 64 << 20;

std::pair<int, std::string> decode(const Records::Record& chunk) {
  hcompress_decoder_error error{};
  size_t size = 0;
  int status = hcompress_decoder_size(chunk.data(), chunk.size(), &size, &error);
  if (status != 0) return {status, error.message};
  // A larger one is refused for the size that we pass.
  std::string data(size <= kLargestDecoded ? size : 0, '\0');
  status = hcompress_decoder_decode(chunk.data(), chunk.size(), data.data(), data.size(), &error);
  return {status, status == 0 ? data : error.message};
}

}  // namespace

int main(int count, char** arguments) try {
  hcompress::testing::require(count == 3, "usage: decode_chunks CHUNKS RESULTS");
  Records records(arguments[1], arguments[2]);
  while (const auto chunk = records.read()) {
    const auto [status, result] = decode(*chunk);
    records.write(std::to_string(status));
    records.write(result);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
