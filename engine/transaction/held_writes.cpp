#include "engine/transaction/held_writes.h"

#include <algorithm>

#include "tiers/store/owner.h"

namespace hcompress::engine {
namespace {

constexpr uint64_t kMostMemory = uint64_t{16} << 20;
// Each takes some hundred bytes, also where its data is spilled.
constexpr size_t kMostExtents = size_t{1} << 19;
constexpr uint64_t kMostRunSize = uint64_t{1} << 20;

}  // namespace

HeldWrites::Extents::const_iterator HeldWrites::first_ending_after(uint64_t address) const {
  auto next = extents_.upper_bound(address);
  if (next == extents_.begin()) return next;
  const auto before = std::prev(next);
  return before->first + before->second.size > address ? before : next;
}

bool HeldWrites::overlaps(uint64_t address, uint64_t size) const {
  const auto first = first_ending_after(address);
  return first != extents_.end() && first->first < address + size;
}

void HeldWrites::overlay(uint64_t address, MutableBytes out) const {
  const uint64_t end = address + out.size();
  for (auto next = first_ending_after(address); next != extents_.end() && next->first < end; ++next) {
    const auto& [start, extent] = *next;
    const uint64_t from = std::max(start, address);
    const MutableBytes part = out.subspan(from - address, std::min(start + extent.size, end) - from);
    if (extent.bytes.empty()) {
      spill_file_->read(extent.spilled_at + (from - start), part);
    } else {
      std::copy_n(extent.bytes.data() + (from - start), part.size(), part.data());
    }
  }
}

std::vector<HeldWrites::Run> HeldWrites::runs(uint64_t gap) const {
  std::vector<Run> runs;
  for (const auto& [start, extent] : extents_) {
    for (uint64_t address = start, end = start + extent.size; address < end; address += kMostRunSize) {
      const uint64_t size = std::min(end - address, kMostRunSize);
      Run* last = runs.empty() ? nullptr : &runs.back();
      if (last != nullptr && address - (last->address + last->size) <= gap &&
          address + size - last->address <= kMostRunSize) {
        *last = {last->address, address + size - last->address, last->is_raw && extent.is_raw};
      } else {
        runs.push_back({address, size, extent.is_raw});
      }
    }
  }
  return runs;
}

void HeldWrites::add(uint64_t address, ByteView bytes, bool is_raw) {
  if (extents_.size() >= kMostExtents) throw std::system_error(ENOMEM, std::generic_category(), "too many writes");
  Extent extent{bytes.size(), is_raw, {}};
  // A forked child must leave its parent's spill file alone.
  if (memory_ + bytes.size() <= kMostMemory || (spill_file_ && spill_mark_.is_inherited())) {
    extent.bytes.append(bytes);
  } else {
    extent.spilled_at = spill(bytes);
  }
  erase(address, bytes.size());
  memory_ += extent.bytes.size();
  extents_.emplace(address, std::move(extent));
}

uint64_t HeldWrites::spill(ByteView bytes) {
  if (!spill_file_) {
    const std::string path = directory_ + "/" + tiers::new_scratch_name(tiers::kNobody);
    spill_file_ = storage_.create(path);
    spill_mark_ = {};
    storage_.remove(path);
  }
  spill_file_->write(spilled_bytes_, bytes);
  return std::exchange(spilled_bytes_, spilled_bytes_ + bytes.size());
}

void HeldWrites::split_at(uint64_t address) {
  const auto found = first_ending_after(address);
  if (found == extents_.end() || found->first >= address) return;
  Extent& head = extents_.at(found->first);
  const uint64_t length = address - found->first;
  Extent tail{head.size - length, head.is_raw, {}, head.spilled_at + length};
  if (!head.bytes.empty()) {
    tail.bytes.append(ByteView(head.bytes).subspan(length));
    Buffer kept;
    kept.append(ByteView(head.bytes).first(length));
    head.bytes = std::move(kept);
  }
  head.size = length;
  extents_.emplace(address, std::move(tail));
}

void HeldWrites::erase(uint64_t address, uint64_t size) {
  if (!overlaps(address, size)) return;
  split_at(address);
  split_at(address + size);
  for (auto next = extents_.lower_bound(address); next != extents_.end() && next->first < address + size;) {
    memory_ -= next->second.bytes.size();
    next = extents_.erase(next);
  }
}

void HeldWrites::clear() {
  extents_.clear();
  spill_file_.reset();
  memory_ = spilled_bytes_ = 0;
}

}  // namespace hcompress::engine
