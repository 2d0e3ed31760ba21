// zlib is the judge of what we write.
#include <zlib.h>

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "codecs/base/errors.h"
#include "codecs/chunk/chunk.h"
#include "codecs/deflate/huffman_block.h"
#include "codecs/deflate/pipeline.h"

using namespace hcompress;
using namespace hcompress::codecs;
using Bytes = std::vector<uint8_t>;
using Filter = DeflatePipeline::Filter;

namespace {

void backwards(size_t count, const std::function<void(size_t)>& body) {
  while (count-- > 0) body(count);
}

bool inflates_to(ByteView stream, ByteView expected) {
  Bytes out(expected.size() + 1);
  uLongf size = out.size();
  uLong used = stream.size();
  return uncompress2(out.data(), &size, stream.data(), &used) == Z_OK && used == stream.size() &&
         std::ranges::equal(ByteView(out).first(size), expected);
}

// Noise, skewed noise, runs, a constant or a period.
void append_column(Bytes& bytes, size_t size, std::mt19937& random) {
  const unsigned kind = random() % 5;
  const unsigned period = 1 + random() % 700;
  std::geometric_distribution<unsigned> skewed(1.0 / (2 + random() % 40));
  for (size_t at = 0; at < size; ++at) {
    const bool repeats = at > 0 && (kind == 3 || (kind == 2 && random() % 20 > 0));
    const bool is_periodic = kind == 4 && at >= period;
    bytes.push_back(repeats       ? bytes.back()
                    : is_periodic ? bytes[bytes.size() - period]
                    : kind == 1   ? skewed(random)
                                  : random());
  }
}

}  // namespace

TEST_CASE("zlib reads any mix of blocks, at any level", "[deflate]") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const size_t columns = 1 + random() % 9;
    const size_t length = trial % 100 == 99 ? 500'000 : random() % (trial % 4 == 0 ? 70'000 : 3000);
    Bytes bytes;
    for (size_t column = 0; column < columns; ++column) append_column(bytes, length, random);
    append_column(bytes, random() % columns, random);
    const int level = static_cast<int>(random() % 10);
    CAPTURE(trial, columns, length, level);
    Buffer stream = write_zlib_stream(bytes, columns, level, backwards);
    REQUIRE(inflates_to(stream, bytes));
    pad_zlib_stream(stream);
    REQUIRE(inflates_to(stream, bytes));
    REQUIRE(zlib_stream_length(stream) == stream.size());
    REQUIRE(!zlib_stream_length(ByteView(stream).first(stream.size() - 1)));
  }
}

TEST_CASE("a Huffman block keeps its codes short, whatever the counts", "[deflate]") {
  for (const size_t symbols : {1, 2, 3, 12, 22, 256}) {
    Bytes bytes;
    // Fibonacci's numbers give the deepest tree.
    for (size_t symbol = 0, count = 1, next = 2; symbol < symbols; ++symbol) {
      bytes.insert(bytes.end(), symbol < 22 ? count : 1, 255 - symbol);
      count = std::exchange(next, count + next);
    }
    Buffer stream;
    stream.append(Bytes{0x78, 0x01});
    HuffmanBlock(bytes).write(true, stream);
    store(stream.extend(4), __builtin_bswap32(adler32(1, bytes.data(), bytes.size())));
    CAPTURE(symbols);
    CHECK(inflates_to(stream, bytes));
  }
}

TEST_CASE("a deflated chunk is never taken for another kind", "[deflate]") {
  std::mt19937 random(2);
  const DeflatePipeline pipeline{{Filter::shuffle, Filter::deflate, Filter::fletcher32}, 4, 4};
  for (size_t zeros = 0; zeros < 120; ++zeros) {
    Bytes bytes(zeros);
    for (size_t at = 0; at < 1 + zeros % 3 * 100; ++at) bytes.push_back(random());
    Buffer stored = pipeline.encode(bytes, backwards);
    REQUIRE(stored.size() >= sizeof(PendingMarker));
    REQUIRE(!pipeline.may_be_uncompressed(stored.size(), bytes.size()));
    REQUIRE(is_intact_deflate_chunk(stored));
    Bytes decoded(bytes.size());
    pipeline.decode(stored, 0, decoded);
    REQUIRE(decoded == bytes);

    std::ranges::copy(pending_marker({}), stored.data());
    REQUIRE(!is_intact_deflate_chunk(stored));
    REQUIRE_THROWS_AS(pipeline.decode(stored, 0, decoded), PendingChunk);
  }
}

TEST_CASE("a chunk of another size is damaged", "[deflate]") {
  const DeflatePipeline pipeline{{Filter::shuffle, Filter::deflate}, 4, 4};
  const Buffer stored = pipeline.encode(Bytes(400), backwards);
  for (const FilterMask skipped : {0, 1, 2, 3}) {
    for (const size_t size : {396, 404}) {
      Bytes out(size);
      CHECK_THROWS_AS(pipeline.decode(stored, skipped, out), DamagedChunk);
    }
  }
}
