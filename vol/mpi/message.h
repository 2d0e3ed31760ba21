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

inline void put_text(Buffer& message, std::string_view text) { put_bytes(message, bytes_of(text)); }

class MessageReader : public codecs::ByteReader {
 public:
  explicit MessageReader(ByteView message)
      : ByteReader(message, [](const char*) { throw std::runtime_error("a message between ranks is cut short"); }) {}

  ByteView get_bytes() { return take(get<uint64_t>()); }

  std::string get_text() {
    const ByteView bytes = get_bytes();
    return {bytes.begin(), bytes.end()};
  }

  template <typename Item>
  std::vector<Item> get_list() {
    std::vector<Item> items;
    for (MessageReader list(get_bytes()); !list.at_end();) items.push_back(list.get<Item>());
    return items;
  }

  // Where the sender has left out their number.
  Coords get_coords(size_t axes) {
    Coords coords(axes);
    for (uint64_t& coordinate : coords) coordinate = get<uint64_t>();
    return coords;
  }

  Coords get_coords() { return get_coords(get<uint64_t>() / sizeof(uint64_t)); }
};

}  // namespace hcompress::vol
