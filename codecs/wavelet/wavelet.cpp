#include "codecs/wavelet/wavelet.h"

#include <cfloat>
#include <cmath>

#include "codecs/streams/axes.h"
#include "codecs/wavelet/coefficients.h"
#include "codecs/wavelet/corrections.h"

namespace hcompress::codecs {
namespace {

// Steps are stored in 16ths of a unit.
constexpr float kStepUnit = 1.0F / 16;
constexpr uint64_t kLargestStep = 4096;
constexpr uint64_t kFirstStep = 44;
// Beyond this many units from the middle, a float's own error is several.
constexpr double kFarthest = 0x1p26;

// Nothing unless the axes cut the values into a box.
std::optional<Lengths> lengths_of(const Lags& axes, size_t count) {
  Lengths lengths{1, 1, 1, 1};
  for (size_t a = 0; a < axes.size(); ++a) {
    const size_t end = a + 1 < axes.size() ? axes[a + 1] : count;
    if (end % axes[a] != 0) return std::nullopt;
    lengths[a] = end / axes[a];
  }
  return lengths;
}

// A value that is stored exactly, but for a zero among the others, stands for the last one that is not.
template <typename Float>
Units to_units(const Plane& plane, const Tolerance& tolerance, float* values) {
  const auto at = [&plane](size_t i) { return load<Float>(plane.data + i * sizeof(Float)); };
  Units units{INFINITY, -INFINITY, tolerance.most_error};
  for (size_t i = 0; i < plane.count; ++i) {
    if (stays_exact(at(i), tolerance)) continue;
    units.lowest = std::min<double>(units.lowest, at(i));
    units.highest = std::max<double>(units.highest, at(i));
  }
  if (units.lowest > units.highest) units.lowest = units.highest = 0;
  const double middle = units.middle();
  const double per_unit = 1 / units.unit;
  const bool zero_is_near = units.lowest < 4 * units.unit && units.highest > -4 * units.unit;
  float last = 0;
  for (size_t i = 0; i < plane.count; ++i) {
    if (!stays_exact(at(i), tolerance) || (at(i) == 0 && zero_is_near))
      last = static_cast<float>(std::clamp((at(i) - middle) * per_unit, -kFarthest, kFarthest));
    values[i] = last;
  }
  return units;
}

double read_double(StreamReader& in, double largest) {
  const double value = in.real();
  require_intact(std::abs(value) <= largest, "its limits are out of range");
  return value;
}

}  // namespace

void encode_wavelet(const Plane& plane, const Lags& wanted_axes, const Tolerance& tolerance, StreamWriter& out) {
  Lags axes = usable_axes(wanted_axes, plane.count);
  while (!lengths_of(axes, plane.count)) axes.pop_back();
  Scratch exact(plane.count * sizeof(float));
  const Units units = (plane.width == 4 ? to_units<float> : to_units<double>)(plane, tolerance, exact.as<float>());
  const PacketTree tree(lengths_of(axes, plane.count).value_or(Lengths{}), kFirstStep * kStepUnit, exact.as<float>());
  write_axes(axes, out);
  for (const double number : {units.lowest, units.highest, units.unit}) out.note_real(number);
  tree.write(out);

  // A longer step takes fewer bits for the coefficients and more for corrections. The search goes on while that gains a
  // percent.
  Scratch rounded(plane.count * sizeof(float));
  const StreamWriter::Mark start = out.mark();
  const auto is_better = [&](uint64_t step) {
    const StreamWriter::Mark middle = out.mark();
    out.note(step);
    encode_coefficients(tree, exact.as<float>(), static_cast<float>(step) * kStepUnit, rounded.as<float>(), out);
    tree.synthesize(rounded.as<float>());
    encode_corrections(plane, rounded.as<float>(), axes, units, tolerance, out);
    const StreamWriter::Mark end = out.mark();
    const bool better =
        middle.total() == start.total() || end.total() - middle.total() < middle.total() - start.total();
    better ? out.drop(start, middle) : out.drop(middle, end);
    return better && 100 * (end.total() - middle.total()) < 99 * (middle.total() - start.total());
  };
  uint64_t best = kFirstStep;
  is_better(best);
  while (best * 4 / 3 <= kLargestStep && is_better(best * 4 / 3)) best = best * 4 / 3;
  while (best <= kFirstStep && best > kFirstStep / 2 && is_better(best * 3 / 4)) best = best * 3 / 4;
}

void decode_wavelet(const MutablePlane& plane, StreamReader& in) {
  const Lags axes = read_axes(plane.count, in);
  const std::optional<Lengths> lengths = lengths_of(axes, plane.count);
  if (!lengths) throw DamagedChunk("its axes make no box");
  const double largest = plane.width == 4 ? FLT_MAX : DBL_MAX;
  const Units units{read_double(in, largest), read_double(in, largest), read_double(in, DBL_MAX)};
  const PacketTree tree(*lengths, in);
  Scratch approximations(plane.count * sizeof(float));
  decode_coefficients(tree, static_cast<float>(in.number(kLargestStep)) * kStepUnit, approximations.as<float>(), in);
  tree.synthesize(approximations.as<float>());
  decode_corrections(plane, approximations.as<float>(), axes, units, in);
}

}  // namespace hcompress::codecs
