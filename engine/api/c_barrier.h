// What all the functions of the C API share.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string_view>

#include "codecs/base/bytes.h"
#include "codecs/values/layout.h"
#include "config/environment.h"
#include "engine/api/hcompress.h"
#include "engine/options/options.h"

struct hcompress_options {
  hcompress::engine::Options options;
};

namespace hcompress::engine {

// Notes the exception being handled for hcompress_last_error, and returns its code.
int report_exception() noexcept;

template <typename Work>
int c_barrier(const Work& work) noexcept {
  try {
    config::read_environment();
    work();
    return 0;
  } catch (...) {
    return report_exception();
  }
}

// All throw std::invalid_argument.
template <typename Pointer>
Pointer non_null(Pointer pointer, const char* name) {
  if (pointer == nullptr) throw std::invalid_argument(std::string(name) + " is null");
  return pointer;
}
ByteView bytes_at(const void* data, size_t size, const char* name);
// Checks that the array has `size` bytes.
codecs::Layout layout_of(const hcompress_array* array, size_t size);

Options options_of(const hcompress_options* options);
// What hcompress_describe reports of the array.
std::string label_of(const hcompress_array* array, size_t size);
// The inverse of label_of.
nlohmann::ordered_json describe_array(std::string label);
// For the caller to free with hcompress_free.
char* hand_out(std::string_view text);
void hand_out(const nlohmann::ordered_json& value, char** json);

}  // namespace hcompress::engine
