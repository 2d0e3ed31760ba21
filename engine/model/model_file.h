// The JSON model on disk, which many processes may read and save at once.
#pragma once

#include <functional>
#include <string>

#include "engine/model/model.h"

namespace hcompress::engine {

// The built-in model if the path is empty or the file missing; also, with a warning, if it is damaged.
Model load_model(const std::string& path);

// Lets `change` alter the model that is in the file now, and replaces the file in one step if it returns true. A
// damaged file is first copied to PATH.damaged. Throws std::system_error.
void update_model_file(const std::string& path, const std::function<bool(Model&)>& change);

}  // namespace hcompress::engine
