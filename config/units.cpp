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
    const std::string plain = with_plain_spaces(text);
    const char* const end = plain.data() + plain.size();
    const char* const start = plain.data() + std::min(plain.find_first_not_of(" \t+"), plain.size());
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
  // Text pasted from documents has no-break and thin spaces before its units.
  static std::string with_plain_spaces(std::string_view text) {
    std::string plain(text);
    for (const std::string_view space : {"\u00a0", "\u2009", "\u202f"}) {
      for (size_t at = plain.find(space); at != plain.npos; at = plain.find(space))
        plain.replace(at, space.size(), " ");
    }
    return plain;
  }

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

std::string format_size(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t power = 0;
  while (bytes >> (10 * power) >= 1024) ++power;
  const double count = std::ldexp(static_cast<double>(bytes), -10 * static_cast<int>(power));
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.4g %s", count, kUnits[power]);
  return text.data();
}

}  // namespace hcompress::config
