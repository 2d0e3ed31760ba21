#include "engine/learn/training.h"

#include <cmath>
#include <numbers>
#include <random>

namespace hcompress::engine {
namespace {

using codecs::Kind;

// Draws a shape, then a signal on it, then how an instrument or a program stored that signal.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed * 0x9E3779B97F4A7C15 + 1) {}

  TrainingSlab make() {
    const auto size = static_cast<size_t>(chance(0.45) ? log_uniform(300e3, 1e6) : log_uniform(4e3, 300e3));
    if (chance(0.12)) return make_records(size);
    constexpr codecs::Field kF4{Kind::floating, 4};
    constexpr codecs::Field kF8{Kind::floating, 8};
    constexpr codecs::Field kI2{Kind::signed_integer, 2};
    constexpr codecs::Field kI4{Kind::signed_integer, 4};
    constexpr codecs::Field kI8{Kind::signed_integer, 8};
    constexpr codecs::Field kU1{Kind::unsigned_integer, 1};
    constexpr std::array kTypes{kF4, kF4, kF4, kF4, kF8, kF8, kF8, kF8, kI2, kI4, kI8, kU1};
    const codecs::Field type = kTypes[below(kTypes.size())];
    slab_.layout.fields = {type};
    choose_shape(size / type.width);
    make_signal();
    type.kind == Kind::floating ? degrade_floats(type.width) : make_integers(type.width);
    rearrange();
    if (chance(0.2)) add_gaps(type);
    store_values(type);
    return slab_;
  }

 private:
  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * static_cast<double>(random_() >> 11) * 0x1p-53;
  }
  double log_uniform(double low, double high) { return std::exp(uniform(std::log(low), std::log(high))); }
  double normal() { return (uniform() + uniform() + uniform() + uniform() - 2) * std::numbers::sqrt3; }
  bool chance(double p) { return uniform() < p; }
  size_t below(size_t count) { return random_() % count; }
  void note(const char* what) { slab_.kind += slab_.kind.empty() ? what : std::string(" ") + what; }

  void choose_shape(size_t count) {
    const size_t rank = 1 + below(3);
    const auto n = static_cast<double>(count);
    row_ = rank == 1     ? count
           : chance(0.1) ? 3
                         : static_cast<size_t>(std::pow(n, 1.0 / static_cast<double>(rank)) * uniform(0.8, 2.5));
    rows_ = rank == 3 ? static_cast<size_t>(std::sqrt(n / static_cast<double>(row_)) * uniform(1, 2)) : count / row_;
    const size_t planes = std::max<size_t>(1, count / (row_ * rows_));
    slab_.layout.shape = {static_cast<uint32_t>(planes), static_cast<uint32_t>(rows_), static_cast<uint32_t>(row_)};
    values_.resize(planes * rows_ * row_);
  }

  // Noise of unit variance, smoothed along each axis by its own amount.
  std::vector<double> smooth_field(double least_length, double most_length, int most_passes) {
    std::vector<double> field(values_.size());
    for (double& value : field) value = normal();
    for (const size_t lag : {size_t{1}, row_, row_ * rows_}) {
      const double keep = std::exp(-1 / log_uniform(least_length, most_length));
      for (size_t pass = 1 + below(most_passes); pass > 0 && lag < field.size(); --pass) {
        for (size_t i = lag; i < field.size(); ++i) field[i] = keep * field[i - lag] + (1 - keep) * field[i];
      }
    }
    double squares = 1e-300;
    for (const double value : field) squares += value * value;
    for (double& value : field) value /= std::sqrt(squares / static_cast<double>(field.size()));
    return field;
  }

  // A simulation that resolves its flow has no power at the shortest waves.
  void resolve() {
    note("resolved");
    for (const size_t lag : {size_t{1}, row_, row_ * rows_}) {
      for (size_t pass = 1 + below(5); pass > 0; --pass) {
        for (size_t i = values_.size(); i-- > lag;) values_[i] = (values_[i] + values_[i - lag]) / 2;
      }
    }
  }

  // Photons, at a rate that varies over the detector.
  void make_counts() {
    note("counts");
    const double rate = log_uniform(0.01, 20);
    const double contrast = chance(0.4) ? 0 : uniform(0, 1);
    values_ = smooth_field(10, 200, 2);
    for (double& value : values_) {
      double left = std::min(100.0, rate * std::exp(contrast * value));
      for (value = 0; (left += std::log(1 - uniform())) > 0;) ++value;
    }
    natural_step_ = 1;
    counts_ = true;
  }

  void make_signal() {
    const double kind = uniform();
    if (kind < 0.2 && slab_.layout.fields[0].kind != Kind::floating) {
      make_counts();
    } else if (kind < 0.7) {
      note("field");
      values_ = smooth_field(0.5, 40, 3);
      if (chance(0.3)) resolve();
    } else if (kind < 0.88) {
      note("noise");
      const size_t distribution = below(4);
      for (double& value : values_) {
        const double exponential = -std::log(1 - uniform());
        value = std::array{uniform(), normal(), exponential, (exponential - std::log(1 - uniform())) / 2}[distribution];
      }
    } else {
      note("ramps");
      const double jumps = log_uniform(1e-4, 0.1);
      const double step = 1 / log_uniform(100, 1e4);
      const double gaps = chance(0.5) ? 0 : log_uniform(1e-3, 0.5);
      double level = 0;
      for (double& value : values_)
        value = level = chance(jumps) ? step * static_cast<double>(below(50)) : level + step * (chance(gaps) ? 2 : 1);
      natural_step_ = step;
    }
    if (natural_step_ == 0 && chance(0.3)) {
      note("bursts");
      const std::vector<double> envelope = smooth_field(5, 100, 1);
      const double strength = uniform(0.3, 3);
      for (size_t i = 0; i < values_.size(); ++i) values_[i] *= std::exp(strength * (envelope[i] - 1));
    }
  }

  void degrade_floats(size_t width) {
    const double scale = log_uniform(1e-3, 1e3);
    const double offset = chance(0.5) ? 0 : log_uniform(1, 100);
    for (double& value : values_) value = (value + offset) * scale;
    const double kind = uniform();
    const double step = scale * log_uniform(1e-5, 0.1);
    if (kind < 0.12) {
      note("decimal");
      const double per_unit = std::pow(10, std::max(0.0, std::round(-std::log10(step))));
      for (double& value : values_) value = std::round(value * per_unit) / per_unit;
    } else if (kind < 0.22) {
      note("scaled");
      const double origin = chance(0.5) ? 0 : offset * scale;
      for (double& value : values_) value = origin + std::round((value - origin) / step) * step;
    } else if (kind < 0.32) {
      note("levels");
      for (double& value : values_)
        value = scale * std::sinh(std::round(std::asinh(value / scale) * scale / step) * step / scale);
    } else if (kind < 0.42) {
      note("narrow");
      const uint64_t kept = ~uint64_t{0} << (width == 8 && chance(0.7) ? 29 : 33 + below(12));
      for (double& value : values_) value = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kept);
    }
  }

  void make_integers(size_t width) {
    if (counts_) return;
    const double most = std::min(1e6, std::exp2(8.0 * static_cast<double>(width) - 3));
    const double scale = natural_step_ > 0 ? 1 / natural_step_ : log_uniform(0.5, most);
    const double offset = chance(0.4) && width > 1 ? 0 : 4 * scale;
    const double multiple = chance(0.85) || width < 4 ? 1 : static_cast<double>(2 + below(40));
    const double noise = natural_step_ > 0 || chance(0.5) ? 0 : log_uniform(0.2, 10);
    for (double& value : values_) value = std::round(value * scale + offset + noise * normal()) * multiple;
  }

  // Symmetric domains, copied regions and regions where nothing happens.
  void rearrange() {
    const size_t n = values_.size();
    const double kind = uniform();
    const double blur = chance(0.3) && slab_.layout.fields[0].width == 8 ? log_uniform(1e-15, 1e-9) : 0;
    const bool floats = slab_.layout.fields[0].kind == Kind::floating;
    const auto copy = [&](size_t to, size_t from) {
      values_[to] = values_[from] * (1 + (floats && to != from ? blur * normal() : 0));
    };
    if (kind < 0.07) {
      note("mirrored");
      for (size_t i = 0; i < n; ++i) copy(i, std::min(i, i - i % row_ + row_ - 1 - i % row_));
    } else if (kind < 0.16) {
      note("reflected");
      for (size_t i = 0; i < n; ++i) {
        const size_t y = i / row_ % rows_;
        copy(i, i - (y - std::min(y, rows_ - 1 - y)) * row_);
      }
    } else if (kind < 0.24) {
      note("tiled");
      const size_t period = std::max<size_t>(8, static_cast<size_t>(static_cast<double>(n) * log_uniform(0.01, 0.6)));
      for (size_t i = period; i < n; ++i) copy(i, i % period);
    }
    if (kind > 0.95) {
      note("duplicates");
      const double share = uniform(0.1, 0.7);
      for (size_t i = 1; i < n; ++i) copy(i, chance(share) ? i - 1 - below(std::min<size_t>(i, 3 * row_)) : i);
    } else if (kind > 0.92 && !floats) {
      note("mesh");
      const size_t period = 8 + below(std::min<size_t>(500, n / 4));
      const auto shift = static_cast<double>(1 + below(100));
      for (size_t i = period; i < n; ++i) values_[i] = values_[i - period] + shift;
    }
    if (chance(0.15)) {
      note("sparse");
      const std::vector<double> activity = smooth_field(3, 200, 2);
      const double threshold = uniform(-1, 2);
      for (size_t i = 0; i < n; ++i) values_[i] = activity[i] > threshold ? values_[i] : 0;
    }
  }

  void add_gaps(const codecs::Field& type) {
    note("gaps");
    const double integer_fill = type.width == 1 ? 255 : -32767;
    const double fill = type.kind != Kind::floating ? integer_fill : std::array<double, 3>{NAN, 1e20, -9999}[below(3)];
    const std::vector<double> write_back = chance(0.2) ? smooth_field(0.1, 0.2, 1) : smooth_field(2, 30, 2);
    const double threshold = uniform(-0.5, 1.5);
    for (size_t i = 0; i < values_.size(); ++i) values_[i] = write_back[i] > threshold ? fill : values_[i];
  }

  void store_values(const codecs::Field& type) {
    slab_.bytes.resize(values_.size() * type.width);
    uint8_t* out = slab_.bytes.data();
    for (const double value : values_) {
      uint64_t bits =
          type.width == 4 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : std::bit_cast<uint64_t>(value);
      if (type.kind != Kind::floating)
        bits = static_cast<uint64_t>(static_cast<int64_t>(std::clamp(value, -1e18, 1e18)));
      std::memcpy(out, &bits, type.width);
      out += type.width;
    }
  }

  // Text in columns, free text, records of no declared type, or bytes that are compressed already.
  TrainingSlab make_records(size_t size) {
    const size_t style = below(5);
    note(std::array{"columns", "columns", "text", "records", "random"}[style]);
    std::vector<std::string> words(static_cast<size_t>(log_uniform(8, 2000)));
    for (std::string& word : words)
      std::generate_n(std::back_inserter(word), 2 + below(6), [&] { return static_cast<char>('a' + below(26)); });
    std::vector<size_t> columns(2 + below(9));
    for (size_t& column : columns) column = below(5);
    std::vector<double> state(columns.size());
    const double wander = log_uniform(0.01, 100);
    std::string all;
    for (size_t line = 0; all.size() < size; ++line) {
      for (size_t c = 0; c < columns.size(); ++c) {
        state[c] += wander * normal();
        const auto rank = static_cast<size_t>(log_uniform(1, static_cast<double>(words.size())));
        std::string cell = std::array{std::to_string(line / (1 + c)), words[rank - 1], words[(line / (1 + c) + c) % 7],
                                      std::to_string(state[c]).substr(0, 7), std::string()}[columns[c]];
        const uint64_t binary = style == 4 ? random_() : std::bit_cast<uint64_t>(state[c]);
        if (style == 4 || (style == 3 && columns[c] >= 3))
          cell.assign(reinterpret_cast<const char*>(&binary), sizeof binary);
        all += style == 2 ? cell + ',' : std::string(8 - std::min<size_t>(8, cell.size()), ' ') + cell.substr(0, 8);
      }
    }
    const auto width = static_cast<uint32_t>(style == 2 ? 1 + below(2) * 79 : 8 * columns.size());
    slab_.layout.fields = {{style < 3 ? Kind::text : Kind::bytes, 1, false, width}};
    slab_.bytes.assign(all.begin(), all.end() - static_cast<ptrdiff_t>(all.size() % width));
    return slab_;
  }

  std::mt19937_64 random_;
  TrainingSlab slab_;
  std::vector<double> values_;
  size_t row_ = 1;
  size_t rows_ = 1;
  double natural_step_ = 0;
  bool counts_ = false;
};

}  // namespace

TrainingSlab synthetic_slab(uint64_t seed) { return Generator(seed).make(); }

}  // namespace hcompress::engine
