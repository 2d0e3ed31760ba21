#include <zstd.h>
#include <zstd_errors.h>

#include "codecs/adapters/adapters.h"
#include "codecs/base/workspace.h"

namespace hcompress::codecs {
namespace {

struct Contexts {
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> packing{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> unpacking{ZSTD_createDCtx(), ZSTD_freeDCtx};

  Contexts() {
    if (!packing || !unpacking) throw std::bad_alloc();
  }
};

Contexts& contexts() {
  std::shared_ptr<void>& kept = Workspace::of_this_thread().zstd_contexts;
  if (!kept) kept = std::make_shared<Contexts>();
  return *static_cast<Contexts*>(kept.get());
}

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  ZSTD_CCtx* context = contexts().packing.get();
  const size_t size = ZSTD_compressCCtx(context, out.data(), out.size(), in.data(), in.size(), level);
  if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  return ZSTD_isError(size) != 0 ? std::nullopt : std::optional(size);
}

bool unpack(ByteView in, MutableBytes out) {
  ZSTD_DCtx* context = contexts().unpacking.get();
  return ZSTD_decompressDCtx(context, out.data(), out.size(), in.data(), in.size()) == out.size();
}

}  // namespace

const Codec kZstd{pack, unpack, {1, 5, 19}};

}  // namespace hcompress::codecs
