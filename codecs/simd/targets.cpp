// clang-format off
#include "codecs/simd/with_avx512.h"
// clang-format on

#include <hwy/highway.h>
#include <hwy/targets.h>

#include <stdexcept>

#include "codecs/simd/kernels.h"

namespace hcompress::codecs::simd {
namespace {

// Asked once, before a test narrows the choice.
const std::vector<int64_t>& available() {
  static const auto& found = *new std::vector<int64_t>(hwy::SupportedAndGeneratedTargets());
  return found;
}

}  // namespace

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (const int64_t target : available()) names.emplace_back(hwy::TargetName(target));
  return names;
}

void use_target(const std::string& name) {
  int64_t chosen = 0;
  for (const int64_t target : available()) {
    // The lesser ones too, for the kernels that lack it.
    if (chosen != 0 || name == hwy::TargetName(target)) chosen |= target;
  }
  if (chosen == 0 && !name.empty()) throw std::invalid_argument("this build or CPU lacks the SIMD target " + name);
  hwy::SetSupportedTargetsForTest(chosen);
}

}  // namespace hcompress::codecs::simd
