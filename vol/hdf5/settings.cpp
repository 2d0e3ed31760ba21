#include "vol/hdf5/settings.h"

#include <cstdlib>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string_view>

#include "config/environment.h"
#include "config/words.h"
#include "engine/runtime/parallel.h"

namespace hcompress::vol {
namespace {

const char* text_of(const void* information) {
  return information == nullptr ? "" : static_cast<const char*>(information);
}

std::string configuration_path(std::string_view text) {
  constexpr std::string_view kKey = "config=";
  if (text.empty()) return {};
  if (!text.starts_with(kKey)) {
    throw std::invalid_argument("cannot understand \"" + std::string(text) +
                                "\" after the connector's name: write \"hcompress\" or \"hcompress config=FILE\"");
  }
  return std::string(text.substr(kKey.size()));
}

}  // namespace

config::Config load_settings(hid_t access_properties) {
  config::read_environment();
  void* information = nullptr;
  check(h5().H5Pget_vol_info(access_properties, &information), "read the connector's settings");
  const std::unique_ptr<void, decltype(&free_settings)> owned(information, free_settings);
  config::Config config = config::load(configuration_path(config::trimmed(text_of(information))));
  engine::thread_count();  // refuses a bad HCOMPRESS_THREADS now, and not at the first write
  return config;
}

void* copy_settings(const void* text) { return strdup(text_of(text)); }

herr_t compare_settings(int* order, const void* first, const void* second) {
  *order = std::strcmp(text_of(first), text_of(second));
  return 0;
}

herr_t free_settings(void* text) {
  std::free(text);
  return 0;
}

herr_t settings_to_string(const void* text, char** string) {
  const size_t size = std::strlen(text_of(text)) + 1;
  *string = static_cast<char*>(h5().H5allocate_memory(size, false));
  if (*string == nullptr) return -1;
  std::memcpy(*string, text_of(text), size);
  return 0;
}

herr_t settings_from_string(const char* string, void** text) {
  *text = copy_settings(string);
  return *text == nullptr ? -1 : 0;
}

}  // namespace hcompress::vol
