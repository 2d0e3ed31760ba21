#include "vol/chunks/partial_writes.h"

#include <stdexcept>

namespace hcompress::vol {
namespace {

struct Header {
  Stamp stamp = 0;
  Run run;
};

}  // namespace

PartialWriteLog::PartialWriteLog(size_t chunk_elements, size_t element_size)
    : bytes_(sizeof(Header) + chunk_elements * element_size) {
  store(bytes_.data(), Header{0, {.length = static_cast<uint32_t>(chunk_elements)}});
}

MutableBytes PartialWriteLog::whole_chunk(size_t chunk_elements, size_t element_size) {
  const bool is_whole = bytes_.size() == sizeof(Header) + chunk_elements * element_size &&
                        load<Header>(bytes_.data()).run.length == chunk_elements;
  return is_whole ? MutableBytes(bytes_).subspan(sizeof(Header)) : MutableBytes();
}

void PartialWriteLog::append(Stamp stamp, const ChunkPlan& plan, const uint8_t* packed, size_t element_size) {
  // Growing first leaves the log whole if memory runs out.
  const size_t size = bytes_.size();
  bytes_.extend(plan.copies.size() * sizeof(Header) + plan.elements * element_size);
  bytes_.resize(size);

  for (const ChunkPlan::Copy& copy : plan.copies) {
    const Run& run = copy.run;
    Header last = last_ ? load<Header>(bytes_.data() + *last_) : Header{};
    if (last_ && last.stamp == stamp && last.run.count == 1 && run.count == 1 &&
        last.run.offset + last.run.length == run.offset) {
      last.run.length += run.length;
      store(bytes_.data() + *last_, last);
    } else {
      last_ = bytes_.size();
      store(bytes_.extend(sizeof(Header)), Header{stamp, run});
    }
    bytes_.append({packed, run.elements() * element_size});
    packed += run.elements() * element_size;
  }
}

void parse_partial_writes(ByteView log, size_t element_size, size_t chunk_elements,
                          std::vector<PartialWrite>& partials) {
  const auto require = [](bool holds) {
    if (!holds) throw std::runtime_error("the record of a partial write is damaged");
  };
  while (!log.empty()) {
    require(log.size() >= sizeof(Header));
    const auto [stamp, run] = load<Header>(log.data());
    log = log.subspan(sizeof(Header));
    require(run.count > 0 && run.start_of(run.count - 1) + run.length <= chunk_elements);
    require(element_size == 0 || run.elements() <= log.size() / element_size);
    partials.push_back({stamp, run, log.data()});
    log = log.subspan(run.elements() * element_size);
  }
}

void apply_partial_writes(std::vector<PartialWrite>& partials, Stamp since, size_t element_size, MutableBytes chunk) {
  if (!std::ranges::is_sorted(partials, {}, &PartialWrite::stamp))
    std::ranges::stable_sort(partials, {}, &PartialWrite::stamp);
  for (const PartialWrite& partial : partials) {
    if (partial.stamp < since) continue;
    const size_t length = partial.run.length * element_size;
    for (size_t span = 0; span < partial.run.count; ++span) {
      std::memcpy(chunk.data() + partial.run.start_of(span) * element_size, partial.values + span * length, length);
    }
  }
}

void ElementMask::set(std::span<const PartialWrite> partials, bool value) {
  for (const PartialWrite& partial : partials) {
    for (size_t span = 0; span < partial.run.count; ++span) {
      std::memset(flags_.data() + partial.run.start_of(span), value ? 1 : 0, partial.run.length);
    }
  }
}

bool ElementMask::touches(const ChunkPlan& plan) const {
  bool found = false;
  plan.for_each_span(1, [&](size_t offset, size_t, size_t, size_t length) {
    found = found || std::memchr(flags_.data() + offset, 1, length) != nullptr;
  });
  return found;
}

size_t ElementMask::count() const { return std::ranges::count(flags_, 1); }

}  // namespace hcompress::vol
