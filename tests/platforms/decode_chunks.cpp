// decode_chunks CHUNKS RESULTS: decodes each record of one file into two of the other, its status and then its bytes or
// its message. A record is a 32-bit little-endian size and that many bytes. One start of an emulator so serves them
// all.
#include <hcompress_decoder.h>

#include <array>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr size_t kLargestDecoded = 64 << 20;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

void require(bool holds, const char* cause) {
  if (!holds) throw std::runtime_error(cause);
}

bool read_record(FILE* file, std::vector<char>& record) {
  std::array<unsigned char, 4> size{};
  if (std::fread(size.data(), size.size(), 1, file) != 1) return false;
  record = std::vector<char>(size[0] | size[1] << 8 | size[2] << 16 | size_t{size[3]} << 24);
  require(record.empty() || std::fread(record.data(), record.size(), 1, file) == 1, "a record is cut short");
  return true;
}

void write_record(FILE* file, const std::string& record) {
  for (int shift = 0; shift < 32; shift += 8)
    require(std::fputc(static_cast<int>(record.size() >> shift & 0xFF), file) != EOF, "cannot write");
  require(std::fwrite(record.data(), 1, record.size(), file) == record.size(), "cannot write");
}

std::pair<int, std::string> decode(const std::vector<char>& chunk) {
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
  require(count == 3, "usage: decode_chunks CHUNKS RESULTS");
  const File in(std::fopen(arguments[1], "rb"), std::fclose);
  const File out(std::fopen(arguments[2], "wb"), std::fclose);
  require(in && out, "cannot open the files");
  for (std::vector<char> chunk; read_record(in.get(), chunk);) {
    const auto [status, result] = decode(chunk);
    write_record(out.get(), std::to_string(status));
    write_record(out.get(), result);
  }
  require(std::ferror(in.get()) == 0 && std::fflush(out.get()) == 0, "cannot read or write");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
