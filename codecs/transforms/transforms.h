// One plane through one transform, and the transforms that have a file of their own.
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

// --- Numbers as they are, less any fill value. These serve `narrow` and `masked` too.

void encode_lorenzo(const Plane& plane, const Method& method, StreamWriter& out);
void decode_lorenzo(const MutablePlane& plane, Transform transform, StreamReader& in);

// --- `fitted` and `mixed`: one of the transforms here maps the values to numbers, and they predict those.

void encode_fitted(const Plane& plane, Method method, StreamWriter& out);
void decode_fitted(const MutablePlane& plane, Transform transform, StreamReader& in);

// --- PRIMACY (Shah et al.): the two high-order bytes of each float become an ID ranked by frequency,
// the IDs are laid out by column, and the other bytes go to ISOBAR. For floats of 4 and 8 bytes.

void encode_primacy(const Plane& plane, const Coder& coder, StreamWriter& out);
void decode_primacy(const MutablePlane& plane, StreamReader& in);

// --- Numbers of 2, 4 or 8 bytes that recur. Each distinct value is stored once.

// For measurements with few levels: the values are sorted, and their ranks predicted along the axes.
void encode_dictionary(const Plane& plane, const Method& method, StreamWriter& out);
void decode_dictionary(const MutablePlane& plane, Transform transform, StreamReader& in);

// For symmetric or copied regions: a value is predicted where it first occurs, and named by its number after that.
// A copy, mirrored or not, then counts up or down by one.
void encode_repeat(const Plane& plane, const Method& method, StreamWriter& out);
void decode_repeat(const MutablePlane& plane, StreamReader& in);

// --- Floats that were once decimals, or integers times a scale: the integers are predicted, and a correction makes
// each value exact. For floats of 4 and 8 bytes.

// Whether every point within reach is a finite number in floats of that width. NaN's bits would depend on the CPU.
bool is_usable(const simd::Grid& grid, size_t width);

// These serve `context` too, which differs only in how it codes the integers.
void encode_step(const Plane& plane, const simd::Grid& grid, const Method& method, StreamWriter& out);
void decode_step(const MutablePlane& plane, Transform transform, StreamReader& in);

}  // namespace hcompress::codecs
