#include "engine/learn/training.h"

#include <Eigen/Cholesky>
#include <ctime>

#include "engine/select/slab_plan.h"

namespace hcompress::engine {
namespace {

constexpr int kFeatureCount = kFeatureNames.size();
using Vector = Eigen::Matrix<double, kFeatureCount, 1>;
using Matrix = Eigen::Matrix<double, kFeatureCount, kFeatureCount>;

constexpr size_t kFewestObservations = 8;
constexpr double kRidge = 1;

double thread_seconds() {
  timespec now{};
  if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) != 0)
    throw std::runtime_error("the thread's CPU clock cannot be read");
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

// The least of up to three runs; one is enough for a slow codec.
template <typename Work>
double least_seconds(const Work& work) {
  double least = INFINITY;
  double total = 0;
  for (int run = 0; run < 3 && total < 2e-3; ++run) {
    const double start = thread_seconds();
    work();
    const double seconds = std::max(thread_seconds() - start, 1e-7);
    least = std::min(least, seconds);
    total += seconds;
  }
  return least;
}

bool is_slow(const codecs::Coder& coder) {
  using codecs::CodecId;
  return coder.codec == CodecId::bzip2 || coder.codec == CodecId::lzma || coder.codec == CodecId::brotli ||
         coder.codec == CodecId::zlib || coder.codec == CodecId::lz4hc ||
         (coder.codec == CodecId::zstd && coder.level > 9);
}

// Pulled towards `prior`, but for the intercept. Errors beyond `usual_error` count by their size and not its square, so
// that a few odd slabs do not bend the fit for all.
Features regress(const std::vector<const Observation*>& rows, const std::vector<double>& targets, const Features& prior,
                 double usual_error) {
  const Eigen::Map<const Vector> pull(prior.data());
  Vector solution = pull;
  for (int round = 0; round < 8; ++round) {
    Matrix normal = kRidge * Matrix::Identity();
    normal(feature("one"), feature("one")) = 1e-6;
    Vector moment = normal * pull;
    for (size_t i = 0; i < rows.size(); ++i) {
      const Eigen::Map<const Vector> x(rows[i]->features.data());
      const double weight =
          round == 0 ? 1 : usual_error / std::max(usual_error, std::abs(targets[i] - x.dot(solution)));
      normal.noalias() += weight * x * x.transpose();
      moment += weight * targets[i] * x;
    }
    solution = normal.ldlt().solve(moment);
  }
  Features coefficients{};
  std::copy_n(solution.data(), kFeatureCount, coefficients.begin());
  return coefficients;
}

CandidateModel fit_candidate(const std::vector<const Observation*>& rows) {
  const auto fit = [&](const auto& target, const Features& prior, double usual_error) {
    std::vector<double> targets;
    targets.reserve(rows.size());
    for (const Observation* row : rows) targets.push_back(std::log2(target(*row)));
    return regress(rows, targets, prior, usual_error);
  };
  Features trust_the_analyzer{};
  trust_the_analyzer[feature("log_size")] = -1;
  CandidateModel model;
  model.log_ratio = fit([](const Observation& row) { return row.measured.ratio; }, trust_the_analyzer, 0.05);
  model.log_compress_speed = fit([](const Observation& row) { return row.measured.compress_speed; }, {}, 0.3);
  model.log_decompress_speed = fit([](const Observation& row) { return row.measured.decompress_speed; }, {}, 0.3);
  // A normal error's deviation is 1.9 times the geometric mean of its size.
  const auto error = [&](const Observation& row) {
    return 0.005 + 1.9 * std::abs(std::log2(row.measured.ratio) - std::max(0.0, dot(model.log_ratio, row.features)));
  };
  model.log_spread = fit(error, {}, 3);
  return model;
}

}  // namespace

std::vector<Observation> observe(ByteView slab, const codecs::Layout& layout, bool thorough) {
  const SlabPlan plan(slab, layout, {});
  const codecs::ChunkWriter writer(slab, layout);
  const auto size = static_cast<double>(slab.size());
  Buffer stored;
  Buffer decoded(slab.size());
  std::vector<Observation> observations;
  for (size_t c = 0; c < candidates().size(); ++c) {
    const std::optional<Features> features = plan.features(c);
    if (!features || (!thorough && is_slow(candidates()[c].coder))) continue;
    const codecs::Recipe recipe = plan.recipe(c);
    const double compress_seconds = least_seconds([&] {
      stored.resize(0);
      stored.append(writer.preamble());
      writer.encode({0, slab.size()}, recipe, stored);
    });
    const codecs::ChunkReader reader(stored);
    const double decompress_seconds = least_seconds([&] { reader.decode(reader.subtasks().front(), decoded); });
    if (!std::ranges::equal(decoded, slab))
      throw std::logic_error(std::string(candidates()[c].name) + " changed the data");
    observations.push_back(
        {*features,
         {c, size / static_cast<double>(stored.size()), size / compress_seconds, size / decompress_seconds}});
  }
  return observations;
}

Model fit_model(const std::vector<Observation>& observations, Model base) {
  std::vector<std::vector<const Observation*>> by_candidate(candidates().size());
  for (const Observation& observation : observations)
    by_candidate.at(observation.measured.candidate).push_back(&observation);
  for (size_t c = 0; c < by_candidate.size(); ++c) {
    if (by_candidate[c].size() >= kFewestObservations) base.by_candidate.at(c) = fit_candidate(by_candidate[c]);
  }
  return base;
}

std::vector<Observation> observe_synthetic(size_t count) {
  std::vector<Observation> observations;
  for (size_t seed = 0; seed < count; ++seed) {
    const TrainingSlab slab = synthetic_slab(seed);
    const bool thorough = seed % 4 == 0 || slab.bytes.size() < 32768;
    std::ranges::copy(observe(slab.bytes, slab.layout, thorough), std::back_inserter(observations));
  }
  return observations;
}

}  // namespace hcompress::engine
