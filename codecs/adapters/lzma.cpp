#include <lzma.h>

#include "codecs/adapters/adapters.h"

namespace hcompress::codecs {
namespace {

// Raw LZMA2. The window follows from the size, so no header is needed, and small streams set up small tables.
struct Chain {
  lzma_options_lzma options{};  // NOLINT(bugprone-invalid-enum-default-initialization): the preset fills it
  std::array<lzma_filter, 2> filters{{{LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN, nullptr}}};

  Chain(size_t raw_size, int level) {
    lzma_lzma_preset(&options, level);
    options.dict_size = std::clamp<size_t>(raw_size, LZMA_DICT_SIZE_MIN, size_t{1} << 23);
  }
};

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  const Chain chain(in.size(), level);
  size_t size = 0;
  const lzma_ret status =
      lzma_raw_buffer_encode(chain.filters.data(), nullptr, in.data(), in.size(), out.data(), &size, out.size());
  if (status == LZMA_MEM_ERROR) throw std::bad_alloc();
  return status == LZMA_OK ? std::optional(size) : std::nullopt;
}

bool unpack(ByteView in, MutableBytes out) {
  const Chain chain(out.size(), 0);
  size_t consumed = 0;
  size_t size = 0;
  const lzma_ret status = lzma_raw_buffer_decode(chain.filters.data(), nullptr, in.data(), &consumed, in.size(),
                                                 out.data(), &size, out.size());
  return status == LZMA_OK && size == out.size();
}

}  // namespace

const Codec kLzma{if_encoding(pack), unpack, {0, 2, 6}};

}  // namespace hcompress::codecs
