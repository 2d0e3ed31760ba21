#include <catch2/catch_test_macros.hpp>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "engine/model/candidates.h"
#include "engine/model/model.h"

using namespace hcompress::engine;

TEST_CASE("a frozen model gives its own candidates, and leaves the others as they were") {
  std::ostringstream text;
  text << std::ifstream(std::filesystem::path(HCOMPRESS_FROZEN) / "model-v1" / "two-candidates.json").rdbuf();
  const Model model = Model::from_json(text.str(), {std::vector<CandidateModel>(candidates().size())});
  for (size_t c = 0; c < candidates().size(); ++c) {
    const bool frozen = candidates()[c].name == "none+lz4" || candidates()[c].name == "lorenzo+ans";
    REQUIRE((model.by_candidate[c].log_compress_speed[feature("one")] > 20) == frozen);
  }
}
