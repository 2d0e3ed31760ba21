// What stays the same for every handle to a file or an object.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

namespace hcompress::vol {

using FileNumber = unsigned long;
// An object's place in its file. HDF5 reuses it once the object is deleted.
using Token = std::array<uint8_t, 16>;

struct ObjectKey {
  FileNumber file = 0;
  Token token{};

  auto operator<=>(const ObjectKey&) const = default;
};

}  // namespace hcompress::vol
