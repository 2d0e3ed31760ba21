// The reader of learned models.
#include <cmath>

#include "engine/model/candidates.h"
#include "engine/model/model.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hcompress::engine;
  Model model;
  try {
    model = Model::from_json({reinterpret_cast<const char*>(data), size}, Model::built_in());
  } catch (const std::invalid_argument&) {
    return 0;
  }
  Features features{};
  features.fill(1);
  for (size_t candidate = 0; candidate < candidates().size(); ++candidate) {
    const Estimate estimate = model.predict(candidate, features);
    const double product = estimate.ratio * estimate.compress_speed * estimate.decompress_speed;
    expect(estimate.ratio >= 1 && std::isnormal(product) && std::isfinite(estimate.spread), "its estimates are usable");
  }
  return 0;
}
