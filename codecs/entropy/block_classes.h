// Sorts a stream's blocks into classes of like statistics, each with its own ANS table. Residuals are small in calm
// regions and large in rough ones, so a block's sum tells which symbols it holds.
#pragma once

#include <vector>

#include "codecs/entropy/frequencies.h"

namespace hcompress::codecs {

inline constexpr size_t kMostTables = 8;

struct BlockClasses {
  std::vector<Histogram> histograms;  // histogram s - 1 counts the blocks whose selector is s
  bool skips = false;                 // some blocks hold only `skipped_symbol`, and are not coded
  uint8_t skipped_symbol = 0;
  double estimated_bits = 0;

  bool needs_selectors() const { return histograms.size() + (skips ? 1 : 0) > 1; }
};

// Fills one selector for each whole block of `bytes`. `last_block`, if not null, is one more, and is never skipped;
// its selector follows the others. With `plain`, no selectors will be needed.
BlockClasses classify_blocks(ByteView bytes, const uint8_t* last_block, bool plain, uint8_t* selectors);

}  // namespace hcompress::codecs
