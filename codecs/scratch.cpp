#include "codecs/scratch.h"

#include <deque>

#include "codecs/per_thread.h"

namespace hcompress::codecs {
namespace {

#ifdef __SANITIZE_ADDRESS__
// A buffer that is larger than was asked for would hide an overrun.
constexpr size_t kLargestKept = 0;
#else
// Only an element larger than a slab needs more.
constexpr size_t kLargestKept = size_t{4} << 20;
#endif

// Scratches live on the stack, so they end in reverse order, and the same code finds the same buffer each time.
struct Shelf {
  std::deque<Buffer> buffers;
  size_t in_use = 0;
};

}  // namespace

Scratch::Scratch(size_t size) {
  Shelf& shelf = per_thread<Shelf>();
  if (shelf.in_use == shelf.buffers.size()) shelf.buffers.emplace_back();
  home_ = &shelf.buffers[shelf.in_use];
  buffer_ = std::move(*home_);
  if (buffer_.capacity() <= size) {
    buffer_ = Buffer();  // realloc would copy the old bytes
    buffer_.reserve(size + 1);
  }
  buffer_.resize(size);
  ++shelf.in_use;
}

Scratch::~Scratch() {
  if (buffer_.capacity() <= kLargestKept) *home_ = std::move(buffer_);
  --per_thread<Shelf>().in_use;
}

}  // namespace hcompress::codecs
