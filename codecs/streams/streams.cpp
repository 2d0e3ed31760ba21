#include "codecs/streams/streams.h"

namespace hcompress::codecs {
namespace {

// In the place of a codec: every byte of the stream is the one noted next.
constexpr uint8_t kConstantStream = 127;
constexpr size_t kShortestCoded = 16;
// They are tried only where matches have saved one part in so many.
constexpr std::array kStrongCoders{Coder{CodecId::zstd, 9}, Coder{CodecId::bzip2, 9}, Coder{CodecId::lzma, 2}};
constexpr size_t kLeastMatchedShare = 20;

// A number that is read from its end.
void append_backward(Buffer& out, uint64_t number) {
  const size_t before = out.size();
  append_varint(out, number);
  std::reverse(out.begin() + before, out.end());
}

uint64_t take_backward(ByteView& bytes) {
  std::array<uint8_t, 5> reversed{};
  const size_t available = std::min(reversed.size(), bytes.size());
  std::ranges::reverse_copy(bytes.last(available), reversed.begin());
  ByteReader cursor(ByteView(reversed).first(available));
  const uint64_t number = cursor.varint();
  bytes = bytes.first(bytes.size() - (available - cursor.rest().size()));
  return number;
}

}  // namespace

void StreamWriter::add(ByteView bytes, const Coder& coder) {
  if (bytes.empty()) return;
  if (coder.codec != CodecId::none && bytes.size() > 1 && is_constant(bytes)) {
    note(kConstantStream);
    note(bytes[0]);
    return;
  }
  CodecId used = CodecId::none;
  Buffer& coded = coded_.buffer();
  const size_t before = coded.size();
  // A gain under 1% does not pay for decoding.
  size_t most = bytes.size() - bytes.size() / 128 - 4;
  const auto attempt = [&](CodecId id, int level) {
    const size_t kept = coded.size();
    const std::optional<size_t> size = codec_of(id).compress(bytes, {coded.extend(most), most}, level);
    if (size && kept > before) std::memmove(coded.data() + before, coded.data() + kept, *size);
    coded.resize(size ? before + *size : kept);
    if (!size) return;
    used = id;
    most = *size;
  };
  if (coder.codec != CodecId::none && bytes.size() >= kShortestCoded && bytes.size() <= kLargestCodecInput) {
    if (on_raw_streams_ && out_.size() > start_)
      std::exchange(on_raw_streams_, nullptr)(ByteView(out_).subspan(start_));
    if (coder.or_ans) attempt(CodecId::ans, 0);
    const size_t unmatched_size = std::exchange(most, used == CodecId::ans ? most - 1 : most);
    attempt(coder.codec, coder.level);
    const size_t matched = finds_matches(used) ? unmatched_size - most : 0;
    matched_bytes_ += matched;
    if (coder.or_stronger && matched * kLeastMatchedShare > most) {
      for (const Coder& strong : kStrongCoders) attempt(strong.codec, strong.level);
    }
  }
  note(static_cast<uint8_t>(used));
  if (used == CodecId::none) {
    out_.append(bytes);
  } else {
    note(coded.size() - before);
  }
}

StreamWriter::Mark StreamWriter::mark() { return {{out_.size(), coded_.buffer().size(), directory_.buffer().size()}}; }

void StreamWriter::drop(const Mark& from, const Mark& to) {
  for (size_t s = 0; s < from.sizes.size(); ++s) {
    Buffer& section = *sections()[s];
    if (from.sizes[s] == to.sizes[s]) continue;
    std::memmove(section.data() + from.sizes[s], section.data() + to.sizes[s], section.size() - to.sizes[s]);
    section.resize(section.size() - (to.sizes[s] - from.sizes[s]));
  }
}

void StreamWriter::finish() {
  const size_t raw_size = out_.size() - start_;
  out_.append(coded_.bytes());
  out_.append(directory_.bytes());
  append_backward(out_, directory_.bytes().size());
  append_backward(out_, raw_size);
}

StreamReader::StreamReader(ByteView payload) {
  const uint64_t raw_size = take_backward(payload);
  const uint64_t directory_size = take_backward(payload);
  require_intact(raw_size + directory_size <= payload.size(), "its streams exceed their sub-task");
  raw_ = ByteReader(payload.first(raw_size));
  coded_ = ByteReader(payload.subspan(raw_size, payload.size() - raw_size - directory_size));
  directory_ = ByteReader(payload.last(directory_size));
}

ByteView StreamReader::view(MutableBytes memory) {
  if (memory.empty()) return memory;
  const uint64_t id = number();
  if (id == static_cast<uint8_t>(CodecId::none)) return raw_.take(memory.size());
  if (id == kConstantStream) {
    std::memset(memory.data(), static_cast<int>(number(255)), memory.size());
    return memory;
  }
  require_intact(id < kCodecNames.size(), "it names an unknown codec; a newer hcompress may have written it");
  const ByteView stored = coded_.take(number(kLargestCodecInput));
  const auto codec = static_cast<CodecId>(id);
  if (memory.size() > kLargestCodecInput || !codec_of(codec).decompress(stored, memory)) {
    throw DamagedChunk(std::string(name_of(codec)) + " cannot decode one of its streams");
  }
  return memory;
}

void StreamReader::read(MutableBytes out) {
  const ByteView bytes = view(out);
  if (bytes.data() != out.data()) std::ranges::copy(bytes, out.begin());
}

void StreamReader::expect_end() const {
  require_intact(raw_.at_end() && coded_.at_end() && directory_.at_end(), "a sub-task has bytes left over");
}

}  // namespace hcompress::codecs
