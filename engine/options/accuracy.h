// The error that a user allows; docs/accuracy.md says what it means.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

namespace hcompress::engine {

struct Accuracy {
  std::optional<double> abs_error{};
  std::optional<int> significant_bits{};
  std::vector<double> fill_values{};                   // the user's
  std::vector<double> dataset_fills{};                 // the floats of HDF5's own fill value, which set_local finds
  std::optional<std::array<double, 2>> valid_range{};  // which no value enters or leaves

  bool is_lossy() const { return abs_error || significant_bits; }
  // Takes abs_error, significant_bits, fill_value and valid_range, and returns false for any other key.
  bool set(std::string_view key, std::string_view value);
  // Adds a fill value to one of the two lists, unless it stays exact without that.
  void protect(double value, std::vector<double> Accuracy::* list);
  void validate() const;
  bool operator==(const Accuracy&) const = default;
};

}  // namespace hcompress::engine
