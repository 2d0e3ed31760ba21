#include "codecs/transforms/transforms.h"

#include "codecs/base/sort.h"
#include "codecs/transforms/numbers.h"
#include "codecs/transforms/predicted.h"

namespace hcompress::codecs {
namespace {

constexpr ValueType kIdType{Kind::unsigned_integer, 4};

template <typename Body>
void with_value_type(size_t width, const Body& body) {
  if (width == 2) {
    body(uint16_t{});
  } else if (width == 4) {
    body(uint32_t{});
  } else {
    body(uint64_t{});
  }
}

// Numbers values in the order of their first occurrence. A slot holds a number plus one, or zero; a sparse table keeps
// most probes to one.
template <typename T>
class Numbering {
 public:
  Numbering(size_t most, size_t expected) : values_((most + 1) * sizeof(T)) {
    const size_t slots = std::min(6 * std::min(most, expected), 2 * most) + 2 * kBatch;
    rehash(static_cast<int>(std::bit_width(slots)));
  }

  size_t size() const { return size_; }

  void number(const uint8_t* input, size_t count, uint32_t* ids) {
    T* const known = values();
    for (size_t begin = 0; begin < count; begin += kBatch) {
      if (2 * (size_ + kBatch) > size_t{1} << bits_) rehash(bits_ + 1);
      auto* const slots = slots_.as<uint32_t>();
      const size_t last_slot = (size_t{1} << bits_) - 1;
      const int shift = 64 - bits_;
      uint32_t size = size_;
      for (size_t i = begin, end = std::min(count, begin + kBatch); i < end; ++i) {
        const T value = load<T>(input + i * sizeof(T));
        if (i + kAhead < count) __builtin_prefetch(&slots[hash(load<T>(input + (i + kAhead) * sizeof(T))) >> shift]);
        size_t slot = hash(value) >> shift;
        while (slots[slot] != 0 && known[slots[slot]] != value) slot = (slot + 1) & last_slot;
        if (slots[slot] == 0) known[slots[slot] = ++size] = value;
        ids[i] = slots[slot] - 1;
      }
      size_ = size;
    }
  }

  // Distinct value `id` is at first()[id].
  T* first() { return values() + 1; }

 private:
  static constexpr size_t kBatch = 256;
  static constexpr size_t kAhead = 16;

  static uint64_t hash(uint64_t value) { return (value ^ value >> 32) * 0x9E3779B97F4A7C15; }

  T* values() { return values_.as<T>(); }

  void rehash(int bits) {
    bits_ = bits;
    slots_.buffer().resize(sizeof(uint32_t) << bits);
    auto* const slots = slots_.as<uint32_t>();
    std::fill_n(slots, size_t{1} << bits, 0);
    for (uint32_t entry = 1; entry <= size_; ++entry) {
      size_t slot = hash(values()[entry]) >> (64 - bits);
      while (slots[slot] != 0) slot = (slot + 1) & ((size_t{1} << bits) - 1);
      slots[slot] = entry;
    }
  }

  Scratch values_;
  Scratch slots_;
  int bits_ = 0;
  uint32_t size_ = 0;
};

// values[i] = table[ids[i]]. Absent values have any ID, so one beyond the table is clamped, not refused.
void look_up(const Plane& table, const uint32_t* ids, const MutablePlane& values) {
  simd::look_up(values.width, table.data, static_cast<uint32_t>(table.count - 1), ids, values.count, values.data);
}

// Sorts the distinct values, as numbers of that type, into `sorted`, and turns `ids` into ranks.
template <typename T>
void rank_values(const ValueType& type, Numbering<T>& numbering, uint8_t* sorted, std::span<uint32_t> ids) {
  const size_t distinct = numbering.size();
  simd::reorder(sizeof(T), reinterpret_cast<const uint8_t*>(numbering.first()), distinct, type.flip(), sorted);
  if (type.kind == Kind::unsigned_integer) {
    sort_ascending(reinterpret_cast<T*>(sorted), distinct);
  } else {
    sort_ascending(reinterpret_cast<std::make_signed_t<T>*>(sorted), distinct);
  }
  simd::reorder(sizeof(T), sorted, distinct, type.flip(), sorted);

  Scratch memory(2 * distinct * sizeof(uint32_t));
  auto* const id_of_rank = memory.as<uint32_t>();
  uint32_t* const rank_of_id = id_of_rank + distinct;
  numbering.number(sorted, distinct, id_of_rank);
  for (uint32_t rank = 0; rank < distinct; ++rank) rank_of_id[id_of_rank[rank]] = rank;
  look_up({kIdType, reinterpret_cast<const uint8_t*>(rank_of_id), distinct}, ids.data(),
          {kIdType, reinterpret_cast<uint8_t*>(ids.data()), ids.size()});
}

size_t read_distinct(const MutablePlane& plane, StreamReader& in) {
  const size_t distinct = in.number(plane.count);
  require_intact(distinct > 0, "its dictionary is empty");
  return distinct;
}

}  // namespace

void encode_dictionary(const Plane& plane, const Method& method, StreamWriter& out) {
  const Mask mask(plane, method.fill, method.coder, out);
  Scratch ids(plane.count * kIdType.width);
  with_value_type(plane.width, [&]<typename T>(T) {
    Numbering<T> numbering(plane.count, method.distinct);
    numbering.number(plane.data, plane.count, ids.as<uint32_t>());
    Scratch sorted(numbering.size() * sizeof(T));
    rank_values(plane, numbering, sorted.data(), {ids.as<uint32_t>(), plane.count});
    out.note(numbering.size());
    encode_predicted({plane, sorted.data(), numbering.size()}, {{1}, method.low_zeros}, method.coder, sorted.data(),
                     out);
  });
  encode_numbers({kIdType, ids.data(), plane.count}, method.for_integers(), mask, ids.data(), out);
}

void decode_dictionary(const MutablePlane& plane, Transform transform, StreamReader& in) {
  const Mask mask(plane.count, in);
  const size_t distinct = read_distinct(plane, in);
  Scratch sorted(distinct * plane.width);
  decode_predicted({plane, sorted.data(), distinct}, nullptr, in);
  Scratch ids(plane.count * kIdType.width);
  decode_numbers({kIdType, ids.data(), plane.count}, transform, mask, in);
  convert_little_endian(ids.as<uint32_t>(), plane.count);
  look_up({plane, sorted.data(), distinct}, ids.as<uint32_t>(), plane);
  mask.restore(plane);
}

void encode_repeat(const Plane& plane, const Method& method, StreamWriter& out) {
  Scratch id_memory(plane.count * kIdType.width);
  auto* const ids = id_memory.as<uint32_t>();
  size_t distinct = 0;
  with_value_type(plane.width, [&]<typename T>(T) {
    Numbering<T> numbering(plane.count, method.distinct);
    numbering.number(plane.data, plane.count, ids);
    distinct = numbering.size();
    out.note(distinct);
    // First occurrences keep no rows, so only the shortest lag still means something.
    const size_t order = method.lags.empty() ? 0 : std::ranges::count(method.lags, method.lags.back());
    auto* const values = reinterpret_cast<uint8_t*>(numbering.first());
    encode_predicted({plane, values, distinct}, {Lags(order, 1), method.low_zeros}, method.coder, values, out);
  });

  Scratch seen_memory(mask_size(plane.count));
  uint8_t* const seen = seen_memory.data();
  uint32_t next_id = 0;
  for (size_t begin = 0; begin < plane.count; begin += 8) {
    unsigned byte = 0;
    for (size_t k = 0; k < std::min<size_t>(8, plane.count - begin); ++k) {
      byte |= (ids[begin + k] < next_id ? 1U : 0U) << k;
      next_id = std::max(next_id, ids[begin + k] + 1);
    }
    seen[begin / 8] = static_cast<uint8_t>(byte);
  }
  encode_bits(seen_memory.bytes(), method.coder, out);
  simd::compact(kIdType.width, id_memory.data(), plane.count, seen, id_memory.data());
  encode_predicted({kIdType, id_memory.data(), plane.count - distinct}, {{1}}, method.coder, id_memory.data(), out);
}

void decode_repeat(const MutablePlane& plane, StreamReader& in) {
  const size_t distinct = read_distinct(plane, in);
  Scratch values(distinct * plane.width);
  decode_predicted({plane, values.data(), distinct}, nullptr, in);
  Scratch seen_memory(mask_size(plane.count));
  const uint8_t* const seen = seen_memory.data();
  const size_t repeats = decode_bits(plane.count, seen_memory.data(), in);
  require_intact(repeats + distinct == plane.count, "its repeats and first occurrences disagree");

  Scratch id_memory(plane.count * kIdType.width);
  decode_predicted({kIdType, id_memory.data(), repeats}, nullptr, in);
  simd::expand(kIdType.width, id_memory.data(), plane.count, seen, repeats);
  auto* const ids = id_memory.as<uint32_t>();
  convert_little_endian(ids, plane.count);
  uint32_t next_id = 0;
  for (size_t i = 0, count = plane.count; i < count; ++i) {
    const uint32_t is_new = ~seen[i / 8] >> (i % 8) & 1U;
    ids[i] |= next_id & (0 - is_new);
    next_id += is_new;
  }
  look_up({plane, values.data(), distinct}, ids, plane);
}

}  // namespace hcompress::codecs
