#pragma once

#ifdef HWY_HEADER_ONLY
#include <algorithm>
#else
#include <hwy/contrib/sort/vqsort.h>
#endif

#include <concepts>
#include <cstddef>

namespace hcompress::codecs {

// Integers have only one order, so both ways give the same.
template <std::integral T>
void sort_ascending(T* values, size_t count) {
#ifdef HWY_HEADER_ONLY
  std::sort(values, values + count);
#else
  hwy::VQSort(values, count, hwy::SortAscending());
#endif
}

}  // namespace hcompress::codecs
