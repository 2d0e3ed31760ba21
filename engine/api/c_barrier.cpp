#include "engine/api/c_barrier.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <sstream>

#include "codecs/base/errors.h"
#include "engine/buffers/named_buffers.h"

namespace hcompress::engine {
namespace {

using codecs::Field;
using codecs::Kind;

// Trivially destructible, so it is there for as long as the thread is.
thread_local std::array<char, 1024> last_error{};

int report(int code, const char* cause) {
  std::snprintf(last_error.data(), last_error.size(), "%s", cause);
  return code;
}

Field parse_field(std::string_view text) {
  const auto refuse = [whole = std::string(text)] {
    return std::invalid_argument("'" + whole + "' is not a type such as f4, >i2, 3f8, S16 or V4");
  };
  const auto take_number = [&text](uint32_t& number) {
    text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
  };
  const auto take_letter = [&text](std::string_view letters) {
    const size_t found = text.empty() ? std::string_view::npos : letters.find(text.front());
    if (found != std::string_view::npos) text.remove_prefix(1);
    return found;
  };
  uint32_t count = 1;
  uint32_t size = 0;
  take_letter(" ");
  take_number(count);
  const bool big_endian = take_letter("><|=") == 0;
  const size_t kind = take_letter("VuifS");  // in the order of Kind
  take_number(size);
  const uint64_t total = uint64_t{count} * size;
  if (kind == std::string_view::npos || !text.empty() || total == 0 || total >= UINT32_MAX) throw refuse();
  return codecs::field_of(static_cast<Kind>(kind), size, big_endian, count);
}

}  // namespace

int report_exception() noexcept {
  try {
    throw;
  } catch (const NoSuchBuffer& error) {
    return report(HCOMPRESS_NOT_FOUND, error.what());
  } catch (const std::invalid_argument& error) {
    return report(HCOMPRESS_BAD_ARGUMENT, error.what());
  } catch (const std::length_error& error) {
    return report(HCOMPRESS_BAD_ARGUMENT, error.what());
  } catch (const codecs::DamagedChunk& error) {
    return report(HCOMPRESS_DAMAGED, error.what());
  } catch (const std::bad_alloc&) {
    return report(HCOMPRESS_NO_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(HCOMPRESS_FAILED, error.what());
  } catch (...) {
    return report(HCOMPRESS_FAILED, "unknown error");
  }
}

ByteView bytes_at(const void* data, size_t size, const char* name) {
  if (size > 0) non_null(data, name);
  return {static_cast<const uint8_t*>(data), size};
}

codecs::Layout layout_of(const hcompress_array* array, size_t size) {
  codecs::Layout layout;
  if (array == nullptr) return layout;
  if (array->type != nullptr) {
    layout.fields.clear();
    std::istringstream fields(std::string(array->type) + ',');
    for (std::string field; std::getline(fields, field, ',');) layout.fields.push_back(parse_field(field));
  }
  if (array->rank > 0) non_null(array->shape, "shape");
  size_t expected = layout.element_size();
  bool overflowed = false;
  for (const size_t length : std::span(array->shape, array->rank)) {
    overflowed |= __builtin_mul_overflow(expected, length, &expected);
    layout.shape.push_back(static_cast<uint32_t>(length));
  }
  if (expected != size || (overflowed && size > 0)) {
    throw std::invalid_argument("the type and shape make " + std::to_string(expected) + " bytes, but the size is " +
                                std::to_string(size));
  }
  return layout;
}

Options options_of(const hcompress_options* options) { return options != nullptr ? options->options : Options(); }

std::string label_of(const hcompress_array* array, size_t size) {
  const hcompress_array bytes{nullptr, 1, &size, nullptr};
  if (array == nullptr) array = &bytes;
  std::string label = array->type != nullptr ? array->type : "u1";
  label += ';';
  for (const size_t length : std::span(array->shape, array->rank)) label += std::to_string(length) + ' ';
  return label + ';' + (array->note != nullptr ? array->note : "");
}

nlohmann::ordered_json describe_array(std::string label) {
  std::istringstream text(std::move(label));
  std::array<std::string, 3> parts;
  std::getline(std::getline(std::getline(text, parts[0], ';'), parts[1], ';'), parts[2], '\0');
  std::istringstream lengths(parts[1]);
  return {{"type", parts[0]},
          {"shape", std::vector<size_t>(std::istream_iterator<size_t>(lengths), {})},
          {"note", parts[2]}};
}

char* hand_out(std::string_view text) {
  Buffer copy(text.size() + 1);
  *std::ranges::copy(text, copy.data()).out = 0;
  return reinterpret_cast<char*>(copy.release());
}

void hand_out(const nlohmann::ordered_json& value, char** json) {
  non_null(json, "json");
  *json = hand_out(value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

}  // namespace hcompress::engine

const char* hcompress_last_error() { return hcompress::engine::last_error.data(); }

void hcompress_free(void* memory) { std::free(memory); }
