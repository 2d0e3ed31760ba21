// Data for the codec tests, and the round trip that they all make.
#pragma once

#include <random>
#include <vector>

#include "codecs/chunk/chunk.h"
#include "codecs/streams/recipe.h"
#include "engine/encode/compress.h"

namespace hcompress::testing {

using Bytes = std::vector<uint8_t>;

inline Bytes random_bytes(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(size + 8);
  for (size_t at = 0; at < size; at += 8) store(&bytes[at], random());
  bytes.resize(size);
  return bytes;
}

template <typename T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto* const first = reinterpret_cast<const uint8_t*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

// Stretches of slow change, of one value, of copies and of noise, in values of any width up to 8.
inline Bytes mixed_values(size_t count, size_t width, uint64_t seed) {
  std::mt19937_64 random(seed);
  Bytes bytes(count * width);
  uint64_t value = random();
  uint64_t style = 0;
  for (size_t i = 0; i < count; ++i) {
    if (random() % 150 == 0) style = random() % 6;
    if (style <= 1) value += (random() % 9 - 4) << (4 * style);
    if (style == 2) value = random() >> random() % 64;
    if (style == 3) value = random() % 3 == 0 ? value : 0;
    if (style == 4 && i > 0) std::memcpy(&value, &bytes[i / 2 * width], width);
    std::memcpy(&bytes[i * width], &value, width);
  }
  return bytes;
}

inline Bytes encoded(const Bytes& raw, const codecs::Layout& layout, const codecs::Recipe& recipe) {
  const codecs::ChunkWriter writer(raw, layout);
  Buffer out;
  out.append(writer.preamble());
  writer.encode({0, raw.size()}, recipe, out);
  return {out.begin(), out.end()};
}

inline Bytes decoded(ByteView stored) {
  const Buffer raw = engine::decompress(stored);
  return {raw.begin(), raw.end()};
}

// Each transform with each way of packing residuals, and with parameters that need not suit the data.
inline std::vector<codecs::Method> every_method(uint64_t seed) {
  using codecs::CodecId;
  std::mt19937_64 random(seed);
  const std::vector<codecs::Lags> lags{{}, {1}, {1, 1, 1}, {2}, {3, 1}, {5, 5}, {37, 1}, {400, 37, 1, 1}, {100000, 8}};
  std::vector<codecs::Method> methods;
  for (size_t transform = 0; transform < codecs::kTransformNames.size(); ++transform) {
    if (transform == static_cast<uint8_t>(codecs::Transform::fields)) continue;
    for (const CodecId codec : {CodecId::ans, CodecId::bitpack, CodecId::zstd}) {
      codecs::Method method{
          static_cast<codecs::Transform>(transform), {codec, 1, codec == CodecId::zstd}, lags[random() % lags.size()]};
      if (random() % 2 == 0) method.fill = 0;
      if (random() % 2 == 0) method.low_zeros = static_cast<int>(random() % 7);
      method.grid = {static_cast<double>(random() % 2), 100, random() % 2 == 0};
      method.axes.assign(method.lags.rbegin(), method.lags.rend());
      method.log_spacings.assign(std::max<size_t>(1, method.axes.size()), random() % 5);
      method.mappings = {static_cast<codecs::Mapping>(random() % 4), static_cast<codecs::Mapping>(random() % 4)};
      method.fitting = {random() % 20, 0};
      methods.push_back(method);
    }
  }
  return methods;
}

}  // namespace hcompress::testing
