// Keeps one file's journal: a copy in each tier that holds some of the data that it lists.
#pragma once

#include <mutex>
#include <set>

#include "codecs/chunk/chunk.h"
#include "config/paths.h"
#include "engine/staging/stager.h"
#include "tiers/journal/journal.h"

namespace hcompress::engine {

struct MarkerName {
  tiers::Owner owner;
  uint64_t id;

  codecs::PendingMarker marker() const;
  // Nothing unless `head` starts with a marker.
  static std::optional<MarkerName> in(ByteView head);
  bool is_of_this_host() const { return tiers::is_of_host(owner, id, config::host_name()); }
  auto operator<=>(const MarkerName&) const = default;
};

// A chunk that has its room in the native file, and its bytes in the tiers.
struct Reservation {
  std::shared_ptr<const tiers::DatasetRecord> dataset;
  tiers::Coordinates origin;
  uint64_t address = 0;
  Staged bytes;
  bool replaces_drained = false;        // and so must be filled before the file points to it
  bool is_urgent = false;               // for another reason
  bool is_written = false;              // though not synced
  std::optional<MarkerName> copy_of{};  // if it is another host's chunk, of which this one keeps a partner copy
  uint32_t partner_copies = 0;          // on other hosts
  uint64_t id = 0;
};

struct Change {
  Staged bytes;
  Staged::Replicas before;
  std::vector<Replica> after;
};

// Any thread may call any member. Those that are not noexcept throw std::runtime_error if a tier fails, and what they
// were to record then counts for nothing.
class JournalWriter {
 public:
  JournalWriter(std::shared_ptr<Stager> stager, tiers::Identity file);
  JournalWriter(const JournalWriter&) = delete;
  JournalWriter& operator=(const JournalWriter&) = delete;
  ~JournalWriter() { hand_over(); }

  // Syncs the chunks' bytes, and then the records. None of them may have overflow.
  void record(const std::vector<const Reservation*>& chunks);
  void acknowledge();
  // For a chunk that has gained partner copies. If it is recorded, the journal has that with its next write.
  void note_copies(const Reservation& chunk);
  // Without syncs the journal survives a kill, but no power cut. The second catches up on them.
  void stop_syncs() { syncs_ = false; }
  void start_syncs(const std::vector<const Reservation*>& recorded);
  // The journal goes with its last chunk.
  void release(const std::vector<const Reservation*>& chunks) noexcept;
  // The old replicas stay until the journal has the new ones.
  void apply(std::vector<Change> changes);

  // Until close(), there is a journal even without chunks, as the sign that the writer died.
  void hold_open() noexcept;
  void close() noexcept;
  // Leaves the journal and its data to whoever drains them. Nothing is recorded after this.
  void hand_over() noexcept;

 private:
  struct Copy {
    std::shared_ptr<tiers::Tier> tier;
    std::unique_ptr<tiers::File> file;
    std::string name;  // a scratch file's until it has been synced, so that no crash leaves a journal without a header
    size_t written = 0;
    bool is_named = false;  // durably
  };

  tiers::JournalText& text();
  std::string name() const;
  void add_copy(const std::shared_ptr<tiers::Tier>& tier);
  void add_copy_in_any_tier();
  void sync_present(tiers::File& file, const std::string& path) const;
  void sync_names(const tiers::Tier& tier) const;
  void sync_data(const std::vector<Staged::Replicas>& all);
  std::vector<tiers::ReplicaRecord> describe(const std::vector<Replica>& replicas);
  void write_copies();
  void write_to_another_tier() noexcept;
  void remove_if_unused() noexcept;

  const std::shared_ptr<Stager> stager_;
  const tiers::Identity file_;
  const config::ForkMark mark_;

  std::mutex mutex_;
  std::optional<tiers::JournalText> text_;
  uint64_t generation_ = 0;
  std::vector<Copy> copies_;
  std::set<std::shared_ptr<tiers::Tier>> data_tiers_;
  std::vector<Staged::Replicas> in_doubt_;
  std::set<uint64_t> live_chunks_;
  std::atomic<bool> syncs_ = true;
  bool has_unacknowledged_ = false;
  bool is_held_open_ = false;
  bool has_failed_ = false;
  bool is_handed_over_ = false;
};

}  // namespace hcompress::engine
