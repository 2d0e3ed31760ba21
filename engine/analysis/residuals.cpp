#include "engine/analysis/residuals.h"

#include "codecs/entropy/frequencies.h"

namespace hcompress::engine {
namespace {

namespace simd = codecs::simd;

constexpr size_t kMostSearchedLags = 4;
// Each lag is one more pass over the data, and a sample's small gains are often chance.
constexpr double kLeastGain = 0.004;
constexpr double kLeastGainBits = 0.03;

bool beats(double bits, double best) { return bits < best * (1 - kLeastGain) - kLeastGainBits; }

}  // namespace

ResidualProbe::ResidualProbe(const Sample& sample, const Mapping& mapping)
    : sample_(sample),
      mapping_(mapping),
      size_(sample.values().size()),
      present_(sample.values().count),
      work_((codecs::kMostLags + 2) * size_) {
  if (!mapping.fill) return;
  const codecs::Plane values = sample.values();
  present_bits_.resize((values.count + 7) / 8);
  present_ = simd::mark_present(values.width, values.data, values.count, *mapping.fill, present_bits_.data());
  // The encoder reaches across a gap. Here a present value from nearby in the sample stands in for what it finds there.
  stand_ins_.resize(size_);
  with_unsigned(values.width, [&]<typename T>(T) {
    T last = load<T>(values.data);
    for (size_t at = 0; at < size_; at += sizeof(T)) {
      store(stand_ins_.data() + at, last);
      if (load<T>(values.data + at) != static_cast<T>(*mapping.fill)) last = load<T>(values.data + at);
    }
  });
}

// Returns where in `mapped_` the values `lag` before the sampled ones are.
size_t ResidualProbe::mapped(size_t lag) {
  const size_t index = std::ranges::find(mapped_lags_, lag) - mapped_lags_.begin();
  if (index < mapped_lags_.size()) return index * size_;
  mapped_lags_.push_back(lag);
  const codecs::Plane values = sample_.values();
  uint8_t* const out = mapped_.buffer().extend(size_);
  // The encoder predicts the first values from zeros, which must not pass for absent here.
  sample_.copy_earlier(lag, mapping_.fill == 0 ? 1 : 0, out);
  if (mapping_.fill && lag > 0) {
    with_unsigned(values.width, [out, others = stand_ins_.data(), size = size_, fill = *mapping_.fill]<typename T>(T) {
      for (size_t at = 0; at < size; at += sizeof(T)) {
        const T neighbour = load<T>(out + at);
        const T absent = T{0} - static_cast<T>(neighbour == static_cast<T>(fill));
        store<T>(out + at, neighbour ^ ((neighbour ^ load<T>(others + at)) & absent));
      }
    });
  }
  if (mapping_.grid) {
    uint8_t* const corrections = work_.data() + work_.bytes().size() - size_;
    simd::split_steps(values.width, out, values.count, *mapping_.grid, out, corrections);
  } else {
    simd::reorder(values.width, out, values.count, values.flip(mapping_.low_zeros), out);
  }
  return index * size_;
}

void ResidualProbe::find_residuals(std::span<const uint32_t> lags, size_t earlier, uint8_t* out, uint8_t* spare) {
  const codecs::Plane values = sample_.values();
  if (lags.size() <= 1) {
    const size_t own = mapped(earlier);
    if (lags.empty()) {
      std::memcpy(out, mapped_.data() + own, size_);
      return;
    }
    const size_t neighbours = mapped(earlier + lags[0]);
    simd::subtract(values.width, mapped_.data() + own, mapped_.data() + neighbours, values.count, out);
    return;
  }
  find_residuals(lags.subspan(1), earlier, out, spare);
  find_residuals(lags.subspan(1), earlier + lags[0], spare, spare + size_);
  simd::subtract(values.width, out, spare, values.count, out);
}

codecs::MutablePlane ResidualProbe::residuals(const codecs::Lags& lags) {
  const codecs::Plane values = sample_.values();
  find_residuals(lags, 0, work_.data(), work_.data() + size_);
  if (mapping_.fill) simd::compact(values.width, work_.data(), values.count, present_bits_.data(), work_.data());
  return {values, work_.data(), present_};
}

ResidualCost ResidualProbe::price(const codecs::MutablePlane& residuals) const {
  const size_t n = residuals.count;
  if (n == 0) return {};
  constexpr size_t kRun = simd::kExtremesRun;
  uint8_t* const bins = residuals.data + size_;
  uint8_t* const extremes = bins + size_;
  simd::find_bins(residuals.width, residuals.data, n, bins);
  simd::find_extremes(bins, n, extremes);
  // The coder has a table for each level of roughness, so a bin is also counted as a distance below its run's largest.
  codecs::Histogram counts{};
  codecs::Histogram distances{};
  size_t packed = 0;
  size_t smallest = 255;
  size_t largest = 0;
  size_t coded = 0;
  size_t extra = 0;
  for (size_t start = 0; start < n; start += kRun) {
    const std::span run(bins + start, std::min(kRun, n - start));
    const uint8_t least = extremes[2 * start / kRun];
    const uint8_t most = extremes[2 * start / kRun + 1];
    // A block is two runs long, and so as likely again to have one value far above the others, as at a float's zero.
    const size_t width = most < 4 ? std::bit_width(most) : most / 4 + 2;
    const bool has_outlier = width > 4 && std::ranges::count_if(run, [&](uint8_t bin) { return bin + 8 > most; }) < 3;
    packed += run.size() * (has_outlier ? width + 2 : width);
    if (least == most) {
      extra += run.size() * simd::extra_bits_of(most);
      continue;
    }
    for (const uint8_t bin : run) {
      ++counts[bin];
      ++distances[most - bin];
    }
    coded += run.size();
    smallest = std::min<size_t>(smallest, least);
    largest = std::max<size_t>(largest, most);
  }
  for (size_t bin = smallest; bin <= largest; ++bin) extra += counts[bin] * simd::extra_bits_of(bin);
  const auto per_value = [n](size_t total) { return static_cast<double>(total) / static_cast<double>(n); };
  if (coded == 0) return {per_value(extra), per_value(packed)};
  const double bin_bits = std::min(sampled_entropy(std::span(counts).subspan(smallest, largest - smallest + 1), coded),
                                   sampled_entropy(std::span(distances).first(largest - smallest + 1), coded) + 0.1);
  return {bin_bits * per_value(coded) + per_value(extra), per_value(packed)};
}

ResidualCost ResidualProbe::cost(const codecs::Lags& lags) {
  const codecs::MutablePlane values = residuals(lags);
  ResidualCost cost = price(values);
  if (lags.size() > 1 || values.count == 0) return cost;
  // A block with no negative value is packed without its signs.
  size_t unsigned_values = 0;
  with_unsigned(values.width, [&]<typename T>(T) {
    for (size_t start = 0; start + simd::kBlock <= values.count; start += simd::kBlock) {
      T any = 0;
      for (size_t i = start; i < start + simd::kBlock; ++i) any |= load<T>(values.data + i * sizeof(T));
      unsigned_values += static_cast<std::make_signed_t<T>>(any) > 0 ? simd::kBlock : 0;
    }
  });
  cost.packed =
      std::max(cost.packed / 2, cost.packed - static_cast<double>(unsigned_values) / static_cast<double>(values.count));
  return cost;
}

std::optional<ResidualCost> ResidualProbe::narrowed_cost(const codecs::Lags& lags) {
  size_t shifted = 0;
  const codecs::MutablePlane values = residuals(lags);
  with_unsigned(values.width, [&]<typename T>(T) {
    auto* const all = reinterpret_cast<std::make_signed_t<T>*>(values.data);
    for (size_t start = 0; start < values.count; start += sample_.run_length()) {
      const std::span run(all + start, std::min(sample_.run_length(), values.count - start));
      T any = 0;
      for (const auto value : run) any |= static_cast<T>(value);
      if (any == 0 || any % 2 == 1) continue;
      for (auto& value : run) value >>= std::countr_zero(any);
      shifted += run.size();
    }
  });
  return 16 * shifted > values.count ? std::optional(price(values)) : std::nullopt;
}

ResidualCost ResidualProbe::coarsened_cost(const codecs::Lags& lags, int bits) {
  const codecs::MutablePlane values = residuals(lags);
  const int shift = std::min(bits, static_cast<int>(8 * values.width) - 1);
  if (shift <= 0) return price(values);
  with_unsigned(values.width, [&]<typename T>(T) {
    for (auto& value : std::span(reinterpret_cast<std::make_signed_t<T>*>(values.data), values.count)) {
      value = static_cast<std::make_signed_t<T>>((value >> shift) + (value >> (shift - 1) & 1));
    }
  });
  return price(values);
}

ResidualCost ResidualProbe::search(std::span<const uint32_t> axes, codecs::Lags& for_entropy,
                                   codecs::Lags& for_packing) {
  ResidualCost least = cost({});
  codecs::Lags path;
  std::vector<uint32_t> hopeful(axes.begin(), axes.end());
  for (size_t depth = 1; depth <= kMostSearchedLags && !hopeful.empty(); ++depth) {
    const ResidualCost before = least;
    codecs::Lags next;
    double next_entropy = 1e9;
    std::erase_if(hopeful, [&](uint32_t axis) {
      codecs::Lags lags = path;
      lags.insert(std::ranges::upper_bound(lags, axis, std::greater()), axis);
      const ResidualCost tried = cost(lags);
      if (beats(tried.packed, least.packed)) std::tie(least.packed, for_packing) = std::pair(tried.packed, lags);
      if (tried.entropy < next_entropy) std::tie(next_entropy, next) = std::pair(tried.entropy, lags);
      // An axis that adds noise now will add more later.
      return depth > 1 && tried.entropy > before.entropy + 0.1;
    });
    if (beats(next_entropy, least.entropy)) std::tie(least.entropy, for_entropy) = std::pair(next_entropy, next);
    if (depth > 1 && for_entropy.size() < depth && for_packing.size() < depth) break;
    path = std::move(next);
  }
  return least;
}

}  // namespace hcompress::engine
