#pragma once

#include <memory>
#include <vector>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// The memory that a thread keeps between chunks, and is not using now. Between calls to a codec, it may be moved to
// another thread.
struct Workspace {
  // Scratches end in reverse order, so the same code finds the same buffer on top each time.
  std::vector<Buffer> buffers;
  std::shared_ptr<void> zstd_contexts;

  static Workspace& of_this_thread();
};

}  // namespace hcompress::codecs
