// What ranks of one job send each other: plain values in the machine's own byte order.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "codecs/base/byte_reader.h"
#include "vol/chunks/geometry.h"

namespace hcompress::vol {

template <typename T>
  requires std::is_trivially_copyable_v<T>
void put(Buffer& message, const T& value) {
  store(message.extend(sizeof value), value);
}

inline void put_bytes(Buffer& message, ByteView bytes) {
  put<uint64_t>(message, bytes.size());
  message.append(bytes);
}

class MessageReader : public codecs::ByteReader {
 public:
  explicit MessageReader(ByteView message)
      : ByteReader(message, [](const char*) { throw std::runtime_error("a message between ranks is cut short"); }) {}

  ByteView get_bytes() { return take(get<uint64_t>()); }

  Coords get_coords() {
    Coords coords;
    for (MessageReader numbers(get_bytes()); !numbers.at_end();) coords.push_back(numbers.get<uint64_t>());
    return coords;
  }
};

}  // namespace hcompress::vol
