#include "engine/inference/inference.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>
#include <string>

using namespace hcompress;
using namespace hcompress::engine;
using codecs::Field;
using codecs::Kind;

namespace {

template <typename T, typename Make>
std::vector<uint8_t> array_of(size_t count, Make make) {
  std::vector<uint8_t> bytes(count * sizeof(T));
  for (size_t i = 0; i < count; ++i) store(&bytes[i * sizeof(T)], static_cast<T>(make(i)));
  return bytes;
}

std::vector<uint8_t> swapped(std::vector<uint8_t> bytes, size_t width) {
  for (size_t at = 0; at < bytes.size(); at += width) std::reverse(&bytes[at], &bytes[at] + width);
  return bytes;
}

Format format_of(const std::string& head, const std::string& line) {
  std::string text = head;
  while (text.size() < 20'000) text += line;
  return infer_format({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

}  // namespace

TEST_CASE("formats are told apart", "[inference]") {
  CHECK(format_of("", "It was cold, and dark.\nNobody came.\nLater, much later, a café opened.\n") == Format::text);
  CHECK(format_of("[section]\n", "key = value\n") == Format::text);
  CHECK(format_of("# run 7\nx,y,name\r\n", "1.5,2,\"a, b\"\r\n3,4,c\r\n") == Format::csv);
  CHECK(format_of("", "1,5;2\n3;4\n") == Format::csv);
  CHECK(format_of("\xef\xbb\xbf [", R"({"a": [1.5e3, null], "b": "x\"y"},)") == Format::json);
  CHECK(format_of("", "{\"a\": 1, \"b\": 2}\n") == Format::json);
  CHECK(format_of("", "[12] a line of a log\n") == Format::text);
  CHECK(format_of("", "Old files have a stray accent now and then as in the word caf\xe9.\n") == Format::text);
  CHECK(format_of("", "ab\xe9\xff") == Format::binary);
  CHECK(format_of("\x28\xb5\x2f\xfd", "abc") == Format::compressed);
  std::mt19937 random(1);
  CHECK(infer_format(array_of<uint32_t>(9000, [&](size_t) { return random(); })) == Format::compressed);
  CHECK(infer_format(array_of<float>(9000, [&](size_t) { return random(); })) == Format::binary);
  CHECK(infer_format({}) == Format::binary);
}

TEST_CASE("types and rows are inferred from bare bytes", "[inference]") {
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  const auto noise = [&](size_t) { return 300 * normal(random); };
  const auto field = [](const std::vector<uint8_t>& bytes) { return infer_layout(bytes).fields.at(0); };
  CHECK(field(array_of<float>(9000, noise)) == Field{Kind::floating, 4});
  CHECK(field(array_of<double>(9000, noise)) == Field{Kind::floating, 8});
  CHECK(field(swapped(array_of<float>(9000, noise), 4)) == Field{Kind::floating, 4, true});
  CHECK(field(swapped(array_of<double>(9000, noise), 8)) == Field{Kind::floating, 8, true});
  CHECK(field(array_of<int16_t>(9000, noise)) == Field{Kind::signed_integer, 2});
  CHECK(field(array_of<int32_t>(9000, noise)) == Field{Kind::signed_integer, 4});
  CHECK(field(swapped(array_of<int32_t>(9000, noise), 4)) == Field{Kind::signed_integer, 4, true});
  CHECK(field(array_of<uint64_t>(9000, [](size_t i) { return i; })) == Field{Kind::unsigned_integer, 8});
  CHECK(field(array_of<uint8_t>(11 * 900, [&](size_t i) { return i % 11 < 4 ? random() : i % 11; })).count == 11);
  CHECK(infer_layout(array_of<float>(9000, noise)).shape.empty());

  const auto wave = [](size_t i) {
    return std::sin(0.3 * static_cast<int>(i % 120) + 0.02 * static_cast<int>(i / 120));
  };
  CHECK(infer_layout(array_of<float>(90 * 120, wave)).shape == std::vector<uint32_t>{90, 120});

  for (size_t size = 0; size < 600; ++size) {
    const auto bytes = array_of<uint8_t>(size, [&](size_t i) { return i % 4 == 0 ? random() : 0; });
    REQUIRE(size % infer_layout(bytes).element_size() == 0);
  }
}

TEST_CASE("the four distributions are named 95 times in 100, and others are not mistaken for them", "[inference]") {
  for (size_t family = 0; family < 5; ++family) {
    const auto expected = static_cast<Distribution>(family);
    int correct = 0;
    for (uint32_t seed = 0; seed < 200; ++seed) {
      std::mt19937 random(seed);
      const double scale = 20 + random() % 1000;
      const double shift = seed % 2 == 0 ? 0 : random() % 5000 - 2500.0;
      std::gamma_distribution<double> gamma(1.5 + random() % 100 / 10.0);
      std::normal_distribution<double> normal;
      const auto draw = [&](size_t i) {
        const std::array values{seed % 4 < 2 ? std::sin(i) : normal(random) + 5.0 * (i % 2), random() / 0x1p32,
                                normal(random), -std::log((random() + 1.0) / 0x1p32), gamma(random)};
        return shift + scale * values[family];
      };
      const bool integers = seed % 3 == 0;
      const auto bytes = integers ? array_of<int32_t>(4000, [&](size_t i) { return std::floor(draw(i)); })
                                  : array_of<float>(4000, draw);
      const Field field{integers ? Kind::signed_integer : Kind::floating, 4};
      correct += infer_distribution(bytes, {{field}, {}}) == expected ? 1 : 0;
    }
    CAPTURE(name(expected));
    CHECK(correct >= 190);
  }
  for (const Kind kind : {Kind::floating, Kind::signed_integer}) {
    CHECK(infer_distribution(std::vector<uint8_t>(4000, 1), {{Field{kind, 4}}, {}}) == Distribution::none);
  }
}
