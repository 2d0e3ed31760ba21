#include "engine/options/accuracy.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <string>

#include "codecs/simd/kernels.h"
#include "config/words.h"

namespace hcompress::engine {
namespace {

template <typename Number>
Number parse(std::string_view key, std::string_view text) {
  std::string_view digits = config::trimmed(text, " \t");
  if (digits.starts_with('+')) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) {
    throw std::invalid_argument(std::string(key) + " must be a " + (std::is_integral_v<Number> ? "whole " : "") +
                                "number, not '" + std::string(text) + "'");
  }
  return number;
}

std::vector<double> parse_list(std::string_view key, std::string_view text) {
  std::vector<double> numbers;
  for (std::string_view rest = config::trimmed(text, " \t[]"); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    numbers.push_back(parse<double>(key, item));
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
  }
  return numbers;
}

}  // namespace

bool Accuracy::set(std::string_view key, std::string_view value) {
  if (key == "abs_error") {
    abs_error = parse<double>(key, value);
  } else if (key == "significant_bits") {
    significant_bits = parse<int>(key, value);
  } else if (key == "fill_value") {
    fill_values.clear();
    for (const double fill : parse_list(key, value)) protect(fill, &Accuracy::fill_values);
  } else if (key == "valid_range") {
    const std::vector<double> limits = parse_list(key, value);
    if (limits.size() != 2) throw std::invalid_argument("valid_range must be two numbers, such as [0, 1]");
    valid_range = {limits[0], limits[1]};
  } else {
    return false;
  }
  return true;
}

void Accuracy::protect(double value, std::vector<double> Accuracy::* list) {
  if (std::isfinite(value) && std::ranges::count(fill_values, value) + std::ranges::count(dataset_fills, value) == 0) {
    (this->*list).push_back(value);
  }
}

void Accuracy::validate() const {
  if (abs_error && (!std::isfinite(*abs_error) || *abs_error <= 0)) {
    throw std::invalid_argument("abs_error must be finite and above zero; leave it out to lose nothing");
  }
  if (significant_bits && (*significant_bits < 1 || *significant_bits > 52)) {
    throw std::invalid_argument("significant_bits must be from 1 to 52; leave it out to lose nothing");
  }
  if (valid_range && !std::islessequal((*valid_range)[0], (*valid_range)[1]))
    throw std::invalid_argument("valid_range must be the lower limit and then the upper");
  if (fill_values.size() + dataset_fills.size() > codecs::simd::kMostFills) {
    throw std::invalid_argument(
        "at most 3 different numbers can be fill values: those of fill_value and the dataset's");
  }
}

}  // namespace hcompress::engine
