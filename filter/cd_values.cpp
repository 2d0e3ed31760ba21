#include "filter/cd_values.h"

#include "codecs/base/byte_reader.h"
#include "filter/cd_sections.h"

namespace hcompress::filter {
namespace {

using codecs::Field;

// A short layout, and the bare priority.
constexpr size_t kLeastValuesAfterOptions = 3;

unsigned word_of(double value) { return std::bit_cast<unsigned>(static_cast<float>(value)); }
double value_of(unsigned word) { return std::bit_cast<float>(word); }

void append_double(std::vector<unsigned>& values, double number) {
  const auto [low, high] = std::bit_cast<std::array<unsigned, 2>>(number);
  values.insert(values.end(), {low, high});
}

template <typename Id>
unsigned pin_of(std::optional<Id> id) {
  return id ? static_cast<unsigned>(*id) + 1 : 0;
}

std::string name_of_pin(unsigned pin, std::span<const std::string_view> names) {
  if (pin == 0) return "";
  return pin <= names.size() ? std::string(names[pin - 1]) : "number " + std::to_string(pin);
}

std::vector<uint8_t> pack_layout(const codecs::Layout& layout) {
  std::vector<uint32_t> axes;
  std::ranges::copy_if(layout.shape, std::back_inserter(axes), [](uint32_t length) { return length > 1; });
  for (; axes.size() > kMostAxes; axes.erase(axes.begin())) axes[1] *= axes[0];
  std::vector<uint8_t> bytes{static_cast<uint8_t>(axes.size())};
  for (const uint32_t length : axes) codecs::append_varint(bytes, length);
  codecs::append_varint(bytes, layout.fields.size());
  for (const Field& field : layout.fields) codecs::append_varint(bytes, pack_field(field));
  return bytes;
}

// Neighbours of one type become one field, up to a length that still gives each its own plane.
std::vector<Field> joined(const std::vector<Field>& fields) {
  constexpr uint32_t kLongestRun = 16;
  std::vector<Field> runs;
  for (const Field& field : fields) {
    Field alike = field;
    if (!runs.empty()) alike.count = runs.back().count;
    if (!runs.empty() && field.is_number() && runs.back() == alike && alike.count + field.count <= kLongestRun) {
      runs.back().count += field.count;
    } else {
      runs.push_back(field);
    }
  }
  return runs;
}

// The fields that do not fit become one run of bytes, which is still split into columns. The slowest axes go last.
void simplify(codecs::Layout& layout) {
  if (layout.fields.size() > 1) {
    const size_t size = layout.fields.back().size();
    layout.fields.pop_back();
    layout.fields.back() = codecs::field_of(codecs::Kind::bytes, size + layout.fields.back().size(), false, 1);
  } else if (layout.shape.size() > 1) {
    layout.shape[1] *= layout.shape[0];
    layout.shape.erase(layout.shape.begin());
  } else {
    throw std::invalid_argument("the chunk's shape does not fit the filter's parameters");
  }
}

// What NCO passes on from a file whose parameters end with their layout. It copies only types of one field, so that is
// the field alone, or the field after a count of 1.
bool is_end_of_layout(unsigned word) {
  while (word > 0xFFFF) word >>= 8;
  const bool has_count = word > 0xFF;
  const std::optional<Field> field = codecs::unpack_field(has_count ? word >> 8 : word);
  return field && (has_count ? (word & 0xFF) == 1 : field->width > 1);
}

Parameters unpack_sections(std::span<const unsigned> values) {
  Parameters parameters;
  if (values.empty()) return parameters;
  const auto take = [&values] {
    if (values.empty()) throw std::invalid_argument("the filter has fewer parameters than the first one announces");
    const unsigned word = values.front();
    values = values.subspan(1);
    return word;
  };
  const unsigned head = take();
  const unsigned flags = head >> 8 & 0xFF;
  if ((head >> 16 & 0xFF) != kVersion) {
    throw std::invalid_argument("the filter's first parameter, " + std::to_string(head) +
                                ", is not 0 (balanced), 1 (fast) or 2 (archive), or is from a newer hcompress");
  }
  engine::Options& options = parameters.options;
  options.priority = static_cast<config::Priority>(head & 0xFF);
  parameters.connector_flags = static_cast<uint8_t>(head >> 24);
  if ((flags & kHasPins) != 0) {
    const unsigned pins = take();
    options.codec = name_of_pin(pins & 0xFF, codecs::kCodecNames);
    options.transform = name_of_pin(pins >> 8, codecs::kTransformNames);
  }
  if ((flags & kHasWeights) != 0) options.weights = {value_of(take()), value_of(take()), value_of(take())};
  if ((flags & kHasBandwidth) != 0) options.bandwidth = value_of(take());
  const auto take_double = [&take] { return std::bit_cast<double>(std::array{take(), take()}); };
  engine::Accuracy& accuracy = options.accuracy;
  if ((flags & kHasAbsError) != 0) accuracy.abs_error = take_double();
  if ((flags & kHasSignificantBits) != 0) accuracy.significant_bits = static_cast<int>(take());
  if ((flags & kHasFills) != 0) {
    const unsigned counts = take();
    for (unsigned i = 0; i < (counts & 0xFF); ++i) accuracy.protect(take_double(), &engine::Accuracy::fill_values);
    for (unsigned i = 0; i < counts >> 8; ++i) accuracy.protect(take_double(), &engine::Accuracy::dataset_fills);
  }
  if ((flags & kHasRange) != 0) accuracy.valid_range = {take_double(), take_double()};
  options.validate();
  if ((flags & kHasLayout) != 0) {
    parameters.layout = unpack_layout(values);
  } else if (!values.empty()) {
    throw std::invalid_argument(
        "the filter has more parameters than the first one announces; give only the priority: 0 (balanced), 1 (fast) "
        "or 2 (archive)");
  }
  return parameters;
}

}  // namespace

std::vector<unsigned> pack_options(const engine::Options& options, uint8_t connector_flags) {
  options.validate();
  std::vector<unsigned> values{static_cast<unsigned>(options.priority) | kVersion << 16 |
                               unsigned{connector_flags} << 24};
  const auto add = [&values](unsigned flag, std::initializer_list<unsigned> words) {
    values[0] |= flag << 8;
    values.insert(values.end(), words);
  };
  if (!options.codec.empty() || !options.transform.empty()) {
    add(kHasPins, {pin_of(options.pinned_codec()) | pin_of(options.pinned_transform()) << 8});
  }
  if (options.weights) {
    // Scaled to fit a float; the largest becomes 1, so that packing them again changes nothing.
    const auto [compress, decompress, ratio] = *options.weights;
    const double largest = std::max({compress, decompress, ratio});
    add(kHasWeights, {word_of(compress / largest), word_of(decompress / largest), word_of(ratio / largest)});
  }
  if (options.bandwidth) add(kHasBandwidth, {word_of(*options.bandwidth)});
  const engine::Accuracy& accuracy = options.accuracy;
  if (accuracy.abs_error) {
    add(kHasAbsError, {});
    append_double(values, *accuracy.abs_error);
  }
  if (accuracy.significant_bits) add(kHasSignificantBits, {static_cast<unsigned>(*accuracy.significant_bits)});
  if (const size_t counts = accuracy.fill_values.size() | accuracy.dataset_fills.size() << 8; counts > 0) {
    add(kHasFills, {static_cast<unsigned>(counts)});
    for (const double fill : accuracy.fill_values) append_double(values, fill);
    for (const double fill : accuracy.dataset_fills) append_double(values, fill);
  }
  if (accuracy.valid_range) {
    add(kHasRange, {});
    for (const double limit : *accuracy.valid_range) append_double(values, limit);
  }
  if (values.size() > kMaxCdValues - kLeastValuesAfterOptions)
    throw std::invalid_argument(
        "these options do not all fit the filter's parameters: leave out weights or fill values");
  return values;
}

std::vector<unsigned> pack_parameters(const Parameters& parameters) {
  std::vector<unsigned> values = pack_options(parameters.options, parameters.connector_flags);
  values[0] |= kHasLayout << 8;
  const size_t room = (kMaxCdValues - 1 - values.size()) * sizeof(unsigned);
  codecs::Layout layout{joined(parameters.layout.fields), parameters.layout.shape};
  std::vector<uint8_t> bytes;
  while (layout.fields.size() > room || (bytes = pack_layout(layout)).size() > room) simplify(layout);
  const size_t first = values.size();
  values.resize(first + (bytes.size() + 3) / 4);
  std::memcpy(&values[first], bytes.data(), bytes.size());
  // NCO gives the variables that it copies this value alone, so it must be valid, and lossless.
  values.push_back(static_cast<unsigned>(parameters.options.priority));
  return values;
}

Parameters unpack_parameters(std::span<const unsigned> values) {
  try {
    return unpack_sections(values);
  } catch (const std::invalid_argument&) {
    if (values.size() == 1 && is_end_of_layout(values.front())) return {};
    throw;
  }
}

}  // namespace hcompress::filter
