// Bytes in the tiers, in one or more replicas.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "codecs/base/bytes.h"
#include "config/config.h"

namespace hcompress::tiers {
class Block;
}

namespace hcompress::engine {

// Smaller transfers are not worth another thread.
inline constexpr size_t kLeastWaitedFor = size_t{64} << 10;

// How many replicas a chunk is to have.
struct Redundancy {
  uint32_t wanted = 1;  // in the tiers that this process sees
  uint32_t needed = 1;  // with partner copies, before a flush may count on them
  bool is_deferred = false;
  uint32_t with_partners = 0;  // in all, where other hosts are to make up for those that are missing
  uint32_t most_on_this_host = config::kMaxReplicas;

  // `partners` is the number of other hosts that can take a copy.
  static Redundancy of(const config::Compression& settings, std::span<const config::Tier> tiers, size_t partners = 0);
};

// Never changed once it is shared.
struct Replica {
  // In a tier, or else in memory: since none had room, or since it `is_passing` on its way to the file.
  struct Part {
    std::shared_ptr<const tiers::Block> block;
    std::shared_ptr<const Buffer> overflow;
    size_t level = 0;  // the tier's place in the configuration; beyond the last for overflow and for what was spilled
    bool is_passing = false;

    size_t size() const;
  };

  std::vector<Part> parts;
  bool is_exact = true;  // false for the same values, coded otherwise

  size_t size() const;
  size_t slowest_level() const;
  bool uses(size_t level) const;
  // Verifies checksums, and throws std::runtime_error naming the tier if it lost or changed the bytes.
  void read(MutableBytes out) const;
};

// A handle to staged bytes, whose room is freed with the last copy of it. It may outlive its Stager. Any thread may
// call any member. In a forked child, destroying one leaves the parent's bytes alone.
class Staged {
 public:
  // No two use the same tier.
  using Replicas = std::shared_ptr<const std::vector<Replica>>;
  // Gives the exact bytes from those of a replica that is not.
  using Recode = std::function<Buffer(ByteView)>;

  // Gives the same values in fewer bytes.
  using Harder = std::function<Buffer(ByteView)>;

  struct State {
    Redundancy redundancy;
    Recode recode;
    // These four under fork_safe_mutex().
    size_t size = 0;
    Replicas replicas;
    std::shared_ptr<const Harder> harder;  // where that would pay on the way to the destination
    bool is_frozen = false;

    std::function<void()> on_damage;  // set before the handle is shared
    uint64_t journal_id = 0;          // the journal writer's, under its lock; 0 unless it has recorded this
  };

  Staged() = default;
  Staged(std::vector<Replica> replicas, Redundancy redundancy, Recode recode = {});
  explicit Staged(std::shared_ptr<State> state) : state_(std::move(state)) {}

  size_t size() const;
  // Gives the size, which then stays as it is.
  size_t freeze() const;
  bool may_shrink() const { return harder() != nullptr; }
  // The bytes for which no tier had room, and which this holds in memory instead. Above zero, the tiers are full:
  // drain soon, this included, or else call Stager::spill.
  size_t overflow() const;
  bool is_in_memory() const;  // in part, for either reason

  // All three take the cheapest healthy replica, and throw as Replica::read does if there is none.
  Buffer read() const;                // freezes
  void read(MutableBytes out) const;  // of size() bytes
  // For a stored chunk: one with the same values.
  Buffer read_any() const;

  // Cheapest first. They stay readable for as long as the result is held.
  Replicas replicas() const;
  // False if they are no longer `expected`.
  bool replace(const Replicas& expected, std::vector<Replica> replicas) const;
  // Null unless it may shrink. After `forget_harder`, it may not.
  std::shared_ptr<const Harder> harder() const;
  void forget_harder() const;
  // False if it may not shrink any more.
  bool shrink_to(std::vector<Replica> replicas) const;
  const std::shared_ptr<State>& state() const { return state_; }

 private:
  void fail_over(bool exact_first, const std::function<void(const Replica&)>& read) const;

  std::shared_ptr<State> state_;
};

}  // namespace hcompress::engine
