// Residuals in blocks of 32, each with as many bits a value as its largest needs: the quickest code there is.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

void encode_packed(const Plane& residuals, StreamWriter& out);
void decode_packed(const MutablePlane& residuals, StreamReader& in);

}  // namespace hcompress::codecs
