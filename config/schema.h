// From YAML to a Config, with a line number on every refusal.
#pragma once

#include "config/config.h"

namespace hcompress::config {

// Like parse, with the environment's variables in the place of the top-level keys that they name.
Config parse_with_variables(std::string_view yaml, const std::string& origin);

}  // namespace hcompress::config
