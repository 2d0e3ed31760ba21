#include <zstd.h>
#include <zstd_errors.h>

#include "codecs/adapters/adapters.h"
#include "codecs/base/workspace.h"

namespace hcompress::codecs {
namespace {

// Each is made when it is first needed.
struct Contexts {
  std::shared_ptr<ZSTD_CCtx> packing;
  std::shared_ptr<ZSTD_DCtx> unpacking;
};

template <typename Context>
Context* made(std::shared_ptr<Context>& kept, Context* (*create)(), size_t (*destroy)(Context*)) {
  if (!kept) kept.reset(create(), destroy);
  if (!kept) throw std::bad_alloc();
  return kept.get();
}

Contexts& contexts() {
  std::shared_ptr<void>& kept = Workspace::of_this_thread().zstd_contexts;
  if (!kept) kept = std::make_shared<Contexts>();
  return *static_cast<Contexts*>(kept.get());
}

std::optional<size_t> pack(ByteView in, MutableBytes out, int level) {
  ZSTD_CCtx* context = made(contexts().packing, ZSTD_createCCtx, ZSTD_freeCCtx);
  const size_t size = ZSTD_compressCCtx(context, out.data(), out.size(), in.data(), in.size(), level);
  if (ZSTD_getErrorCode(size) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  return ZSTD_isError(size) != 0 ? std::nullopt : std::optional(size);
}

bool unpack(ByteView in, MutableBytes out) {
  ZSTD_DCtx* context = made(contexts().unpacking, ZSTD_createDCtx, ZSTD_freeDCtx);
  return ZSTD_decompressDCtx(context, out.data(), out.size(), in.data(), in.size()) == out.size();
}

}  // namespace

const Codec kZstd{if_encoding(pack), unpack, {1, 5, 19}};

}  // namespace hcompress::codecs
