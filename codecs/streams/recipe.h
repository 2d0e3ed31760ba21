// Complete instructions for encoding one sub-task. Whatever they say, the bytes come back whole: a transform that
// does not suit the data gives way to a simpler one.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "codecs/adapters/codec.h"
#include "codecs/simd/kernels.h"
#include "codecs/values/layout.h"

namespace hcompress::codecs {

// Stored in chunks: never renumber.
enum class Transform : uint8_t {
  none = 0,
  shuffle = 1,
  delta = 2,
  isobar = 3,
  primacy = 4,
  lorenzo = 5,
  narrow = 6,
  masked = 7,
  step = 8,
  dictionary = 9,
  repeat = 10,
  constant = 11,
  fields = 12,
  context = 13,
  fitted = 14,
  mixed = 15,
  wavelet = 16,
};

inline constexpr std::array<std::string_view, 17> kTransformNames{
    "none",       "shuffle", "delta",    "isobar", "primacy", "lorenzo", "narrow", "masked", "step",
    "dictionary", "repeat",  "constant", "fields", "context", "fitted",  "mixed",  "wavelet"};

inline std::string_view name_of(Transform id) { return kTransformNames.at(static_cast<size_t>(id)); }

inline bool is_fitted(Transform id) { return id == Transform::fitted || id == Transform::mixed; }

// What compresses a stream.
struct Coder {
  CodecId codec = CodecId::none;
  int level = 0;
  bool or_ans = false;       // use `ans` on the streams where that comes out smaller
  bool or_stronger = false;  // and on the others, the slowest codecs
};

// Distances in values, longest first. Taking the difference at each in turn is a Lorenzo predictor: a row's length
// steps along that axis, and a lag that is repeated raises the order.
using Lags = std::vector<uint32_t>;
inline constexpr size_t kMostLags = 6;

// The numbers that `fitted` and `mixed` predict. With `layers`, each image of a stack is mapped by itself: GRIB, for
// one, packs each with a step of its own. Stored in chunks.
enum class Mapping : uint8_t { values = 0, steps = 1, ranks = 2, layers = 3 };

// How much to spend on fitted taps along the axes.
struct Fitting {
  size_t most_taps = 8;     // along each
  double tap_price = 0.04;  // the bits of each value that a tap must save
  size_t runs = 48;         // of values to learn from
};

// What `wavelet` may do to floats. It is the one transform that changes values.
struct Tolerance {
  double most_error = 0;
  // Values outside these limits stay exact, and none leaves them.
  double lowest = 0;
  double highest = 0;
  std::vector<double> fills{};  // no value is changed from or into one of these
};

// A transform and a coder for one plane, with what the analyzer found out for them.
struct Method {
  Transform transform = Transform::none;
  Coder coder{};
  Lags lags{};
  std::optional<uint64_t> fill{};    // the bits of a value to cut out before predicting
  std::optional<int> low_zeros{};    // set to shift shared low zeros out; how many nearly all values have
  std::optional<simd::Grid> grid{};  // for `step` and `context`
  size_t distinct = 0;  // about how many values `dictionary` and `repeat` will find; it only sizes their table

  Lags axes{};  // the distance between neighbours along each, from 1 up; for `context` and the transforms after it
  // For `context`, if a field is smooth enough for a spline: the log2 of the distance between its knots, or 0.
  std::vector<uint8_t> log_spacings{};
  // For `fitted` and `mixed`. Of several mappings, `mixed` takes the one that does best with quicker predictors.
  std::vector<Mapping> mappings{};
  Fitting fitting{};
  std::optional<Tolerance> tolerance{};

  // For a choice among several, as shares of the plane's size. The method is tried only if the best result so far, with
  // its handicap, is above `worth_above`; and the least sum of size and handicap wins.
  double worth_above = 0;
  double handicap = 0;
  // Estimates from one sample err together. If this is set, `worth_above` follows the first method's error.
  std::optional<double> expected{};
  // What a codec finds of repeats is hard to foresee, and slow codecs gain nothing where there are none.
  enum class Condition : uint8_t {
    none,
    after_matches,  // tried only if a method has found matches, and is the best or near it
    strengthens,    // the same, and only the coder counts: the rest is that method's
  };
  Condition condition = Condition::none;

  // For the steps or ranks that stand for the values.
  Method for_integers() const {
    Method method = *this;
    method.low_zeros.reset();
    return method;
  }
};

// The factor by which a result that was `expected` moves the estimates that err with it.
inline double shared_error(double result, std::optional<double> expected) {
  return expected ? std::clamp(result / *expected, 0.75, 1.2) : 1;
}

// Where several methods are listed, the first is always tried and the best result stays.
struct Recipe {
  std::vector<Method> methods{};               // none: store the slab as it is
  std::vector<std::vector<Method>> by_part{};  // for `fields`: at least one for each of parts_of(fields)
  // Is shown the raw streams that are ready when compressing starts, where they lie in the output. They are usually
  // there to stay.
  std::function<void(ByteView)> on_raw_streams{};
};

}  // namespace hcompress::codecs
