// PRIMACY (Shah et al.): the two high-order bytes of each float become an ID ranked by frequency,
// the IDs are laid out by column, and the other bytes go to ISOBAR. For floats of 4 and 8 bytes.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

void encode_primacy(const Plane& plane, const Coder& coder, StreamWriter& out);
void decode_primacy(const MutablePlane& plane, StreamReader& in);

}  // namespace hcompress::codecs
