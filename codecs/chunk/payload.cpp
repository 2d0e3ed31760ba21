#include "codecs/chunk/payload.h"

#include <cmath>
#include "codecs/transforms/transforms.h"

namespace hcompress::codecs {
namespace {

// A result owes itself to matches if they saved more than one part in so many.
constexpr size_t kMatchedShare = 40;
constexpr double kNear = 1.1;

// Encodes with each method that is worth trying, and keeps only the output of the best, the earliest among equals.
template <typename Encode>
Encoding keep_best(std::span<const Method> methods, size_t raw_size, StreamWriter& out, const Encode& encode) {
  const StreamWriter::Mark start = out.mark();
  Encoding best;
  double best_score = INFINITY;
  double error = 1;
  const Method* matching = nullptr;  // the best of those that owe something to matches
  double matching_score = INFINITY;
  for (const Method& listed : methods) {
    const bool is_first = &listed == methods.data();
    const bool needs_matches = !is_first && listed.condition != Method::Condition::none;
    if (!is_first && best_score <= listed.worth_above * (listed.expected ? error : 1)) continue;
    if (needs_matches && (matching == nullptr || matching_score > kNear * best_score)) continue;
    std::optional<Method> stronger;
    if (needs_matches && listed.condition == Method::Condition::strengthens)
      stronger.emplace(*matching).coder = listed.coder;
    const Method& method = stronger ? *stronger : listed;

    const size_t matched_before = out.matched_bytes();
    const StreamWriter::Mark middle = out.mark();
    const Encoding next = encode(method);
    const StreamWriter::Mark end = out.mark();
    const size_t size = end.total() - middle.total();
    const double share = static_cast<double>(size) / static_cast<double>(raw_size);
    const double score = share + method.handicap;
    if (is_first) error = shared_error(share, listed.expected);
    if (score < matching_score && (out.matched_bytes() - matched_before) * kMatchedShare > size)
      std::tie(matching, matching_score) = std::pair(&listed, score);
    if (is_first || score < best_score) {
      out.drop(start, middle);
      std::tie(best, best_score) = std::pair(next, score);
    } else {
      out.drop(middle, end);
    }
  }
  return best;
}

Encoding encode_parts(ByteView elements, size_t element_size, const std::vector<Part>& parts, const Recipe& recipe,
                      StreamWriter& out) {
  Encoding result{Transform::fields, CodecId::none};
  size_t largest = 0;
  Scratch memory;
  for (size_t p = 0; p < parts.size(); ++p) {
    const size_t before = out.mark().total();
    const Plane plane = gather(parts[p], elements, element_size, memory.buffer());
    if (recipe.by_part.at(p).empty()) throw std::logic_error("a recipe has no method for a field");
    const Encoding encoding = keep_best(recipe.by_part[p], plane.size(), out, [&](const Method& method) {
      const Transform transform = nearest_possible(plane, method);
      out.note(static_cast<uint8_t>(transform));
      encode_plane(plane, transform, method, out);
      return Encoding{transform, method.coder.codec};
    });
    const size_t size = out.mark().total() - before;
    if (encoding.codec != CodecId::none && size > largest) {
      largest = size;
      result.codec = encoding.codec;
    }
  }
  return result;
}

Encoding encode_streams(ByteView slab, const std::vector<Field>& fields, const Recipe& recipe, Buffer& payload) {
  const Part whole = whole_of(fields);
  const ByteView elements = slab.first(slab.size() - slab.size() % whole.size());
  StreamWriter out(payload, recipe.methods.size() == 1 ? recipe.on_raw_streams : nullptr);
  Scratch memory;
  const Plane plane = gather(whole, elements, whole.size(), memory.buffer());
  const Encoding encoding = keep_best(recipe.methods, elements.size(), out, [&](const Method& method) {
    if (method.transform == Transform::fields)
      return encode_parts(elements, whole.size(), parts_of(fields), recipe, out);
    const Transform transform = nearest_possible(plane, method);
    encode_plane(plane, transform, method, out);
    return Encoding{transform, method.coder.codec};
  });
  out.add(slab.subspan(elements.size()), {});
  out.finish();
  return encoding;
}

void decode_part(const Part& part, Transform transform, size_t element_size, MutableBytes elements, StreamReader& in) {
  MutablePlane plane{part.type, elements.data(), elements.size() / element_size * part.values};
  Scratch memory(part.size() == element_size ? 0 : plane.size());
  if (part.size() != element_size) plane.data = memory.data();
  decode_plane(plane, transform, in);
  scatter(part, plane, element_size, elements.data());
}

bool stores_verbatim(const Recipe& recipe) {
  return std::ranges::all_of(recipe.methods, [](const Method& method) {
    return Encoding{method.transform, method.coder.codec}.is_verbatim();
  });
}

}  // namespace

Encoding encode_payload(ByteView slab, const std::vector<Field>& fields, const Recipe& recipe, Buffer& out) {
  const size_t start = out.size();
  if (slab.size() >= whole_of(fields).size() && !stores_verbatim(recipe)) {
    const Encoding encoding = encode_streams(slab, fields, recipe, out);
    if (out.size() - start < slab.size() && !encoding.is_verbatim()) return encoding;
    out.resize(start);
  }
  out.append(slab);
  return {};
}

void decode_payload(ByteView payload, const std::vector<Field>& fields, Encoding encoding, MutableBytes slab) {
  if (encoding.is_verbatim()) {
    require_intact(payload.size() == slab.size(), "a raw sub-task has the wrong size");
    std::ranges::copy(payload, slab.begin());
    return;
  }
  uint64_t element_size = 0;
  for (const Field& field : fields) element_size += uint64_t{field.width} * field.count;
  require_intact(element_size <= slab.size(), "a sub-task is shorter than one element");
  // Working memory is a small multiple of the slab, and its size must not wrap around.
  if (sizeof(size_t) < 8 && slab.size() > size_t{16} << 20)
    throw std::length_error("a sub-task of over 16 MiB needs a 64-bit decoder");
  const Part whole = whole_of(fields);
  const MutableBytes elements = slab.first(slab.size() - slab.size() % whole.size());
  StreamReader in(payload);
  if (encoding.transform == Transform::fields) {
    for (const Part& part : parts_of(fields))
      decode_part(part, stored_transform(in.number()), whole.size(), elements, in);
  } else {
    decode_part(whole, encoding.transform, whole.size(), elements, in);
  }
  in.read(slab.subspan(elements.size()));
  in.expect_end();
}

Transform stored_transform(uint64_t number) {
  require_intact(number < kTransformNames.size(),
                 "it names an unknown transform; a newer hcompress may have written it");
  return static_cast<Transform>(number);
}

}  // namespace hcompress::codecs
