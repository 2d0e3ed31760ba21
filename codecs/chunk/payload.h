// A slab's elements as the payload of a sub-task: whole or part by part, by the best of the methods offered.
#pragma once

#include "codecs/streams/recipe.h"

namespace hcompress::codecs {

// What a sub-task's header says of its payload. With `fields`, the codec is that of the part which came out largest.
struct Encoding {
  Transform transform = Transform::none;
  CodecId codec = CodecId::none;

  // The payload is then the slab itself, with no directory.
  bool is_verbatim() const { return transform == Transform::none && codec == CodecId::none; }
};

// Appends to `out`, and never more than the slab's size.
Encoding encode_payload(ByteView slab, const std::vector<Field>& fields, const Recipe& recipe, Buffer& out);
void decode_payload(ByteView payload, const std::vector<Field>& fields, Encoding encoding, MutableBytes slab);

// Throws DamagedChunk for a number that names none.
Transform stored_transform(uint64_t number);

}  // namespace hcompress::codecs
