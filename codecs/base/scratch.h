#pragma once

#include <vector>

#include "codecs/base/bytes.h"

namespace hcompress::codecs {

// Working memory that the thread keeps for its next chunk: fresh pages cost more than most transforms do.
class Scratch {
 public:
  explicit Scratch(size_t size = 0);
  // From a stack of buffers other than the thread's workspace.
  Scratch(size_t size, std::vector<Buffer>& home);
  ~Scratch();

  Buffer& buffer() { return buffer_; }
  uint8_t* data() { return buffer_.data(); }
  MutableBytes bytes() { return buffer_; }
  template <typename T>
  T* as() {
    return reinterpret_cast<T*>(data());
  }

 private:
  Buffer buffer_;
  std::vector<Buffer>& home_;
};

}  // namespace hcompress::codecs
