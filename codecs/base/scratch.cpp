#include "codecs/base/scratch.h"

#include "codecs/base/workspace.h"

namespace hcompress::codecs {
namespace {

#ifdef __SANITIZE_ADDRESS__
// A buffer that is larger than was asked for would hide an overrun.
constexpr size_t kLargestKept = 0;
#else
// Only an element larger than a slab needs more.
constexpr size_t kLargestKept = size_t{4} << 20;
#endif

}  // namespace

Scratch::Scratch(size_t size) : Scratch(size, Workspace::of_this_thread().buffers) {}

Scratch::Scratch(size_t size, std::vector<Buffer>& home) : home_(home) {
  if (!home_.empty()) {
    buffer_ = std::move(home_.back());
    home_.pop_back();
  }
  if (buffer_.capacity() <= size) {
    buffer_ = Buffer();  // realloc would copy the old bytes
    buffer_.reserve(size + 1);
  }
  buffer_.resize(size);
}

Scratch::~Scratch() {
  try {
    home_.push_back(buffer_.capacity() <= kLargestKept ? std::move(buffer_) : Buffer());
  } catch (const std::bad_alloc&) {
    buffer_ = Buffer();
  }
}

}  // namespace hcompress::codecs
