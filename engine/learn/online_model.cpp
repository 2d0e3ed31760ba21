#include "engine/learn/online_model.h"

#include <Eigen/Core>
#include <cmath>
#include <map>

#include "config/fork.h"
#include "config/log.h"

namespace hcompress::engine {
namespace {

constexpr int kFeatureCount = kFeatureNames.size();
using Vector = Eigen::Matrix<double, kFeatureCount, 1>;
using Matrix = Eigen::Matrix<double, kFeatureCount, kFeatureCount>;

constexpr double kTrialShare = 0.005;
constexpr double kFirstTrialCredit = 16e-3;
constexpr double kOptimism = 12;
// More outcomes on one kind of data say nothing new about the ratio on others.
constexpr uint32_t kOutcomesOfACluster = 2;
// From this many slabs of a cluster on, candidates that were not tried on it get the benefit of more doubt.
constexpr uint64_t kFirstSearch = 8;
constexpr double kUntriedSpread = 0.15;
// A speed whose logarithm is off by more is learned at once. Less is enough at first, to find this machine's pace.
constexpr double kSurprise = 1;
constexpr double kFirstSurprise = 0.25;
constexpr double kGoodNews = 2;              // the logarithm of a speed's error
constexpr uint64_t kFirstTrialPause = 4096;  // slabs
constexpr double kFirstRunShare = 0.25;
// A larger error is the model's about one codec, and not the machine's.
constexpr double kMostPace = 2;
constexpr double kPaceCaution = 0.25;  // counts as so many candidates that ran as believed
constexpr double kFade = 0.05;         // of a slower pace, with each interval in which nothing was compressed

// Variances, of logarithms to base 2.
struct Doubt {
  double intercept;
  double slope;
  double measurement;
  double drift;  // the share of the first doubt that returns with each outcome, so that learning never stops
};

// A wrong ratio comes mostly from the kind of data, and a wrong speed from the machine.
constexpr Doubt kRatioDoubt{0.002, 0.002, 0.1, 0.001};
constexpr Doubt kSpeedDoubt{4, 0.02, 0.05, 0.005};

double error_of(const Features& coefficients, const Features& features, double measured) {
  return measured > 0 ? std::log2(measured) - dot(coefficients, features) : 0;
}

// Recursive least squares, as a Kalman filter over the coefficients.
class Regression {
 public:
  explicit Regression(const Doubt& doubt) : doubt_(doubt), covariance_(first_variances().asDiagonal()) {}

  void learn(Features& coefficients, const Features& features, double measured) {
    if (measured <= 0) return;
    const Eigen::Map<const Vector> x(features.data());
    const Vector leverage = covariance_.lazyProduct(x);
    const double variance = x.dot(leverage) + doubt_.measurement;
    const Vector root = leverage / std::sqrt(variance);
    covariance_ = (1 - doubt_.drift) * (covariance_ - root.lazyProduct(root.transpose()));
    covariance_.diagonal() += doubt_.drift * first_variances();
    Eigen::Map<Vector>(coefficients.data()) += error_of(coefficients, features, measured) / variance * leverage;
  }

 private:
  Vector first_variances() const {
    Vector variances = Vector::Constant(doubt_.slope);
    variances[feature("one")] = doubt_.intercept;
    return variances;
  }

  Doubt doubt_;
  Matrix covariance_;
};

bool is_surprise(const CandidateModel& model, const Outcome& outcome, double least_error = kSurprise) {
  const auto& [features, measured, cluster] = outcome;
  return std::abs(error_of(model.log_compress_speed, features, measured.compress_speed)) > least_error ||
         std::abs(error_of(model.log_decompress_speed, features, measured.decompress_speed)) > least_error;
}

// The regressions can hardly tell matchers apart, but zstd's entropy stage adds about a quarter to the logarithm of
// what lz4 achieves. Of two such relatives, the one that this data has not met gives way.
void keep_matchers_apart(std::span<Estimate> estimates, const DataCluster& cluster) {
  constexpr double kExponent = 1.25;
  for (Estimate& plain : estimates) {
    const Candidate& matcher = candidates()[plain.candidate];
    if (matcher.coder.codec != codecs::CodecId::lz4) continue;
    const auto coded = std::ranges::find_if(estimates, [&](const Estimate& other) {
      const Candidate& relative = candidates()[other.candidate];
      return relative.transform == matcher.transform && relative.coder.codec == codecs::CodecId::zstd;
    });
    if (coded == estimates.end()) continue;
    if (cluster.outcomes(plain.candidate) == 0) {
      plain.ratio = std::min(plain.ratio, std::pow(coded->ratio, 1 / kExponent));
    } else if (cluster.outcomes(coded->candidate) == 0) {
      coded->ratio = std::max(coded->ratio, std::pow(plain.ratio, kExponent));
    }
  }
}

class SharedModels {
 public:
  OnlineModel& find(const config::Learning& settings) {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<OnlineModel>& online_model = by_settings_[{settings.model, settings.interval}];
    if (!online_model) online_model = std::make_unique<OnlineModel>(load_model(settings.model), settings.interval);
    if (!settings.model.empty() && !saves_at_exit_) {
      saves_at_exit_ = std::atexit([] { config::process_wide<SharedModels>().save(); }) == 0;
    }
    return *online_model;
  }

 private:
  void save() noexcept {
    const std::scoped_lock lock(mutex_);
    for (const auto& [settings, online_model] : by_settings_) {
      if (settings.first.empty()) continue;
      try {
        update_model_file(settings.first, [&](Model& saved) { return online_model->merge_into(saved); });
      } catch (const std::exception& error) {
        config::log_warning("the learned model is not saved: ", error.what());
      }
    }
  }

  std::mutex mutex_;
  std::map<std::pair<std::string, uint32_t>, std::unique_ptr<OnlineModel>> by_settings_;
  bool saves_at_exit_ = false;
};

}  // namespace

struct OnlineModel::Belief {
  void learn(const Outcome& outcome, const CandidateModel& start, CandidateModel& model) {
    const auto& [features, measured, cluster] = outcome;
    const bool first_run = !std::exchange(learned, true);
    timed_decompression |= measured.decompress_speed > 0;
    ratio.learn(model.log_ratio, features, measured.ratio);
    decompress_speed.learn(model.log_decompress_speed, features, measured.decompress_speed);
    if (measured.compress_speed <= 0) return;
    // A first run pays for fresh memory and cold caches, and a candidate that is dropped for that never runs again.
    const double error = error_of(model.log_compress_speed, features, measured.compress_speed);
    if (first_run && error < 0) {
      model.log_compress_speed[feature("one")] += kFirstRunShare * error;
      return;
    }
    compress_speed.learn(model.log_compress_speed, features, measured.compress_speed);
    const double since_start = error_of(start.log_compress_speed, features, measured.compress_speed);
    pace = (pace.value_or(since_start) + since_start) / 2;
  }

  Regression ratio{kRatioDoubt};
  Regression compress_speed{kSpeedDoubt};
  Regression decompress_speed{kSpeedDoubt};
  bool learned = false;
  bool timed_decompression = false;
  bool heard_good_news = false;
  std::optional<double> pace;  // the logarithm of its recent speed over the starting model's
  uint64_t next_trial = 0;     // a count of slabs
};

OnlineModel::OnlineModel(Model start, uint32_t interval)
    : interval_(interval),
      start_(std::make_shared<const Model>(std::move(start))),
      model_(start_),
      beliefs_(candidates().size()),
      trial_credit_(kFirstTrialCredit) {}

OnlineModel::~OnlineModel() = default;

OnlineModel& OnlineModel::shared(const config::Learning& settings) {
  return config::process_wide<SharedModels>().find(settings);
}

std::shared_ptr<const Model> OnlineModel::model() const {
  const std::scoped_lock lock(mutex_);
  return model_;
}

Forecast OnlineModel::forecast(const SlabPlan& plan) {
  Forecast forecast{plan.estimates(*model())};
  const std::optional<Features> signature = plan.features(kPlainestCandidate);
  if (!signature) return forecast;

  const std::scoped_lock lock(mutex_);
  forecast.cluster = clusters_.classify(*signature);
  const DataCluster& cluster = *clusters_.find(forecast.cluster);
  if (cluster.slabs() >= kFirstSearch && std::has_single_bit(cluster.slabs())) forecast.horizon = cluster.slabs();
  for (Estimate& estimate : forecast.estimates) {
    if (estimate.candidate == kNoCompression) continue;
    if (cluster.outcomes(estimate.candidate) > 0) {
      if (const auto features = plan.features(estimate.candidate)) cluster.correct(estimate, *features);
    } else if (forecast.horizon > 1) {
      estimate.spread = std::max(estimate.spread, kUntriedSpread);
    }
  }
  keep_matchers_apart(forecast.estimates, cluster);
  return forecast;
}

void OnlineModel::record(const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  pending_.push_back(outcome);
  if (DataCluster* cluster = clusters_.find(outcome.cluster); cluster != nullptr && outcome.measured.ratio > 0) {
    cluster->learn(outcome.measured.candidate, outcome.features, outcome.measured.ratio);
    if (cluster->outcomes(outcome.measured.candidate) > kOutcomesOfACluster) pending_.back().measured.ratio = 0;
  }
  const CandidateModel& believed = model_->by_candidate.at(outcome.measured.candidate);
  const double least_error = ++outcomes_ < interval_ ? kFirstSurprise : kSurprise;
  if (pending_.size() >= interval_ || is_surprise(believed, outcome, least_error)) update();
}

// A codec that is far faster than believed is probably so after every transform. Bad news is not shared: nothing would
// correct it where it was wrong.
void OnlineModel::share_good_news(const Outcome& outcome, Model& model) {
  const auto& [features, measured, cluster] = outcome;
  const CandidateModel& own = model.by_candidate[measured.candidate];
  const double compress_error = error_of(own.log_compress_speed, features, measured.compress_speed);
  const double decompress_error = error_of(own.log_decompress_speed, features, measured.decompress_speed);
  if (compress_error < kGoodNews) return;
  for (size_t c = 0; c < beliefs_.size(); ++c) {
    const bool same_codec = candidates()[c].coder.codec == candidates()[measured.candidate].coder.codec;
    if (c == measured.candidate || !same_codec || beliefs_[c].learned || beliefs_[c].heard_good_news) continue;
    beliefs_[c].heard_good_news = true;
    model.by_candidate[c].log_compress_speed[feature("one")] += compress_error;
    model.by_candidate[c].log_decompress_speed[feature("one")] += decompress_error;
  }
}

// Writing never times decompression, nor the candidates that it passes over. On a slower machine, those would look ever
// better beside the ones that it does time.
void OnlineModel::follow_pace(Model& model) {
  double sum = 0;
  double witnesses = kPaceCaution;
  for (size_t c = 0; c < beliefs_.size(); ++c) {
    const std::optional<double>& pace = beliefs_[c].pace;
    if (c == kNoCompression || !pace || std::abs(*pace) > kMostPace) continue;
    sum += *pace;
    ++witnesses;
  }
  const double before = std::exchange(pace_, sum / witnesses);
  const double change = pace_ - before;
  for (size_t c = 0; c < beliefs_.size(); ++c) {
    if (!beliefs_[c].pace) model.by_candidate[c].log_compress_speed[feature("one")] += change;
    if (!beliefs_[c].timed_decompression) model.by_candidate[c].log_decompress_speed[feature("one")] += change;
  }
}

// One slow moment can make every candidate look worse than no compression, and then none is timed again.
void OnlineModel::fade_bad_news(Model& model) {
  for (size_t c = 0; c < beliefs_.size(); ++c) {
    std::optional<double>& pace = beliefs_[c].pace;
    if (c == kNoCompression || !pace || *pace >= 0) continue;
    model.by_candidate[c].log_compress_speed[feature("one")] -= kFade * *pace;
    *pace *= 1 - kFade;
  }
}

void OnlineModel::update() {
  auto next = std::make_shared<Model>(*model_);
  const auto left_raw = [](const Outcome& outcome) { return outcome.measured.candidate == kNoCompression; };
  if (pending_.size() >= interval_ && std::ranges::all_of(pending_, left_raw)) fade_bad_news(*next);
  for (const Outcome& outcome : pending_) {
    share_good_news(outcome, *next);
    const size_t c = outcome.measured.candidate;
    beliefs_[c].learn(outcome, start_->by_candidate[c], next->by_candidate[c]);
  }
  follow_pace(*next);
  pending_.clear();
  model_ = std::move(next);
}

bool OnlineModel::merge_into(Model& other) {
  const std::scoped_lock lock(mutex_);
  update();
  for (size_t c = 0; c < beliefs_.size(); ++c) {
    // The untimed ones carry the machine's pace, which the next process would otherwise count a second time.
    const bool untouched = other.by_candidate.at(c) == start_->by_candidate[c];
    if (beliefs_[c].learned || untouched) other.by_candidate[c] = model_->by_candidate[c];
  }
  return std::ranges::any_of(beliefs_, &Belief::learned);
}

std::optional<size_t> OnlineModel::next_trial(std::span<const Estimate> estimates, const Goal& goal, double seconds) {
  const std::scoped_lock lock(mutex_);
  ++slabs_;
  trial_credit_ = std::min(trial_credit_ + kTrialShare * seconds, kFirstTrialCredit);
  if (trial_credit_ <= 0) return std::nullopt;

  double to_beat = INFINITY;
  for (const Estimate& estimate : estimates) to_beat = std::min(to_beat, cost_of(estimate, goal));
  std::optional<size_t> trial;
  for (Estimate hoped : estimates) {
    if (!is_modelled(hoped.candidate) || beliefs_[hoped.candidate].next_trial > slabs_) continue;
    hoped.compress_speed *= kOptimism;
    hoped.decompress_speed *= kOptimism;
    if (cost_of(hoped, goal) >= to_beat) continue;
    to_beat = cost_of(hoped, goal);
    trial = hoped.candidate;
  }
  if (trial) beliefs_[*trial].next_trial = 2 * slabs_ + kFirstTrialPause;
  return trial;
}

void OnlineModel::finish_trial(const std::optional<Outcome>& outcome, double seconds) {
  const std::scoped_lock lock(mutex_);
  trial_credit_ -= seconds;
  if (!outcome || !is_surprise(model_->by_candidate.at(outcome->measured.candidate), *outcome)) return;
  pending_.push_back(*outcome);
  update();
}

}  // namespace hcompress::engine
