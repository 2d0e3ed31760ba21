#include "codecs/chunk/chunk.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "codecs/chunk/payload.h"
#include "tests/support/slabs.h"

using namespace hcompress;
using namespace hcompress::codecs;
using namespace hcompress::testing;
using Catch::Matchers::ContainsSubstring;

namespace {

Layout floats(std::vector<uint32_t> shape = {}) { return {{{Kind::floating, 4}}, std::move(shape)}; }

}  // namespace

TEST_CASE("slabs are whole rows of like size that cover the chunk") {
  const size_t row = 1000 * 4;
  const std::vector<Slab> slabs = cut_slabs(900 * row + 3, floats({900, 1000}));
  REQUIRE(slabs.size() == 4);
  for (size_t i = 0; i < slabs.size(); ++i) REQUIRE(slabs[i].offset == i * 225 * row);
  REQUIRE(slabs.back().length == 225 * row + 3);
  REQUIRE(cut_slabs(6 << 20, {{field_of(Kind::bytes, 3 << 20, false, 1)}, {2}}).size() == 2);
}

TEST_CASE("sub-tasks encoded apart make a chunk when joined") {
  const Bytes raw = mixed_values(5000, 4, 1);
  const ChunkWriter writer(raw, floats());
  Buffer joined;
  joined.append(writer.preamble());
  writer.encode({0, 4096}, {}, joined);
  writer.encode({4096, raw.size() - 4096}, {{{Transform::isobar, {CodecId::zlib, 1}}}}, joined);
  REQUIRE((decoded(joined) == raw));
  const ChunkReader reader(joined);
  REQUIRE(reader.subtasks().at(0).stored.size() == 4096 + kSubTaskOverhead);
  REQUIRE(reader.subtasks().at(1).transform == static_cast<uint8_t>(Transform::isobar));
}

TEST_CASE("a rival is tried only above its threshold, and wins only by more than its handicap") {
  const Bytes raw = bytes_of(std::vector<uint32_t>(4000, 7));
  const auto winner = [&](double worth_above, double handicap) {
    Method rival{Transform::constant};
    rival.worth_above = worth_above;
    rival.handicap = handicap;
    const Bytes stored = encoded(raw, floats(), {{{Transform::none, {CodecId::ans}}, rival}});
    REQUIRE((decoded(stored) == raw));
    return static_cast<Transform>(ChunkReader(stored).subtasks().front().transform);
  };
  REQUIRE(winner(0, 0) == Transform::constant);
  REQUIRE(winner(0.5, 0) == Transform::none);
  REQUIRE(winner(0, 0.5) == Transform::none);
}

TEST_CASE("every truncation and every flipped bit of a chunk is an error") {
  const Bytes stored = encoded(mixed_values(300, 4, 2), floats(), {{{Transform::lorenzo, {CodecId::ans}, {1}}}});
  for (size_t size = 0; size < stored.size(); ++size)
    REQUIRE_THROWS_AS(decoded(ByteView(stored).first(size)), DamagedChunk);
  for (size_t bit = 0; bit < 8 * stored.size(); ++bit) {
    Bytes damaged = stored;
    damaged[bit / 8] ^= 1 << (bit % 8);
    REQUIRE_THROWS_AS(decoded(damaged), DamagedChunk);
  }
}

// The checksum keeps accidents from the decoders, but not a forged chunk.
TEST_CASE("the decoders refuse or survive any change to a payload") {
  std::mt19937 random(5);
  size_t refused = 0;
  for (const uint8_t width : {2, 4, 8}) {
    const std::vector<Field> fields{{Kind::floating, width}};
    const Bytes raw = mixed_values(9000, width, width);
    for (const Method& method : every_method(width)) {
      Buffer payload;
      const Encoding encoding = encode_payload(raw, fields, {{method}}, payload);
      for (int trial = 0; trial < 150; ++trial) {
        Bytes damaged(payload.begin(), payload.end());
        const size_t reach = trial % 2 == 0 ? damaged.size() : std::min<size_t>(damaged.size(), 60);  // the directory
        damaged[damaged.size() - 1 - random() % reach] ^= 1 + random() % 255;
        Bytes out(raw.size());
        try {
          decode_payload(damaged, fields, encoding, out);
        } catch (const DamagedChunk&) {
          ++refused;
        }
      }
    }
  }
  REQUIRE(refused > 3000);
}

TEST_CASE("a chunk says when it is pending, or from a later version") {
  Bytes stored = encoded({}, floats(), {});
  REQUIRE(stored.size() >= sizeof(PendingMarker));
  REQUIRE_FALSE(pending_token(stored));
  stored[1] = 2;
  REQUIRE_THROWS_WITH(decoded(stored), ContainsSubstring("format version 2"));
  const PendingToken token{1, 2, 3};
  std::ranges::copy(pending_marker(token), stored.begin());
  REQUIRE(pending_token(stored) == token);
  REQUIRE_THROWS_WITH(decoded(stored), ContainsSubstring("hcompress drain"));
}
