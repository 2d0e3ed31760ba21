#include "tiers/store/tier.h"

#include <sys/resource.h>

#include "codecs/base/checksum.h"
#include "config/log.h"

namespace hcompress::tiers {

using Clock = Monitor::Clock;

namespace {

struct ThreadUsage {
  std::chrono::nanoseconds running;
  int64_t waits;
  int64_t preemptions;

  static ThreadUsage now() {
    rusage usage{};
    timespec time{};
    getrusage(RUSAGE_THREAD, &usage);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return {std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec), usage.ru_nvcsw,
            usage.ru_nivcsw};
  }
};

}  // namespace

void Block::Extent::operator()(Segment* segment) const noexcept try {
  if (!tier->mark_.is_inherited()) tier->free(*segment, offset, size);
} catch (const std::exception& error) {
  config::log_warning("cannot free staged bytes: ", error.what());
}

void Block::read(MutableBytes out) const try {
  file()->read(offset(), out);
  if (codecs::xxh3(out) != checksum_) throw std::runtime_error("wrong checksum in " + file().path());
} catch (const std::runtime_error& error) {
  throw std::runtime_error("the tier '" + tier()->settings_.name + "' has lost staged data: " + error.what());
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

Status Tier::status(Owner owner) try {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (!monitor_.available(now)) return {};
  uint64_t held_idle = 0;
  for (const Segment& segment : segments_) {
    if (!segment.sealed && segment.owner == owner) held_idle += segment.claimed - segment.used();
  }
  return {true, directory_.room(kNoLimit - held_idle) + held_idle, monitor_.queued_bytes(), monitor_.bandwidth(now)};
} catch (const std::system_error& error) {
  fail(error);
  return {};
}

bool Tier::is_slow() {
  if (mark_.is_inherited()) return false;
  const std::scoped_lock lock(mutex_);
  return monitor_.bandwidth(Clock::now()).value_or(kCopyingBandwidth) < kCopyingBandwidth;
}

std::optional<double> Tier::usual_bandwidth() {
  const std::scoped_lock lock(mutex_);
  return monitor_.usual_bandwidth();
}

std::string Tier::last_failure() {
  const std::scoped_lock lock(mutex_);
  return last_failure_;
}

std::optional<Block> Tier::write(ByteView bytes, Owner owner) try {
  std::optional<Block> block = allocate(bytes.size(), owner);
  if (!block) return std::nullopt;
  block->checksum_ = codecs::xxh3(bytes);
  time_write(bytes.size(), [&] { block->file()->write(block->offset(), bytes); });
  return block;
} catch (const std::system_error& error) {
  fail(error);
  return std::nullopt;
}

std::optional<Block> Tier::allocate(size_t size, Owner owner) {
  const std::scoped_lock lock(mutex_);
  if (!monitor_.available(Clock::now())) return std::nullopt;
  Segment* last = nullptr;
  uint64_t held = 0;
  for (Segment& segment : segments_) {
    if (segment.sealed || segment.owner != owner) continue;
    if (const auto offset = segment.allocate(size)) return Block(segment, {shared_from_this(), *offset, size});
    last = &segment;
    held += segment.used();
  }

  // Many small files that are open at once must not claim the tier between them.
  const uint64_t step = std::min(growth_step_, held + size);
  if (last != nullptr && last->end() < segment_size_) {
    last->claimed += directory_.claim_by_note(*last->file(), last->claimed, last->end() + size - last->claimed, step);
  } else {
    if (directory_.room(size) < size) return std::nullopt;
    auto file = std::make_unique<ScratchFile>(storage_, path_of(new_scratch_name(owner)));
    const uint64_t granted = directory_.claim_by_note(**file, 0, size, step);
    if (granted == 0) return std::nullopt;
    last = &segments_.emplace_back(std::move(file), owner);
    last->claimed = granted;
  }
  const std::optional<uint64_t> offset = last->allocate(size);
  if (!offset) return std::nullopt;
  return Block(*last, {shared_from_this(), *offset, size});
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
  for (Segment* segment : owned) segment->trim();
  directory_.forget_survey();
} catch (const std::system_error& error) {
  fail(error);
}

void Tier::free(Segment& segment, uint64_t offset, size_t size) try {
  const std::scoped_lock lock(mutex_);
  segment.free(offset, size);
  const uint64_t idle_end = segment.claimed - segment.end();
  const bool is_kept = segment.file().is_kept();
  if (segment.used() == 0) {
    segments_.remove_if([&](const Segment& other) { return &other == &segment; });
    directory_.give_back(is_kept ? 0 : idle_end);
  } else if (idle_end > 2 * growth_step_ && !is_kept) {
    segment.trim();
    directory_.give_back(idle_end);
  }
} catch (const std::system_error& error) {
  fail(error);
}

void Tier::time_write(uint64_t size, const std::function<void()>& write) {
  std::unique_lock lock(mutex_);
  monitor_.start_write(size);
  lock.unlock();
  const bool is_long = size >= kLeastEarlySync;  // enough to pay for asking
  const ThreadUsage before = is_long ? ThreadUsage::now() : ThreadUsage{};
  Clock::time_point start = Clock::now();
  try {
    write();
  } catch (...) {
    lock.lock();
    monitor_.abandon_write(size);
    throw;
  }
  const Clock::time_point end = Clock::now();
  // Waiting for a core is no fault of the tier's.
  if (const ThreadUsage after = is_long ? ThreadUsage::now() : before;
      after.preemptions > before.preemptions && after.waits == before.waits)
    start = std::max(start, end - (after.running - before.running));
  lock.lock();
  monitor_.finish_write(size, start, end);
}

void Tier::fail(const std::exception& error, std::string_view consequence) {
  const std::scoped_lock lock(mutex_);
  for (Segment& segment : segments_) segment.sealed = true;
  directory_.forget_survey();
  last_failure_ = error.what();
  if (monitor_.fail(Clock::now())) config::log_warning(consequence, " the tier '", settings_.name, "': ", error.what());
}

std::vector<Entry> Tier::list(const std::string& prefix) const try {
  return storage_.list(path_, prefix);
} catch (const std::system_error& error) {
  if (!is_absent(error)) throw;
  return {};
}

std::unique_ptr<File> Tier::create(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  directory_.make();
  if (is_evictable({name})) directory_.limit_evictable_files();
  return storage_.create(path_of(name));
}

void Tier::remove(const std::string& name) {
  storage_.remove(path_of(name));
  const std::scoped_lock lock(mutex_);
  directory_.forget_survey();
}

bool Tier::write_file(const std::string& name, ByteView bytes) try {
  std::unique_lock lock(mutex_);
  if (!monitor_.available(Clock::now()) || directory_.room(bytes.size()) < bytes.size()) return false;
  ScratchFile draft(storage_, path_of(new_scratch_name(kNobody)));
  if (directory_.claim(*draft, 0, bytes.size(), bytes.size()) < bytes.size()) return false;
  lock.unlock();
  time_write(bytes.size(), [&] { draft->write(0, bytes); });
  draft->sync();
  draft.rename(path_of(name));
  storage_.sync_directory(path_);
  draft.keep();
  return true;
} catch (const std::system_error& error) {
  fail(error);
  return false;
}

uint64_t Tier::evictable_room(uint64_t wanted, double reads) try {
  const std::scoped_lock lock(mutex_);
  return monitor_.available(Clock::now()) ? directory_.room(wanted, {{reads, {}}}) : 0;
} catch (const std::system_error& error) {
  fail_evictable(error);
  return 0;
}

uint64_t Tier::claim(const EvictableFile& file, uint64_t least, double reads) {
  const std::scoped_lock lock(mutex_);
  const uint64_t size = file.file().status().size;
  return directory_.claim(file.file(), size, least, std::min(growth_step_, size + least), {{reads, file.name()}});
}

}  // namespace hcompress::tiers
