// An unnamed file beside the destination, to which every rank of that file appends.
#pragma once

#include <string>

#include "vol/mpi/communicator.h"

namespace hcompress::vol {

// Any thread may call what is not collective.
class SharedLog {
 public:
  // Collective.
  SharedLog(const std::string& file, Communicator& ranks);

  // In one piece. Gives where it ends.
  uint64_t append(ByteView bytes) const;
  // The last append may still be arriving.
  uint64_t size() const;
  Buffer read(uint64_t offset, size_t size) const;
  // For one rank, while no other uses it.
  void clear() const;

 private:
  struct Descriptor {
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number = -1;
  };

  Descriptor log_;
};

}  // namespace hcompress::vol
