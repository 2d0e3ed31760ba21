#include "engine/staging/tier_writer.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>

#include "config/fork.h"
#include "engine/runtime/parallel.h"

namespace hcompress::engine {
namespace {

// Twice what the write-back queue fills between two syncs.
constexpr size_t kMostPassingBytes = size_t{32} << 20;
std::atomic<size_t> passing_bytes = 0;
// To copy some bytes, and wake a thread for them.
constexpr double kHandOverSeconds = 2e-4;

struct PassingBytes : Buffer {
  explicit PassingBytes(ByteView bytes) {
    append(bytes);
    passing_bytes += size();
  }
  PassingBytes(const PassingBytes&) = delete;
  PassingBytes& operator=(const PassingBytes&) = delete;
  ~PassingBytes() { passing_bytes -= size(); }
};

}  // namespace

TierWriter::TierWriter(const config::Config& config, const std::string& file, int rank, tiers::Storage* storage,
                       bool shares_segments)
    : owner_(shares_segments ? tiers::kNobody : tiers::new_owner()),
      file_(file),
      will_sync_(config.drain != config::Drain::close && config.sync == config::Sync::flush),
      monitor_(config, std::filesystem::path(file).parent_path(), rank, *storage) {
  monitor_.put_off_probe();
  for (const config::Tier& tier : config.tiers) report_.tiers.emplace_back().name = tier.name;
  for (const char* name : {"destination", "spill"}) report_.tiers.emplace_back().name = name;
}

std::optional<Replica::Part> TierWriter::write(tiers::Tier& tier, size_t level, ByteView bytes,
                                               uint64_t TierUse::* counter) {
  const auto start = std::chrono::steady_clock::now();
  const WaitingForStorage waiting(bytes.size() >= kLeastWaitedFor && tier.is_slow());
  std::optional<tiers::Block> block = tier.write(bytes, owner_);
  if (!block) return std::nullopt;
  if (will_sync_ && bytes.size() >= tiers::kLeastEarlySync) block->file()->start_sync(block->offset(), bytes.size());
  Replica::Part part{std::make_shared<tiers::Block>(std::move(*block)), nullptr, level};
  const std::scoped_lock lock(mutex_);
  report_.tiers[level].*counter += bytes.size();
  report_.tiers[level].write_seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return part;
}

void TierWriter::count_candidate(size_t level, const EncodedPiece& piece) {
  const std::scoped_lock lock(mutex_);
  if (!piece.candidate.empty()) report_.tiers[level].raw_bytes_by_candidate[piece.candidate] += piece.raw_size;
}

bool TierWriter::store_in(size_t level, const EncodedPiece& piece, Replica& replica) {
  std::optional<Replica::Part> part = write(*monitor_.tiers()[level], level, piece.stored, &TierUse::stored_bytes);
  if (!part) return false;
  replica.parts.push_back(std::move(*part));
  count_candidate(level, piece);
  return true;
}

void TierWriter::store(EncodedPiece piece, Replica& replica) {
  const size_t count = monitor_.tiers().size();
  for (size_t level = piece.level; level < count; ++level) {
    if (level > piece.level && levels()[level].free == 0) continue;
    if (store_in(level, piece, replica)) return;

    const uint64_t fitting = monitor_.tiers()[level]->status(owner_).free / kPlacementUnit * kPlacementUnit;
    if (!piece.may_split || fitting == 0 || fitting >= piece.stored.size()) continue;
    const EncodedPiece head{piece.stored.first(fitting), piece.raw_size * fitting / piece.stored.size(), level,
                            piece.candidate};
    if (store_in(level, head, replica)) {
      piece.stored = piece.stored.subspan(fitting);
      piece.raw_size -= head.raw_size;
    }
  }
  replica.parts.push_back(in_memory(piece.stored));
  count_candidate(count, piece);
  const std::scoped_lock lock(mutex_);
  report_.tiers[count].stored_bytes += piece.stored.size();
}

bool TierWriter::pass(const EncodedPiece& piece, Replica& replica) {
  if (passing_bytes + piece.stored.size() > kMostPassingBytes) return false;
  const size_t level = monitor_.tiers().size();
  replica.parts.push_back({nullptr, std::make_shared<PassingBytes>(piece.stored), level, true});
  count_candidate(level, piece);
  const std::scoped_lock lock(mutex_);
  report_.tiers[level].stored_bytes += piece.stored.size();
  return true;
}

EarlyWrite TierWriter::start_early(const RawStreams& streams) {
  EarlyWrite early;
  if (streams.level >= monitor_.tiers().size() || streams.bytes.size() < kLeastWaitedFor) return early;
  tiers::Tier& tier = *monitor_.tiers()[streams.level];
  if (!tier.is_slow()) return early;
  // It hides the rest of the encoding, but only from a tier that would be idle meanwhile, and costs one more write.
  const tiers::Status status = tier.status(owner_);
  const double busy_seconds = static_cast<double>(status.queued_bytes) / status.bandwidth.value_or(kUntriedBandwidth);
  if (status.free < 2 * streams.raw_size ||
      streams.encoding_seconds / 2 < busy_seconds + tier.settings().latency + kHandOverSeconds)
    return early;
  const auto bytes = std::make_shared<Buffer>();
  bytes->append(streams.bytes);
  early.offset = streams.offset;
  early.bytes = bytes;
  early.part =
      submit([this, &tier, level = streams.level, bytes] { return write(tier, level, *bytes, &TierUse::early_bytes); },
             Lane::early_writes);
  return early;
}

void TierWriter::store(const EncodedPiece& piece, EarlyWrite early, Replica& replica) {
  const size_t end = early.bytes ? early.offset + early.bytes->size() : 0;
  // The encoder may have thought better of them.
  if (end == 0 || end >= piece.stored.size() ||
      std::memcmp(early.bytes->data(), &piece.stored[early.offset], early.bytes->size()) != 0) {
    return store(piece, replica);
  }
  const auto cut = [&](ByteView stored, size_t raw_size) {
    return EncodedPiece{stored, raw_size, piece.level, piece.candidate};
  };
  Replica rest;
  store(cut(piece.stored.first(early.offset), 0), replica);
  store(cut(piece.stored.subspan(end), piece.raw_size), rest);
  std::optional<Replica::Part> part;
  {
    const WaitingForStorage waiting(true);
    part = early.part.get();
  }
  if (part) {
    const std::scoped_lock lock(mutex_);
    report_.tiers[part->level].stored_bytes += part->size();
    replica.parts.push_back(std::move(*part));
  } else {
    store(cut(*early.bytes, 0), replica);
  }
  std::ranges::move(rest.parts, std::back_inserter(replica.parts));
}

size_t TierWriter::place(size_t size) {
  std::vector<Level> now = levels();
  const Estimate as_it_is;
  const Placement placement = place_in_tiers_first({size, kPlacementUnit, {&as_it_is, 1}, {0, 0, 1}}, now);
  return std::ranges::min(placement.pieces, {}, &Piece::level).level;
}

Replica::Part TierWriter::in_memory(ByteView bytes) const {
  const auto overflow = std::make_shared<Buffer>();
  overflow->append(bytes);
  return {nullptr, overflow, monitor_.tiers().size()};
}

Replica::Part TierWriter::spill(ByteView bytes) {
  const std::shared_ptr<tiers::Tier> tier = monitor_.spill_tier();
  if (auto part = write(*tier, monitor_.tiers().size() + 1, bytes, &TierUse::stored_bytes)) return *part;
  const std::string failure = tier->last_failure();
  throw std::runtime_error("the tiers are full, and there is no spilling beside " + file_ + ": " +
                           (failure.empty() ? "no space is left" : failure) +
                           "; flush more often, or give the tiers more room");
}

std::vector<size_t> TierWriter::levels_for_replica(const std::vector<Replica>& replicas, const Redundancy& redundancy) {
  const auto is_domain = [&](size_t level) {
    return level < monitor_.tiers().size() && monitor_.tiers()[level]->settings().is_failure_domain();
  };
  const size_t on_this_host = std::ranges::count_if(
      replicas, [&](const Replica& one) { return !std::ranges::all_of(one.parts, is_domain, &Replica::Part::level); });
  const std::vector<Level> now = levels();
  std::vector<size_t> open;
  for (size_t level = 0; level < monitor_.tiers().size(); ++level) {
    const auto is_there = [level](const Replica& replica) { return replica.uses(level); };
    const bool is_allowed = is_domain(level) || on_this_host < redundancy.most_on_this_host;
    if (is_allowed && now[level].free > 0 && std::ranges::none_of(replicas, is_there)) open.push_back(level);
  }
  const auto is_shared = [&](size_t level) { return monitor_.tiers()[level]->settings().shared; };
  if (on_this_host > 0) std::ranges::stable_partition(open, is_domain);
  if (on_this_host > 0) std::ranges::stable_partition(open, is_shared);
  return open;
}

std::optional<Replica::Part> TierWriter::store_partner_copy(ByteView bytes) {
  const std::vector<Level> now = levels();
  for (size_t level = 0; level < monitor_.tiers().size(); ++level) {
    if (monitor_.tiers()[level]->settings().is_failure_domain() || now[level].free < bytes.size()) continue;
    if (std::optional<Replica::Part> part = store_replica(bytes, level)) return part;
  }
  return std::nullopt;
}

std::optional<Replica::Part> TierWriter::store_replica(ByteView bytes, size_t level) {
  return write(*monitor_.tiers()[level], level, bytes, &TierUse::replica_bytes);
}

std::optional<Replica::Part> TierWriter::store_moved(ByteView bytes, size_t level) {
  return write(*monitor_.tiers()[level], level, bytes, &TierUse::moved_in_bytes);
}

void TierWriter::replicate(ByteView exact, const Redundancy& redundancy, std::vector<Replica>& replicas) {
  const auto add_one = [&](size_t level) {
    std::optional<Replica::Part> part = store_replica(exact, level);
    if (part) replicas.push_back({{std::move(*part)}});
    return part.has_value();
  };
  while (replicas.size() < redundancy.wanted &&
         std::ranges::any_of(levels_for_replica(replicas, redundancy), add_one)) {
  }
}

void TierWriter::count_chunk(size_t raw_size, size_t stored_size, const EngineSeconds& seconds) {
  SystemMonitor::count_written(raw_size);
  const std::scoped_lock lock(mutex_);
  ++report_.chunks;
  report_.raw_bytes += raw_size;
  report_.stored_bytes += stored_size;
  report_.seconds += seconds;
}

void TierWriter::count_saving(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  report_.stored_bytes -= bytes;
  report_.saved_later_bytes += bytes;
}

StagingReport TierWriter::report() {
  const std::scoped_lock lock(mutex_);
  return report_;
}

}  // namespace hcompress::engine
