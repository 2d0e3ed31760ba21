// What ranks of one job send each other: plain values in the machine's own byte order.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "vol/geometry.h"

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

inline void put_coords(Buffer& message, const Coords& coords) {
  put_bytes(message, {reinterpret_cast<const uint8_t*>(coords.data()), coords.size() * sizeof(uint64_t)});
}

class MessageReader {
 public:
  explicit MessageReader(ByteView message) : rest_(message) {}

  bool done() const { return rest_.empty(); }

  template <typename T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }

  ByteView get_bytes() { return take(get<uint64_t>()); }

  Coords get_coords() {
    const ByteView bytes = get_bytes();
    Coords coords(bytes.size() / sizeof(uint64_t));
    for (size_t axis = 0; axis < coords.size(); ++axis) coords[axis] = load<uint64_t>(&bytes[axis * sizeof(uint64_t)]);
    return coords;
  }

 private:
  ByteView take(size_t size) {
    if (size > rest_.size()) throw std::runtime_error("a message between ranks is cut short");
    const ByteView taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  ByteView rest_;
};

}  // namespace hcompress::vol
