#include "engine/staging/staged.h"

#include <algorithm>

#include "config/fork.h"
#include "config/log.h"
#include "engine/runtime/parallel.h"
#include "tiers/store/tier.h"

namespace hcompress::engine {
namespace {

Staged::Replicas cheapest_first(std::vector<Replica> replicas) {
  std::ranges::sort(replicas, {}, &Replica::slowest_level);
  return std::make_shared<const std::vector<Replica>>(std::move(replicas));
}

}  // namespace

Redundancy Redundancy::of(const config::Compression& settings, std::span<const config::Tier> tiers, size_t partners) {
  const bool is_deferred = settings.replication == config::Replication::async;
  const uint32_t possible = std::clamp<size_t>(tiers.size(), 1, settings.replicas);
  const uint32_t needed = settings.replicas_are_a_wish ? std::min(2U, possible) : settings.replicas;
  Redundancy redundancy{possible, is_deferred ? 1 : needed, is_deferred};
  if (partners == 0) return redundancy;
  // A second copy on this host is made only where there are too few other failure domains.
  const auto shared = static_cast<uint32_t>(std::ranges::count(tiers, true, &config::Tier::shared));
  redundancy.with_partners = settings.replicas;
  redundancy.most_on_this_host = settings.replicas - std::min<size_t>(settings.replicas - 1, partners + shared);
  redundancy.wanted = std::min(possible, redundancy.most_on_this_host + static_cast<uint32_t>(std::ranges::count_if(
                                                                            tiers, &config::Tier::is_failure_domain)));
  return redundancy;
}

size_t Replica::Part::size() const { return block ? block->size() : overflow->size(); }

size_t Replica::size() const {
  size_t total = 0;
  for (const Part& part : parts) total += part.size();
  return total;
}

size_t Replica::slowest_level() const {
  return parts.empty() ? 0 : std::ranges::max_element(parts, {}, &Part::level)->level;
}

bool Replica::uses(size_t level) const { return std::ranges::count(parts, level, &Part::level) > 0; }

void Replica::read(MutableBytes out) const {
  for (const Part& part : parts) {
    if (part.block) {
      const WaitingForStorage waiting(part.size() >= kLeastWaitedFor && part.block->tier()->is_slow());
      part.block->read(out.first(part.size()));
    } else {
      std::ranges::copy(*part.overflow, out.data());
    }
    out = out.subspan(part.size());
  }
}

Staged::Staged(std::vector<Replica> replicas, Redundancy redundancy, Recode recode)
    : state_(std::make_shared<State>()) {
  state_->size = replicas.front().size();
  state_->redundancy = redundancy;
  state_->recode = std::move(recode);
  state_->replicas = cheapest_first(std::move(replicas));
}

size_t Staged::size() const {
  if (!state_) return 0;
  const std::scoped_lock lock(config::fork_safe_mutex());
  return state_->size;
}

size_t Staged::freeze() const {
  const std::scoped_lock lock(config::fork_safe_mutex());
  state_->is_frozen = true;
  return state_->size;
}

std::shared_ptr<const Staged::Harder> Staged::harder() const {
  const std::scoped_lock lock(config::fork_safe_mutex());
  return state_->is_frozen ? nullptr : state_->harder;
}

void Staged::forget_harder() const {
  const std::scoped_lock lock(config::fork_safe_mutex());
  state_->harder = nullptr;
}

bool Staged::shrink_to(std::vector<Replica> replicas) const {
  Replicas sorted = cheapest_first(std::move(replicas));
  const std::scoped_lock lock(config::fork_safe_mutex());
  if (state_->is_frozen || !std::exchange(state_->harder, nullptr)) return false;
  state_->size = sorted->front().size();
  state_->replicas.swap(sorted);
  return true;
}

Staged::Replicas Staged::replicas() const {
  if (!state_) return cheapest_first({Replica()});
  const std::scoped_lock lock(config::fork_safe_mutex());
  return state_->replicas;
}

bool Staged::replace(const Replicas& expected, std::vector<Replica> replicas) const {
  Replicas sorted = cheapest_first(std::move(replicas));
  const std::scoped_lock lock(config::fork_safe_mutex());
  if (state_->replicas != expected) return false;
  state_->replicas.swap(sorted);
  return true;
}

size_t Staged::overflow() const {
  size_t bytes = 0;
  const Replicas all = replicas();
  for (const Replica& replica : *all) {
    for (const Replica::Part& part : replica.parts) bytes += part.overflow && !part.is_passing ? part.size() : 0;
  }
  return bytes;
}

bool Staged::is_in_memory() const {
  const auto has_part = [](const Replica& replica) {
    return std::ranges::any_of(replica.parts, [](const Replica::Part& part) { return part.overflow != nullptr; });
  };
  return std::ranges::any_of(*replicas(), has_part);
}

void Staged::fail_over(bool exact_first, const std::function<void(const Replica&)>& read) const {
  const Replicas all = replicas();
  std::exception_ptr failure;
  for (const bool is_last_resort : {false, true}) {
    for (const Replica& replica : *all) {
      if ((exact_first && !replica.is_exact) != is_last_resort) continue;
      try {
        read(replica);
      } catch (const std::runtime_error& error) {
        if (all->size() > 1) config::log_warning(error.what());
        if (!failure) failure = std::current_exception();
        continue;
      }
      if (failure && state_->on_damage) state_->on_damage();
      return;
    }
  }
  std::rethrow_exception(failure);
}

Buffer Staged::read() const {
  Buffer bytes(state_ ? freeze() : 0);
  read(bytes);
  return bytes;
}

void Staged::read(MutableBytes out) const {
  if (out.size() != size()) throw std::invalid_argument("the buffer is not the size of the staged bytes");
  fail_over(true, [&](const Replica& replica) {
    if (replica.is_exact) return replica.read(out);
    Buffer other(replica.size());
    replica.read(other);
    const Buffer exact = state_->recode(other);
    if (exact.size() != out.size()) throw std::runtime_error("a replica could not be coded as the lost one was");
    std::ranges::copy(exact, out.data());
  });
}

Buffer Staged::read_any() const {
  Buffer bytes;
  fail_over(false, [&](const Replica& replica) {
    bytes.resize(replica.size());
    replica.read(bytes);
  });
  return bytes;
}

}  // namespace hcompress::engine
