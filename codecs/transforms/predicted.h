// Numbers as the residuals of a Lorenzo predictor. Every numeric transform ends in this.
#pragma once

#include "codecs/streams/mask.h"

namespace hcompress::codecs {

struct Prediction {
  Lags lags{};
  std::optional<int> low_zeros{};
  const Mask* mask = nullptr;  // absent values are neither stored nor used to predict
};

// `work` has room for the plane, and may be the plane itself, which is then lost.
void encode_predicted(const Plane& plane, const Prediction& prediction, const Coder& coder, uint8_t* work,
                      StreamWriter& out);
// Absent values are left undefined.
void decode_predicted(const MutablePlane& plane, const Mask* mask, StreamReader& in);

}  // namespace hcompress::codecs
