#include "engine/commit/journal_writer.h"

#include <unistd.h>
#include <algorithm>
#include <bit>
#include <ctime>
#include <filesystem>
#include <system_error>

#include "config/log.h"
#include "config/paths.h"

namespace hcompress::engine {
namespace {

// An empty journal that has grown to this is started anew.
constexpr size_t kMostIdleBytes = size_t{1} << 20;

std::string name_of(const tiers::ScratchFile& file) { return std::filesystem::path(file.path()).filename(); }

template <typename Work>
void blaming(tiers::Tier& tier, const Work& work) {
  try {
    work();
  } catch (const std::system_error& error) {
    tier.fail(error);
    throw;
  }
}

}  // namespace

codecs::PendingMarker MarkerName::marker() const {
  return codecs::pending_marker(std::bit_cast<codecs::PendingToken>(*this));
}

std::optional<MarkerName> MarkerName::in(ByteView head) {
  const std::optional<codecs::PendingToken> token = codecs::pending_token(head);
  return token ? std::optional(std::bit_cast<MarkerName>(*token)) : std::nullopt;
}

JournalWriter::JournalWriter(std::shared_ptr<Stager> stager, tiers::Identity file)
    : stager_(std::move(stager)), file_(file) {}

std::string JournalWriter::name() const { return tiers::journal_name(file_.inode, stager_->tier_writer().owner()); }

tiers::JournalText& JournalWriter::text() {
  if (text_) return *text_;
  return text_.emplace(tiers::JournalHeader{stager_->tier_writer().owner(), file_, stager_->file(), config::host_name(),
                                            static_cast<uint64_t>(getpid()), static_cast<uint64_t>(stager_->rank()),
                                            static_cast<uint64_t>(std::time(nullptr)), ++generation_});
}

void JournalWriter::add_copy(const std::shared_ptr<tiers::Tier>& tier) {
  if (std::ranges::any_of(copies_, [&](const Copy& copy) { return copy.tier->path() == tier->path(); })) return;
  const std::string draft = tiers::new_scratch_name(stager_->tier_writer().owner());
  blaming(*tier, [&] { copies_.push_back({tier, tier->create(draft), draft}); });
}

// The tiers are where others look first.
void JournalWriter::add_copy_in_any_tier() {
  const auto& configured = stager_->tier_writer().monitor().tiers();
  const auto is_configured = [&](const Copy& copy) { return std::ranges::count(configured, copy.tier) > 0; };
  for (const auto& tier : configured) {
    if (std::ranges::any_of(copies_, is_configured)) return;
    try {
      if (tier->status().available) add_copy(tier);
    } catch (const std::system_error&) {
      continue;  // the tier has said why
    }
  }
  if (copies_.empty()) add_copy(stager_->tier_writer().monitor().spill_tier());
}

// A file that was deleted can still be written and synced, to no end.
void JournalWriter::sync_present(tiers::File& file, const std::string& path) const {
  if (syncs_) file.sync();
  if (!file.status().is_linked) throw std::system_error(ENOENT, std::generic_category(), "cannot find " + path);
}

void JournalWriter::sync_names(const tiers::Tier& tier) const {
  if (syncs_) tier.sync_names();
}

void JournalWriter::start_syncs(const std::vector<const Reservation*>& recorded) {
  const std::scoped_lock lock(mutex_);
  if (syncs_.exchange(true) || copies_.empty()) return;
  std::vector<Staged::Replicas> replicas;
  for (const Reservation* chunk : recorded) {
    if (live_chunks_.contains(chunk->id)) replicas.push_back(chunk->bytes.replicas());
  }
  sync_data(replicas);
  for (Copy& copy : copies_) copy.is_named = false;
  write_copies();
}

void JournalWriter::sync_data(const std::vector<Staged::Replicas>& all) {
  std::map<std::shared_ptr<tiers::Tier>, std::set<const tiers::ScratchFile*>> by_tier;
  for (const Staged::Replicas& replicas : all) {
    for (const Replica& replica : *replicas) {
      for (const Replica::Part& part : replica.parts) by_tier[part.block->tier()].insert(&part.block->file());
    }
  }
  for (const auto& [tier, files] : by_tier) {
    for (const tiers::ScratchFile* file : files) {
      if (tiers::owner_of_scratch(name_of(*file)) != stager_->tier_writer().owner())
        throw std::runtime_error("the process has forked");
    }
    data_tiers_.insert(tier);
    add_copy(tier);
    blaming(*tier, [&] {
      for (const tiers::ScratchFile* file : files) sync_present(**file, file->path());
      sync_names(*tier);
    });
  }
}

std::vector<tiers::ReplicaRecord> JournalWriter::describe(const std::vector<Replica>& replicas) {
  std::vector<tiers::ReplicaRecord> records;
  for (const Replica& replica : replicas) {
    records.push_back({replica.is_exact, {}});
    for (const Replica::Part& part : replica.parts) {
      const tiers::Block& block = *part.block;
      const tiers::SegmentRecord segment{name_of(block.file()), block.tier()->settings().name};
      records.back().parts.push_back({text().index_of(segment), block.offset(), block.size(), block.stored_checksum()});
    }
  }
  return records;
}

// All the copies that can be written are, whichever fails.
void JournalWriter::write_copies() {
  const std::span<const uint8_t> bytes = text().bytes();
  std::exception_ptr failure;
  for (Copy& copy : copies_) {
    try {
      blaming(*copy.tier, [&] {
        copy.file->write(copy.written, bytes.subspan(copy.written));
        const std::string directory = copy.tier->path() + "/";
        sync_present(*copy.file, directory + copy.name);
        if (copy.name != name()) copy.tier->rename(copy.name, name());
        copy.name = name();
        if (!copy.is_named) sync_names(*copy.tier);
      });
      copy.written = bytes.size();
      copy.is_named = true;
    } catch (const std::system_error&) {
      copy.written = 0;  // a failed sync may have dropped anything
      has_failed_ = true;
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void JournalWriter::record(const std::vector<const Reservation*>& chunks) {
  if (chunks.empty()) return;
  const std::scoped_lock lock(mutex_);
  std::vector<Staged::Replicas> replicas;
  replicas.reserve(chunks.size());
  for (const Reservation* chunk : chunks) replicas.push_back(chunk->bytes.replicas());
  // Markers may be about to overwrite the versions before these, so even a doubtful record is better than none.
  std::exception_ptr failure;
  const auto attempt = [&failure](const auto& step) {
    try {
      step();
    } catch (const std::system_error&) {
      if (!failure) failure = std::current_exception();
    }
  };
  attempt([&] { sync_data(replicas); });
  attempt([&] { add_copy_in_any_tier(); });
  for (size_t i = 0; i < chunks.size(); ++i) {
    const Reservation& chunk = *chunks[i];
    tiers::ChunkRecord record{text().index_of(*chunk.dataset), chunk.origin, chunk.address, chunk.bytes.size(),
                              describe(*replicas[i])};
    if (chunk.copy_of) record.copy_of = {chunk.copy_of->owner, chunk.copy_of->id};
    text().add(chunk.id, record);
    if (chunk.partner_copies > 0) text().note_copies(chunk.id, chunk.partner_copies);
    live_chunks_.insert(chunk.bytes.state()->journal_id = chunk.id);
  }
  has_unacknowledged_ = true;
  attempt([&] { write_copies(); });
  if (!failure) return;
  write_to_another_tier();
  std::rethrow_exception(failure);
}

void JournalWriter::write_to_another_tier() noexcept {
  const auto is_whole = [this](const Copy& copy) { return copy.written == text_.value().bytes().size(); };
  for (const auto& tier : stager_->tier_writer().monitor().tiers()) {
    try {
      if (std::ranges::any_of(copies_, is_whole)) return;
      if (!tier->status().available) continue;
      add_copy(tier);
      write_copies();
    } catch (const std::exception& error) {
      config::log_info("the journal of ", stager_->file(), " is behind: ", error.what());
    }
  }
}

void JournalWriter::note_copies(const Reservation& chunk) {
  const std::scoped_lock lock(mutex_);
  if (live_chunks_.contains(chunk.id)) text().note_copies(chunk.id, chunk.partner_copies);
}

void JournalWriter::acknowledge() {
  const std::scoped_lock lock(mutex_);
  if (!has_unacknowledged_ || live_chunks_.empty()) return;
  text().acknowledge();
  write_copies();
  has_unacknowledged_ = false;
}

void JournalWriter::release(const std::vector<const Reservation*>& chunks) noexcept {
  const std::scoped_lock lock(mutex_);
  if (is_handed_over_) return;
  const size_t before = live_chunks_.size();
  try {
    for (const Reservation* chunk : chunks) {
      if (live_chunks_.erase(chunk->id) == 0) continue;
      // The same bytes may have been reserved anew.
      if (uint64_t& id = chunk->bytes.state()->journal_id; id == chunk->id) id = 0;
      text().release(chunk->id);
    }
    remove_if_unused();
    if (is_held_open_ && copies_.empty()) add_copy_in_any_tier();
    if (!copies_.empty() && (live_chunks_.size() < before || !text_)) write_copies();
  } catch (const std::exception& error) {
    config::log_info("the journal of ", stager_->file(), " is behind: ", error.what());
  }
}

void JournalWriter::apply(std::vector<Change> changes) {
  const std::scoped_lock lock(mutex_);
  if (is_handed_over_) return;
  std::erase_if(changes, [](const Change& change) { return change.bytes.replicas() != change.before; });
  std::vector<Staged::Replicas> recorded;
  for (const Change& change : changes) {
    if (change.bytes.state()->journal_id != 0) recorded.push_back(std::make_shared<std::vector<Replica>>(change.after));
  }
  sync_data(recorded);
  // Files in a directory that has no journal yet pass for abandoned, so none may be the only home of a chunk.
  if (!recorded.empty() && !std::ranges::all_of(copies_, &Copy::is_named)) write_copies();
  for (const Change& change : changes) {
    const uint64_t id = change.bytes.state()->journal_id;
    if (id != 0) text().move(id, describe(change.after));
  }
  // After a failure, a copy may name either the old replicas or the new ones.
  try {
    if (!recorded.empty()) write_copies();
  } catch (const std::system_error&) {
    in_doubt_.insert(in_doubt_.end(), recorded.begin(), recorded.end());
    throw;
  }
  for (Change& change : changes) change.bytes.replace(change.before, std::move(change.after));
}

void JournalWriter::hold_open() noexcept {
  const std::scoped_lock lock(mutex_);
  is_held_open_ = true;
  try {
    if (!copies_.empty()) return;
    add_copy_in_any_tier();
    write_copies();
  } catch (const std::exception& error) {
    config::log_info("no journal for ", stager_->file(), ": ", error.what());
  }
}

void JournalWriter::close() noexcept {
  const std::scoped_lock lock(mutex_);
  is_held_open_ = false;
  remove_if_unused();
  try {
    if (!text_) return;
    text().close();
    write_copies();
  } catch (const std::exception& error) {
    config::log_info("the journal of ", stager_->file(), " is behind: ", error.what());
  }
}

void JournalWriter::remove_if_unused() noexcept {
  if (!live_chunks_.empty()) return;
  if (is_held_open_ && !has_failed_ && text_ && text_->bytes().size() < kMostIdleBytes) return;
  for (const Copy& copy : copies_) {
    try {
      copy.tier->remove(copy.name);
      sync_names(*copy.tier);
    } catch (const std::exception& error) {
      config::log_info(error.what());
    }
  }
  copies_.clear();
  in_doubt_.clear();
  text_.reset();
  has_failed_ = has_unacknowledged_ = false;
}

void JournalWriter::hand_over() noexcept {
  if (mark_.is_inherited()) return;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_handed_over_, true)) return;
  if (!is_held_open_) remove_if_unused();
  for (const auto& tier : data_tiers_) {
    if (!live_chunks_.empty()) tier->hand_over(stager_->tier_writer().owner());
  }
  copies_.clear();
  text_.reset();
}

}  // namespace hcompress::engine
