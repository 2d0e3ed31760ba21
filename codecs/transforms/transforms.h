// One plane through one transform.
#pragma once

#include "codecs/streams/streams.h"
#include "codecs/values/plane.h"

namespace hcompress::codecs {

// Whether the transform can take values of this type at all.
bool accepts(Transform transform, const ValueType& type);

// The method's transform, or a simpler one where this plane rules it out. One transform can so be pinned for a whole
// file, or for all the fields of a table.
Transform nearest_possible(const Plane& plane, const Method& method);

// The plane is not empty, and `transform` is possible for it.
void encode_plane(const Plane& plane, Transform transform, const Method& method, StreamWriter& out);
void decode_plane(const MutablePlane& plane, Transform transform, StreamReader& in);

}  // namespace hcompress::codecs
