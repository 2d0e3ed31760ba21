#include "config/requirements.h"

#include <algorithm>
#include <array>

#include "config/words.h"

namespace hcompress::config {
namespace {

using enum Requirement::Replicas;

constexpr std::array<Requirement, 8> kRequirements{{
    {"min_read_latency", most, {}, Weights{0, 1, 0}, true},
    {"max_read_bandwidth", any, {}, Weights{0, 0.5, 0.5}, true},
    {"max_durability", most, Replication::sync, {}},
    {"max_load_balance", any, {}, Weights{0.3, 0.3, 0.3}},
    {"min_energy", fewest, {}, Weights{0, 0, 1}},
    {"min_write_latency", any, Replication::async, Weights{1, 0, 0}},
    {"max_write_bandwidth", any, Replication::async, Weights{0.5, 0, 0.5}},
    {"min_storage", fewest, {}, Weights{0, 0, 1}},
}};

}  // namespace

void Requirement::apply_to(Compression& compression, size_t tier_count) const {
  if (replicas != any) {
    compression.replicas_are_a_wish = replicas == most;
    compression.replicas = replicas == most ? std::clamp<size_t>(tier_count, 1, kMaxReplicas) : 1;
  }
  if (replication) compression.replication = *replication;
  if (weights) compression.weights = weights;
}

const Requirement& requirement_named(std::string_view name) {
  Names names;
  for (const Requirement& requirement : kRequirements) names.push_back(requirement.name);
  return kRequirements[choose(name, names, "requirement")];
}

}  // namespace hcompress::config
