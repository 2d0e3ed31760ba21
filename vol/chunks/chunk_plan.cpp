#include "vol/chunks/chunk_plan.h"

namespace hcompress::vol {

void ChunkPlan::add(uint32_t offset, uint64_t memory_offset, uint32_t length) {
  in_order = in_order && offset == elements;
  elements += length;
  if (!copies.empty()) {
    Copy& last = copies.back();
    Run& run = last.run;
    if (run.count == 1 && offset == run.offset + run.length && memory_offset == last.memory_offset + run.length) {
      run.length += length;
      return;
    }
    if (length == run.length && run.count == 1 && offset > run.offset) {
      run.stride = offset - run.offset;
      last.memory_stride = memory_offset - last.memory_offset;
    }
    if (length == run.length && run.stride != 0 && offset == run.start_of(run.count) &&
        memory_offset == last.memory_offset + run.count * last.memory_stride) {
      ++run.count;
      return;
    }
  }
  copies.push_back({.run = {.offset = offset, .length = length}, .memory_offset = memory_offset});
}

void ChunkPlan::add(const Copy& copy) {
  const Run& run = copy.run;
  const bool has_no_gaps = run.count == 1 || run.stride == run.length;
  if (has_no_gaps && (run.count == 1 || copy.memory_stride == run.length))
    return add(run.offset, copy.memory_offset, run.elements());
  in_order = in_order && run.offset == elements && has_no_gaps;
  elements += run.elements();
  copies.push_back(copy);
}

Buffer ChunkPlan::pack_from_memory(const uint8_t* memory, size_t element_size) const {
  Buffer packed(elements * element_size);
  for_each_span(element_size, [&](size_t, size_t from, size_t to, size_t length) {
    std::memcpy(packed.data() + to, memory + from, length);
  });
  return packed;
}

Buffer ChunkPlan::pack_from_chunk(const uint8_t* chunk, size_t element_size) const {
  Buffer packed(elements * element_size);
  for_each_span(element_size, [&](size_t from, size_t, size_t to, size_t length) {
    std::memcpy(packed.data() + to, chunk + from, length);
  });
  return packed;
}

void ChunkPlan::unpack_to_memory(const uint8_t* packed, uint8_t* memory, size_t element_size) const {
  for_each_span(element_size, [&](size_t, size_t to, size_t from, size_t length) {
    std::memcpy(memory + to, packed + from, length);
  });
}

void ChunkPlan::unpack_to_chunk(const uint8_t* packed, uint8_t* chunk, size_t element_size) const {
  for_each_span(element_size,
                [&](size_t to, size_t, size_t from, size_t length) { std::memcpy(chunk + to, packed + from, length); });
}

std::vector<ChunkPlan> cut_block(const Coords& start, const Coords& count, const Coords& chunk,
                                 uint64_t memory_offset) {
  const size_t rank = chunk.size();
  const Coords ones(rank, 1);
  Coords first_origin(rank);
  Coords end(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    first_origin[axis] = start[axis] - start[axis] % chunk[axis];
    end[axis] = start[axis] + count[axis];
  }
  std::vector<ChunkPlan> plans;
  Coords origin = first_origin;
  Coords low(rank);
  Coords high(rank);
  Coords at;
  do {
    ChunkPlan& plan = plans.emplace_back();
    plan.origin = origin;
    for (size_t axis = 0; axis < rank; ++axis) {
      low[axis] = std::max(origin[axis], start[axis]);
      high[axis] = origin[axis] + std::min(chunk[axis], end[axis] - origin[axis]);
    }
    const auto side = [&](size_t axis) { return static_cast<uint32_t>(high[axis] - low[axis]); };
    at = low;
    do {
      uint64_t within = 0;
      uint64_t in_memory = 0;
      for (size_t axis = 0; axis < rank; ++axis) {
        within = within * chunk[axis] + at[axis] - origin[axis];
        in_memory = in_memory * count[axis] + at[axis] - start[axis];
      }
      const Run rows{static_cast<uint32_t>(within), side(rank - 1), static_cast<uint32_t>(chunk.back()),
                     side(rank - 2)};
      plan.add({rows, memory_offset + in_memory, count.back()});
    } while (advance(at, low, ones, high, rank - 2));
  } while (advance(origin, first_origin, chunk, end, rank));
  return plans;
}

ChunkCutter::ChunkCutter(std::span<const uint64_t> dims, const Coords& chunk) : rank_(dims.size()) {
  axes_.reserve(rank_);
  for (size_t axis = 0; axis < rank_; ++axis) {
    axes_.push_back({.size = dims[axis], .chunk = chunk[axis], .chunks = (dims[axis] - 1) / chunk[axis] + 1});
  }
  // Rows that lie whole in one chunk follow each other there too, and need not be cut one by one.
  while (axes_.size() > 1 && axes_.back().size == axes_.back().chunk) {
    const uint64_t row = axes_.back().size;
    axes_.pop_back();
    axes_.back().size *= row;
    axes_.back().chunk *= row;
    axes_.back().folded = row;
  }
}

void ChunkCutter::add(uint64_t offset, uint64_t memory_offset, uint64_t length) {
  Axis& fastest = axes_.back();
  while (length > 0) {
    uint64_t rest = offset;
    for (size_t axis = axes_.size(); axis-- > 0;) {
      axes_[axis].at = rest % axes_[axis].size;
      rest /= axes_[axis].size;
    }
    uint64_t index = 0;
    uint64_t within = 0;
    for (const Axis& axis : axes_) {
      index = index * axis.chunks + axis.at / axis.chunk;
      within = within * axis.chunk + axis.at % axis.chunk;
    }
    for (uint64_t skipped = fastest.at % fastest.chunk; length > 0 && fastest.at < fastest.size; skipped = 0) {
      const uint64_t taken = std::min({length, fastest.chunk - skipped, fastest.size - fastest.at});
      plan_at(index++).add(within, memory_offset, taken);
      within -= skipped;
      fastest.at += taken;
      offset += taken;
      memory_offset += taken;
      length -= taken;
    }
  }
}

ChunkPlan& ChunkCutter::plan_at(uint64_t index) {
  if (!plans_.empty() && index == last_index_) return plans_[last_plan_];
  if (plans_.size() == 1) plan_by_index_.emplace(last_index_, 0);
  last_index_ = index;
  last_plan_ = plans_.empty() ? 0 : plan_by_index_.try_emplace(index, plans_.size()).first->second;
  if (last_plan_ == plans_.size()) {
    Coords& origin = plans_.emplace_back().origin;
    origin.resize(rank_);
    for (size_t i = 0; i < axes_.size(); ++i)
      origin[i] = (axes_[i].at - axes_[i].at % axes_[i].chunk) / axes_[i].folded;
  }
  return plans_[last_plan_];
}

std::vector<ChunkPlan> ChunkCutter::finish() {
  if (!std::ranges::is_sorted(plans_, {}, &ChunkPlan::origin)) std::ranges::sort(plans_, {}, &ChunkPlan::origin);
  return std::move(plans_);
}

}  // namespace hcompress::vol
