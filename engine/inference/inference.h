// What a buffer holds, judged from a sample of it: section IV-C of the HCompress paper.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "codecs/base/bytes.h"
#include "codecs/values/layout.h"

namespace hcompress::engine {

enum class Format : uint8_t { binary, text, csv, json, compressed };
enum class Distribution : uint8_t { none, uniform, normal, exponential, gamma };

std::string_view name(Format format);
std::string_view name(Distribution distribution);

Format infer_format(ByteView bytes);
// For bytes that come without a type: numbers and their row length, records, text, or else plain bytes.
codecs::Layout infer_layout(ByteView bytes);
// Of the finite values. None unless the elements are numbers of one type.
Distribution infer_distribution(ByteView bytes, const codecs::Layout& layout);

// The number of type `field` that starts at `at`.
double load_number(const uint8_t* at, const codecs::Field& field);
// `count` places below `limit`, spread without a period that could match the data's.
std::vector<size_t> sample_places(size_t limit, size_t count);

}  // namespace hcompress::engine
