// The files through which a test hands a program many inputs, so that one start of an emulator serves them all. A
// record is a 32-bit little-endian size and that many bytes.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace hcompress::testing {

inline void require(bool holds, const char* cause) {
  if (!holds) throw std::runtime_error(cause);
}

class Records {
 public:
  using Record = std::vector<uint8_t>;

  Records(const char* in, const char* out)
      : in_(std::fopen(in, "rb"), std::fclose), out_(std::fopen(out, "wb"), std::fclose) {
    require(in_ && out_, "cannot open the files");
  }

  std::optional<Record> read() {
    std::array<uint8_t, 4> size{};
    if (std::fread(size.data(), size.size(), 1, in_.get()) != 1) {
      require(std::ferror(in_.get()) == 0, "cannot read");
      return std::nullopt;
    }
    Record record(size[0] | size[1] << 8 | size[2] << 16 | size_t{size[3]} << 24);
    require(record.empty() || std::fread(record.data(), record.size(), 1, in_.get()) == 1, "a record is cut short");
    return record;
  }

  void write(std::string_view record) {
    for (int shift = 0; shift < 32; shift += 8)
      require(std::fputc(static_cast<int>(record.size() >> shift & 0xFF), out_.get()) != EOF, "cannot write");
    require(std::fwrite(record.data(), 1, record.size(), out_.get()) == record.size(), "cannot write");
    require(std::fflush(out_.get()) == 0, "cannot write");
  }

 private:
  using File = std::unique_ptr<FILE, int (*)(FILE*)>;

  File in_;
  File out_;
};

}  // namespace hcompress::testing
