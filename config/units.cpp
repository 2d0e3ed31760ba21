#include "config/units.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "config/words.h"

namespace hcompress::config {
namespace {

struct Kind {
  std::string_view name;
  std::string_view examples;
};

constexpr Kind kSize{"size", "4GiB, 500 MB or 64k"};
constexpr Kind kBandwidth{"bandwidth", "100MB/s, 2 GiB/s or 10Gbit/s"};
constexpr Kind kDuration{"duration", "50us, 2 ms or 0.1s"};

// A number and the unit after it.
class Quantity {
 public:
  Quantity(std::string_view text, const Kind& kind) : text_(text), kind_(kind) {
    const char* const end = text.data() + text.size();
    const char* const start = text.data() + std::min(text.find_first_not_of(" \t+"), text.size());
    const auto [rest, error] = std::from_chars(start, end, number);
    if (error == std::errc::result_out_of_range) refuse("it is out of range");
    if (error != std::errc() || !std::isfinite(number)) refuse("it does not start with a number");
    if (std::signbit(number)) refuse("it is negative");
    if (rest != end && *rest == ',') refuse("a comma is ambiguous in a number");
    unit = canonical({rest, end});
    std::erase(unit, '_');
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw std::invalid_argument("'" + std::string(text_) + "' is not a " + std::string(kind_.name) + ": " +
                                std::string(cause) + "; write it like " + std::string(kind_.examples));
  }

  bool drop_suffix(std::string_view suffix) {
    if (!unit.ends_with(suffix)) return false;
    unit.resize(unit.size() - suffix.size());
    return true;
  }

  double bytes() {
    const bool bits = drop_suffix("bits") || drop_suffix("bit");
    const bool spelt = bits || drop_suffix("bytes") || drop_suffix("byte") || drop_suffix("b");
    const double count = bits ? number / 8 : number;
    if (unit.empty()) return count;
    const bool binary = drop_suffix("i") || !spelt;
    const size_t power = unit.size() == 1 ? std::string_view("kmgtp").find(unit[0]) : std::string_view::npos;
    if (power == std::string_view::npos) refuse("its unit is unknown");
    return count * std::pow(binary ? 1024.0 : 1000.0, static_cast<double>(power + 1));
  }

  double number = 0;
  std::string unit;

 private:
  std::string_view text_;
  Kind kind_;
};

}  // namespace

uint64_t parse_size(std::string_view text) {
  Quantity size(text, kSize);
  const double bytes = size.bytes();
  if (bytes >= 0x1p63) size.refuse("it is out of range");
  return std::llround(bytes);
}

double parse_bandwidth(std::string_view text) {
  Quantity speed(text, kBandwidth);
  if (speed.unit.ends_with("bps")) speed.refuse("bps may mean bits or bytes");
  if (!speed.drop_suffix("/s")) speed.drop_suffix("/sec");
  const double bandwidth = speed.bytes();
  if (bandwidth <= 0) speed.refuse("it is zero");
  if (!std::isfinite(bandwidth)) speed.refuse("it is out of range");
  return bandwidth;
}

double parse_duration(std::string_view text) {
  const Quantity time(text, kDuration);
  if (time.unit == "s" || (time.unit.empty() && time.number == 0)) return time.number;
  if (time.unit == "ms") return time.number / 1e3;
  if (time.unit == "us" || time.unit == "\u00b5s" || time.unit == "\u03bcs") return time.number / 1e6;
  if (time.unit == "ns") return time.number / 1e9;
  time.refuse(time.unit.empty() ? "it has no unit" : "its unit is unknown");
}

std::string format_size(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t power = 0;
  for (; bytes >= 1024 && power + 1 < kUnits.size(); ++power) bytes /= 1024;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f %s", power == 0 ? 0 : 1, bytes, kUnits[power]);
  return text.data();
}

}  // namespace hcompress::config
