// The pairs of a transform and a codec that the engine chooses among.
#pragma once

#include <span>
#include <string_view>

#include "codecs/streams/recipe.h"
#include "config/priority.h"

namespace hcompress::engine {

// The priorities at which the filter considers a candidate. At the others it is too slow, too weak, or no better than
// another on any data seen, so that only an error of prediction would choose it. Under a goal with real weights or
// bandwidths the filter considers those of all priorities, and the tiers' engine, which learns, considers every one.
using Priorities = unsigned;
inline constexpr Priorities bit_of(config::Priority priority) { return 1U << static_cast<unsigned>(priority); }
// No priority's: `archive` tries the slow codecs only after a quick one has found matches.
inline constexpr Priorities kSlowStorage = 8;
inline constexpr Priorities kAnyPriority = 15;

struct Candidate {
  std::string_view name;  // models know it by this
  codecs::Transform transform;
  codecs::Coder coder;
  Priorities priorities = 0;
  // Set for those that serve only values rounded to a grid. They have no model, and borrow that of this candidate.
  std::string_view relative{};
};

inline constexpr size_t kNoCompression = 0;
// These two have no model of their own: one is exact, and the other is the sum of a choice for each field.
inline constexpr size_t kConstantCandidate = 1;
inline constexpr size_t kFieldsCandidate = 2;
inline constexpr size_t kPlainestCandidate = 3;  // no transform, but a codec

std::span<const Candidate> candidates();

inline bool is_modelled(size_t candidate) {
  return candidate != kConstantCandidate && candidate != kFieldsCandidate && candidates()[candidate].relative.empty();
}

// What the predictor expects of one candidate (a transform with a codec) on one slab.
struct Estimate {
  size_t candidate = 0;  // index into candidates(); 0 is "no compression"
  double ratio = 1;
  double compress_speed = 0;  // raw bytes a second, on one thread
  double decompress_speed = 0;
  double spread = 0;  // the likely error of log2(ratio)
};

}  // namespace hcompress::engine
