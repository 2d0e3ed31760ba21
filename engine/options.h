// A user's choices for one dataset or buffer.
#pragma once

#include <optional>
#include <string>

#include "config/priority.h"

namespace hcompress::engine {

// What one second of compressing, of decompressing and of moving stored bytes is worth.
struct Goal {
  config::Weights weights;
  double bandwidth = 0;  // bytes a second
};

struct Options {
  config::Priority priority = config::Priority::balanced;
  std::optional<config::Weights> weights;  // replaces the priority's
  std::optional<double> bandwidth;         // replaces the priority's, in bytes a second
  std::string codec;                       // empty: chosen for each sub-task
  std::string transform;                   // likewise

  // Throws std::invalid_argument with the cause and the valid choices.
  void validate() const;
  Goal goal() const;
  bool operator==(const Options&) const = default;
};

}  // namespace hcompress::engine
