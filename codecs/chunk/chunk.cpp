#include "codecs/chunk/chunk.h"

#include "codecs/base/byte_reader.h"
#include "codecs/base/checksum.h"
#include "codecs/base/exact_math.h"
#include "codecs/chunk/payload.h"

namespace hcompress::codecs {
namespace {

constexpr uint8_t kMagic = 0xC8;
constexpr uint8_t kPending = 1;
constexpr uint8_t kLabelled = 2;

struct Header {
  uint32_t offset;
  uint32_t length;
  uint32_t payload_size;
  uint8_t codec;
  uint8_t transform;
  uint16_t flags;
};
static_assert(sizeof(Header) == 16);

Header read_header(ByteReader& in) {
  return {in.get<uint32_t>(), in.get<uint32_t>(), in.get<uint32_t>(), in.byte(), in.byte(), in.get<uint16_t>()};
}

using Checksum = uint32_t;
static_assert(sizeof(Header) + sizeof(Checksum) == kSubTaskOverhead);

Checksum checksum(ByteView preamble, ByteView bytes) { return static_cast<Checksum>(xxh3(bytes, xxh3(preamble, 0))); }

void check_size(size_t size) {
  if (size > kMaxChunkSize) {
    throw std::length_error("a chunk of " + std::to_string(size) + " bytes is too large: the most is " +
                            std::to_string(kMaxChunkSize) + ", just under 4 GiB");
  }
}

std::vector<Field> read_fields(ByteReader& in) {
  std::vector<Field> fields(in.varint(std::min(kMostFields, in.rest().size())));
  require_intact(!fields.empty(), "its elements have no fields");
  for (Field& field : fields) {
    const std::optional<Field> stored = unpack_field(in.varint());
    if (!stored) throw DamagedChunk("it has a field of no known type");
    field = *stored;
  }
  return fields;
}

}  // namespace

std::vector<Slab> cut_slabs(size_t size, const Layout& layout, size_t longest) {
  if (size <= longest) return {{0, size}};
  // The largest run of whole rows, planes and so on that fits in a slab.
  size_t unit = layout.element_size();
  for (auto axis = layout.shape.rbegin(); axis != layout.shape.rend() && *axis > 0 && unit * *axis <= longest; ++axis) {
    unit *= *axis;
  }
  const size_t units = std::max<size_t>(1, size / unit);
  const size_t per_slab = std::max<size_t>(1, longest / unit);
  const size_t count = (units + per_slab - 1) / per_slab;
  std::vector<Slab> slabs(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t begin = i * units / count * unit;
    slabs[i] = {begin, (i + 1 == count ? size : (i + 1) * units / count * unit) - begin};
  }
  return slabs;
}

ChunkWriter::ChunkWriter(ByteView chunk, const Layout& layout, ByteView label)
    : chunk_(chunk), fields_(layout.fields), preamble_{kMagic, kFormatVersion, label.empty() ? uint8_t{0} : kLabelled} {
  check_size(chunk.size());
  const auto is_valid = [](const Field& field) { return unpack_field(pack_field(field)) == field; };
  if (fields_.empty() || fields_.size() > kMostFields || !std::ranges::all_of(fields_, is_valid)) {
    throw std::invalid_argument("an element needs 1 to 65535 fields, and numbers a width of 1, 2, 4 or 8 bytes");
  }
  append_varint(preamble_, chunk.size());
  append_varint(preamble_, fields_.size());
  for (const Field& field : fields_) append_varint(preamble_, pack_field(field));
  if (label.empty()) return;
  append_varint(preamble_, label.size());
  preamble_.insert(preamble_.end(), label.begin(), label.end());
}

SubTask ChunkWriter::encode(size_t offset, ByteView bytes, const Recipe& recipe, Buffer& out) const {
  const DefaultFloatEnvironment environment;
  const size_t start = out.size();
  out.extend(sizeof(Header));
  const Encoding encoding = encode_payload(bytes, fields_, recipe, out);
  store(out.data() + start, Header{static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes.size()),
                                   static_cast<uint32_t>(out.size() - start - sizeof(Header)),
                                   static_cast<uint8_t>(encoding.codec), static_cast<uint8_t>(encoding.transform), 0});
  const Checksum sum = checksum(preamble_, ByteView(out).subspan(start));
  store(out.extend(sizeof sum), sum);
  return {{offset, bytes.size()},
          static_cast<uint8_t>(encoding.codec),
          static_cast<uint8_t>(encoding.transform),
          ByteView(out).subspan(start)};
}

ChunkReader::ChunkReader(ByteView stored) {
  if (pending_token(stored)) throw PendingChunk();
  ByteReader in(stored);
  require_intact(in.byte() == kMagic, "it does not begin as an hcompress chunk does");
  if (const uint8_t version = in.byte(); version != kFormatVersion) {
    throw DamagedChunk("it has format version " + std::to_string(version) + "; a newer hcompress may have written it");
  }
  const uint8_t flags = in.byte();
  require_intact((flags & ~kLabelled) == 0, "its preamble has unknown flags");
  raw_size_ = in.varint(kMaxChunkSize);
  fields_ = read_fields(in);
  if ((flags & kLabelled) != 0) label_ = in.take(in.varint());
  preamble_ = stored.first(stored.size() - in.rest().size());

  size_t covered = 0;
  while (covered < raw_size_ || subtasks_.empty()) {
    const ByteView rest = in.rest();
    const Header header = read_header(in);
    require_intact(header.offset == covered && header.length <= raw_size_ - covered && header.flags == 0,
                   "a sub-task's header is invalid");
    const size_t size = sizeof(Header) + in.take(uint64_t{header.payload_size} + sizeof(Checksum)).size();
    subtasks_.push_back({{header.offset, header.length}, header.codec, header.transform, rest.first(size)});
    covered += header.length;
  }
  require_intact(in.at_end(), "it has bytes after its last sub-task");
}

void ChunkReader::require_size(size_t size) const {
  if (raw_size_ == size) return;
  throw DamagedChunk("it holds " + std::to_string(raw_size_) + " bytes where " + std::to_string(size) +
                     " were expected");
}

void ChunkReader::verify(const SubTask& subtask) const {
  const ByteView covered = subtask.stored.first(subtask.stored.size() - sizeof(Checksum));
  if (checksum(preamble_, covered) != load<Checksum>(covered.data() + covered.size())) {
    throw DamagedChunk("checksum mismatch in the sub-task at byte " + std::to_string(subtask.slab.offset));
  }
  require_intact(subtask.codec < kCodecNames.size(),
                 "it names an unknown codec; a newer hcompress may have written it");
}

void ChunkReader::verify_all() const {
  for (const SubTask& subtask : subtasks_) verify(subtask);
}

void ChunkReader::decode(const SubTask& subtask, MutableBytes slab) const {
  if (slab.size() != subtask.slab.length) throw std::invalid_argument("the buffer is not of the sub-task's length");
  verify(subtask);
  const DefaultFloatEnvironment environment;
  const ByteView payload =
      subtask.stored.subspan(sizeof(Header), subtask.stored.size() - sizeof(Header) - sizeof(Checksum));
  decode_payload(payload, fields_, {stored_transform(subtask.transform), static_cast<CodecId>(subtask.codec)}, slab);
}

PendingMarker pending_marker(const PendingToken& token) {
  PendingMarker marker{kMagic, kFormatVersion, kPending};
  uint8_t* const end = std::ranges::copy(token, marker.data() + 3).out;
  store(end, checksum({}, {marker.data(), end}));
  return marker;
}

std::optional<PendingToken> pending_token(ByteView stored) {
  if (stored.size() < sizeof(PendingMarker) || stored[2] != kPending) return std::nullopt;
  const auto token = load<PendingToken>(&stored[3]);
  return std::ranges::equal(pending_marker(token), stored.first(sizeof(PendingMarker))) ? std::optional(token)
                                                                                        : std::nullopt;
}

}  // namespace hcompress::codecs
