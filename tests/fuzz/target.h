// A fuzz target, as libFuzzer calls it. It returns on any input, or has found a fault.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "codecs/base/bytes.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);  // NOLINT(readability-identifier-naming)

inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::abort();
}
