#pragma once

#include <string_view>

namespace hcompress::config {

// The text of built_in_model.json.
std::string_view built_in_model();

}  // namespace hcompress::config
