#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <memory>
#include <numeric>
#include <vector>

#include "engine/api/hcompress.h"

using Catch::Matchers::ContainsSubstring;

TEST_CASE("the C API compresses an array, describes it and returns it") {
  std::vector<double> values(6000);
  std::iota(values.begin(), values.end(), 0.5);
  const size_t size = values.size() * sizeof(double);
  const std::array<size_t, 2> shape{60, 100};
  const hcompress_array array{"f8", shape.size(), shape.data(), "metres"};
  const std::unique_ptr<hcompress_options, decltype(&hcompress_options_free)> options(hcompress_options_new(),
                                                                                      hcompress_options_free);
  REQUIRE(hcompress_options_set(options.get(), "codec", "zstd") == 0);
  REQUIRE(hcompress_options_set(options.get(), "codec", "zip") == HCOMPRESS_BAD_ARGUMENT);

  void* stored = nullptr;
  size_t stored_size = 0;
  REQUIRE(hcompress_compress(values.data(), size, &array, options.get(), &stored, &stored_size) == 0);
  const std::unique_ptr<void, decltype(&hcompress_free)> stored_owner(stored, hcompress_free);
  REQUIRE(stored_size < size / 50);

  char* json = nullptr;
  REQUIRE(hcompress_describe(stored, stored_size, &json) == 0);
  const std::unique_ptr<void, decltype(&hcompress_free)> json_owner(json, hcompress_free);
  REQUIRE_THAT(json, ContainsSubstring("zstd") && ContainsSubstring("[60,100]") && ContainsSubstring("metres"));

  size_t raw_size = 0;
  REQUIRE(hcompress_decompressed_size(stored, stored_size, &raw_size) == 0);
  std::vector<double> back(raw_size / sizeof(double));
  REQUIRE(hcompress_decompress(stored, stored_size, back.data(), raw_size) == 0);
  REQUIRE((back == values));
  REQUIRE(hcompress_decompress(stored, stored_size - 1, back.data(), raw_size) == HCOMPRESS_DAMAGED);
}

TEST_CASE("the C API names a bad argument") {
  const std::array<float, 4> values{};
  void* stored = nullptr;
  size_t stored_size = 0;
  const auto refusal = [&](const char* type, size_t length) {
    const hcompress_array array{type, 1, &length, nullptr};
    REQUIRE(hcompress_compress(values.data(), sizeof values, &array, nullptr, &stored, &stored_size) ==
            HCOMPRESS_BAD_ARGUMENT);
    return std::string(hcompress_last_error());
  };
  REQUIRE_THAT(refusal("float", 4), ContainsSubstring("'float' is not a type"));
  REQUIRE_THAT(refusal("f4", 5), ContainsSubstring("20 bytes"));
  REQUIRE(hcompress_compress(nullptr, 8, nullptr, nullptr, &stored, &stored_size) == HCOMPRESS_BAD_ARGUMENT);
}
