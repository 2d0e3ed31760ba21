#include "engine/model/model.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "config/log.h"
#include "config/paths.h"
#include "tiers/store/directory.h"

namespace hcompress::engine {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxModelSize = 1 << 20;

Model read_model(const std::string& path) {
  if (!fs::exists(path)) return Model::built_in();
  std::string text(kMaxModelSize, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  text.resize(file.gcount());
  return Model::from_json(text, Model::built_in());
}

}  // namespace

Model load_model(const std::string& path) {
  try {
    if (!path.empty()) return read_model(path);
  } catch (const std::exception& error) {
    config::log_warning("using the built-in model instead of ", path, ": ", error.what());
  }
  return Model::built_in();
}

// Without a lock, which a stopped process could hold for ever. Of two that save at the same moment, one's lessons may
// be lost, but the file is always whole.
void update_model_file(const std::string& path, const std::function<bool(Model&)>& change) {
  Model model = Model::built_in();
  bool damaged = false;
  try {
    model = read_model(path);
  } catch (const std::invalid_argument&) {
    damaged = true;
  }
  if (!change(model) || (fs::exists(path) && !fs::is_regular_file(path))) return;

  const fs::path target = fs::weakly_canonical(path);
  fs::create_directories(target.parent_path());
  const std::string draft_path = target.string() + "." + config::host_name() + "." + std::to_string(getpid());
  fs::remove(draft_path);  // a killed process may have had this ID
  tiers::ScratchFile draft(tiers::posix_storage(), draft_path);
  draft->write(0, bytes_of(model.to_json()));
  draft->sync();
  std::error_code copied_by_another;
  if (const fs::file_status old = fs::status(target); fs::exists(old)) fs::permissions(draft_path, old.permissions());
  if (damaged) fs::copy_file(target, target.string() + ".damaged", fs::copy_options::skip_existing, copied_by_another);
  draft.rename(target);
  draft.keep();
}

}  // namespace hcompress::engine
