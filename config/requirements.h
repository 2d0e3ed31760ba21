// The requirements of table III in the HReplica paper.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "config/config.h"

namespace hcompress::config {

struct Requirement {
  enum class Replicas : uint8_t { any, fewest, most };

  std::string_view name;
  Replicas replicas;
  std::optional<Replication> replication;
  std::optional<Weights> weights;
  bool wants_hot_data = false;

  void apply_to(Compression& compression, size_t tier_count) const;
};

// Throws std::invalid_argument with the nearest name.
const Requirement& requirement_named(std::string_view name);

}  // namespace hcompress::config
