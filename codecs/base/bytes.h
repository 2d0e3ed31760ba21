// Views of bytes, and an owning buffer that never zeroes its memory.
#pragma once

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace hcompress {

// Such a machine only decodes.
inline constexpr bool kIsBigEndian = std::endian::native == std::endian::big;

using ByteView = std::span<const uint8_t>;
using MutableBytes = std::span<uint8_t>;

// Numbers that are held as bytes, in a chunk or in a plane, are little-endian on every machine. This converts either
// way.
template <typename T>
constexpr T little_endian(T value) {
  if constexpr (kIsBigEndian && std::is_arithmetic_v<T>) {
    auto bytes = std::bit_cast<std::array<uint8_t, sizeof(T)>>(value);
    std::ranges::reverse(bytes);
    return std::bit_cast<T>(bytes);
  } else {
    return value;
  }
}

// Between such bytes and an array of numbers in the same place, either way.
template <typename T>
void convert_little_endian(T* values, size_t count) {
  if constexpr (kIsBigEndian) std::transform(values, values + count, values, little_endian<T>);
}

// The members of a struct are left as they are.
template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return little_endian(value);
}

template <typename T>
void store(void* to, T value) {
  value = little_endian(value);
  std::memcpy(to, &value, sizeof value);
}

template <typename Contiguous>
ByteView bytes_of(const Contiguous& values) {
  return {reinterpret_cast<const uint8_t*>(std::data(values)), std::size(values) * sizeof *std::data(values)};
}

// The memory comes from malloc, so that HDF5 and C callers can take it over.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size) { resize(size); }
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  uint8_t* data() { return data_; }
  const uint8_t* data() const { return data_; }
  uint8_t* begin() { return data_; }
  const uint8_t* begin() const { return data_; }
  uint8_t* end() { return data_ + size_; }
  const uint8_t* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }

  void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    void* grown = std::realloc(data_, capacity);
    if (grown == nullptr) throw std::bad_alloc();
    data_ = static_cast<uint8_t*>(grown);
    capacity_ = capacity;
    if (capacity >= kLarge) prefer_huge_pages();
  }

  // New bytes are left uninitialised.
  void resize(size_t size) {
    if (size > capacity_) reserve(std::max(size, capacity_ + capacity_ / 2));
    size_ = size;
  }

  // Adds `count` uninitialised bytes and returns where they start.
  uint8_t* extend(size_t count) {
    resize(size_ + count);
    return end() - count;
  }

  void append(ByteView bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }

  // The caller frees the result with std::free.
  uint8_t* release() {
    size_ = capacity_ = 0;
    return std::exchange(data_, nullptr);
  }

 private:
  static constexpr size_t kLarge = size_t{4} << 20;

  // Faulting a large buffer in by small pages takes as long as decoding into it.
  void prefer_huge_pages() {
#ifdef MADV_HUGEPAGE
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t skipped = (kHugePage - reinterpret_cast<uintptr_t>(data_) % kHugePage) % kHugePage;
    // Only advice: a kernel that refuses it works as before.
    static_cast<void>(madvise(data_ + skipped, (capacity_ - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE));
#endif
  }

  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  uint8_t* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace hcompress
