// The pairs of a transform and a codec that the engine chooses among.
#pragma once

#include <span>
#include <string_view>

#include "codecs/recipe.h"

namespace hcompress::engine {

// Under which goals the filter considers a candidate. The tiers' engine, which learns, considers all.
enum class Use : uint8_t {
  always,
  archive,  // too slow unless bytes are dear
  pinned,   // another is as good on all data seen, so only an error of prediction would choose it
};

struct Candidate {
  std::string_view name;  // models know it by this
  codecs::Transform transform;
  codecs::Coder coder;
  Use use = Use::always;
};

inline constexpr size_t kNoCompression = 0;
// These two have no model of their own: one is exact, and the other is the sum of a choice for each field.
inline constexpr size_t kConstantCandidate = 1;
inline constexpr size_t kFieldsCandidate = 2;
inline constexpr size_t kPlainestCandidate = 3;  // no transform, but a codec
inline bool is_modelled(size_t candidate) { return candidate != kConstantCandidate && candidate != kFieldsCandidate; }

std::span<const Candidate> candidates();

}  // namespace hcompress::engine
