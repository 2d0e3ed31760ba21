#include "tiers/store/tier.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "codecs/base/checksum.h"
#include "config/log.h"

namespace hcompress::tiers {

using Clock = Monitor::Clock;

Block::Block(std::shared_ptr<Tier> tier, Segment& segment, uint64_t offset, size_t size)
    : tier_(std::move(tier)), segment_(&segment), offset_(offset), size_(size) {}

Block& Block::operator=(Block&& other) noexcept {
  if (this == &other) return *this;
  release();
  tier_ = std::move(other.tier_);
  segment_ = other.segment_;
  offset_ = other.offset_;
  size_ = other.size_;
  checksum_ = other.checksum_;
  return *this;
}

void Block::release() noexcept {
  if (!tier_) return;
  try {
    if (!tier_->mark_.is_inherited()) tier_->free(*segment_, offset_, size_);
  } catch (const std::exception& error) {
    config::log_warning("cannot free staged bytes: ", error.what());
  }
  tier_.reset();
}

void Block::read(std::span<uint8_t> out) const {
  try {
    segment_->file()->read(offset_, out);
    if (codecs::xxh3(out) != checksum_) throw std::runtime_error("wrong checksum in " + segment_->file().path());
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("the tier '" + tier_->settings_.name + "' has lost staged data: " + error.what());
  }
}

// Room is claimed in steps, so that few writes add up the directory while little of it is held idle. Other processes
// get it back when the end of a segment is free, so a tier is cut into several.
Tier::Tier(const config::Tier& settings, int rank, Storage& storage)
    : settings_(settings),
      path_(settings.directory(rank)),
      storage_(storage),
      growth_step_(std::min<uint64_t>(settings.capacity / 128, 8 << 20)),
      segment_size_(std::max<uint64_t>(settings.capacity / 16, 4 << 20)),
      directory_(storage, path_, settings.capacity),
      monitor_(settings.bandwidth, settings.latency) {}

Status Tier::status(Owner owner) {
  try {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    if (!monitor_.available(now)) return {};
    uint64_t held_idle = 0;
    for (const Segment& segment : segments_) {
      if (!segment.sealed && segment.owner == owner) held_idle += segment.file().size() - segment.used();
    }
    const uint64_t free = std::min(directory_.unclaimed(), kNoLimit - held_idle) + held_idle;
    return {true, free, monitor_.queued_bytes(), monitor_.bandwidth(now)};
  } catch (const std::system_error& error) {
    fail(error);
    return {};
  }
}

bool Tier::is_slow() {
  if (mark_.is_inherited()) return false;
  const std::scoped_lock lock(mutex_);
  return monitor_.bandwidth(Clock::now()).value_or(kCopyingBandwidth) < kCopyingBandwidth;
}

std::string Tier::last_failure() {
  const std::scoped_lock lock(mutex_);
  return last_failure_;
}

std::optional<Block> Tier::write(std::span<const uint8_t> bytes, Owner owner) {
  try {
    std::optional<Block> block = allocate(bytes.size(), owner);
    if (!block) return std::nullopt;
    block->checksum_ = codecs::xxh3(bytes);
    write_timed(block->segment_->file(), block->offset_, bytes);
    return block;
  } catch (const std::system_error& error) {
    fail(error);
    return std::nullopt;
  }
}

std::optional<Block> Tier::allocate(size_t size, Owner owner) {
  const std::scoped_lock lock(mutex_);
  if (!monitor_.available(Clock::now())) return std::nullopt;
  Segment* last = nullptr;
  uint64_t held = 0;
  for (Segment& segment : segments_) {
    if (segment.sealed || segment.owner != owner) continue;
    if (const auto offset = segment.allocate(size)) return Block(shared_from_this(), segment, *offset, size);
    last = &segment;
    held += segment.used();
  }

  // Many small files that are open at once must not claim the tier between them.
  const uint64_t step = std::min(growth_step_, held + size);
  if (last != nullptr && last->end() < segment_size_) {
    if (!directory_.claim(last->file(), last->end() + size - last->file().size(), step)) return std::nullopt;
  } else {
    if (directory_.unclaimed() < size) return std::nullopt;
    std::unique_ptr<ScratchFile> file = directory_.new_file(owner);
    if (!directory_.claim(*file, size, step)) return std::nullopt;
    last = &segments_.emplace_back(std::move(file), owner);
  }
  return Block(shared_from_this(), *last, last->allocate(size).value(), size);
}

void Tier::hand_over(Owner owner) try {
  const std::scoped_lock lock(mutex_);
  std::vector<Segment*> owned;
  for (Segment& segment : segments_) {
    if (segment.owner != owner) continue;
    segment.sealed = true;
    segment.file().keep();
    owned.push_back(&segment);
  }
  for (const Segment* segment : owned) segment->file().resize(segment->end());
  directory_.forget_survey();
} catch (const std::system_error& error) {
  fail(error);
}

std::unique_ptr<File> Tier::create_journal(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  directory_.make();
  return storage_.create(path_ + "/" + name);
}

void Tier::free(Segment& segment, uint64_t offset, size_t size) try {
  const std::scoped_lock lock(mutex_);
  segment.free(offset, size);
  const uint64_t idle_end = segment.file().size() - segment.end();
  const bool is_kept = segment.file().is_kept();
  if (segment.used() == 0) {
    segments_.remove_if([&](const Segment& other) { return &other == &segment; });
    directory_.give_back(is_kept ? 0 : idle_end);
  } else if (idle_end > 2 * growth_step_ && !is_kept) {
    segment.file().resize(segment.end());
    directory_.give_back(idle_end);
  }
} catch (const std::system_error& error) {
  fail(error);
}

void Tier::write_timed(const ScratchFile& file, uint64_t offset, std::span<const uint8_t> bytes) {
  std::unique_lock lock(mutex_);
  monitor_.start_write(bytes.size());
  lock.unlock();
  const Clock::time_point start = Clock::now();
  try {
    file->write(offset, bytes);
  } catch (...) {
    lock.lock();
    monitor_.abandon_write(bytes.size());
    throw;
  }
  const Clock::time_point end = Clock::now();
  lock.lock();
  monitor_.finish_write(bytes.size(), start, end);
}

void Tier::fail(const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  for (Segment& segment : segments_) segment.sealed = true;
  directory_.forget_survey();
  last_failure_ = error.what();
  if (monitor_.fail(Clock::now())) config::log_warning("passing over the tier '", settings_.name, "': ", error.what());
}

bool Tier::keep(const std::string& name, std::span<const uint8_t> bytes) {
  try {
    std::unique_lock lock(mutex_);
    if (!monitor_.available(Clock::now())) return false;
    const std::unique_ptr<ScratchFile> file = directory_.new_file();
    if (!directory_.claim(*file, bytes.size(), bytes.size())) return false;
    lock.unlock();
    write_timed(*file, 0, bytes);
    file->keep_as(directory_.kept_path(name));
    return true;
  } catch (const std::system_error& error) {
    fail(error);
    return false;
  }
}

std::vector<Entry> Tier::list_kept(const std::string& prefix) const {
  try {
    return directory_.list_kept(prefix);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory || error.code() == std::errc::not_a_directory) return {};
    throw;
  }
}

void Tier::read_kept(const std::string& name, std::span<uint8_t> out) const {
  storage_.open(directory_.kept_path(name))->read(0, out);
}

void Tier::remove_kept(const std::string& name) {
  storage_.remove(directory_.kept_path(name));
  const std::scoped_lock lock(mutex_);
  directory_.forget_survey();
}

}  // namespace hcompress::tiers
