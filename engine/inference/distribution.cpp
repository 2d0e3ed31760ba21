// Fits each family by its moments, simplest first, and takes the first that passes a Kolmogorov-Smirnov test.
#include <array>
#include <cmath>
#include <numbers>

#include "engine/inference/inference.h"

namespace hcompress::engine {
namespace {

constexpr size_t kSamples = 2048;
constexpr size_t kMinSamples = 64;
// Times the square root of the sample's size. A true fit passes about 99 times in 100.
constexpr double kMaxDistance = 1.6;

// The share of a gamma distribution of scale 1 that lies below x.
double gamma_cdf(double shape, double x) {
  if (x <= 0) return 0;
  if (x > shape + 10 * std::sqrt(shape) + 30) return 1;
  double sum = 0;
  double term = 1 / shape;
  for (int n = 1; term > 1e-9 * sum; ++n) {
    sum += term;
    term *= x / (shape + n);
  }
  int sign = 0;
  return sum * std::exp(shape * std::log(x) - x - lgamma_r(shape, &sign));
}

class Sample {
 public:
  explicit Sample(std::vector<double> values) : values_(std::move(values)), count_(values_.size()) {
    std::ranges::sort(values_);
    for (const double value : values_) mean_ += value / count_;
    for (const double value : values_) deviation_ += (value - mean_) * (value - mean_) / count_;
    deviation_ = std::sqrt(deviation_);
    for (const double value : values_) skewness_ += std::pow((value - mean_) / deviation_, 3) / count_;
  }

  Distribution family() const {
    if (!std::isfinite(skewness_)) return Distribution::none;
    const double least = values_.front();
    if (fits([&](double x) { return (x - least) / (values_.back() - least); })) return Distribution::uniform;
    const bool symmetric = std::abs(skewness_) < 4 * std::sqrt(6 / count_);
    const auto normal_cdf = [&](double x) { return std::erfc((mean_ - x) / deviation_ / std::numbers::sqrt2) / 2; };
    if (symmetric && fits(normal_cdf)) return Distribution::normal;
    if (fits([&](double x) { return -std::expm1((least - x) / (mean_ - least)); })) return Distribution::exponential;
    if (symmetric || skewness_ < 0) return Distribution::none;
    // Its lower end is at 0, where the skewness puts it, or at the least value.
    const std::array starts{0.0, mean_ - 2 * deviation_ / skewness_, least};
    return std::ranges::any_of(starts, [&](double one) { return fits_gamma(one); }) ? Distribution::gamma
                                                                                    : Distribution::none;
  }

 private:
  template <typename Cdf>
  bool fits(const Cdf& cdf) const {
    const size_t step = values_.size() / kMinSamples;
    for (size_t i = step / 2; i < values_.size(); i += step) {
      if (!(std::abs(cdf(values_[i]) - (i + 0.5) / count_) * std::sqrt(count_) < kMaxDistance)) return false;
    }
    return true;
  }

  // By a closed-form approximation to the most likely shape, which strays far less than the moments' does.
  bool fits_gamma(double start) const {
    if (start > values_.front()) return false;
    double spread = 0;
    for (const double value : values_)
      spread -= value > start ? std::log((value - start) / (mean_ - start)) / count_ : 0;
    const double shape = (3 - spread + std::sqrt((spread - 3) * (spread - 3) + 24 * spread)) / (12 * spread);
    return shape > 0 && shape < 1000 &&
           fits([&](double x) { return gamma_cdf(shape, shape * (x - start) / (mean_ - start)); });
  }

  std::vector<double> values_;
  double count_;
  double mean_ = 0;
  double deviation_ = 0;
  double skewness_ = 0;
};

}  // namespace

std::string_view name(Distribution distribution) {
  return std::array{"none", "uniform", "normal", "exponential", "gamma"}[static_cast<size_t>(distribution)];
}

Distribution infer_distribution(ByteView bytes, const codecs::Layout& layout) {
  if (layout.fields.size() != 1 || !layout.fields[0].is_number()) return Distribution::none;
  const codecs::Field& field = layout.fields[0];
  std::vector<double> values;
  double dither = 0;
  for (const size_t place : sample_places(bytes.size() / field.width, kSamples)) {
    // An integer stands for all the values that round down to it.
    if (field.kind != codecs::Kind::floating) dither = std::fmod(dither + std::numbers::phi, 1);
    const double value = load_number(&bytes[place * field.width], field);
    if (std::isfinite(value)) values.push_back(value + dither);
  }
  if (values.size() < kMinSamples) return Distribution::none;
  const auto [least, most] = std::ranges::minmax(values);
  if (field.kind != codecs::Kind::floating && most - least <= 1) return Distribution::none;
  return Sample(std::move(values)).family();
}

}  // namespace hcompress::engine
